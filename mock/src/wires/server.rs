//! The provider on a socket.

use std::future::poll_fn;
use std::pin::Pin;
use std::time::Duration;

use bytes::Bytes;
use hyper::body::{Body as _, Incoming};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;

use super::{BODY_LIMIT, Provider};

impl Provider {
    /// Serves until it is dropped, which ends its connections too.
    pub async fn serve(self, listener: TcpListener) {
        accept_all(listener, |socket| self.clone().converse(socket)).await;
    }

    async fn converse(self, socket: TcpStream) {
        let service = service_fn(|request: http::Request<Incoming>| async {
            let (head, body) = request.into_parts();
            let request = http::Request::from_parts(head, collect(body).await?);
            Ok::<_, hyper::Error>(self.handle(request).await)
        });
        // An error in either is a client that hung up, or a scripted cut.
        let _ = socket.set_nodelay(true);
        let mut http = http1::Builder::new();
        // Without vectored writes, hyper gathers a stream's events into one system call.
        let _ = http.writev(false).serve_connection(TokioIo::new(socket), service).await;
    }
}

/// Has `converse` serve each connection, until this is dropped, which ends the connections too.
pub async fn accept_all<F>(listener: TcpListener, converse: impl Fn(TcpStream) -> F)
where
    F: Future<Output = ()> + Send + 'static,
{
    let mut connections = JoinSet::new();
    loop {
        match listener.accept().await {
            Ok((socket, _)) => drop(connections.spawn(converse(socket))),
            // Out of file descriptors, most likely: a connection must end first.
            Err(_) => tokio::time::sleep(Duration::from_millis(10)).await,
        }
        while connections.try_join_next().is_some() {}
    }
}

/// The body, or just over the limit of it. The excess is read too, or the client would see a broken
/// pipe and not the 413.
async fn collect(mut body: Incoming) -> hyper::Result<Bytes> {
    let mut bytes = Vec::new();
    while let Some(frame) = poll_fn(|context| Pin::new(&mut body).poll_frame(context)).await {
        let Ok(data) = frame?.into_data() else { continue };
        if bytes.is_empty() {
            if body.is_end_stream() {
                return Ok(data);
            }
            bytes.reserve(data.len() + body.size_hint().lower().min(BODY_LIMIT as u64) as usize);
        }
        bytes.extend_from_slice(&data[..data.len().min(BODY_LIMIT + 1 - bytes.len())]);
    }
    Ok(bytes.into())
}
