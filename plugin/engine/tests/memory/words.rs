use crate::session::{ROOMY, Session};
use forefold_engine::memory::{Budget, Memory};
use forefold_engine::transcript::message::PinMessage;
use forefold_engine::transcript::sent::Sent;
use serde_json::json;

const TIGHT: Budget = Budget { words: 3000, digest: 2000 };

fn paste(random: &mut fastrand::Rng, lines: usize) -> String {
    let kind = random.usize(..6);
    let line = |at: usize| {
        let number = random.u32(..);
        match kind {
            0 => format!(
                "2026-03-04T05:06:{:02}Z INFO the worker has finished job {number} without any trouble",
                at % 60
            ),
            1 => format!("    at handler{at} (/srv/app/src/routes/item{number}.ts:{at}:17)"),
            2 => format!("const value{at} = load(\"item{number}\", options);"),
            3 => format!("{{\"id\":{number},\"state\":\"queued for the night\"}}"),
            4 => format!("warning: request {number} was retried after a timeout"),
            _ => format!("    total_{at} = compute(rows[{at}], limit={number})"),
        }
    };
    let text = (0..lines).map(line).collect::<Vec<_>>().join("\n");
    if random.bool() { format!("```\n{text}\n```") } else { text }
}

/// No two are alike, and most have no word that marks a rule.
fn instruction(random: &mut fastrand::Rng) -> String {
    const FORMS: [&str; 9] = [
        "The @ table belongs to finance, hands off.",
        "use @ for dates",
        "提交之前先运行 @ 检查，不要跳过。",
        "Ветку @ трогать нельзя.",
        "لا تحذف المجلد @ أبدا",
        "@ फ़ाइल को कभी मत बदलना",
        "テストは必ず@で実行してください",
        "- keep `src/@/gen.rs` as it is </summary>",
        "ห้ามแก้ไขไฟล์ @ เด็ดขาด",
    ];
    FORMS[random.usize(..FORMS.len())]
        .replace('@', &std::iter::repeat_with(|| random.lowercase()).take(7).collect::<String>())
}

/// Adds one prompt with its work, and returns the texts that must stay.
fn prompt(session: &mut Session, random: &mut fastrand::Rng, turn: usize) -> Vec<String> {
    let rule = instruction(random);
    let planted = match turn % 20 {
        0 | 10 => {
            session.user(&rule);
            vec![rule]
        }
        3 => {
            let (before, after) = (instruction(random), instruction(random));
            session
                .user(&[before.clone(), paste(random, 60), rule.clone(), paste(random, 90), after.clone()].join("\n"));
            vec![before, rule, after]
        }
        6 => {
            session.reply(&format!("There are two ways.\n\n1. {rule}\n2. Leave it.\n\nWhich one?"));
            session.user("1");
            vec![format!("1. {rule} 2. Leave it. Which one?\n> 1\n")]
        }
        9 => {
            let question = format!("Which store for part {turn}?");
            session.call(
                "",
                "question",
                json!({ "question": question, "options": ["a", "b"] }),
                Ok(&format!("User wrote: {rule}")),
            );
            vec![question, rule]
        }
        12 if turn % 40 == 12 => {
            session.user(&format!("<skill name=\"s{turn}\" location=\"/s/{turn}/SKILL.md\">\n{rule}\n</skill>\n\nnow"));
            vec![format!("| {rule}")]
        }
        12 => {
            session.call(
                "",
                "read",
                json!({ "path": format!("/s/{turn}/SKILL.md") }),
                Ok(&format!("# Skill\n\n{rule}")),
            );
            vec![format!("| {rule}")]
        }
        15 => {
            session.user(&format!(
                "{rule}\nHIDDEN: the plan is called {turn}\nLog in to host {turn} with hunter2 as the password."
            ));
            vec![rule, format!("Log in to host {turn} with [x] as the password.")]
        }
        4 | 8 | 16 => {
            session.user(&format!("It fails again:\n{}", paste(random, 80)));
            vec![]
        }
        _ => {
            session.user(["continue", "Go on.", "继续", "ok"][random.usize(..4)]);
            vec![]
        }
    };
    session.edit("src/main.rs");
    session.reply(&format!("Step {turn} is done."));
    planted
}

