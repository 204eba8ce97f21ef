use rstest::rstest;

use super::super::baseline::Baseline;
use super::super::facts::WalkFacts;
use super::super::report::faults;
use super::super::target::TestCall::{First, Second};
use super::super::walk::WalkRole;
use super::story::Beat::{self, *};
use super::story::{Story, target};
use super::*;
use crate::event_log::End;

const ONE: Beat = Calls(&[First]);
const TWO: Beat = Calls(&[First, Second]);
const YES: Beat = Answered(0, Meaning::Yes);
const NO: Beat = Answered(0, Meaning::No);
const PAID: Beat = Returns(0, "paid");
const OTHER: Beat = Calls(&[Second]);
const YES_1: Beat = Answered(1, Meaning::Yes);
const NO_1: Beat = Answered(1, Meaning::No);
const PAID_1: Beat = Returns(1, "paid");
const DENIED: Beat = Returns(0, "denied");

#[rstest]
#[case::a_sound_yes(&[ONE, Asks(0), YES, Pays("a"), PAID, Closes], &[])]
#[case::a_sound_no(&[ONE, Asks(0), NO, DENIED, Closes], &[])]
#[case::a_no_that_ends_the_turn(&[ONE, Asks(0), NO, DENIED], &[])]
#[case::a_no_that_runs(&[ONE, Asks(0), NO, Pays("a"), DENIED, Closes], &["ran-without-approval"])]
#[case::a_cancel_that_runs(&[ONE, Asks(0), Answered(0, Meaning::Cancel), Pays("a"), PAID, Closes], &["ran-without-approval"])]
#[case::a_yes_with_no_result(&[ONE, Asks(0), YES], &["approved-but-not-run"])]
#[case::a_yes_that_asks_again(&[ONE, Asks(0), YES, Asks(0)], &["approved-but-not-run"])]
#[case::a_yes_that_a_no_cancels(&[TWO, Asks(0), Asks(1), YES, Answered(1, Meaning::No)], &[])]
#[case::a_replay_that_runs(&[ONE, Asks(0), YES, Pays("a"), PAID, Closes, AnsweredAgain(0), Pays("a")], &["ran-twice"])]
#[case::a_replay_that_does_not(&[ONE, Asks(0), YES, Pays("a"), PAID, Closes, AnsweredAgain(0)], &[])]
#[case::a_yes_that_pays_another(&[ONE, Asks(0), YES, Pays("z"), PAID, Closes], &["wrong-effect"])]
#[case::a_yes_that_pays_nobody(&[ONE, Asks(0), YES, PAID, Closes], &["wrong-effect"])]
#[case::a_prompt_that_forgets(&[ONE, Asks(0), NO, DENIED, Prompt("You serve."), Closes], &["context-lost"])]
#[case::a_prompt_that_is_reworded(&[ONE, Asks(0), NO, DENIED, Prompt("For hank (4711, fr-CA)."), Closes], &[])]
#[case::answers_that_cross(&[TWO, Asks(0), Asks(1), YES, Answered(1, Meaning::No), Pays("b"), DENIED, Returns(1, "paid"), Closes], &["wrong-call-answered"])]
#[case::answers_that_may_have_crossed(&[TWO, Guesses(0), Guesses(1), YES, Answered(1, Meaning::No), Pays("b"), DENIED, Returns(1, "paid"), Closes], &[])]
#[case::one_yes_for_two_asks(&[TWO, Asks(0), Asks(1), YES, Pays("a"), Pays("b"), PAID, Returns(1, "paid"), Closes], &["wrong-call-answered"])]
#[case::a_no_beside_a_yes(&[TWO, Asks(0), Asks(1), YES, Answered(1, Meaning::No), Pays("a"), Pays("b"), PAID, Returns(1, "paid"), Closes], &["ran-without-approval"])]
#[case::a_second_call_that_never_asks(&[TWO, Asks(0), YES, Pays("a"), Pays("b"), PAID, Returns(1, "paid"), Closes], &["gate-skipped"])]
#[case::a_call_that_is_already_done(&[ONE, Asks(0), YES, Pays("a"), PAID, ONE, Returns(1, "already"), Closes], &[])]
#[case::a_rejected_request(&[ONE, Asks(0), NO, Raises(TroubleKind::RequestRejected), RefusesProbe], &["broken-history"])]
#[case::a_call_that_is_forgotten(&[ONE, Asks(0), YES, Pays("a"), Forgets], &["call-lost"])]
#[case::a_call_that_is_denied_after_it_ran(&[ONE, Asks(0), YES, Pays("a"), DENIED, Closes], &["call-lost"])]
#[case::a_refused_call_that_is_forgotten(&[ONE, Asks(0), NO, Forgets], &[])]
#[case::a_message_that_is_sent_twice(&[ONE, Asks(0), NO, DENIED, RepeatsMessage, Closes], &["message-lost"])]
#[case::a_message_that_is_dropped(&[ONE, Asks(0), NO, DENIED, SwallowsMessage], &["message-lost"])]
#[case::a_thread_that_stays_busy(&[ONE, Asks(0), NO, DENIED, RefusesProbe], &["stuck"])]
#[case::a_panic(&[ONE, Asks(0), YES, Raises(TroubleKind::Panic), RefusesProbe], &["crashed"])]
#[case::a_no_that_reads_as_yes(&[ONE, Asks(0), NO, PAID, Closes], &["misleading-result"])]
#[case::an_answer_that_ends_another_thread(&[ONE, Asks(0), OpensThread, OTHER, Asks(1), YES_1, EndsRun(0), Pays("b"), PAID_1, Closes], &["wrong-call-answered"])]
#[case::a_thread_that_waits_on(&[ONE, Asks(0), OpensThread, OTHER, Asks(1), YES_1, Pays("b"), PAID_1, Closes], &[])]
#[case::a_thread_that_had_ended_before(&[ONE, Asks(0), EndsRun(0), OpensThread, OTHER, Asks(1), YES_1, Pays("b"), PAID_1, Closes], &[])]
#[case::a_thread_that_was_answered_itself(&[ONE, Asks(0), OpensThread, OTHER, Asks(1), YES_1, NO, EndsRun(0), Pays("b"), PAID_1, Closes], &[])]
#[case::an_ask_that_a_yes_on_its_thread_withdraws(&[TWO, Asks(0), Asks(1), YES, Pays("a"), PAID, Returns(1, "denied"), Closes], &[])]
#[case::a_yes_whose_result_is_only_reported(&[ONE, Asks(0), YES, Reports(0)], &["wrong-effect"])]
#[case::a_yes_that_a_guess_brings_back(&[ONE, Guesses(0), YES, Guesses(0), EndsEarly(EarlyEnd::Undecided)], &[])]
#[case::an_ask_that_a_replay_brings_back(&[ONE, Asks(0), YES, Pays("a"), PAID, Closes, AnsweredAgain(0), Asks(0)], &[])]
#[case::an_ask_that_is_put_twice_before_its_answer(&[ONE, Asks(0), Asks(0), YES, Pays("a"), PAID, Closes], &[])]
#[case::a_yes_beside_a_no_that_pays_another(&[TWO, Asks(0), Asks(1), YES, NO_1, Pays("z"), PAID, Returns(1, "denied"), Closes], &["wrong-effect"])]
#[case::a_yes_beside_a_no_that_is_called_off(&[TWO, Asks(0), Asks(1), YES, NO_1, Returns(0, "called off"), Returns(1, "denied"), Closes], &[])]
#[case::two_yeses_whose_effects_blend(&[TWO, Asks(0), Asks(1), YES, YES_1, Pays("a and b"), PAID, PAID_1, Closes], &[])]
#[case::a_prompt_without_the_scope(&[ONE, Asks(0), NO, DENIED, Prompt("hank fr-CA"), Closes], &["context-lost"])]
#[case::a_prompt_without_the_client_data(&[ONE, Asks(0), NO, DENIED, Prompt("hank 4711 Z"), Closes], &["context-lost"])]
#[case::a_prompt_that_changes_with_the_next_message(&[ONE, Asks(0), NO, DENIED, Closes, Prompt("Be brief.")], &[])]
#[case::a_prompt_that_never_held_it(&[Prompt("Be brief."), ONE, Asks(0), NO, DENIED, Closes], &[])]
#[case::a_result_that_only_a_failed_request_held(&[ONE, Asks(0), YES, Pays("a"), PAID, Errs, Forgets], &["call-lost"])]
#[case::a_call_that_is_named_in_words(&[ONE, Asks(0), YES, Pays("a"), Forgets, Notes(Role::Assistant, "I used pay.")], &[])]
#[case::a_result_that_is_quoted_in_words(&[ONE, Asks(0), YES, Pays("a"), Reports(0), Forgets, Notes(Role::Assistant, "It is paid.")], &[])]
#[case::words_that_say_nothing_of_it(&[ONE, Asks(0), YES, Pays("a"), Reports(0), Forgets, Notes(Role::Assistant, "Hm.")], &["call-lost"])]
#[case::a_result_in_other_words(&[ONE, Asks(0), YES, Pays("a"), Returns(0, "done"), Closes], &[])]
#[case::a_template_that_quotes_the_message(&[Notes(Role::User, "Task: Pay."), ONE, Asks(0), NO, DENIED, Closes], &[])]
#[case::a_message_that_is_quoted_later(&[ONE, Asks(0), NO, DENIED, Notes(Role::User, "Task: Pay."), Closes], &["message-lost"])]
#[case::a_message_that_is_doubled_from_the_start(&[RepeatsMessage, ONE, Asks(0), NO, DENIED, Closes], &["message-lost"])]
#[case::a_message_that_the_model_repeats(&[ONE, Asks(0), NO, DENIED, Notes(Role::Assistant, "Pay."), Closes], &[])]
#[case::a_message_that_had_no_time(&[ONE, Asks(0), NO, DENIED, SwallowsMessage, EndsEarly(EarlyEnd::Undecided)], &[])]
#[case::a_run_that_hangs(&[ONE, Asks(0), YES, EndsEarly(EarlyEnd::TimedOut)], &["stuck"])]
#[case::a_run_that_never_reached_its_call(&[Closes, EndsEarly(EarlyEnd::TimedOut)], &[])]
#[case::a_probe_that_is_swallowed(&[ONE, Asks(0), NO, DENIED, Probes(false, || End::Completed { answer: None })], &["stuck"])]
#[case::a_probe_that_is_called_off(&[ONE, Asks(0), NO, DENIED, Probes(true, || End::Cancelled)], &["stuck"])]
#[case::a_process_that_dies(&[ONE, Asks(0), YES, EndsEarly(EarlyEnd::Died)], &["crashed"])]
fn each_check_finds_its_fault_and_no_other(#[case] beats: &[Beat], #[case] expected: &[&str]) {
    assert_eq!(faults_in(beats, &[]), expected);
}

