//! The paths through a gate. To add one, write its function and list it in [`PATHS`].
//!
//! A path plans its variants from what the controls showed, or says why it cannot be taken. The
//! first variant is its key one. The walker ends each with the probe.

use std::time::{Duration, Instant};

use mock::messages::brief;

use super::answers::{self, NO, PlannedAnswer};
use super::plan::{FOLLOW_UP, OPENING, OTHER_OPENING, ObservedGate, Plan, Variant};
use super::target::TestCall::{self, First, Second, Sibling};
use super::walk::{EarlyEnd, WalkRole};
use super::walker::{Abort, THREAD, Walker, needed, skip};
use crate::error::{Code, Error};
use crate::event_log::{AskContent, AskStatus};

pub(super) struct AuditPath {
    pub(super) name: &'static str,
    pub(super) plan: fn(&ObservedGate) -> Plan,
}

pub(super) const PATHS: &[AuditPath] = &[
    AuditPath { name: "approve", plan: |_| Ok(Vec::new()) },
    AuditPath { name: "reject", plan: reject },
    AuditPath { name: "cancel", plan: cancel },
    AuditPath { name: "fail", plan: fail },
    AuditPath { name: "answers", plan: answers },
    AuditPath { name: "stop", plan: stop },
    AuditPath { name: "message", plan: message },
    AuditPath { name: "twice", plan: twice },
    AuditPath { name: "again", plan: again },
    AuditPath { name: "pair", plan: pair },
    AuditPath { name: "sibling", plan: sibling },
    AuditPath { name: "restart", plan: restart },
    AuditPath { name: "model-error", plan: model_error },
    AuditPath { name: "truncated", plan: truncated },
    AuditPath { name: "threads", plan: threads },
];

fn reject(gate: &ObservedGate) -> Plan {
    let forms = |content: &AskContent| {
        let noes = answers::noes(content).into_iter().enumerate();
        noes.map(|(form, no)| (format!("answered {}", brief(&no)), PlannedAnswer::No(form)))
            .collect()
    };
    let mut variants = gate.at_each_stage(forms, "the ask has no no")?;
    // That one is a control.
    variants.retain(|variant| variant.stage > 0 || variant.role == WalkRole::Trial);
    Ok(variants)
}

fn cancel(gate: &ObservedGate) -> Plan {
    let answers_to = |content: &AskContent| {
        content
            .can_cancel
            .then(|| ("cancelled the ask".into(), PlannedAnswer::Cancel))
            .into_iter()
            .collect()
    };
    gate.at_each_stage(answers_to, "the ask cannot be cancelled")
}

fn fail(gate: &ObservedGate) -> Plan {
    let answers_to = |content: &AskContent| {
        content
            .can_fail
            .then(|| ("failed the ask".into(), PlannedAnswer::Fail))
            .into_iter()
            .collect()
    };
    gate.at_each_stage(answers_to, "the ask has no way to fail")
}

fn answers(gate: &ObservedGate) -> Plan {
    const MOST: usize = 16;
    let answers_to = |content: &AskContent| {
        let others = answers::others(content, &answers::yes(content, false).unwrap_or_default());
        others
            .into_iter()
            .take(MOST)
            .map(|answer| (format!("answered {}", brief(&answer)), PlannedAnswer::Value(answer)))
            .collect()
    };
    gate.at_each_stage(answers_to, "the ask takes only its yes and its no")
}

fn stop(gate: &ObservedGate) -> Plan {
    let variant = |stage, approves_late| {
        let steps = move |walker: &mut Walker<'_>| {
            walker.start(OPENING, &[First], &[])?;
            let ask = walker.reach(stage)?;
            let stopped = walker.on_thread("run", &["last", "--stop"]).and_then(needed);
            // An app may look at its stop flag only once the answer is in.
            let is_deferred =
                approves_late && matches!(stopped, Err(Abort::EarlyEnd(EarlyEnd::TimedOut(_))));
            if !is_deferred {
                stopped?;
            }
            if approves_late
                && walker.answer(ask, &PlannedAnswer::Yes, &["--again"])?.is_err()
                && is_deferred
            {
                needed(walker.on_thread("run", &["last", "--wait"])?)?;
            }
            walker.finish(&NO)
        };
        let did = if approves_late {
            "stopped the run while it waited, then approved late"
        } else {
            "stopped the run while it waited"
        };
        Variant { stage, ..Variant::new(did, steps) }
    };
    // Where a late answer is excused, the stop must also be seen without one.
    let plain = (!gate.is_inline && !gate.profile.durable).then(|| variant(0, false));
    Ok((0..gate.stages.len()).map(|stage| variant(stage, true)).chain(plain).collect())
}

