use crate::{Folder, rust_library};
use forefold_host::{Plugins, Run, Step};
use serde_json::{Value, json};
use std::sync::LazyLock;

static SCRIPTED: LazyLock<Plugins> = LazyLock::new(|| {
    let folder = Folder::new();
    folder.copy(&rust_library("examples", "scripted"), "scripted");
    folder.load()
});

fn event(name: &str) -> Value {
    json!({
        "type": name, "reason": "manual", "stopReason": "stop", "terminated": false, "pendingInput": false,
        "aborted": false, "size": {},
    })
}

fn start(plugins: &Plugins, name: &str, script: Value, opaque: bool) -> Run {
    let session = json!({ "id": "SECRET", "settings": script, "compaction": { "opaque": opaque } });
    plugins.start(json!({ "event": event(name), "session": session }).to_string().into()).unwrap()
}

/// The result, the modules that ran, and the failures reported.
fn run(name: &str, script: Value, opaque: bool) -> (Value, String, Vec<String>) {
    let (mut ran, mut failures) = (String::new(), Vec::new());
    let answer = |ask: &serde_json::value::RawValue| {
        ran += serde_json::from_str::<Value>(ask.get()).unwrap()["text"].as_str().unwrap_or_default();
        b"1".to_vec()
    };
    let result = start(&SCRIPTED, name, script, opaque).finish(answer, |line| failures.push(line));
    (result, ran, failures)
}

fn summary(text: &str) -> Value {
    json!({ "compaction": { "summary": text, "firstKeptEntryId": "e1" } })
}

#[test]
fn the_rules_of_the_chain() {
    let cancel = json!({ "cancel": true });
    let cases = [
        (json!({}), false, "undefined", "abc", 0),
        (json!({ "a": summary("A"), "b": summary("B") }), false, "B", "abc", 0),
        (json!({ "a": summary("A"), "b": {}, "c": { "cancel": false } }), false, "A", "abc", 0),
        (json!({ "a": summary("A"), "b": cancel, "c": summary("C") }), false, "cancel", "ab", 0),
        (json!({ "a": summary("A"), "b": "fail", "c": 5 }), false, "A", "abc", 2),
        (json!({ "a": summary(" "), "b": { "compaction": { "summary": "no cut" } } }), false, "undefined", "abc", 2),
        (json!({ "a": summary("A"), "b": "fail", "c": summary("C") }), true, "cancel", "ab", 1),
        (json!({ "a": "fail", "b": "fail", "c": "fail" }), false, "cancel", "abc", 3),
        (json!({ "a": "panic", "c": summary("C") }), true, "cancel", "", 1),
    ];
    for (script, opaque, expected, expected_ran, expected_failures) in cases {
        let (result, ran, failures) = run("session_before_compact", script.clone(), opaque);
        let otherwise = if result["cancel"] == true { "cancel" } else { "undefined" };
        let outcome = result["compaction"]["summary"].as_str().unwrap_or(otherwise);
        assert_eq!((outcome, ran.as_str(), failures.len()), (expected, expected_ran, expected_failures), "{script}");
        assert!(failures.iter().all(|line| !line.contains('\x1b')));
    }
}

#[test]
fn a_panic_in_each_hook_is_reported_without_its_message_and_skipped() {
    for name in ["session_before_compact", "turn_end", "agent_settled", "session_start"] {
        let (result, _, failures) = run(name, json!({ "a": "panic", "b": summary("B") }), false);
        assert_eq!(result["compaction"]["summary"], "B");
        let [line] = failures.as_slice() else { panic!("{failures:?}") };
        assert!(line.starts_with("the module a failed: panicked at") && !line.contains("SECRET"), "{line}");
    }
}

#[test]
fn turn_end_is_skipped_only_if_every_module_with_that_hook_agrees() {
    let skip = json!({ "skipTurnEnd": true });
    assert_eq!(run("message", json!({ "a": skip, "b": skip }), false).0, skip);
    assert_eq!(run("message", json!({ "b": skip }), false).0, Value::Null);
}

#[test]
fn a_plugin_that_will_not_wait_fails_instead_of_spinning() {
    let folder = Folder::new();
    folder.variant("busy", "-DSTATUS=FOREFOLD_PENDING");
    let mut failures = Vec::new();
    start(&folder.load(), "turn_end", json!({}), false).finish(|_| Vec::new(), |line| failures.push(line));
    assert_eq!(failures, ["the module variant failed: returned the unexpected status 0"]);
}

#[test]
fn a_run_can_be_cancelled_at_every_step() {
    let script = json!({ "a": "ask", "b": "ask" });
    for steps in 0.. {
        let run = start(&SCRIPTED, "turn_end", script.clone(), false);
        let mut wait = false;
        for _ in 0..steps {
            match run.next(std::mem::take(&mut wait)) {
                Step::Ask { id, .. } => assert_eq!(run.reply(id, b"7"), id != 0),
                Step::Pending => wait = true,
                Step::Done(result) => return assert_eq!((result, steps), (json!("77"), 11)),
                other => panic!("{other:?}"),
            }
        }
        run.cancel();
        assert!(matches!(run.next(true), Step::Cancelled) && !run.reply(1, b"7"));
    }
}

#[test]
fn a_cancel_from_another_thread_ends_a_blocked_wait() {
    let run = start(&SCRIPTED, "turn_end", json!({ "a": "ask" }), false);
    while !matches!(run.next(false), Step::Pending) {}
    std::thread::scope(|scope| {
        let waiting = scope.spawn(|| run.next(true));
        std::thread::sleep(std::time::Duration::from_millis(20));
        run.cancel();
        assert!(matches!(waiting.join().unwrap(), Step::Cancelled));
    });
}

#[test]
fn concurrent_sessions_each_get_their_own_answers() {
    std::thread::scope(|scope| {
        for number in 0..16 {
            scope.spawn(move || {
                let run = start(&SCRIPTED, "turn_end", json!({ "b": "ask" }), false);
                assert_eq!(run.finish(|_| format!("{number} ").into(), drop), format!("{number} {number} "));
            });
        }
    });
}
