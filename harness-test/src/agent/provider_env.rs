//! The environment variables by which clients find a provider, and pay it.

use std::ffi::{OsStr, OsString};

pub(crate) const DUMMY_KEY: &str = "harness-test-dummy-key";

/// The standard base URLs pointed at the mock, and a dummy for each standard key.
pub(crate) fn mock_variables(model_url: &str) -> Vec<(OsString, OsString)> {
    let openai = format!("{model_url}/v1");
    let urls = [
        ("OPENAI_BASE_URL", &*openai),
        ("OPENAI_API_BASE", &*openai),
        ("ANTHROPIC_BASE_URL", model_url),
        ("GOOGLE_GEMINI_BASE_URL", model_url),
    ];
    let keys = ["OPENAI_API_KEY", "ANTHROPIC_API_KEY", "GEMINI_API_KEY", "GOOGLE_API_KEY"];
    let all = urls.into_iter().chain(keys.map(|key| (key, DUMMY_KEY)));
    all.map(|(name, value)| (name.into(), value.into())).collect()
}

/// A dummy for each credential in this process's environment that could reach a provider.
pub(crate) fn dummy_credentials() -> Vec<(OsString, OsString)> {
    let names = std::env::vars_os().map(|(name, _)| name);
    names.filter(|name| is_credential(name)).map(|name| (name, DUMMY_KEY.into())).collect()
}

pub(crate) fn is_credential(name: &OsStr) -> bool {
    const ENDINGS: &[&str] = &[
        "_API_KEY",
        "_API_TOKEN",
        "_AUTH_TOKEN",
        "_OAUTH_TOKEN",
        "AWS_BEARER_TOKEN_BEDROCK",
        "AWS_SECRET_ACCESS_KEY",
        "AZURE_OPENAI_AD_TOKEN",
        "GOOGLE_APPLICATION_CREDENTIALS",
        "HARNESS_LIVE_KEY",
        "HF_TOKEN",
        "OPENAI_ADMIN_KEY",
        "OPENAI_KEY",
    ];
    ENDINGS.iter().any(|end| name.as_encoded_bytes().ends_with(end.as_bytes()))
}
