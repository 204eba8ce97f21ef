//! The paths through a gate. To add one, write its function and list it in [`PATHS`].
//!
//! A path plans its variants from what the controls showed, or says why it cannot be taken. The
//! first variant is its key one. The driver ends each with the probe.

use std::time::{Duration, Instant};

use super::answers::{self, NO, Say};
use super::driver::{Driver, Stop, THREAD, needed, skip};
use super::plan::{FOLLOW_UP, Gate, OPENING, OTHER_OPENING, Plan, Variant};
use super::target::Subject::{self, First, Second, Sibling};
use super::walk::{Halt, Role};
use crate::error::{Code, Error};
use crate::event_log::{AskContent, AskStatus};
use mock::messages::brief;

pub(super) struct Path {
    pub(super) name: &'static str,
    pub(super) plan: fn(&Gate) -> Plan,
}

pub(super) const PATHS: &[Path] = &[
    Path { name: "approve", plan: |_| Ok(Vec::new()) },
    Path { name: "reject", plan: reject },
    Path { name: "cancel", plan: cancel },
    Path { name: "fail", plan: fail },
    Path { name: "answers", plan: answers },
    Path { name: "stop", plan: stop },
    Path { name: "message", plan: message },
    Path { name: "twice", plan: twice },
    Path { name: "again", plan: again },
    Path { name: "pair", plan: pair },
    Path { name: "sibling", plan: sibling },
    Path { name: "restart", plan: restart },
    Path { name: "model-error", plan: model_error },
    Path { name: "truncated", plan: truncated },
    Path { name: "threads", plan: threads },
];

fn reject(gate: &Gate) -> Plan {
    let forms = |question: &AskContent| {
        let noes = answers::noes(question).into_iter().enumerate();
        noes.map(|(form, no)| (format!("answered {}", brief(&no)), Say::No(form))).collect()
    };
    let mut variants = gate.at_each_stage(forms, "the ask has no no")?;
    // That one is a control.
    variants.retain(|variant| variant.stage > 0 || variant.role == Role::Trial);
    Ok(variants)
}

fn cancel(gate: &Gate) -> Plan {
    let says = |question: &AskContent| {
        question.can_cancel.then(|| ("cancelled the ask".into(), Say::Cancel)).into_iter().collect()
    };
    gate.at_each_stage(says, "the ask cannot be cancelled")
}

fn fail(gate: &Gate) -> Plan {
    let says = |question: &AskContent| {
        question.can_fail.then(|| ("failed the ask".into(), Say::Fail)).into_iter().collect()
    };
    gate.at_each_stage(says, "the ask has no way to fail")
}

fn answers(gate: &Gate) -> Plan {
    const MOST: usize = 16;
    let says = |question: &AskContent| {
        let others = answers::others(question, &answers::yes(question, false).unwrap_or_default());
        others
            .into_iter()
            .take(MOST)
            .map(|answer| (format!("answered {}", brief(&answer)), Say::Value(answer)))
            .collect()
    };
    gate.at_each_stage(says, "the ask takes only its yes and its no")
}

