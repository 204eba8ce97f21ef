//! An HTTP proxy that refuses every request. It never connects to anything.

use std::sync::Arc;

use http::{Request, Response, StatusCode};
use hyper::body::Incoming;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::net::TcpListener;

/// Hears of each host that was asked for, before its client is refused.
pub(crate) type OnRefused = Arc<dyn Fn(&str) + Send + Sync>;

/// What to do about a host that was refused.
pub(crate) fn advice(host: &str) -> String {
    match super::is_provider_host(host) {
        true => "this client ignores the base-URL variables: give it `env.model_url()`, or \
                 `{model_url}` in harness.toml"
            .to_owned(),
        false => format!(
            "point the app at a fake on loopback; or, to let it reach the real host, set \
             HARNESS_ALLOW_HOSTS={host} (`allow-hosts` in harness.toml)"
        ),
    }
}

/// Serves until it is dropped.
pub(crate) async fn refuse_all(listener: TcpListener, on_refused: OnRefused) {
    let converse = |socket| {
        let on_refused = on_refused.clone();
        let refuse = service_fn(move |request: Request<Incoming>| {
            let host = request.uri().host().unwrap_or_default().to_ascii_lowercase();
            on_refused(&host);
            let mut response = Response::new(format!("harness-test refused a request to {host}"));
            *response.status_mut() = StatusCode::FORBIDDEN;
            std::future::ready(Ok::<_, http::Error>(response))
        });
        async {
            // An error is a client that hung up.
            let http = hyper::server::conn::http1::Builder::new();
            http.serve_connection(TokioIo::new(socket), refuse).await.ok();
        }
    };
    mock::serving::accept_all(listener, converse).await;
}
