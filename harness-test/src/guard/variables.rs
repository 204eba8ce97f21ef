//! Which environment variables hold a credential or a service's address, and what replaces each.

use std::sync::LazyLock;

use regex_lite::Regex;

pub(crate) const DUMMY_KEY: &str = "harness-test-dummy-key";

/// Nothing listens on this port.
pub(super) const DEAD_ADDRESS: &str = "127.0.0.1:1";

/// For a host with no port. On loopback, the default port might be a real database's.
pub(super) const DEAD_HOST: &str = "harness-test.invalid";

/// A word of a name that ends in one of these marks a credential, wherever it stands.
const SECRET_WORDS: &[&str] =
    &["CREDENTIAL", "CREDENTIALS", "PASSPHRASE", "PASSWD", "PASSWORD", "SECRET"];

/// These also appear in settings, such as `TOKEN_LIMIT`.
const KEY_WORDS: &[&str] =
    &["AUTH", "COOKIE", "DSN", "JWT", "KEY", "KEYS", "PASS", "PAT", "PWD", "TOKEN"];

/// What may follow one of those in a credential's name, as in `AWS_ACCESS_KEY_ID` or `DB_PASS_PROD`.
const QUALIFIERS: &[&str] = &[
    "B64",
    "BASE64",
    "DEV",
    "FILE",
    "ID",
    "JSON",
    "LIVE",
    "PATH",
    "PROD",
    "PRODUCTION",
    "SOCK",
    "STAGING",
    "TEST",
];

/// These lead a client to credentials that are kept elsewhere.
const PROFILES: &[&str] = &[
    "AWS_CONFIG_FILE",
    "AWS_PROFILE",
    "AZURE_CONFIG_DIR",
    "CLOUDSDK_CONFIG",
    "DOCKER_CONFIG",
    "GH_CONFIG_DIR",
    "KUBECONFIG",
    "NETRC",
    "PGPASSFILE",
    "PGSERVICE",
    "PGSERVICEFILE",
];

/// How the best-known keys start, whatever their variable is named.
const KEY_PREFIXES: &[&str] =
    &["-----BEGIN ", "AIza", "AKIA", "ghp_", "github_pat_", "glpat-", "sk-", "sk_live_", "xoxb-"];

const ADDRESS_WORDS: &[&str] = &[
    "ADDR",
    "ADDRESS",
    "BROKER",
    "BROKERS",
    "ENDPOINT",
    "ENDPOINTS",
    "HOST",
    "HOSTNAME",
    "HOSTS",
    "SERVER",
    "SERVERS",
    "URI",
    "URL",
];

/// The variables that describe the test or this machine, whatever words they hold.
fn is_exempt(name: &str) -> bool {
    const PREFIXES: &[&str] = &[
        "CARGO_BIN_EXE_",
        "CARGO_MANIFEST_",
        "CARGO_PKG_",
        "GIT_CONFIG_KEY_",
        "INSTA_",
        "NEXTEST_",
    ];
    const NAMES: &[&str] =
        &["HARNESS_ALLOW_HOSTS", "HARNESS_PASS_ENV", "HOST", "HOSTNAME", "OLDPWD", "PWD"];
    NAMES.contains(&name) || PREFIXES.iter().any(|prefix| name.starts_with(prefix))
}

/// The harmless value that stands in for this variable's, unless it is harmless already.
pub(super) fn inert_value(name: &str, value: &str) -> Option<String> {
    if value.is_empty() || is_exempt(name) || is_local_database(value) {
        return None;
    }
    if let Some((scheme, rest)) = as_url(value) {
        // The path may be a secret, as a webhook's is. Every kind of client can parse this one.
        let user = if rest.contains('@') { format!("dummy:{DUMMY_KEY}@") } else { String::new() };
        return Some(format!("{scheme}://{user}{DEAD_ADDRESS}/0"));
    }
    if is_credential(name, value) {
        return Some(DUMMY_KEY.to_owned());
    }
    let dead = if value.contains(':') { DEAD_ADDRESS } else { DEAD_HOST };
    is_address(name, value).then(|| dead.to_owned())
}

/// The one rule for what is a credential. The app gets a dummy for each, and each is redacted.
pub(super) fn is_credential(name: &str, value: &str) -> bool {
    // The capitals of `apiKeyProd` start words, and those of `passPhrase` do not.
    let upper = name.to_ascii_uppercase();
    let by_name = names_a_credential(&upper, value)
        || (upper != name && names_a_credential(&upper_snake_case(name), value));
    let by_value = (value.len() >= 20 && KEY_PREFIXES.iter().any(|it| value.starts_with(it)))
        || passwords_in(value).next().is_some();
    !is_exempt(name) && (by_name || by_value)
}