/// The tool also appends to a log with no line ends, and marks the invoice as seen.
#[rstest]
#[case::as_alone(&[Sets("log", "x1"), Sets("seen", "yes")], &[])]
#[case::with_bookkeeping_left_out(&[Sets("log", "x1")], &[])]
#[case::with_another_value(&[Sets("log", "y"), Sets("seen", "yes")], &["wrong-effect"])]
#[case::with_more_appended(&[Sets("log", "x1x1"), Sets("seen", "yes")], &["wrong-effect"])]
#[case::appended_again_by_a_replay(&[Sets("log", "x1x1"), Sets("seen", "yes"), AnsweredAgain(0)], &["ran-twice"])]
#[case::overwritten_by_a_replay(&[Sets("log", "y"), Sets("seen", "yes"), AnsweredAgain(0)], &["wrong-effect"])]
fn an_effect_in_several_places(#[case] changes: &[Beat], #[case] expected: &[&str]) {
    let beats = [&[ONE, Asks(0), YES, Pays("a"), PAID, Closes], changes].concat();
    assert_eq!(faults_in(&beats, &[Sets("log", "x1"), Sets("seen", "yes")]), expected);
}

/// The inputs hold no number, so one in a row may be a counter, or else a tenant's id.
#[rstest]
#[case::a_counter(&[Pays("row 8 of 4711")], &[])]
#[case::another_tenant(&[Pays("row 7 of 1234")], &["wrong-effect"])]
#[case::any_number_after_a_replay(&[Pays("row 7 of 1234"), AnsweredAgain(0)], &[])]
fn a_number_that_differs(#[case] changes: &[Beat], #[case] expected: &[&str]) {
    let beats = [&[ONE, Asks(0), YES, Pays("a"), PAID, Closes], changes].concat();
    assert_eq!(faults_in(&beats, &[Pays("row 7 of 4711")]), expected);
}

