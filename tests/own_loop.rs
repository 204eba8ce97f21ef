//! The first example of docs/own-loop.md: a loop that awaits its approvals over a channel.

use harness_test::files_in;
use harness_test::prelude::*;
use tokio::sync::mpsc;

use self::jot::{Confirm, Session};

fn app(env: Env) -> App {
    let (ui, mut confirms) = mpsc::channel::<Confirm>(1);
    let person = env.approver();
    tokio::spawn(async move {
        while let Some(it) = confirms.recv().await {
            let (person, ask) = (person.clone(), Ask::approval(it.tool).payload(it.input));
            tokio::spawn(async move { it.reply.send(person.ask(ask).await.is_approved()) });
        }
    });
    let blank = Session::new(format!("{}/v1", env.model_url()), env.dir(), ui);
    let run = move |cx: RunContext| {
        let blank = blank.clone();
        async move {
            cx.lock_thread_value(|| blank).await.turn(cx.text()).await?;
            Ok(Ending::Done)
        }
    };
    App::new().agent("assistant", run).state(files_in(env.dir()))
}

#[harness_test::test]
async fn only_a_yes_writes() -> Result<()> {
    let runtime = create_test_runtime(app, Model::new()).await?;
    let client = runtime.client("default")?;
    let write = |approved| {
        let call = client.call("assistant", "write_note", json!({ "text": "Milk" }));
        call.resume(json!({ "approved": approved }))
    };
    write(false).await?.assert_changes(&[]);
    write(true).await?.assert_changes(&["/note.txt"]);
    Ok(())
}

/// The app, which knows nothing of the harness.
mod jot {
    use std::path::{Path, PathBuf};

    use serde_json::{Value, json};
    use tokio::sync::{mpsc, oneshot};

    type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

    pub(crate) struct Confirm {
        pub(crate) tool: &'static str,
        pub(crate) input: Value,
        pub(crate) reply: oneshot::Sender<bool>,
    }

    #[derive(Clone)]
    pub(crate) struct Session {
        url: String,
        note: PathBuf,
        ui: mpsc::Sender<Confirm>,
        history: Vec<Value>,
    }

    impl Session {
        pub(crate) fn new(url: String, dir: &Path, ui: mpsc::Sender<Confirm>) -> Self {
            Self { url, note: dir.join("note.txt"), ui, history: Vec::new() }
        }

        pub(crate) async fn turn(&mut self, text: &str) -> Result<()> {
            self.history.push(json!({ "role": "user", "content": text }));
            loop {
                let message = self.complete().await?;
                self.history.push(message.clone());
                let Some(calls) = message["tool_calls"].as_array() else { return Ok(()) };
                for call in calls {
                    let input = call["function"]["arguments"].as_str().unwrap_or_default();
                    let content = self.write_note(input.parse()?).await?;
                    let id = &call["id"];
                    self.history
                        .push(json!({ "role": "tool", "tool_call_id": id, "content": content }));
                }
            }
        }

        async fn write_note(&self, input: Value) -> Result<&'static str> {
            let (text, (reply, answer)) = (input["text"].to_string(), oneshot::channel());
            self.ui.send(Confirm { tool: "write_note", input, reply }).await?;
            if !answer.await? {
                return Ok("The user said no.");
            }
            std::fs::write(&self.note, text)?;
            Ok("Written.")
        }

        async fn complete(&self) -> Result<Value> {
            let tools = json!([{ "type": "function", "function": { "name": "write_note" } }]);
            let body = json!({ "model": "any", "messages": self.history, "tools": tools });
            let request = ureq::post(format!("{}/chat/completions", self.url));
            let send = move || request.send(body.to_string())?.body_mut().read_to_string();
            let mut reply: Value = tokio::task::spawn_blocking(send).await??.parse()?;
            Ok(reply["choices"][0]["message"].take())
        }
    }
}