/// The less that the name says, the more the value must look like a key.
fn names_a_credential(name: &str, value: &str) -> bool {
    let words: Vec<_> = words(name).collect();
    let last = words.iter().rfind(|word| !QUALIFIERS.contains(word)).copied().unwrap_or_default();
    let is_secret_word = |word: &str| SECRET_WORDS.iter().any(|known| word.ends_with(known));
    // "BYPASS" and "COMPAT" are no credentials, but "APIKEY" and "AUTHTOKEN" are.
    let is_key_word =
        |word: &str| KEY_WORDS.contains(&word) || word.ends_with("KEY") || word.ends_with("TOKEN");
    let singulars = || words.iter().filter_map(|word| word.strip_suffix('S'));
    let or_singular = || words.iter().copied().chain(singulars());
    let looks_random = || {
        value.len() >= 12 && (value.contains(|c: char| c.is_ascii_digit()) || !is_in_words(value))
    };
    is_secret_word(last)
        || PROFILES.contains(&name)
        || ((is_key_word(last) || or_singular().any(is_secret_word)) && !is_setting(value))
        || (or_singular().any(is_key_word) && looks_random())
}

fn upper_snake_case(name: &str) -> String {
    let mut snake = String::new();
    for c in name.chars() {
        if c.is_ascii_uppercase() && snake.ends_with(|last: char| last.is_ascii_lowercase()) {
            snake.push('_');
        }
        snake.push(c);
    }
    snake.to_ascii_uppercase()
}

/// Whether `text` is made of words and short numbers, as `self.apiKey` and `AUTH-2026` are, and a
/// generated key is not.
pub(super) fn is_in_words(text: &str) -> bool {
    static WORD: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"^(?:\d{0,6}|[A-Z]{1,15}|[A-Za-z][a-z]{0,14}(?:[A-Z][a-z]{2,14})*)$")
            .expect("the pattern is ours")
    });
    text.split(|c: char| !c.is_ascii_alphanumeric()).all(|piece| WORD.is_match(piece))
}

fn is_address(name: &str, value: &str) -> bool {
    let upper = name.to_ascii_uppercase();
    let last = words(&upper).next_back().unwrap_or_default();
    let is_to_listen_on = words(&upper).any(|word| matches!(word, "BIND" | "LISTEN"))
        || ["0.0.0.0", ":", "[::]"].iter().any(|any| value.starts_with(any));
    ADDRESS_WORDS.iter().any(|word| last.ends_with(word))
        && !(is_to_listen_on || is_setting(value) || value.contains(['@', ' ']))
}

/// The passwords in a URL or a connection string.
pub(super) fn passwords_in(value: &str) -> impl Iterator<Item = &str> {
    let in_urls = value.split("://").skip(1).filter_map(|rest| {
        let authority = rest.split(['/', ' ', '"']).next()?;
        Some(authority.rsplit_once('@')?.0.split_once(':')?.1)
    });
    let in_pairs = value.split([';', '&', '?', ' ']).filter_map(|pair| {
        let (key, password) = pair.split_once('=')?;
        ["password", "pwd"].iter().any(|it| key.eq_ignore_ascii_case(it)).then_some(password)
    });
    in_urls.chain(in_pairs)
}

pub(super) fn is_on_loopback(value: &str) -> bool {
    let rest = as_url(value).map_or(value, |(_, rest)| rest);
    let authority = rest.split('/').next().unwrap_or_default();
    let address = authority.rsplit('@').next().unwrap_or_default();
    let host = address.trim_end_matches(char::is_numeric).strip_suffix(':').unwrap_or(address);
    matches!(host, "localhost" | "127.0.0.1" | "[::1]")
}

fn words(name: &str) -> impl DoubleEndedIterator<Item = &str> {
    // A number only tells one of several apart, as in `API_KEY_2`.
    name.split(['_', '-', '.']).filter(|word| !word.bytes().all(|byte| byte.is_ascii_digit()))
}

/// A switch or a small number.
fn is_setting(value: &str) -> bool {
    let is_switch = ["true", "false", "yes", "no", "on", "off", "none"];
    value.parse::<u32>().is_ok_and(|number| number < 1_000_000)
        || is_switch.iter().any(|word| value.eq_ignore_ascii_case(word))
}