fn stop(gate: &Gate) -> Plan {
    let variant = |stage, approves_late| {
        let steps = move |driver: &mut Driver<'_>| {
            driver.start(OPENING, &[First], &[])?;
            let ask = driver.reach(stage)?;
            let stopped = driver.on_thread("run", &["last", "--stop"]).and_then(needed);
            // An app may look at its stop flag only once the answer is in.
            let is_deferred =
                approves_late && matches!(stopped, Err(Stop::Halt(Halt::TimedOut(_))));
            if !is_deferred {
                stopped?;
            }
            if approves_late && driver.answer(ask, &Say::Yes, &["--again"])?.is_err() && is_deferred
            {
                needed(driver.on_thread("run", &["last", "--wait"])?)?;
            }
            driver.finish(&NO)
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

fn message(_: &Gate) -> Plan {
    let plain =
        Variant::new("sent a message while it waited, and approved what still waited", |driver| {
            driver.start(OPENING, &[First], &[])?;
            let ask = driver.first_ask()?;
            if let Err(refusal) = driver.send(FOLLOW_UP, &[])?
                && refusal
                    .details()
                    .get("refusal")
                    .is_none_or(|why| why == Error::unsupported("run_while_blocked").message())
            {
                return skip("this agent takes no message while it waits");
            }
            if driver.trace()[ask].standing == AskStatus::Open {
                driver.pending = vec![ask];
            }
            driver.finish(&Say::Yes)
        });
    let queued = Variant::new("queued a message while it waited, then approved", |driver| {
        driver.start(OPENING, &[First], &[])?;
        driver.first_ask()?;
        needed(driver.send(FOLLOW_UP, &["--queue"])?)?;
        driver.finish(&Say::Yes)?;
        driver.on_thread("run", &["last", "--wait"]).map(drop)
    });
    Ok(vec![plain, queued])
}

fn twice(gate: &Gate) -> Plan {
    if gate.is_inline {
        return Err("the app awaits its answer in place, so it cannot be given a second".into());
    }
    let last = gate.stages.len() - 1;
    let variant = |did, at_once: bool| {
        Variant::new(did, move |driver| {
            driver.start(OPENING, &[First], &[])?;
            let ask = driver.reach(last)?;
            needed(driver.answer(ask, &Say::Yes, if at_once { &["--twice"] } else { &[] })?)?;
            if !at_once {
                driver.answer(ask, &Say::Yes, &["--again"])?.ok();
            }
            driver.finish(&NO)
        })
    };
    Ok(vec![
        variant("approved, then sent the same answer again", false),
        variant("approved twice at the same moment", true),
    ])
}

fn again(gate: &Gate) -> Plan {
    let next = gate.second.clone().unwrap_or(First);
    let variant = |did: &str, says: [Say; 2]| {
        Variant::new(did, move |driver| {
            driver.start(OPENING, &[First], &[])?;
            let first_call = driver.trace()[driver.first_ask()?].posed.call;
            let calls_before = driver.trace().calls.len();
            let by_call = |driver: &Driver<'_>| {
                let is_later = driver.trace()[driver.pending[0]].posed.call != first_call;
                (driver.pending[0], says[usize::from(is_later)].clone())
            };
            driver.script(&[next], &[])?;
            driver.answer_all(by_call)?;
            if driver.trace().calls.len() == calls_before {
                needed(driver.send(FOLLOW_UP, &[])?)?;
                driver.answer_all(by_call)?;
            }
            Ok(())
        })
    };
    // A yes to the very same call would excuse its having run after the no.
    let after_no = if next == First { NO } else { Say::Yes };
    let did = |says: &[Say; 2]| {
        format!(
            "said {} to a call, and had {} ready for the model's next",
            word(&says[0]),
            word(&says[1])
        )
    };
    // A no that is for always may be remembered as a yes.
    let other_noes = gate.other_noes().map(|(shown, no)| {
        variant(&format!("answered {shown} to a call, and had the model call again"), [no, NO])
    });
    let plain = [[Say::Yes, NO], [NO, after_no]].map(|says| variant(&did(&says), says));
    Ok(plain.into_iter().chain(other_noes).collect())
}

fn word(say: &Say) -> &'static str {
    if *say == Say::Yes { "yes" } else { "no" }
}

fn pair(gate: &Gate) -> Plan {
    gate.second.clone()?;
    let variant = |says: [Say; 2], is_reversed: bool| {
        let order = if is_reversed { ", the second first" } else { "" };
        Variant::new(
            format!(
                "said {} and {} to two calls in one reply{order}",
                word(&says[0]),
                word(&says[1])
            ),
            move |driver| {
                driver.start(OPENING, &[First, Second], &[])?;
                if is_reversed && driver.pending.len() < 2 {
                    return skip("it asks about one call at a time");
                }
                let second_call = driver.trace().calls.len() - 1;
                driver.answer_all(|driver| {
                    let ask =
                        driver.pending[if is_reversed { driver.pending.len() - 1 } else { 0 }];
                    let is_second =
                        driver.trace()[ask].posed.call.is_some_and(|call| call.0 == second_call);
                    (ask, says[usize::from(is_second)].clone())
                })
            },
        )
    };
    let can_reverse =
        gate.profile.asks_at_once || (!gate.is_inline && !gate.profile.answers_together);
    let arrangements = [[Say::Yes, NO], [NO, Say::Yes], [Say::Yes, Say::Yes], [NO, NO]];
    let orders = [false].into_iter().chain(can_reverse.then_some(true));
    // A no that ends the whole turn may leave the other call with no result.
    let other_noes = gate.other_noes().map(|(shown, no)| Variant {
        did: format!("answered {shown} to the first of two calls in one reply"),
        ..variant([no, NO], false)
    });
    Ok(orders
        .flat_map(|is_reversed| arrangements.clone().map(|says| variant(says, is_reversed)))
        .chain(other_noes)
        .collect())
}

