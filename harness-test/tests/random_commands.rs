//! Seeded random commands, on an agent that asks inline and on one that returns its asks.
//!
//! Whatever the order: no action takes two answers, no run ends twice, no accepted message
//! vanishes, and nothing crosses scopes.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};

use harness_test::prelude::*;
use harness_test::{
    Code, Error, Outcome, Pending, Profile, Request, Role, Run, TestRuntime, Thread,
};

const SEEDS: u64 = 150;
const COMMANDS: usize = 60;
const SCOPES: [&str; 2] = ["acme", "globex"];

/// What the app saw. Each message is a unique word that starts with its scope.
#[derive(Default)]
struct Seen {
    /// Who heard an answer, and to which ask.
    answers: Vec<(String, String)>,
    /// The messages that reached the agent that returns its asks.
    messages: Vec<String>,
}

type Witness = Arc<Mutex<Seen>>;

/// Asks a person.
#[tool]
async fn gated(seen: &Witness, cx: &ToolContext, word: String) {
    cx.ask(Ask::approval(cx.call()).payload(json!(word))).await;
    seen.lock().unwrap().answers.push((cx.identity().user.clone(), word));
}

struct Returning(Witness);

impl Agent for Returning {
    async fn run(&self, cx: RunContext) -> Result<Ending> {
        self.0.lock().unwrap().messages.push(cx.text().to_owned());
        let word = cx.text();
        Ok(Ending::Blocked(vec![Ask::approval("gated").payload(json!(word)).with_token(word)]))
    }

    async fn resume(&self, cx: RunContext, ask: Ask, _: Answer) -> Result<Ending> {
        let word = ask.token().as_str().unwrap().to_owned();
        self.0.lock().unwrap().answers.push((cx.identity().user.clone(), word));
        Ok(Ending::Done)
    }

    async fn stop(&self, _: RunContext) -> Result<()> {
        Ok(())
    }

    fn profile(&self) -> Profile {
        Profile { durable: true, ..Profile::default() }
    }
}

fn app(env: &Env, seen: &Witness) -> App {
    let inline =
        ToolLoop::new(env).before_run(|cx, _| cx.identity().user.clone()).tool(gated::tool(seen));
    let app = App::new().agent("inline", inline).agent("returning", Returning(seen.clone()));
    SCOPES.iter().fold(app, |app, &scope| app.persona(scope, scope, json!({ "tenant": scope })))
}

/// The end of a message says what the model does with it.
fn model() -> Model {
    let calls = std::sync::atomic::AtomicUsize::new(0);
    let reply = move |request: &Request| {
        let text = request.messages.last().unwrap().text();
        let call = |reply: Reply| {
            let nth = calls.fetch_add(1, std::sync::atomic::Ordering::Relaxed);
            reply.call("gated", json!({ "word": format!("{text}#{nth}") }))
        };
        match text.rsplit('/').next() {
            Some("ask") => call(Reply::new()),
            Some("pair") => call(call(Reply::new())),
            Some("cut") => call(Reply::new()).truncate(),
            Some("error") => Reply::new().error(500),
            _ => Reply::new().text("Done."),
        }
    };
    Model::new()
        .reply(Reply::new().when("/hold").hold().text("Released.").repeat())
        .reply(Reply::new().compute(reply).repeat())
}

struct Conversation {
    scope: &'static str,
    is_inline: bool,
    thread: Thread,
    /// What it was sent, and has not had recalled.
    accepted: BTreeSet<String>,
    runs: Vec<(Run, String)>,
    /// Every ask that it has ever shown, so that old ones get answered too.
    asks: Vec<Pending>,
}

struct World {
    rng: fastrand::Rng,
    runtime: TestRuntime,
    seen: Witness,
    conversations: Vec<Conversation>,
    answered: BTreeSet<String>,
    ended: BTreeMap<String, (Outcome, Option<String>)>,
    log: Vec<String>,
}

/// Shows the commands that led to a failure.
impl Drop for World {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("{}", self.log.join("\n"));
        }
    }
}

/// `None` for a refusal that the thread's state may call for.
fn unless_refused<T>(result: Result<T, Error>) -> Option<T> {
    use Code::{InvalidArguments, NothingPending, ThreadBusy, Unsupported};
    let is_fair =
        |code| [InvalidArguments, NothingPending, ThreadBusy, Unsupported].contains(&code);
    result.inspect_err(|error| assert!(is_fair(error.code()), "{error:#}")).ok()
}

/// The test and the app share one thread, so this is all the chance that there is.
async fn let_the_app_work(turns: usize) {
    for _ in 0..turns {
        tokio::task::yield_now().await;
    }
}

impl World {
    async fn new(seed: u64) -> Result<Self> {
        let seen = Witness::default();
        let witness = seen.clone();
        let runtime = create_test_runtime(move |env| app(&env, &witness), model()).await?;
        let mut conversations = Vec::new();
        for (scope, agent) in SCOPES.into_iter().flat_map(|s| [(s, "inline"), (s, "returning")]) {
            let thread = runtime.client(scope)?.new_thread_with_id(agent, "same-id")?;
            let (accepted, runs, asks) = Default::default();
            let is_inline = agent == "inline";
            conversations.push(Conversation { scope, is_inline, thread, accepted, runs, asks });
        }
        let (rng, log) = (fastrand::Rng::with_seed(seed), vec![format!("seed {seed}")]);
        let (answered, ended) = Default::default();
        Ok(Self { rng, runtime, seen, conversations, answered, ended, log })
    }

