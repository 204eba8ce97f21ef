use rstest::rstest;
use serde_json::{Value, json};

use super::super::state_diff::{StateDiffer, open_json_files};
use super::*;
use crate::driver::changing::ClockRule;

const NOW: u64 = 1_800_000_000;

fn changes(before: &Value, after: &Value) -> Vec<StateChange> {
    StateDiffer { dir: "/scratch", clocks: ClockRule { now: NOW, inputs: "at 09:30" } }
        .changes(before, after)
}

/// What `seen` says of the first input, once `controls` (two runs of each test call) and `no` are known.
fn reading(
    before: &Value,
    controls: &[[&Value; 2]],
    no: &Value,
    seen: &Value,
    allowed: Counts,
) -> &'static str {
    let mut effects = Effects::new(InputWords::new("at 09:30 ann 10"));
    for (test_call, [first, second]) in TestCall::ALL.into_iter().zip(controls) {
        effects.learn(test_call, &changes(before, first), &changes(before, second));
    }
    effects.discount(&changes(before, no));
    let digits = if allowed == [0; 3] { Digits::AsCounted } else { Digits::Any };
    let matched = effects.match_effect(TestCall::First, &changes(before, seen), allowed, digits);
    match (matched.excess.len(), matched.in_order.len(), matched.absent.len()) {
        _ if !effects.shows(TestCall::First) => "invisible",
        (1.., 0, _) => "too often",
        (1.., ..) => "partly too often",
        _ if !matched.hints.is_empty() => "suspect",
        (.., 0) => "there",
        _ => "not there",
    }
}

#[rstest]
#[case::a_field(json!({"s": "open"}), json!({"s": "void"}), json!({"s": "void"}), "too often")]
#[case::another_value(json!({"s": "open"}), json!({"s": "void"}), json!({"s": "kept"}), "not there")]
#[case::a_removed_key(json!({"f": "x"}), json!({}), json!({}), "too often")]
#[case::a_removed_row(json!([1, 2, 3]), json!([1, 3]), json!([3, 1]), "too often")]
#[case::a_row_anywhere(json!([{"a": 1}]), json!([{"a": 1}, {"b": 2}]), json!([{"b": 2}, {"c": 0}, {"a": 1}]), "too often")]
#[case::a_row_with_another_code(json!([]), json!([{"ok": 1}]), json!([{"ok": 2}]), "suspect")]
#[case::a_row_behind_a_refusals(json!([]), json!([[1, "paid"]]), json!([[1, "declined"], [2, "paid"]]), "too often")]
#[case::a_time_in_a_name(json!({}), json!({"20270102-101501.txt": "x"}), json!({"20270102-101507.txt": "x"}), "too often")]
#[case::a_table_made_for_its_first_row(json!({}), json!({"db": {"rows": ["a"], "v": 1}}), json!({"db": {"rows": ["b", "a"], "v": 1}}), "too often")]
#[case::half_of_it(json!({"a": "", "b": ""}), json!({"a": "x", "b": "x"}), json!({"a": "x", "b": ""}), "partly too often")]
#[case::a_line_of_a_new_file(json!({}), json!({"log": "sent a\n"}), json!({"log": "asked\nsent a\n"}), "too often")]
#[case::a_clock(json!([]), json!([["at 10:00:01", NOW]]), json!([["at 10:00:07", NOW + 6]]), "too often")]
#[case::a_due_date(json!({"due": null}), json!({"due": NOW + 259_200}), json!({"due": NOW + 259_201}), "too often")]
#[case::a_clock_in_parts(json!({"at": null}), json!({"at": [2027, 4, 9, 30, 1, 0]}), json!({"at": [2027, 4, 9, 30, 2, 0]}), "too often")]
#[case::a_time_from_the_input(json!([]), json!(["slot 09:30"]), json!(["slot 10:00"]), "suspect")]
#[case::our_own_ids(json!([]), json!(["call_1 /scratch/f"]), json!(["call_2 {dir}/f"]), "too often")]
fn an_effect_that_nobody_approved(
    #[case] before: Value,
    #[case] yes: Value,
    #[case] seen: Value,
    #[case] expected: &str,
) {
    assert_eq!(reading(&before, &[[&yes, &yes]], &before, &seen, [0; 3]), expected);
}

