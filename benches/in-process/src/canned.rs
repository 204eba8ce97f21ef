//! An HTTP client for rig that reads nothing, and gives a call and then a text.

use std::future::ready;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use bytes::Bytes;
use rig::http_client::{
    HttpClientExt, LazyBody, MultipartForm, Request, Response, Result, StreamingResponse,
};

macro_rules! reply {
    ($item:literal) => {
        concat!(
            r#"{"id":"resp_1","object":"response","created_at":1,"status":"completed","#,
            r#""model":"gpt-5.2","usage":{"input_tokens":1,"output_tokens":1,"total_tokens":2},"#,
            r#""output":["#,
            $item,
            "]}",
        )
    };
}

/// The least that rig takes.
pub const SHORTEST: [&str; 2] = [
    reply!(
        r#"{"type":"function_call","id":"fc_1","call_id":"call_1","status":"completed",
            "name":"voidInvoice","arguments":"{\"invoiceId\":\"inv-1\"}"}"#
    ),
    reply!(
        r#"{"type":"message","id":"msg_1","role":"assistant","status":"completed",
            "content":[{"type":"output_text","text":"It was not voided.","annotations":[]}]}"#
    ),
];

#[derive(Clone, Debug)]
pub struct Replies([Bytes; 2], Arc<AtomicUsize>);

impl Replies {
    pub fn new(bodies: [Bytes; 2]) -> Self {
        Self(bodies, Arc::default())
    }
}

impl HttpClientExt for Replies {
    fn send<T, U>(
        &self,
        _: Request<T>,
    ) -> impl Future<Output = Result<Response<LazyBody<U>>>> + Send + 'static
    where
        T: Into<Bytes> + Send,
        U: From<Bytes> + Send + 'static,
    {
        let body = U::from(self.0[self.1.fetch_add(1, Relaxed)].clone());
        ready(Ok(Response::new(Box::pin(ready(Ok(body))) as LazyBody<U>)))
    }

    fn send_multipart<U>(
        &self,
        request: Request<MultipartForm>,
    ) -> impl Future<Output = Result<Response<LazyBody<U>>>> + Send + 'static
    where
        U: From<Bytes> + Send + 'static,
    {
        self.send(request.map(|_| Bytes::new()))
    }

    async fn send_streaming<T>(&self, _: Request<T>) -> Result<StreamingResponse>
    where
        T: Into<Bytes> + Send,
    {
        unreachable!("the agent asks for no stream")
    }
}