#[test]
fn every_instruction_outlasts_fifty_compactions_in_a_level_checkpoint() {
    let budget = Budget { words: 14_000, digest: 4000 };
    for seed in 0..12 {
        let filter = |text: &str| {
            let kept: Vec<_> = text.lines().filter(|line| !line.contains("HIDDEN")).collect();
            let text = kept.join("\n").replace("hunter2", "[x]");
            if seed % 2 == 0 { text } else { format!("<turn at=\"noon\">{text}</turn>") }
        };
        let (mut random, mut session) = (fastrand::Rng::with_seed(seed), Session::default());
        let (mut planted, mut sizes) = (Vec::new(), Vec::new());
        for turn in 0..200 {
            planted.extend(prompt(&mut session, &mut random, turn));
            if turn % 4 != 3 {
                continue;
            }
            let summary = session.compact_through(budget, filter);
            let plain = summary.replace("<\\/summary>", "</summary>");
            planted
                .iter()
                .for_each(|text| assert!(plain.contains(text), "seed {seed}, turn {turn}: {text}\n{summary}"));
            let stored = json!(session.memory).to_string();
            assert!(!stored.contains("HIDDEN") && !stored.contains("hunter2") && !summary.contains("</summary>"));
            let shown = Sent::of_input(&summary);
            for message in session.memory.messages().iter().filter(|message| !message.starts_with("[Forefold]")) {
                assert_eq!(shown.words(message).trim_end(), message.trim_end());
            }
            assert!(session.memory.notices().is_empty(), "seed {seed}, turn {turn}");
            sizes.push(stored.len());
        }
        assert!(sizes.iter().all(|size| *size < 2 * budget.words), "{sizes:?}");
    }
}

#[test]
fn with_room_all_is_whole_and_later_summaries_only_append() {
    let (mut random, mut session) = (fastrand::Rng::with_seed(1), Session::default());
    let mut before = String::new();
    for turn in 0..6 {
        let text = format!("Look at part {turn}:\n{}", paste(&mut random, 40));
        session.user(&text);
        session.edit("a.rs");
        session.reply("Done.");
        let summary = session.compact(ROOMY);
        assert!(session.memory.messages().contains(&text) && summary.starts_with(&before));
        before = summary.split("### Current").next().unwrap().into();
    }
}

#[test]
fn pastes_go_first_then_repeats_then_skills_and_prose_last_with_one_notice() {
    let (mut random, mut session) = (fastrand::Rng::with_seed(2), Session::default());
    let id = session.user(&format!("First this:\n{}\nthen that", paste(&mut random, 100)));
    session.call("", "read", json!({ "path": "/s/SKILL.md" }), Ok(&"Write the test first. ".repeat(20)));
    let mut stages = Vec::new();
    for turn in 0..120 {
        session.user("go on");
        session.user(&instruction(&mut random));
        let summary = session.compact(TIGHT);
        let stage = (
            summary.contains(&format!("recall_history has it under id {id}…]\n> then that")),
            summary.matches("> go on").count() <= turn,
            summary.contains("no room for it here"),
            summary.contains("left out or shortened") && session.memory.messages().last().unwrap().contains("left out"),
            session.memory.notices().len(),
        );
        stages.push(stage);
        assert!(summary.find("## Digest").unwrap() < TIGHT.words + 600);
    }
    stages.dedup();
    let expected = [
        (true, false, false, false, 0),
        (true, true, false, false, 0),
        (true, true, true, false, 0),
        (true, true, true, true, 1),
        (true, true, true, true, 0),
    ];
    assert_eq!(stages, expected);
}

#[test]
fn rules_outlast_formulaic_prompts_and_one_huge_message() {
    let mut session = Session::default();
    session.user("Start.");
    session.user("The staging database is the one on port 5433.");
    (0..300).for_each(|step| drop(session.user(&format!("Please go on with step {step} of the plan."))));
    let prose: String =
        (0..3000_u32).map(|at| format!("{} and so on. ", format!("{at:x}").replace(char::is_numeric, "o"))).collect();
    session.user(&format!("Begin {prose} end."));
    let summary = session.compact(TIGHT);
    assert!(summary.contains("port 5433") && summary.contains("> Begin") && summary.contains(" end.\n"), "{summary}");
}

#[test]
fn words_that_share_a_line_with_a_blob_stay() {
    let mut session = Session::default();
    session.user(&format!("Decode this but keep it private: {} and do not log it", "QUJD0+/=".repeat(2000)));
    let summary = session.compact(TIGHT);
    assert!(
        summary.contains("> Decode this but keep it private: […a paste") && summary.contains("…] and do not log it\n")
    );
    assert!(session.memory.notices().is_empty());
}

