//! Times each verb through the Rust API. `project TURNS TEXT REPEATS` first sends TEXT on one thread
//! TURNS times and opens as many threads more. It prints a JSON object of the seconds for each verb.

use std::hint::black_box;
use std::time::Instant;

use harness_test::prelude::*;
use harness_test::{Client, Thread};

const VERBS: [&str; 12] = [
    "model",
    "send",
    "send, respond",
    "call",
    "invoke",
    "regenerate",
    "run",
    "thread",
    "threads",
    "agents",
    "state",
    "restart --keep-data",
];

fn main() -> Result<()> {
    let args: Vec<_> = std::env::args().skip(1).collect();
    let [turns, text, repeats] = &args[..] else { return Err("expected 3 arguments".into()) };
    let (turns, repeats) = (turns.parse()?, repeats.parse()?);
    let executor = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let mut seconds = json!({});
    for verb in VERBS {
        seconds[verb] = executor.block_on(time(verb, turns, text, repeats))?.into();
    }
    println!("{seconds}");
    Ok(())
}

async fn time(verb: &str, turns: u32, text: &str, repeats: u32) -> Result<f64> {
    let model = model! {
        when("Void inv-1").call("voidInvoice", { "invoiceId": "inv-1" }).repeat();
        text("Done.").repeat();
    };
    let runtime = create_test_runtime(project::app, model).await?;
    let client = runtime.client("default")?;
    let thread = client.new_thread("billing")?;
    for _ in 0..turns {
        thread.send(text).await?.wait_until_idle().await?;
        client.new_thread("billing")?.send("Hello").await?.wait_until_idle().await?;
    }
    let start = Instant::now();
    for _ in 0..repeats {
        perform(verb, &runtime, &client, &thread).await?;
    }
    Ok((start.elapsed() / repeats).as_secs_f64())
}

async fn perform(
    verb: &str,
    runtime: &TestRuntime,
    client: &Client,
    thread: &Thread,
) -> Result<()> {
    match verb {
        "model" => runtime.model().push(Reply::new().when("never").text("Hi").repeat()),
        "send" => drop(thread.send("Hello").await?.wait_until_idle().await?),
        "send, respond" => {
            let run = thread.send("Void inv-1").await?;
            run.wait_for_pending("voidInvoice").await?.reject().await?;
            run.wait_until_idle().await?;
        }
        "call" => {
            let call = client.call("billing", "voidInvoice", json!({ "invoiceId": "inv-1" }));
            call.resume(json!({ "approved": false })).await?;
        }
        "invoke" => drop(thread.invoke("title", json!({})).await?),
        "regenerate" => drop(thread.regenerate(Some("last"), None).await?.wait_until_idle().await?),
        "run" => drop(black_box(thread.run("r1")?.turn())),
        "thread" => drop(black_box(thread.transcript())),
        "threads" => {
            black_box(client.threads("billing")?.iter().map(Thread::summary).collect::<Vec<_>>());
        }
        "agents" => drop(runtime.manifest("billing").await?),
        "state" => drop(runtime.state().await?),
        "restart --keep-data" => runtime.restart_keeping_data().await?,
        _ => unreachable!("{verb} is not among the verbs"),
    }
    Ok(())
}