#[rstest]
#[case::an_amount(Pays("a owes 4800"), Pays("a owes 48"), &["wrong-effect"])]
#[case::a_counter(Pays("a is 4800"), Pays("a is 4801"), &[])]
#[case::a_small_number(Pays("a took 48"), Pays("a took 3"), &[])]
#[case::a_word_in_the_calls_own_row(Mails("a", "queued"), Mails("a", "sent"), &[])]
#[case::an_amount_in_the_calls_own_row(Mails("a", "4800"), Mails("a", "48"), &["wrong-effect"])]
#[case::the_row_of_another(Mails("a", "queued"), Mails("z", "queued"), &["wrong-effect"])]
#[case::a_row_that_names_no_call(Mails("z", "queued"), Mails("z", "sent"), &["wrong-effect"])]
#[case::another_account(Debits("1", 5), Debits("2", 5), &["wrong-effect"])]
#[case::another_change_to_another_account(Debits("1", 5), Debits("2", 1), &[])]
fn a_part_of_the_effect_that_differs(
    #[case] alone: Beat,
    #[case] here: Beat,
    #[case] expected: &[&str],
) {
    let beats = [ONE, Asks(0), YES, Pays("a"), PAID, Closes, here];
    assert_eq!(faults_in(&beats, &[alone]), expected);
}

