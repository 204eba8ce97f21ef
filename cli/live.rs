//! `--live URL`: the only code that reaches a real provider, and the only holder of its key.

use std::ffi::OsStr;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use harness_test::driver::worker::{Fetched, Forwarded, Upstream};
use harness_test::{Api, Error};
use serde::{Deserialize, Serialize};
use serde_json::json;
use ureq::http::Uri;

/// Outranks the providers' own variables.
const KEY_VARIABLE: &str = "HARNESS_LIVE_KEY";

/// The app's headers that bear on a reply. No other is passed on.
const PASSED_ON: &[&str] = &["anthropic-beta", "anthropic-version", "openai-beta", "user-agent"];

/// A shorter key is a placeholder, such as `test`, and may well be part of any text.
const SHORTEST_KEY: usize = 8;

const LONGEST_WAIT: Duration = Duration::from_mins(10);
const LARGEST_REPLY: u64 = 32 << 20;

/// A provider, and the keys that were in the environment when it was named.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct RealProvider {
    pub(crate) url: String,
    is_local: bool,
    openai_key: Option<String>,
    anthropic_key: Option<String>,
    gemini_key: Option<String>,
}

impl RealProvider {
    pub(crate) fn at(url: &str) -> Result<Self, Error> {
        let refuse = |why: &str| {
            Error::invalid(format!("the provider's URL {why}"))
                .help("give its base, as in https://api.openai.com/v1")
        };
        let uri: Uri = url.parse().map_err(|_| refuse("is not a URL"))?;
        let host = uri.host().unwrap_or_default().trim_matches(['[', ']']);
        let is_local = host == "localhost" || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback());
        // The URL is shown by `status`, and so must hold no secret.
        if uri.query().is_some() || uri.authority().is_some_and(|all| all.as_str().contains('@')) {
            return Err(refuse(&format!(
                "may hold no query or user: set the key in {KEY_VARIABLE}"
            )));
        }
        if uri.scheme_str() != Some("https") && !(is_local && uri.scheme_str() == Some("http")) {
            return Err(refuse("must start with https://, unless it is on this machine"));
        }
        let key = |names: &[&str]| {
            let values = [KEY_VARIABLE].iter().chain(names).flat_map(std::env::var);
            values.map(|key| key.trim().to_owned()).find(|key| !key.is_empty())
        };
        Ok(Self {
            url: url.trim_end_matches('/').to_owned(),
            is_local,
            openai_key: key(&["OPENAI_API_KEY"]),
            anthropic_key: key(&["ANTHROPIC_API_KEY"]),
            gemini_key: key(&["GEMINI_API_KEY", "GOOGLE_API_KEY"]),
        })
    }

    /// What [`Session::live`](harness_test::driver::worker::Session::live) takes.
    pub(crate) fn connect(self) -> Arc<dyn Upstream> {
        #[allow(deprecated, reason = "the provider that replaces it is a far larger build")]
        let ring = Arc::new(rustls::crypto::ring::default_provider());
        let config = ureq::Agent::config_builder()
            .tls_config(
                ureq::tls::TlsConfig::builder().unversioned_rustls_crypto_provider(ring).build(),
            )
            .proxy(ureq::Proxy::try_from_env().filter(|_| !self.is_local))
            .http_status_as_error(false)
            // A redirect would take the key to a host that the user did not name.
            .max_redirects(0)
            .timeout_global(Some(LONGEST_WAIT));
        Arc::new(Proxy { client: config.build().into(), provider: self })
    }

    fn keys(&self) -> impl Iterator<Item = &str> {
        let all = [&self.openai_key, &self.anthropic_key, &self.gemini_key];
        all.into_iter().flatten().map(String::as_str).filter(|key| key.len() >= SHORTEST_KEY)
    }

    fn key_header(&self, api: Api) -> Option<(&'static str, String)> {
        Some(match api {
            Api::Anthropic => ("x-api-key", self.anthropic_key.clone()?),
            Api::Gemini => ("x-goog-api-key", self.gemini_key.clone()?),
            _ => ("authorization", format!("Bearer {}", self.openai_key.as_ref()?)),
        })
    }
}

struct Proxy {
    provider: RealProvider,
    client: ureq::Agent,
}

impl Proxy {
    fn post(&self, request: Forwarded) -> Result<Fetched, Box<dyn std::error::Error>> {
        let mut post = self.client.post(joined(&self.provider.url, &request.target));
        let passed_on = request.headers.iter().filter(|(name, _)| PASSED_ON.contains(&&**name));
        let passed_on = passed_on.map(|(name, value)| (name.as_str(), value.clone()));
        for (name, value) in passed_on.chain(self.provider.key_header(request.api)) {
            post = post.header(name, value);
        }
        let mut response = post.content_type("application/json").send(&request.body)?;
        let status = response.status();
        if !status.is_success() && !(400..600).contains(&status.as_u16()) {
            return Err(format!("it answered {status}").into());
        }
        let wait = response.headers().get("retry-after").and_then(|wait| wait.to_str().ok());
        let retry_after = wait.map(str::to_owned);
        let body = response.body_mut().with_config().limit(LARGEST_REPLY).read_to_vec()?;
        let body = String::from_utf8_lossy_owned(body);
        Ok(Fetched { status: status.as_u16(), retry_after, body })
    }
}

impl Upstream for Proxy {
    fn fetch(&self, request: Forwarded) -> Fetched {
        let mut fetched = self.post(request).unwrap_or_else(|error| {
            let message = format!("harness-test: no reply from {}: {error}", self.provider.url);
            let body = json!({ "error": { "message": message } }).to_string();
            Fetched { status: 502, retry_after: None, body }
        });
        // A provider may quote the key that it refuses.
        for key in self.provider.keys() {
            fetched.body = fetched.body.replace(key, "[redacted]");
        }
        fetched
    }

    fn is_secret(&self, value: &OsStr) -> bool {
        self.provider.keys().any(|key| value.to_string_lossy().contains(key))
    }
}

/// The app's path under the provider's base. Either may name the API's version, and the base wins.
fn joined(base: &str, target: &str) -> String {
    let is_version = |segment: &str| {
        segment.strip_prefix('v').is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_digit()))
    };
    let (path, query) = target.split_once('?').unwrap_or((target, ""));
    let has_version = base.split('/').skip(3).any(is_version);
    let path = match path.trim_start_matches('/').split_once('/') {
        Some((first, rest)) if has_version && is_version(first) => rest,
        _ => path.trim_start_matches('/'),
    };
    // Gemini's clients may put the dummy key in the query.
    let pairs = query.split('&').filter(|pair| !pair.is_empty() && !pair.starts_with("key="));
    match pairs.collect::<Vec<_>>().join("&") {
        query if query.is_empty() => format!("{base}/{path}"),
        query => format!("{base}/{path}?{query}"),
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    #[rstest]
    #[case("https://v1.test", "/v1/responses", "https://v1.test/v1/responses")]
    #[case(
        "https://a.test/api/v1",
        "/v1/chat/completions",
        "https://a.test/api/v1/chat/completions"
    )]
    #[case(
        "https://a.test/v1beta/openai",
        "/v1/responses",
        "https://a.test/v1beta/openai/responses"
    )]
    #[case("https://a.test/v1", "/chat/completions", "https://a.test/v1/chat/completions")]
    #[case(
        "https://a.test",
        "/v1beta/m:generateContent?key=x&a=b",
        "https://a.test/v1beta/m:generateContent?a=b"
    )]
    fn a_path_goes_under_the_base(#[case] base: &str, #[case] target: &str, #[case] url: &str) {
        assert_eq!(super::joined(base, target), url);
    }
}
