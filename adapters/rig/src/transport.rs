//! rig's HTTP client, replaced by a call into the mock.

use bytes::Bytes;
use futures::{Stream, TryStreamExt, stream};
use harness_test::{Api, Body, Env, ModelHandle};
use rig::DynModel;
use rig::http_client::{
    BoxedStream, Error, HttpClientExt, LazyBody, MultipartForm, Request, Response, Result,
    StreamingResponse,
};
use rig::operation::Completion;
use rig::providers::anthropic::{AnthropicConfig, CLAUDE_SONNET_4_6};
use rig::providers::gemini::GeminiConfig;
use rig::providers::gemini::completion::GEMINI_2_5_FLASH;
use rig::providers::openai::{GPT_5_2, OpenAIConfig};

/// rig's own client for `api`, talking to the mock in process.
pub fn model(env: &Env, api: Api) -> DynModel<Completion> {
    const KEY: &str = "mock";
    let mock = Transport::new(env);
    match api {
        Api::Chat => OpenAIConfig::new(KEY).connect(mock).chat(GPT_5_2).erase(),
        Api::Anthropic => {
            AnthropicConfig::new(KEY).connect(mock).completion(CLAUDE_SONNET_4_6).erase()
        }
        Api::Gemini => GeminiConfig::new(KEY).connect(mock).completion(GEMINI_2_5_FLASH).erase(),
        _ => OpenAIConfig::new(KEY).connect(mock).responses(GPT_5_2).erase(),
    }
}

/// Takes any rig client's requests to the mock, whatever host they name. Pass it to a
/// configuration's `connect`, or to a client's `with_http`.
#[derive(Clone, Debug)]
pub struct Transport(ModelHandle);

impl Transport {
    /// A transport to this app's mock.
    pub fn new(env: &Env) -> Self {
        Self(env.model())
    }

    /// rig expects its transport to make an error of any status but success.
    async fn exchange(self, request: Request<Bytes>) -> Result<Response<Body>> {
        let response = self.0.send(request).await;
        if response.status().is_success() {
            return Ok(response);
        }
        let (head, body) = response.into_parts();
        let text = String::from_utf8_lossy(&whole(body).await?).into_owned();
        Err(Error::non_success_with_details(head.status, head.headers, text))
    }
}

impl HttpClientExt for Transport {
    fn send<T, U>(
        &self,
        request: Request<T>,
    ) -> impl Future<Output = Result<Response<LazyBody<U>>>> + Send + 'static
    where
        T: Into<Bytes> + Send,
        U: From<Bytes> + Send + 'static,
    {
        let response = self.clone().exchange(request.map(Into::into));
        let lazily = |body| Box::pin(async { whole(body).await.map(U::from) }) as LazyBody<U>;
        async move { Ok(response.await?.map(lazily)) }
    }

    /// No route of the mock's takes a form, so it gets the 404 that a socket would bring.
    fn send_multipart<U>(
        &self,
        request: Request<MultipartForm>,
    ) -> impl Future<Output = Result<Response<LazyBody<U>>>> + Send + 'static
    where
        U: From<Bytes> + Send + 'static,
    {
        self.send(request.map(|_| Bytes::new()))
    }

    async fn send_streaming<T>(&self, request: Request<T>) -> Result<StreamingResponse>
    where
        T: Into<Bytes> + Send,
    {
        let response = self.clone().exchange(request.map(Into::into)).await?;
        Ok(response.map(|body| Box::pin(pieces(body)) as BoxedStream))
    }
}

fn pieces(body: Body) -> impl Stream<Item = Result<Bytes>> {
    stream::unfold(body, |mut body| async {
        Some((body.chunk().await?.map_err(Error::instance), body))
    })
}

async fn whole(body: Body) -> Result<Bytes> {
    let pieces: Vec<Bytes> = pieces(body).try_collect().await?;
    Ok(pieces.concat().into())
}