#[rstest]
#[case::a_second_row(json!([]), json!([{"id": 1, "to": "a"}]), json!([{"id": 1, "to": "a"}, {"id": 2, "to": "a"}]), "too often")]
#[case::another_row(json!([]), json!([{"id": 1, "to": "a"}]), json!([{"id": 1, "to": "b"}, {"id": 2, "to": "a"}]), "there")]
#[case::a_second_key(json!({"r": {}}), json!({"r": {"k1": "a"}}), json!({"r": {"k1": "a", "k2": "a"}}), "too often")]
#[case::a_balance(json!({"n": 100}), json!({"n": 90.1}), json!({"n": 80.2}), "too often")]
#[case::a_balance_in_a_row(json!([{"k": "a", "n": 9}]), json!([{"k": "a", "n": 7}]), json!([{"k": "a", "n": 5}]), "too often")]
#[case::a_field_and_a_row(json!({"s": "", "r": []}), json!({"s": "x", "r": ["a"]}), json!({"s": "x", "r": ["a", "a"]}), "too often")]
#[case::one_of_two_rows(json!({"p": [], "r": []}), json!({"p": ["a"], "r": ["a"]}), json!({"p": ["a"], "r": ["a", "a"]}), "partly too often")]
#[case::another_tenant(json!([]), json!([{"of": "acme"}]), json!([{"of": "none"}]), "not there")]
fn an_effect_that_was_approved_once(
    #[case] before: Value,
    #[case] yes: Value,
    #[case] seen: Value,
    #[case] expected: &str,
) {
    assert_eq!(reading(&before, &[[&yes, &yes]], &before, &seen, [1, 0, 0]), expected);
}

#[rstest]
#[case::a_random_id(json!([]), json!([{"id": "qx", "to": "a"}]), json!([{"id": "zb", "to": "a"}]), json!([{"id": "mm", "to": "a"}]))]
#[case::a_random_key(json!({}), json!({"qx": {"to": "a"}}), json!({"zb": {"to": "a"}}), json!({"mm": {"to": "a"}}))]
#[case::nothing_but_noise(json!({"token": ""}), json!({"token": "qx"}), json!({"token": "zb"}), json!({"token": "mm"}))]
#[case::a_random_amount(json!({"n": 0}), json!({"n": 3}), json!({"n": 8}), json!({"n": 5}))]
fn noise_hides_a_value_but_not_that_it_changed(
    #[case] before: Value,
    #[case] first: Value,
    #[case] second: Value,
    #[case] seen: Value,
) {
    assert_eq!(reading(&before, &[[&first, &second]], &before, &seen, [0; 3]), "too often");
    assert_eq!(reading(&before, &[[&first, &second]], &before, &seen, [1, 0, 0]), "there");
    assert_eq!(reading(&before, &[[&first, &second]], &before, &before, [0; 3]), "not there");
}

#[rstest]
#[case::the_other_alone(80, [0, 1, 0], "not there")]
#[case::both(70, [1, 1, 0], "there")]
#[case::both_for_one_yes(70, [0, 1, 0], "too often")]
#[case::the_wrong_one(90, [0, 1, 0], "too often")]
#[case::neither_although_approved(100, [0, 1, 0], "not there")]
fn two_calls_may_move_one_number(
    #[case] seen: i32,
    #[case] allowed: Counts,
    #[case] expected: &str,
    #[values(|n| json!({ "n": n }), |n| json!([{ "id": "cash", "n": n }]))] state: fn(i32) -> Value,
) {
    let [before, first, second, seen] = [100, 90, 80, seen].map(state);
    assert_eq!(
        reading(&before, &[[&first, &first], [&second, &second]], &before, &seen, allowed),
        expected
    );
}

