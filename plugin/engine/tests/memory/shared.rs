//! Tests on three public Pi sessions in `../shared/sessions`, which are skipped if that folder is absent.
//!
//! `aborted-replies-v1` and `two-compactions-v1` are from badlogic/pi-mono (© 2025 Mario Zechner), and `codex-long-run`
//! is from almogdepaz/pi-async-compaction (© 2026 almogdepaz), all under the MIT licence. `questions.jsonl` is
//! model-labelled, and its answers are a few words from those sessions.

use crate::session::{ROOMY, Session, recall_in};
use forefold_abi::json::Loose;
use forefold_engine::memory::recall::Index;
use forefold_engine::text::fingerprint;
use serde_json::{Value, json};
use std::path::Path;

const NAMES: [&str; 3] = ["aborted-replies-v1", "codex-long-run", "two-compactions-v1"];

fn load(name: &str) -> Option<Session> {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("../../../shared/sessions/{name}.jsonl"));
    let text =
        std::fs::read_to_string(path).inspect_err(|_| eprintln!("skipped: ../shared/sessions is absent")).ok()?;
    let mut session = Session::default();
    let entries = text.lines().map(|line| forefold_abi::json::parse::<Value>(line.as_bytes()).unwrap());
    entries.filter(|entry| entry["type"] == "message").for_each(|entry| drop(session.push(entry)));
    Some(session)
}

/// Each section's title, size and hash. That pins the text without copying other people's sessions into the project.
fn outline(summary: &str) -> String {
    let section = |text: &str| {
        let title = text.lines().next().unwrap_or_default().trim_start_matches(['#', ' ']);
        format!("{} {:6} bytes {:4} lines  {title}\n", &fingerprint(&[text])[..8], text.len(), text.lines().count())
    };
    summary.split("\n##").map(section).collect()
}

/// Compares with a file in `snapshots/`, or rewrites it under `FOREFOLD_BLESS`.
pub fn assert_snapshot(name: &str, text: &str) {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/memory/snapshots").join(name);
    if std::env::var_os("FOREFOLD_BLESS").is_some() {
        std::fs::write(&path, text).unwrap();
    }
    assert_eq!(text, std::fs::read_to_string(&path).unwrap(), "read the new text, then set FOREFOLD_BLESS=1");
}

#[test]
fn the_summaries_of_real_sessions_say_what_to_do_next() {
    let handovers = [
        ["Current request", "do it all", "Failures with no", "npm run publish", "no exported member"],
        ["Current request", "next phases", "Where it stands", "2.6", "path-specific staging"],
        ["Current request", "pendingMessageContainer", "Said since", "Where it stands", "flushPendingBashComponents"],
    ];
    for (name, handover) in NAMES.iter().zip(handovers) {
        let Some(mut session) = load(name) else { return };
        let summary = session.compact(ROOMY);
        // For whoever has to judge a changed snapshot.
        std::fs::write(Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("{name}.md")), &summary).unwrap();
        handover
            .iter()
            .fold(summary.as_str(), |rest, fact| rest.split_once(fact).unwrap_or_else(|| panic!("{name}: {fact}")).1);
        assert_snapshot(&format!("{name}.txt"), &outline(&summary));
    }
}

#[tokio::test]
async fn the_first_call_answers_nine_questions_in_ten() {
    let questions: Vec<Value> = include_str!("questions.jsonl").lines().map(|line| line.parse().unwrap()).collect();
    let mut outcomes = Vec::new();
    for name in NAMES {
        let Some(mut session) = load(name) else { return };
        session.close(true);
        let mut index = Index::default();
        for question in questions.iter().filter(|question| question["session"] == name) {
            let text = recall_in(&[&session], &mut index, false, json!({ "query": question["query"] })).await;
            let place = |answer: &Value| text.to_lowercase().find(&answer.as_str().unwrap().to_lowercase());
            let at = question.list("answers").iter().filter_map(place).min();
            let hit = at.map(|at| text.to_lowercase()[..at].matches("\n\n[").count());
            outcomes.push((question, hit, text.len()));
        }
    }
    for (set, least_percent) in [("main", 90), ("held back", 85)] {
        let outcomes: Vec<_> = outcomes.iter().filter(|(question, ..)| question["set"] == set).collect();
        let within = |hits| outcomes.iter().filter(|(_, hit, _)| hit.is_some_and(|hit| hit <= hits)).count();
        let bytes = outcomes.iter().map(|(.., bytes)| bytes).sum::<usize>() / outcomes.len();
        let (asked, answered) = (outcomes.len(), within(usize::MAX));
        println!(
            "{set}: {answered} of {asked}; {} in the first hit, {} in three; {bytes} bytes each",
            within(1),
            within(3)
        );
        let missed = outcomes.iter().filter(|(_, hit, _)| hit.is_none()).map(|(question, ..)| question.text("query"));
        println!("  missed: {:?}", missed.collect::<Vec<_>>());
        assert!(100 * answered >= least_percent * asked, "{set}");
    }
}
