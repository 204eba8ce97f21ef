//! A tool: a description, and a function to call.

use std::sync::Arc;

use mock::ToolSpec;
use mock::serving::BoxFuture;
use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::ToolContext;
use crate::app::schema_of;
use crate::error::{BoxError, Error, Result};

type Function<Context> =
    Arc<dyn Fn(Context, Value) -> BoxFuture<'static, Result<Value>> + Send + Sync>;

/// A tool for the [`ToolLoop`](super::ToolLoop), most often made by [`#[tool]`](crate::tool).
///
/// One whose context is a [`ThreadContext`](crate::ThreadContext) is a
/// [command](super::ToolLoop::command).
pub struct Tool<Context = ToolContext> {
    pub(super) spec: Arc<ToolSpec>,
    function: Function<Context>,
}

impl<Context> Tool<Context> {
    /// A tool that takes its input as it comes, whether or not it fits the schema.
    pub fn new<F>(
        spec: ToolSpec,
        function: impl Fn(Context, Value) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<Value>> + Send + 'static,
    {
        let function = Arc::new(move |cx, input| Box::pin(function(cx, input)) as BoxFuture<_>);
        Self { spec: spec.into(), function }
    }

    /// A tool whose schema is that of `Input`. It is not run on an input that does not fit.
    pub fn typed<Input, F>(
        name: &str,
        description: &str,
        function: impl Fn(Context, Input) -> F + Send + Sync + 'static,
    ) -> Self
    where
        Input: DeserializeOwned + JsonSchema,
        F: Future<Output = Result<Value>> + Send + 'static,
    {
        let mut input_schema = schema_of::<Input>();
        // OpenAI wants `properties` even of a tool that takes nothing.
        if let Some(schema) = input_schema.as_object_mut() {
            schema.entry("properties").or_insert_with(|| json!({}));
        }
        let spec = ToolSpec { name: name.into(), description: description.into(), input_schema };
        Self::new(spec, move |cx, input| {
            let call = parse(input).map(|input| function(cx, input));
            async { call?.await }
        })
    }

    pub(super) fn call(&self, cx: Context, input: Value) -> BoxFuture<'static, Result<Value>> {
        (self.function)(cx, input)
    }
}

impl<Context> Clone for Tool<Context> {
    fn clone(&self) -> Self {
        Self { spec: self.spec.clone(), function: self.function.clone() }
    }
}

fn parse<Input: DeserializeOwned>(input: Value) -> Result<Input, Error> {
    let misfit = |path: String, problem: String| {
        let place = if path == "." { String::new() } else { format!(" at `{path}`") };
        Error::invalid(format!("the input does not fit{place}: {problem}"))
            .detail("issues", json!([{ "path": path, "message": problem }]))
    };
    // serde would fill a struct from an array, by position.
    if !input.is_object() {
        return Err(misfit(".".into(), "it must be an object".into()));
    }
    serde_path_to_error::deserialize(input)
        .map_err(|error| misfit(error.path().to_string(), error.inner().to_string()))
}

/// What a `#[tool]` function returned. A `Result` is itself `Serialize`, so no one trait can take
/// both it and a plain value: the inherent method is found first, and [`Infallible`] otherwise.
pub struct Returned<T>(pub T);

impl<T, E> Returned<Result<T, E>> {
    /// The value as JSON, or the error.
    pub fn into_output(self) -> Result<Value>
    where
        T: Serialize,
        E: Into<BoxError>,
    {
        Ok(serde_json::to_value(self.0.map_err(Into::into)?)?)
    }
}

/// See [`Returned`].
pub trait Infallible<T> {
    /// The value as JSON.
    fn into_output(self) -> Result<Value>
    where
        T: Serialize;
}

impl<T> Infallible<T> for Returned<T> {
    fn into_output(self) -> Result<Value>
    where
        T: Serialize,
    {
        Ok(serde_json::to_value(self.0)?)
    }
}

/// A tool's own copy of the app's state.
pub fn owned<T: Clone>(state: &T) -> T {
    state.clone()
}
