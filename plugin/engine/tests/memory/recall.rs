use crate::session::{Session, recall_in};
use forefold_engine::memory::recall::Index;
use serde_json::json;

fn ids(answer: &str) -> Vec<&str> {
    answer.lines().filter_map(|line| Some(line.strip_prefix('[')?.split_once(']')?.0)).collect()
}

fn said(texts: &[&str]) -> Session {
    let mut session = Session::default();
    texts.iter().for_each(|text| drop(session.user(text)));
    session.close(true);
    session
}

fn worked() -> Session {
    let mut session = Session::default();
    session.user("Use the staging database, not the live one.");
    let file = format!("{}connect(staging, database)\n{}", "filler line\n".repeat(2000), "more filler\n".repeat(90));
    for _ in 0..3 {
        session.call("", "read", json!({ "path": "src/db.rs" }), Ok(&file));
    }
    session.run("ping staging", Err("database is down"));
    session.reply("It listens on 5433.");
    session.user("Thanks.");
    session.close(true);
    session
}

#[tokio::test]
async fn the_user_outranks_files_and_hits_are_merged_labelled_and_answered() {
    let answer = worked().recall(json!({ "query": "which staging database did we use?" })).await;
    assert_eq!(ids(&answer)[0], "0");
    for expected in [
        "[0] user · 1 prompt ago, 2026-03-04 05:06 UTC\n  Use the staging",
        "Answered by [9] assistant\n  It listens on 5433.",
        "[6] output of read `src/db.rs` · 1 prompt ago, 2026-03-04 05:06 UTC · on its page 2 · and 2 more with",
        "[8] failure of bash `ping staging`",
    ] {
        assert!(answer.contains(expected), "{expected}\n{answer}");
    }
    assert_eq!(answer.matches("connect(staging").count(), 1);
}

#[tokio::test]
async fn filters_narrow_a_search_or_list_without_one() {
    let session = worked();
    for (request, expected) in [
        (json!({ "query": "staging", "role": "user" }), vec!["0"]),
        (json!({ "query": "database", "tool": "bash" }), vec!["8"]),
        (json!({ "query": "staging", "path": "db.rs" }), vec!["6"]),
        (json!({ "role": "user" }), vec!["10", "0"]),
        (json!({ "id": "8", "around": 1 }), vec!["7", "8", "9"]),
        (json!({ "query": "staging", "page": usize::MAX }), vec![]),
    ] {
        assert_eq!(ids(&session.recall(request.clone()).await), expected, "{request}");
    }
    assert!(session.recall(json!({ "query": "x", "role": "boss" })).await.starts_with("The role must be"));
}

#[tokio::test]
async fn the_phrase_beats_its_words_and_any_script_is_found() {
    let session = said(&["the open Port is", "port open", "import open", "none", "连接数据库失败了", "数字"]);
    assert_eq!(ids(&session.recall(json!({ "query": "open port" })).await), ["0", "1", "2"]);
    assert_eq!(ids(&session.recall(json!({ "query": "\"open port\"" })).await), ["0"]);
    assert_eq!(ids(&session.recall(json!({ "query": "为什么数据库连接不上" })).await), ["4"]);
}

#[tokio::test]
async fn a_passage_is_found_where_case_changes_length() {
    let session = said(&[&format!("{}NEEDLE\x07{}", "İ".repeat(5000), "x".repeat(5000))]);
    assert!(session.recall(json!({ "query": "needle" })).await.contains("İNEEDLE\u{fffd}x"));
}

#[tokio::test]
async fn a_parent_is_searched_once_and_what_is_withheld_is_named() {
    let mut parent = said(&["needle in both"]);
    let mut fork = parent.clone();
    fork.prefix = "fork";
    parent.user("needle after the fork");
    let (mut index, request) = (Index::default(), json!({ "query": "needle" }));
    let answer = recall_in(&[&fork, &parent], &mut index, false, request.clone()).await;
    assert_eq!(ids(&answer), ["0"]);
    assert!(
        answer.contains("withheld: 1 of a session that this one came from") && answer.contains("allowCanonicalHistory")
    );
    let answer = recall_in(&[&fork, &parent], &mut index, true, request.clone()).await;
    assert_eq!(ids(&answer), ["0", "2"]);
    assert!(answer.contains("[2] user · in a session that this one came from") && !answer.contains("withheld"));
    let answer = recall_in(&[&fork, &Session::default()], &mut index, true, request).await;
    assert!(answer.contains("needle in both") && answer.contains("could not be read"));
}