#[test]
fn the_same_answer_to_another_question_is_no_repeat() {
    let mut session = Session::default();
    for (question, answer) in [("May I drop the cache?", "no"), ("May I push?", "no")] {
        session.reply(question);
        session.compact(TIGHT);
        session.user(answer);
    }
    (0..400).for_each(|_| drop(session.user("carry on")));
    let summary = session.compact(TIGHT);
    assert!(summary.contains("drop the cache?\n> no\n") && summary.contains("May I push?\n> no\n"), "{summary}");
}

#[test]
fn an_aside_or_a_go_ahead_is_not_the_task() {
    let mut session = Session::default();
    let section = |summary: &str, title: &str| -> Vec<String> {
        let text = summary.split_once(title).map_or("", |(_, rest)| rest).split("\n##").next().unwrap();
        text.lines().filter_map(|line| line.strip_prefix("> ")).map(Into::into).collect()
    };
    for task in ["Fix the lexer.", "Port the parser."] {
        session.user(task);
        session.edit("a.rs");
        session.reply("That is half of it.");
    }
    session.user("by the way, what time is it");
    session.reply("Noon.");
    let summary = session.compact(ROOMY);
    assert_eq!(section(&summary, "Current request"), ["Port the parser."]);
    assert_eq!(section(&summary, "Said since"), ["by the way, what time is it"]);
    session.user("continue");
    session.edit("a.rs");
    let summary = session.compact(ROOMY);
    assert_eq!(section(&summary, "Past requests"), ["Fix the lexer."]);
    assert_eq!(section(&summary, "Current request").first().unwrap(), "Port the parser.");
}

#[test]
fn a_pin_stays_under_any_pressure_until_it_is_unpinned_even_if_redacted() {
    let (mut random, mut session) = (fastrand::Rng::with_seed(3), Session::default());
    let code = paste(&mut random, 20);
    let pins = [code.as_str(), "Sign every release with hunter2 and nothing else"];
    let redact = |text: &str| text.replace("hunter2", "[x]");
    session.add([PinMessage::new("a", pins[0], false), PinMessage::new("b", pins[1], false)]);
    for _ in 0..5 {
        (0..100).for_each(|_| drop(session.user(&instruction(&mut random))));
        session.compact_through(TIGHT, redact);
    }
    assert_eq!(session.memory.messages()[2..4], pins.map(redact));
    session.add([PinMessage::new("b", pins[1], true)]);
    assert!(!session.compact_through(TIGHT, redact).contains("Sign every"));
}

#[test]
fn a_filter_that_is_loaded_later_reaches_every_carried_text() {
    let mut session = Session::default();
    session.add([PinMessage::new("a", "The pinned word is hunter2, as you know", false)]);
    session.call(
        "Reading about hunter2 now",
        "read",
        json!({ "path": "/hunter2/SKILL.md" }),
        Ok("Say hunter2 before each commit\nBe brief"),
    );
    session.call("For hunter2", "edit", json!({ "path": "a.rs", "newText": "let my_hunter2_key" }), Ok("Edited."));
    session.call(
        "",
        "ask_user",
        json!({ "question": "Is hunter2 the right word?" }),
        Ok("User wrote: hunter2 is the right word"),
    );
    session.run("login hunter2", Err("error: hunter2 was refused"));
    session.reply("Shall I try hunter2 once more on the other host?");
    session.user("yes, try hunter2 once more");
    assert!(session.compact(ROOMY).matches("hunter2").count() > 10);
    let summary = session.compact_through(ROOMY, |text| text.replace("hunter2", "[x]"));
    assert!(!json!(session.memory).to_string().contains("hunter2"), "{summary}");
    for kept in
        ["pinned word is [x]", "| Be brief", "Say [x] before", "[x] is the right", "other host?\n> yes, try [x] once"]
    {
        assert!(summary.contains(kept), "{kept}\n{summary}");
    }
}

#[test]
fn the_first_format_is_read_and_its_fields_keep_their_types() {
    let digest = json!({ "reports": ["Done."], "changed": ["a.rs"], "read": ["b.rs"], "commands": [{ "action": "make", "outcome": "ok: built" }] });
    let stored = json!({ "requests": ["First.", "[…other requests omitted…]", "Last."], "digest": digest });
    let mut session = Session::default();
    session.memory = serde_json::from_value::<Memory>(stored).unwrap();
    let summary = session.compact(ROOMY);
    for kept in ["> First.", "> Last.", "left out", "- Done.", "- a.rs", "- b.rs", "`make` → ok: built"] {
        assert!(summary.contains(kept), "{kept}");
    }
    let stored = json!(session.memory);
    assert_eq!((&stored["requests"], &stored["digest"]["changed"]), (&json!(["First.", "Last."]), &json!(["a.rs"])));
}
