//! What the protocols share in asking a person.

use std::task::Poll;

use boon::{Compiler, Schemas, SchemeUrlLoader, ValidationError};
use mock::serving::BoxFuture;
use serde_json::Value;

use crate::app::{Answer, Approver, Ask, CallRef};

/// Asks for a value that fits a JSON Schema of the child's.
pub(super) fn ask_for(call: CallRef, schema: Value) -> Ask {
    const URL: &str = "urn:answer";
    let (mut compiler, mut schemas) = (Compiler::new(), Schemas::new());
    // With no scheme to load, a `$ref` can reach no file.
    compiler.use_loader(Box::new(SchemeUrlLoader::new()));
    let added = compiler.add_resource(URL, schema.clone()).ok();
    let compiled = added.and_then(|()| compiler.compile(URL, &mut schemas).ok());
    Ask::checked(call, schema, move |value| {
        // A schema that cannot be read leaves the child to judge the answer.
        let Some(error) = compiled.and_then(|schema| schemas.validate(value, schema).err()) else {
            return Ok(());
        };
        let mut problems = problems(&error);
        problems.sort();
        Err(problems.join("; "))
    })
}

fn problems(error: &ValidationError<'_, '_>) -> Vec<String> {
    if !error.causes.is_empty() {
        return error.causes.iter().flat_map(problems).collect();
    }
    vec![match error.instance_location.to_string() {
        place if place.is_empty() => error.kind.to_string(),
        place => format!("at {place}, {}", error.kind),
    }]
}

/// The child's requests that wait for a person, each under the child's id for it.
#[derive(Default)]
pub(super) struct OpenAsks(Vec<(Value, BoxFuture<'static, Answer>)>);

impl OpenAsks {
    pub(super) fn add(&mut self, id: Value, approver: Approver, ask: Ask) {
        self.0.push((id, Box::pin(async move { approver.ask(ask).await })));
    }

    /// Returns whether it was waiting.
    pub(super) fn withdraw(&mut self, id: &Value) -> bool {
        self.0.extract_if(.., |(waiting, _)| waiting == id).count() > 0
    }

    /// Returns the ids of those that were waiting.
    pub(super) fn withdraw_all(&mut self) -> Vec<Value> {
        self.0.drain(..).map(|(id, _)| id).collect()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The next answer. Asks are put in the order that they were added, and it is safe to cancel.
    pub(super) async fn answered(&mut self) -> (Value, Answer) {
        std::future::poll_fn(|task| {
            for at in 0..self.0.len() {
                if let Poll::Ready(answer) = self.0[at].1.as_mut().poll(task) {
                    return Poll::Ready((self.0.remove(at).0, answer));
                }
            }
            Poll::Pending
        })
        .await
    }
}