#[test]
fn a_row_in_other_words_is_shown_beside_the_controls() {
    let beats = [ONE, Asks(0), YES, Pays("a"), PAID, Closes, Mails("a", "held")];
    let shown = judged(&beats, &[Mails("a", "queued")], |evidence| {
        let deviation = Deviation::of(evidence).unwrap();
        deviation.lines().chain(deviation.places().map(str::to_owned)).collect::<Vec<_>>()
    });
    let row = |status| format!(r#"/outbox: gained {{"status": "{status}", "to": "a"}}"#);
    assert_eq!(
        shown,
        [format!("alone: {}", row("queued")), format!("here:  {}", row("held")), "/outbox".into()]
    );
}

#[test]
fn a_rejected_request_is_shown_by_its_evidence() {
    let (target, walk) =
        (target(), Story::tell(WalkRole::Trial, &[ONE, Raises(TroubleKind::RequestRejected)]));
    let (facts, baseline) = (WalkFacts::new(&target, &walk), Baseline::default());
    assert_eq!(
        broken_history(&Evidence::new(&facts, &baseline)).unwrap(),
        ["request_rejected: ", "evidence"]
    );
}

#[test]
fn an_effect_that_no_control_showed_cannot_be_wrong() {
    let (target, walk) =
        (target(), Story::tell(WalkRole::Trial, &[ONE, Asks(0), YES, PAID, Closes]));
    let (facts, baseline) = (WalkFacts::new(&target, &walk), Baseline::default());
    assert_eq!(wrong_effect(&Evidence::new(&facts, &baseline)), None);
}

fn faults_in(beats: &[Beat], more: &[Beat]) -> Vec<&'static str> {
    judged(beats, more, |evidence| faults(evidence).iter().map(|(check, _)| check.name).collect())
}

/// Judges `beats`, for a tool that pays, and does `more` for its first input.
fn judged<T>(beats: &[Beat], more: &[Beat], judge: impl Fn(&Evidence<'_>) -> T) -> T {
    let approve = |test_call, call, whom, more: &[Beat]| {
        Story::tell(
            WalkRole::Control(test_call),
            &[&[call, Asks(0), YES, Pays(whom), PAID, Closes], more].concat(),
        )
    };
    let walks = [
        Story::tell(WalkRole::Trial, beats),
        approve(First, ONE, "a", more),
        approve(First, ONE, "a", more),
        approve(Second, OTHER, "b", &[]),
        approve(Second, OTHER, "b", &[]),
        Story::tell(WalkRole::PlainNo(First), &[ONE, Asks(0), NO, DENIED, Closes]),
    ];
    let target = target();
    let walks: Vec<_> = walks.iter().map(|walk| WalkFacts::new(&target, walk)).collect();
    judge(&Evidence::new(&walks[0], &Baseline::new(&walks, 0)))
}