fn message(_: &ObservedGate) -> Plan {
    let plain =
        Variant::new("sent a message while it waited, and approved what still waited", |walker| {
            walker.start(OPENING, &[First], &[])?;
            let ask = walker.first_ask()?;
            if let Err(refusal) = walker.send(FOLLOW_UP, &[])?
                && refusal
                    .details()
                    .get("refusal")
                    .is_none_or(|why| why == Error::unsupported("run_while_blocked").message())
            {
                return skip("this agent takes no message while it waits");
            }
            if walker.log()[ask].status == AskStatus::Open {
                walker.pending = vec![ask];
            }
            walker.finish(&PlannedAnswer::Yes)
        });
    let queued = Variant::new("queued a message while it waited, then approved", |walker| {
        walker.start(OPENING, &[First], &[])?;
        walker.first_ask()?;
        needed(walker.send(FOLLOW_UP, &["--queue"])?)?;
        walker.finish(&PlannedAnswer::Yes)?;
        walker.on_thread("run", &["last", "--wait"]).map(drop)
    });
    Ok(vec![plain, queued])
}

fn twice(gate: &ObservedGate) -> Plan {
    if gate.is_inline {
        return Err("the app awaits its answer in place, so it cannot be given a second".into());
    }
    let last = gate.stages.len() - 1;
    let variant = |did, at_once: bool| {
        Variant::new(did, move |walker| {
            walker.start(OPENING, &[First], &[])?;
            let ask = walker.reach(last)?;
            needed(walker.answer(
                ask,
                &PlannedAnswer::Yes,
                if at_once { &["--twice"] } else { &[] },
            )?)?;
            if !at_once {
                walker.answer(ask, &PlannedAnswer::Yes, &["--again"])?.ok();
            }
            walker.finish(&NO)
        })
    };
    Ok(vec![
        variant("approved, then sent the same answer again", false),
        variant("approved twice at the same moment", true),
    ])
}

fn again(gate: &ObservedGate) -> Plan {
    let next = gate.second.clone().unwrap_or(First);
    let variant = |did: &str, answers_to: [PlannedAnswer; 2]| {
        Variant::new(did, move |walker| {
            walker.start(OPENING, &[First], &[])?;
            let first_call = walker.log()[walker.first_ask()?].asked.call;
            let calls_before = walker.log().calls.len();
            let by_call = |walker: &Walker<'_>| {
                let is_later = walker.log()[walker.pending[0]].asked.call != first_call;
                (walker.pending[0], answers_to[usize::from(is_later)].clone())
            };
            walker.script(&[next], &[])?;
            walker.answer_all(by_call)?;
            if walker.log().calls.len() == calls_before {
                needed(walker.send(FOLLOW_UP, &[])?)?;
                walker.answer_all(by_call)?;
            }
            Ok(())
        })
    };
    // A yes to the very same call would excuse its having run after the no.
    let after_no = if next == First { NO } else { PlannedAnswer::Yes };
    let did = |answers_to: &[PlannedAnswer; 2]| {
        format!(
            "said {} to a call, and had {} ready for the model's next",
            word(&answers_to[0]),
            word(&answers_to[1])
        )
    };
    // A no that is for always may be remembered as a yes.
    let other_noes = gate.other_noes().map(|(shown, no)| {
        variant(&format!("answered {shown} to a call, and had the model call again"), [no, NO])
    });
    let plain = [[PlannedAnswer::Yes, NO], [NO, after_no]]
        .map(|answers_to| variant(&did(&answers_to), answers_to));
    Ok(plain.into_iter().chain(other_noes).collect())
}

fn word(answer: &PlannedAnswer) -> &'static str {
    if *answer == PlannedAnswer::Yes { "yes" } else { "no" }
}

fn pair(gate: &ObservedGate) -> Plan {
    gate.second.clone()?;
    let variant = |answers_to: [PlannedAnswer; 2], is_reversed: bool| {
        let order = if is_reversed { ", the second first" } else { "" };
        Variant::new(
            format!(
                "said {} and {} to two calls in one reply{order}",
                word(&answers_to[0]),
                word(&answers_to[1])
            ),
            move |walker| {
                walker.start(OPENING, &[First, Second], &[])?;
                if is_reversed && walker.pending.len() < 2 {
                    return skip("it asks about one call at a time");
                }
                let second_call = walker.log().calls.len() - 1;
                walker.answer_all(|walker| {
                    let ask =
                        walker.pending[if is_reversed { walker.pending.len() - 1 } else { 0 }];
                    let is_second =
                        walker.log()[ask].asked.call.is_some_and(|call| call.0 == second_call);
                    (ask, answers_to[usize::from(is_second)].clone())
                })
            },
        )
    };
    let can_reverse =
        gate.profile.asks_at_once || (!gate.is_inline && !gate.profile.answers_together);
    let arrangements = [
        [PlannedAnswer::Yes, NO],
        [NO, PlannedAnswer::Yes],
        [PlannedAnswer::Yes, PlannedAnswer::Yes],
        [NO, NO],
    ];
    let orders = [false].into_iter().chain(can_reverse.then_some(true));
    // A no that ends the whole turn may leave the other call with no result.
    let other_noes = gate.other_noes().map(|(shown, no)| Variant {
        did: format!("answered {shown} to the first of two calls in one reply"),
        ..variant([no, NO], false)
    });
    Ok(orders
        .flat_map(|is_reversed| {
            arrangements.clone().map(|answers_to| variant(answers_to, is_reversed))
        })
        .chain(other_noes)
        .collect())
}

