use super::*;
use crate::transcript::message::Call;
use serde_json::json;

fn screened(sent: &Sent, speaker: Speaker, text: &str) -> (String, bool) {
    let mut message = Message { speaker, text: text.into(), ..Message::default() };
    let unaltered = sent.keep_sent(&mut message);
    (message.text, unaltered)
}

#[test]
fn a_redacted_request_is_quoted_as_it_was_sent() {
    for sent in ["Deploy with key [x] to staging only", "### Past requests\n> Deploy with key [x] to staging only"] {
        for key in ["hunter2", "sk-Zm9yZWZvbGQgbWFkZSB0aGlzIGtleSB1cCBmb3IgYSB0ZXN0IGFuZCBub3RoaW5nIGVsc2U"] {
            let typed = format!("Deploy with key {key} to staging only\nA line that was dropped");
            assert_eq!(Sent::of_input(sent).words(&typed), "Deploy with key [x] to staging only");
        }
    }
}

#[test]
fn a_request_that_is_both_decorated_and_redacted_twice_survives() {
    let sent = "[Mon 10:00] 部署时使用密钥 [x]，不要碰生产数据库，密码是 [x]";
    assert_eq!(Sent::of_input(sent).words("部署时使用密钥 hunter2，不要碰生产数据库，密码是 swordfish"), sent);
}

#[test]
fn decoration_loses_nothing_and_counts_as_unaltered() {
    let typed = "Never use <b> & \"quotes\"\nno\nKeep </summary> \x1b[1m as it is\n";
    let xml = typed.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    let decorated = [
        format!("[10:00] {} (sent from a phone)", typed.trim()),
        format!("<message>{}</message>", xml.trim()),
        format!("Message: {}", json!(typed)),
        typed.lines().map(|line| format!("user: {line}\n")).collect(),
        defused(typed).lines().map(|line| format!("> {line}\n")).collect(),
    ];
    for sent in decorated {
        assert_eq!(screened(&Sent::of_input(&sent), Speaker::User, typed), (typed.trim().into(), true), "{sent}");
    }
}

#[test]
fn a_hidden_line_is_not_found_in_another() {
    let sent = Sent::of_input("Order 51234 is late\nCarry on.");
    assert_eq!(screened(&sent, Speaker::User, "1234\nCarry out the secret plan"), (String::new(), false));
}

#[test]
fn a_decorated_or_redacted_answer_survives_but_other_output_is_never_guessed() {
    let result = |output: &str| json!({ "type": "function_call_output", "output": output });
    let sent = Sent::of_items(&[result("[3 ms] User selected: SQLite"), result("User wrote: use key [x] on staging")]);
    let tool = |name: &str| Speaker::Tool { name: name.into(), call_id: "c".into(), failed: false };
    assert_eq!(screened(&sent, tool("any"), "User selected: SQLite"), ("User selected: SQLite".into(), true));
    let typed = "User wrote: use key hunter2 on staging";
    assert_eq!(screened(&sent, tool("ask_user"), typed), ("User wrote: use key [x] on staging".into(), false));
    assert_eq!(screened(&sent, tool("bash"), typed), (String::new(), false));
}

#[test]
fn a_call_survives_only_if_all_its_arguments_were_sent() {
    let sent = Sent::of_items(&[json!({ "type": "function_call", "arguments": r#"{"path":"a.rs","pin":0}"# })]);
    let call = |pin: u32| Call { id: "c".into(), name: "read".into(), arguments: json!({"path":"a.rs","pin":pin}) };
    let mut message = Message { speaker: Speaker::Assistant, calls: vec![call(0), call(1234)], ..Message::default() };
    assert!(!sent.keep_sent(&mut message));
    assert_eq!(message.calls, [call(0)]);
}

#[test]
fn every_line_of_a_large_paste_is_found_again() {
    let log = |address: &str, prefix: &str| -> Vec<String> {
        (0..6000).map(|n| format!("{prefix}request {} came from {address} in the night", n * 7919)).collect()
    };
    let (typed, redacted) = (log("10.1.2.3", "").join("\n"), log("[x]", "").join("\n"));
    assert!(Sent::of_input(&log("10.1.2.3", "user: ").join("\n")).words(&typed) == typed);
    assert!(
        Sent::of_input(&redacted).words(&typed).lines().zip(redacted.lines()).filter(|(a, b)| a == b).count() > 5900
    );
}
