//! [`Agent`] behind a pointer, so that one app can hold agents of many types.

use mock::ToolSpec;
use mock::serving::BoxFuture;
use serde_json::Value;

use super::{
    Agent, Answer, Ask, Attachment, Ending, Profile, RunContext, ThreadContext, UserMessage,
};
use crate::error::Result;

macro_rules! erase {
    ($(fn $method:ident($($arg:ident: $type:ty),*) -> $output:ty;)*) => {
        pub(crate) trait AnyAgent: Send + Sync {
            fn profile(&self) -> Profile;
            fn commands(&self) -> Vec<ToolSpec>;
            $(fn $method(&self, $($arg: $type),*) -> BoxFuture<'_, Result<$output>>;)*
        }

        impl<A: Agent> AnyAgent for A {
            fn profile(&self) -> Profile {
                Agent::profile(self)
            }

            fn commands(&self) -> Vec<ToolSpec> {
                Agent::commands(self)
            }

            $(fn $method(&self, $($arg: $type),*) -> BoxFuture<'_, Result<$output>> {
                Box::pin(Agent::$method(self, $($arg),*))
            })*
        }
    };
}

erase! {
    fn run(cx: RunContext) -> Ending;
    fn resume(cx: RunContext, ask: Ask, answer: Answer) -> Ending;
    fn resume_together(cx: RunContext, answers: Vec<(Ask, Answer)>) -> Ending;
    fn run_while_blocked(cx: RunContext) -> Ending;
    fn stop(cx: RunContext) -> ();
    fn steer(cx: RunContext, message: UserMessage) -> ();
    fn rewind(cx: ThreadContext, message_id: String) -> ();
    fn upload(cx: ThreadContext, file: Attachment) -> String;
    fn tools() -> Vec<ToolSpec>;
    fn invoke(cx: ThreadContext, command: String, input: Value) -> Value;
}