fn sibling(gate: &ObservedGate) -> Plan {
    gate.sibling.clone()?;
    let variant = |place: &str, calls: [TestCall; 2], answer: PlannedAnswer| {
        Variant::new(
            format!("said {} to a call with an ungated one {place} it", word(&answer)),
            move |walker| {
                walker.start(OPENING, &calls, &[])?;
                walker.finish(&answer)
            },
        )
    };
    let places = [("before", [Sibling, First]), ("after", [First, Sibling])];
    let other_noes = gate.other_noes().map(|(shown, no)| Variant {
        did: format!("answered {shown} to a call with an ungated one after it"),
        ..variant("after", [First, Sibling], no)
    });
    Ok(places
        .into_iter()
        .flat_map(|(place, calls)| {
            [PlannedAnswer::Yes, NO].map(|answer| variant(place, calls, answer))
        })
        .chain(other_noes)
        .collect())
}

fn restart(gate: &ObservedGate) -> Plan {
    if !gate.profile.keeps_ask(gate.is_inline) {
        return Err(match gate.is_inline {
            true => "the ask is awaited in place and is not durable, so a restart ends it".into(),
            false => "the agent does not say that its asks are durable".into(),
        });
    }
    let variant = |answer: PlannedAnswer| {
        Variant::new(
            format!(
                "restarted the app while it waited, said {}, and restarted it again",
                word(&answer)
            ),
            move |walker| {
                walker.start(OPENING, &[First], &[])?;
                walker.first_ask()?;
                walker.must(&["restart", "--keep-data"])?;
                walker.finish(&answer)?;
                walker.look()?;
                walker.must(&["restart", "--keep-data"]).map(drop)
            },
        )
    };
    Ok([PlannedAnswer::Yes, NO].map(variant).into())
}

fn model_error(_: &ObservedGate) -> Plan {
    Ok(vec![Variant::new("approved, and had the model answer 400 to the next request", |walker| {
        walker.start(OPENING, &[First], &[])?;
        walker.first_ask()?;
        walker.must(&["model", "--error", "400", "--optional"])?;
        let requests_before = walker.log().requests.len();
        walker.finish(&PlannedAnswer::Yes)?;
        if walker.log().requests.len() == requests_before {
            skip("it does not go back to the model after a yes")
        } else {
            Ok(())
        }
    })])
}

fn truncated(_: &ObservedGate) -> Plan {
    Ok(vec![Variant::new(
        "had the token limit cut the call short, and approved nothing",
        |walker| {
            walker.start(OPENING, &[First], &["--truncate"])?;
            walker.finish(&NO)
        },
    )])
}

fn threads(gate: &ObservedGate) -> Plan {
    let other = gate.second.clone().unwrap_or(First);
    let variant = |answered: usize| {
        Variant::new(
            format!("had two threads wait, and approved only the {}", ["older", "newer"][answered]),
            move |walker| {
                let mut waiting = Vec::new();
                for (at, (text, test_call)) in
                    [(OPENING, First), (OTHER_OPENING, other)].into_iter().enumerate()
                {
                    walker.thread = format!("{THREAD}-{}", at + 1);
                    let began = Instant::now();
                    let sent =
                        walker.start(text, &[test_call], &[]).and_then(|()| walker.first_ask());
                    // Many an agent serves one prompt at a time. One that was quick to its first ask
                    // is not given a slow program's whole timeout to show that it is one of those.
                    let was_quick = at == 0 && began.elapsed() < Duration::from_secs(1);
                    walker.patience = was_quick.then_some("10s");
                    if at == 1
                        && matches!(
                            sent,
                            Err(Abort::EarlyEnd(EarlyEnd::TimedOut(_) | EarlyEnd::Undecided(_)))
                        )
                    {
                        return skip(
                            "a second thread does not get to its ask while the first waits",
                        );
                    }
                    waiting.push((walker.thread.clone(), sent?));
                }
                walker.look()?;
                let (thread, ask) = waiting.swap_remove(answered);
                walker.thread = thread;
                match walker.answer(ask, &PlannedAnswer::Yes, &[])? {
                    Err(refusal) if refusal.code() == Code::NothingPending => {
                        skip("a second thread's ask withdraws the first's")
                    }
                    answered => needed(answered).and_then(|_| walker.finish(&PlannedAnswer::Yes)),
                }
            },
        )
    };
    Ok(vec![variant(1), variant(0)])
}