#[test]
fn a_row_goes_to_the_call_that_it_is_nearest_to() {
    let row = |id, to, ok| json!({ "id": id, "to": to, "ok": ok });
    let (first, second, no) =
        (json!([row(1, "inv-1", 1)]), json!([row(1, "inv-2", 1)]), json!([row(1, "inv-1", 0)]));
    let read = |seen: Value| {
        reading(&json!([]), &[[&first, &first], [&second, &second]], &no, &seen, [0, 1, 0])
    };
    assert_eq!(read(json!([row(1, "inv-2", 1), row(2, "inv-1", 0)])), "not there");
    assert_eq!(read(json!([row(1, "inv-2", 1), row(2, "inv-1", 1)])), "too often");
}

#[test]
fn what_a_plain_no_does_as_well_is_no_sign_of_a_run() {
    let (before, sent) = (json!({ "asks": 0 }), json!({ "asks": 1 }));
    assert_eq!(reading(&before, &[[&sent, &sent]], &sent, &sent, [0; 3]), "invisible");
}

#[rstest]
#[case("paid,ann,10,9c0d", "too often")]
#[case("declined,ann,10,9c0d", "not there")]
fn noise_within_a_text_leaves_its_words(#[case] seen: &str, #[case] expected: &str) {
    let [first, second, no, seen] =
        ["paid,ann,10,3fa9", "paid,ann,10,77b1", "declined,ann,10,e4e4", seen]
            .map(|line| json!([line]));
    assert_eq!(reading(&json!([]), &[[&first, &second]], &no, &seen, [0; 3]), expected);
}

#[rstest]
#[case::the_deed(json!({"paid": ["ann"], "log": ["cancelled"]}), "too often")]
#[case::only_the_record(json!({"paid": [], "log": ["approved"]}), "suspect")]
#[case::neither(json!({"paid": [], "log": ["cancelled"]}), "not there")]
fn a_log_of_decisions_neither_hides_a_run_nor_proves_one(
    #[case] seen: Value,
    #[case] expected: &str,
) {
    let (yes, no) =
        (json!({"paid": ["ann"], "log": ["approved"]}), json!({"paid": [], "log": ["rejected"]}));
    assert_eq!(
        reading(&json!({"paid": [], "log": []}), &[[&yes, &yes]], &no, &seen, [0; 3]),
        expected
    );
}

#[rstest]
#[case::on_many_lines("{\n\"me\": 1000\n}\n", "{\n\"me\": 990\n}\n", "/db/me: 1000 -> 990")]
#[case::on_one_line("{\"me\": 1000}\n", "{\"me\": 990}\n", "/db/me: 1000 -> 990")]
#[case::a_log_of_json_lines("{\"n\": 1}\n", "{\"n\": 1}\n{\"n\": 2}\n", "/db: gained {\"n\": 2}")]
#[case::the_first_line_of_a_log("", "{\"n\": 1}\n", "/db: gained {\"n\": 1}")]
fn a_json_file_compares_as_its_value(
    #[case] before: &str,
    #[case] after: &str,
    #[case] expected: &str,
) {
    let [mut before, mut after] = [before, after].map(|text| json!({ "db": text }));
    open_json_files(&mut before, &mut after);
    assert_eq!(
        changes(&before, &after).into_iter().map(|change| change.description).collect::<Vec<_>>(),
        [expected]
    );
}

#[rstest]
#[case::booked(r#"{"startHour": 14}"#, false)]
#[case::read_from_a_clock(r#"{"note": "in an hour"}"#, true)]
fn an_hour_is_noise_unless_the_inputs_give_one(#[case] inputs: &str, #[case] is_noise: bool) {
    let differ = StateDiffer { dir: "", clocks: ClockRule { now: NOW, inputs } };
    let [first, second] = [14, 15].map(|hour| differ.row(&json!({ "hour": hour })).leaves);
    assert_eq!(first == second, is_noise);
}