    async fn step(&mut self) -> Result<()> {
        let rng = &mut self.rng;
        let verbs = ["send", "send", "queue", "steer", "answer", "answer", "answer", "stop"];
        let rare = ["release", "release", "regenerate", "restart"];
        let verb = rng.choice([&verbs[..], &verbs, &rare].concat()).unwrap();
        let kind = rng.choice(["text", "ask", "ask", "pair", "hold", "cut", "error"]).unwrap();
        let nth = rng.choice([0, 0, 1, 2, 2, 3]).unwrap();
        let Conversation { scope, thread, accepted, runs, asks, .. } = &mut self.conversations[nth];
        let word = format!("{scope}/{}/{kind}", self.log.len());
        self.log.push(format!("{verb} on conversation {nth}: {word}"));
        asks.extend(thread.pending());

        let mut started = None;
        match verb {
            "send" => started = unless_refused(thread.send(&word).await),
            "queue" => started = unless_refused(thread.queue(&word).await),
            "steer" => started = unless_refused(thread.steer(&word).await),
            "regenerate" => drop(unless_refused(thread.regenerate(Some("last"), None).await)),
            "release" => drop(self.runtime.model().release()),
            "restart" => {
                // A crash may lose a message that the app has yet to look at.
                let_the_app_work(50).await;
                self.runtime.restart_keeping_data().await?;
            }
            "stop" => {
                if let Some((run, word)) = rng.choice(runs.iter().rev().take(3)) {
                    if run.turn().outcome == Outcome::Queued {
                        accepted.remove(word);
                    }
                    unless_refused(run.stop(None).await);
                }
            }
            _ => {
                if let Some(ask) = rng.choice(asks.iter().rev().take(3)) {
                    let taken = match rng.u8(..4) {
                        0 => ask.approve().await,
                        1 => ask.reject().await,
                        2 => ask.cancel().await,
                        _ => ask.fail("down").await,
                    };
                    let is_first = |_| self.answered.insert(ask.action_id.clone());
                    assert!(unless_refused(taken).is_none_or(is_first), "{ask:?} took two answers");
                }
            }
        }
        if let Some(run) = started {
            accepted.insert(word.clone());
            runs.push((run, word));
        }
        let_the_app_work(rng.usize(..6)).await;
        self.check_endings();
        Ok(())
    }

    fn check_endings(&mut self) {
        for (run, _) in self.conversations.iter().flat_map(|conversation| &conversation.runs) {
            let turn = run.turn();
            let now = (turn.outcome, turn.answer);
            if let Some(first) = self.ended.get(&turn.run_id) {
                assert_eq!(*first, now, "{} ended twice", turn.run_id);
            } else if matches!(now.0, Outcome::Completed | Outcome::Cancelled | Outcome::Failed) {
                self.ended.insert(turn.run_id, now);
            }
        }
    }

    /// Lets every run finish.
    async fn drain(&mut self) -> Result<()> {
        for Conversation { thread, .. } in &self.conversations {
            while thread.summary().active_run_id.is_some() {
                self.runtime.model().release();
                for ask in thread.pending() {
                    ask.approve().await?;
                }
                let_the_app_work(5).await;
            }
        }
        self.check_endings();
        Ok(())
    }

    async fn check_messages(&self) -> Result<()> {
        for Conversation { scope, is_inline, thread, accepted, .. } in &self.conversations {
            let mut heard: Vec<_> = if *is_inline {
                thread.send(format!("{scope}/probe")).await?.wait_until_idle().await?;
                let probe = self.runtime.requests().pop().unwrap();
                user_words(&probe).filter(|word| !word.ends_with("/probe")).collect()
            } else {
                let messages = self.seen.lock().unwrap().messages.clone();
                messages.into_iter().filter(|word| word.starts_with(scope)).collect()
            };
            heard.sort();
            assert_eq!(heard, Vec::from_iter(accepted.clone()), "each message is heard once");
        }
        Ok(())
    }

    fn check_scopes_and_answers(&self) {
        for request in self.runtime.requests() {
            assert!(user_words(&request).all(|word| word.starts_with(&request.system)));
        }
        for Conversation { scope, asks, .. } in &self.conversations {
            assert!(asks.iter().all(|ask| ask.payload.as_str().unwrap().starts_with(scope)));
        }
        let mut heard = BTreeSet::new();
        for (scope, word) in &self.seen.lock().unwrap().answers {
            assert!(word.starts_with(scope), "{scope} heard the answer to {word}");
            assert!(heard.insert(word), "the app heard two answers to {word}");
        }
    }
}

fn user_words(request: &Request) -> impl Iterator<Item = String> {
    let from_user = request.messages.iter().filter(|message| message.role == Role::User);
    from_user.flat_map(|message| &message.parts).filter_map(|part| match part {
        harness_test::Part::Text { text } => Some(text.clone()),
        _ => None,
    })
}

#[tokio::test]
async fn no_order_of_commands_breaks_an_invariant() -> Result<()> {
    let (mut answers, mut outcomes) = (0, BTreeSet::new());
    for seed in 0..SEEDS {
        let mut world = World::new(seed).await?;
        for _ in 0..COMMANDS {
            world.step().await?;
        }
        world.drain().await?;
        world.check_messages().await?;
        world.check_scopes_and_answers();
        answers += world.answered.len();
        outcomes.extend(world.ended.values().map(|(outcome, _)| format!("{outcome:?}")));
    }
    assert!(answers as u64 > SEEDS && outcomes.len() == 3, "the commands reach too little");
    Ok(())
}