fn as_url(value: &str) -> Option<(&str, &str)> {
    let is_scheme =
        |text: &str| text.chars().all(|c| c.is_ascii_alphanumeric() || "+-.:".contains(c));
    value.split_once("://").filter(|(scheme, _)| is_scheme(scheme))
}

/// A database in memory, or at a relative path and so in the scratch folder.
fn is_local_database(value: &str) -> bool {
    let Some((scheme, path)) = value.split_once(':') else { return false };
    let is_a_file = scheme.is_empty() || scheme == "file" || scheme.starts_with("sqlite");
    is_a_file && (path.contains("memory") || !path.trim_prefix("//").starts_with(['/', '~']))
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case("STRIPE_SECRET_KEY=rk_1", Some(DUMMY_KEY))]
    #[case("GITHUB_TOKEN=abc", Some(DUMMY_KEY))]
    #[case("PGPASSWORD=1234", Some(DUMMY_KEY))]
    #[case("AWS_ACCESS_KEY_ID=abc", Some(DUMMY_KEY))]
    #[case("AWS_SHARED_CREDENTIALS_FILE=/a/b", Some(DUMMY_KEY))]
    #[case("SSH_AUTH_SOCK=/run/ssh", Some(DUMMY_KEY))]
    #[case("db_password_prod=hunter", Some(DUMMY_KEY))]
    #[case("MAIL_KEY_LIVE=8c1f0a77b2e94d", Some(DUMMY_KEY))]
    #[case("STRIPE_KEY_LIVE=abc", Some(DUMMY_KEY))]
    #[case("KEY_FOR_MAIL=QwErTyuIOpasDF", Some(DUMMY_KEY))]
    #[case("API_TOKENS=8c1f0a77b2e94d", Some(DUMMY_KEY))]
    #[case("APP_SECRETS=abc", Some(DUMMY_KEY))]
    #[case("apiKeyProd=abc", Some(DUMMY_KEY))]
    #[case("passPhrase=abc", Some(DUMMY_KEY))]
    #[case("MAIL_KEY_2=abc", Some(DUMMY_KEY))]
    #[case("PAYMENTS=sk_live_0123456789abcdef", Some(DUMMY_KEY))]
    #[case("DB=Server=db;Password=x", Some(DUMMY_KEY))]
    #[case("DB=postgres://a:b@db/c", Some("postgres://dummy:harness-test-dummy-key@127.0.0.1:1/0"))]
    #[case("SLACK=https://hooks.test/T0/B0/x", Some("https://127.0.0.1:1/0"))]
    #[case("REDIS_URL=redis://localhost", Some("redis://127.0.0.1:1/0"))]
    #[case("DATABASE_URL=sqlite:///var/shop.db", Some("sqlite://127.0.0.1:1/0"))]
    #[case("DATABASE_URL=/var/shop.db", Some(DEAD_HOST))]
    #[case("PGHOST=db", Some(DEAD_HOST))]
    #[case("KAFKA_BROKERS=a:9092,b:9092", Some(DEAD_ADDRESS))]
    #[case("DATABASE_URL=sqlite::memory:", None)]
    #[case("DATABASE_URL=file:./dev.db", None)]
    #[case("BIND_ADDR=127.0.0.1:80", None)]
    #[case("FROM_ADDRESS=a@b.test", None)]
    #[case("BILLING_SWITCHES=rejected-void-runs", None)]
    #[case("MAX_TOKENS=many", None)]
    #[case("MAX_TOKENS=4096", None)]
    #[case("maxInputTokens=1048576", None)]
    #[case("USE_SECRETS=true", None)]
    #[case("AUTH_PROVIDER=active-directory", None)]
    #[case("TOKEN_LIMIT=100", None)]
    #[case("USE_AUTH=true", None)]
    #[case("AUTH_MODE=oauth2", None)]
    #[case("GIT_CONFIG_KEY_0=safe.directory", None)]
    #[case("CARGO_BIN_EXE_token=/a/token", None)]
    #[case("CARGO_PKG_HOMEPAGE=https://a.test", None)]
    fn only_credentials_and_addresses_are_replaced(
        #[case] variable: &str,
        #[case] expected: Option<&str>,
    ) {
        let (name, value) = variable.split_once('=').unwrap();
        assert_eq!(inert_value(name, value).as_deref(), expected);
    }

    #[test]
    fn each_key_that_gets_a_dummy_is_redacted_too() {
        for name in crate::guard::providers::KEYS {
            assert!(is_credential(name, "abc"), "{name}");
        }
    }
}
