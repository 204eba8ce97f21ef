//! `servers NAME REPLY` serves one peer on loopback, on one thread, and prints its URL. For
//! llmposter REPLY is the text to give; for the others it is a whole response body.

use std::error::Error;
use std::future::pending;

use http_body_util::{BodyExt, Full};
use hyper::body::{Bytes, Incoming};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::net::TcpListener;
use wiremock::{Mock, MockServer, ResponseTemplate, matchers};

type Result = std::result::Result<(), Box<dyn Error>>;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result {
    let args: Vec<_> = std::env::args().skip(1).collect();
    let [name, reply] = &args[..] else { return Err("expected a name and a reply".into()) };
    match name.as_str() {
        "hyper" => bare_hyper(reply.clone().into()).await,
        "llmposter" => llmposter(reply).await,
        "wiremock, canned" => wiremock(reply, false).await,
        "wiremock, matching" => wiremock(reply, true).await,
        _ => Err(format!("there is no server named {name}").into()),
    }
}

/// Takes each request off the socket, and looks at none of it.
async fn bare_hyper(reply: Bytes) -> Result {
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    println!("http://{}", listener.local_addr()?);
    loop {
        let (socket, _) = listener.accept().await?;
        socket.set_nodelay(true)?;
        let reply = reply.clone();
        let service = service_fn(move |request: hyper::Request<Incoming>| {
            let response = hyper::Response::new(Full::new(reply.clone()));
            async { request.collect().await.map(|_| response) }
        });
        tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(socket), service));
    }
}

async fn llmposter(text: &str) -> Result {
    let fixture = llmposter::Fixture::new().respond_with_content(text);
    let server = llmposter::ServerBuilder::new().fixture(fixture).build().await?;
    println!("{}", server.url());
    pending().await
}

/// With `reads_body`, it matches on a field of the JSON, as a test must to tell two requests apart.
async fn wiremock(body: &str, reads_body: bool) -> Result {
    let server = MockServer::start().await;
    let mut mock = Mock::given(matchers::path("/v1/chat/completions"));
    if reads_body {
        let model = std::collections::BTreeMap::from([("model", "gpt-4o")]);
        mock = mock.and(matchers::body_partial_json(model));
    }
    mock.respond_with(ResponseTemplate::new(200).set_body_string(body)).mount(&server).await;
    println!("{}", server.uri());
    pending().await
}
