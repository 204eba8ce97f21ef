//! `outcomes`: does the real model still do this?

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use clap::Args;
use harness_test::Error;
use harness_test::driver::events::Event;
use harness_test::driver::trace_file::{Record, Replay, Replayed, StoredTrace, TraceKind, sha256};
use mock::messages::shorten;
use mock::serving::Fault;
use serde_json::{Value, json};

use super::verify::Verified;
use super::{as_typed, store};
use crate::output::OutputFormat;

#[derive(Args)]
pub(crate) struct OutcomesArgs {
    /// Traces of live runs [default: all of the project's]
    files: Vec<PathBuf>,
}

/// One run of one scenario.
struct Sample {
    scenario: String,
    passed: bool,
    /// The provider answered with an error, so a failure may not be the model's.
    met_an_error: bool,
    /// Its system prompts, without those of side calls.
    prompts: BTreeSet<String>,
}

#[derive(Default)]
struct Tally {
    passed: usize,
    failed: usize,
    provider_errors: usize,
}

impl OutcomesArgs {
    pub(super) fn run(self, output: OutputFormat) -> Result<(), Error> {
        let files =
            if self.files.is_empty() { store()?.traces(&[TraceKind::Live]) } else { self.files };
        let (mut overall, mut left_out) = (Tally::default(), Vec::new());
        let mut by_scenario = BTreeMap::<_, Tally>::new();
        let mut by_prompt = BTreeMap::<_, Tally>::new();
        for file in &files {
            let sample = match StoredTrace::read(file).and_then(|trace| Sample::of(&trace)) {
                Ok(sample) => sample,
                Err(why) if !file.exists() => return Err(why),
                Err(why) => {
                    left_out.push((as_typed(file), why.to_string()));
                    continue;
                }
            };
            overall.add(&sample);
            by_scenario.entry(sample.scenario.clone()).or_default().add(&sample);
            for prompt in &sample.prompts {
                by_prompt.entry(prompt.clone()).or_default().add(&sample);
            }
        }
        let hash = |prompt: &str| format!("sha256:{}", sha256(prompt.as_bytes()));
        let report = json!({
            "overall": overall.to_json("all"),
            "byScenario": Value::from_iter(by_scenario.iter().map(|(name, tally)| tally.to_json(name))),
            "byPromptHash": Value::from_iter(by_prompt.iter().map(|(text, tally)| tally.to_json(&hash(text)))),
            "leftOut": Value::from_iter(left_out.iter().map(|(file, why)| json!({ "file": file, "reason": why }))),
        });
        let mut text = vec!["by scenario".to_owned()];
        text.extend(by_scenario.iter().map(|(name, tally)| tally.line(name)));
        text.push("by system prompt".into());
        text.extend(by_prompt.iter().map(|(prompt, tally)| {
            tally.line(&format!("{} {:?}", &hash(prompt)[..19], shorten(prompt, 50)))
        }));
        text.extend(["overall".into(), overall.line("all")]);
        if by_scenario.is_empty() {
            text = vec![
                "no live run is kept: make some with `cargo harness test --live URL --repeat N`"
                    .into(),
            ];
        }
        text.extend(left_out.iter().map(|(file, why)| format!("left out {file}: {why}")));
        output.show(&report, text.join("\n"));
        Ok(())
    }
}

impl Sample {
    fn of(trace: &StoredTrace) -> Result<Self, Error> {
        let header = trace.header().filter(|header| header.of == TraceKind::Live);
        let scenario = header.ok_or(Error::invalid("it is not of a live run"))?.name.clone();
        if !Verified::of(trace).problems.is_empty() {
            return Err(Error::invalid("it does not pass `verify`"));
        }
        let mut sample = Self { scenario, passed: false, met_an_error: false, prompts: [].into() };
        let mut replay = Replay::default();
        for line in &trace.lines {
            match &line.record {
                Record::Generation(_) => replay = Replay::default(),
                Record::Event(event) => match replay.record(event).map_err(Error::invalid)? {
                    Replayed {
                        event: Event::ModelAsked(asked), request: Some(request), ..
                    } if !asked.side => {
                        sample.prompts.insert(replay.system_prompt(request).to_owned());
                    }
                    Replayed { event: Event::ModelReplied { completion, .. }, .. } => {
                        sample.met_an_error |=
                            matches!(completion.fault, Some(Fault::Status { .. }));
                    }
                    _ => {}
                },
                Record::End(ended) => sample.passed = ended.failure.is_none(),
                _ => {}
            }
        }
        Ok(sample)
    }
}

impl Tally {
    fn add(&mut self, sample: &Sample) {
        self.passed += usize::from(sample.passed);
        self.failed += usize::from(!sample.passed);
        self.provider_errors += usize::from(sample.met_an_error);
    }

    fn size(&self) -> usize {
        self.passed + self.failed
    }

    fn rate(&self) -> Option<f64> {
        (self.size() > 0).then(|| self.passed as f64 / self.size() as f64)
    }

    fn to_json(&self, key: &str) -> Value {
        json!({
            "key": key,
            "n": self.size(),
            "success": self.passed,
            "failure": self.failed,
            "successRate": self.rate(),
            "providerErrors": self.provider_errors,
        })
    }

    fn line(&self, name: &str) -> String {
        // Rounded down, so that only no failure at all shows as 100%.
        let percent = (self.passed * 100).checked_div(self.size()).unwrap_or(0);
        let errors = match self.provider_errors {
            0 => String::new(),
            some => format!(" ({some} met a provider's error)"),
        };
        format!("  {percent:>3}%  {:>4} of {:<4} {name}{errors}", self.passed, self.size())
    }
}
