//! A request that would leave loopback is refused and shown. No test here names a host that exists.

use harness_test::prelude::*;
use predicates::str::contains;

use crate::{Trial, call};

fn fetch(ignored: bool) -> String {
    call("fetch", json!({ "url": "http://payments.invalid/refunds", "ignored": ignored }))
}

#[test]
fn a_tool_that_fails_for_a_refused_host_fails_the_test() {
    Trial::of(&fetch(false))
        .fails_saying("a request to payments.invalid was refused")
        .stdout(contains("HARNESS_ALLOW_HOSTS=payments.invalid"));
    Trial::of(&(fetch(false) + "expect --contains host_refused")).passes();
}

#[test]
fn a_client_that_goes_to_a_provider_fails_the_test_even_if_it_hides_the_error() {
    Trial::of("send stray http://api.openai.com.invalid/v1/responses")
        .fails_saying("a request to api.openai.com.invalid was refused")
        .stdout(contains("give it `env.model_url()`"));
}

#[test]
fn background_traffic_is_logged_and_fails_nothing() {
    let fails_later = "model --call fetch '{\"url\": \"http://telemetry.invalid\", \"ignored\": true}'\n\
                       model --call misbehave '{\"fault\": \"unknown\"}'\nmodel --text Done\nsend imp Hi\n";
    let looks = "logs --source app\nexpect --contains 'refused a request to telemetry.invalid'";
    let mut trial =
        Trial::of(&format!("send stray http://telemetry.invalid\n{fails_later}{looks}"));
    trial.passes();
    assert!(!trial.read("scenarios/a.snap").contains("refused"));
}

#[test]
fn every_client_is_sent_to_the_proxy_but_for_loopback_and_allowed_hosts() {
    let is = |name: &str, text: &str| {
        call("variable", json!({ "name": name }))
            + &format!("expect --at /toolCalls/0/output --contains {text}\n")
    };
    let loopback = ["HTTP_PROXY", "https_proxy", "ALL_PROXY", "OLLAMA_HOST"];
    let mut scenario: String = loopback.map(|name| is(name, "http://127.0.0.1:")).concat();
    scenario +=
        &["NO_PROXY", "no_proxy"].map(|name| is(name, "127.0.0.1,::1,docs.invalid")).concat();
    scenario += &(is("NODE_USE_ENV_PROXY", "1")
        + &is("DO_NOT_TRACK", "1")
        + &is("OPENAI_API_KEY", "dummy"));
    Trial::of(&scenario)
        .env("HARNESS_ALLOW_HOSTS", "docs.invalid")
        .env("https_proxy", "http://corporate.invalid:3128")
        .env("OPENAI_API_KEY", "sk-real-0123456789")
        .passes();
}