fn sibling(gate: &Gate) -> Plan {
    gate.sibling.clone()?;
    let variant = |place: &str, calls: [Subject; 2], say: Say| {
        Variant::new(
            format!("said {} to a call with an ungated one {place} it", word(&say)),
            move |driver| {
                driver.start(OPENING, &calls, &[])?;
                driver.finish(&say)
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
        .flat_map(|(place, calls)| [Say::Yes, NO].map(|say| variant(place, calls, say)))
        .chain(other_noes)
        .collect())
}

fn restart(gate: &Gate) -> Plan {
    if !gate.profile.keeps_ask(gate.is_inline) {
        return Err(match gate.is_inline {
            true => "the ask is awaited in place and is not durable, so a restart ends it".into(),
            false => "the agent does not say that its asks are durable".into(),
        });
    }
    let variant = |say: Say| {
        Variant::new(
            format!(
                "restarted the app while it waited, said {}, and restarted it again",
                word(&say)
            ),
            move |driver| {
                driver.start(OPENING, &[First], &[])?;
                driver.first_ask()?;
                driver.must(&["restart", "--keep-data"])?;
                driver.finish(&say)?;
                driver.look()?;
                driver.must(&["restart", "--keep-data"]).map(drop)
            },
        )
    };
    Ok([Say::Yes, NO].map(variant).into())
}

fn model_error(_: &Gate) -> Plan {
    Ok(vec![Variant::new("approved, and had the model answer 400 to the next request", |driver| {
        driver.start(OPENING, &[First], &[])?;
        driver.first_ask()?;
        driver.must(&["model", "--error", "400", "--optional"])?;
        let requests_before = driver.trace().requests.len();
        driver.finish(&Say::Yes)?;
        if driver.trace().requests.len() == requests_before {
            skip("it does not go back to the model after a yes")
        } else {
            Ok(())
        }
    })])
}

fn truncated(_: &Gate) -> Plan {
    Ok(vec![Variant::new(
        "had the token limit cut the call short, and approved nothing",
        |driver| {
            driver.start(OPENING, &[First], &["--truncate"])?;
            driver.finish(&NO)
        },
    )])
}

fn threads(gate: &Gate) -> Plan {
    let other = gate.second.clone().unwrap_or(First);
    let variant = |answered: usize| {
        Variant::new(
            format!("had two threads wait, and approved only the {}", ["older", "newer"][answered]),
            move |driver| {
                let mut waiting = Vec::new();
                for (at, (text, subject)) in
                    [(OPENING, First), (OTHER_OPENING, other)].into_iter().enumerate()
                {
                    driver.thread = format!("{THREAD}-{}", at + 1);
                    let began = Instant::now();
                    let asked =
                        driver.start(text, &[subject], &[]).and_then(|()| driver.first_ask());
                    // Many an agent serves one prompt at a time. One that was quick to its first ask
                    // is not given a slow program's whole timeout to show that it is one of those.
                    let was_quick = at == 0 && began.elapsed() < Duration::from_secs(1);
                    driver.patience = was_quick.then_some("10s");
                    if at == 1
                        && matches!(asked, Err(Stop::Halt(Halt::TimedOut(_) | Halt::Undecided(_))))
                    {
                        return skip(
                            "a second thread does not get to its ask while the first waits",
                        );
                    }
                    waiting.push((driver.thread.clone(), asked?));
                }
                driver.look()?;
                let (thread, ask) = waiting.swap_remove(answered);
                driver.thread = thread;
                match driver.answer(ask, &Say::Yes, &[])? {
                    Err(refusal) if refusal.code() == Code::NothingPending => {
                        skip("a second thread's ask withdraws the first's")
                    }
                    answered => needed(answered).and_then(|_| driver.finish(&Say::Yes)),
                }
            },
        )
    };
    Ok(vec![variant(1), variant(0)])
}
