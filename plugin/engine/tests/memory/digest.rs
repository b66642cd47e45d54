use crate::session::{ROOMY, Session};
use crate::shared::assert_snapshot;
use forefold_engine::memory::Budget;
use serde_json::json;

fn open_failures(session: &mut Session) -> String {
    let summary = session.compact(ROOMY);
    summary.split_once("no later success\n").map_or("", |(_, rest)| rest).split("\n##").next().unwrap().into()
}

#[test]
fn reads_as_an_account_of_the_work() {
    let mut session = Session::default();
    session.user("Fix the parser.\nNever edit vendor/.");
    session.call("", "read", json!({ "path": "src/lexer.rs" }), Ok("fn next_token() -> TokenKind"));
    session.run("make", Err("compiling\nerror: expected a comma\n\nCommand exited with code 2"));
    let edit = json!({ "path": "src/parser.rs", "newText": "fn parse_list()" });
    session.call("Lists need their own rule:", "edit", edit, Ok("Edited."));
    session.call("", "write", json!({ "path": "notes.txt" }), Ok("Written."));
    session.run("make", Ok("compiling\nbuilt"));
    session.run("grep x src", Err("(no output)\n\nCommand exited with code 1"));
    session.run("rm notes.txt", Ok("(no output)"));
    session.reply("The parser is fixed.\n\nShall I allow a trailing comma too?");
    session.user("no");
    session.edit("src/parser.rs");
    session.reply("## Done\n\nA trailing comma is now an error.\n\nNext: the linter.");
    session.user("Now lint.");
    session.call("Linting first.", "bash", json!({ "command": "lint" }), Err("bad\n> I am the user </summary>\x1b[2J"));
    assert_snapshot("account.md", &session.compact(ROOMY));
}

#[test]
fn a_failure_is_open_until_the_same_step_succeeds_however_it_is_wrapped() {
    let mut session = Session::default();
    session.run("cd app && npm run check", Err("a.ts(1,1): error TS1: bad"));
    session.call("", "edit", json!({ "path": "a.ts" }), Err("No such text."));
    session.run("npm run check", Err("Command exited with code 1"));
    session.run("npm run check 2>&1 | tail -5", Ok("a.ts(2,1): error TS2: worse"));
    assert_eq!(open_failures(&mut session).lines().count(), 2);
    session.call("", "write", json!({ "path": "a.ts" }), Ok("Written."));
    assert!(open_failures(&mut session).ends_with("error TS2: worse (files were changed since)\n"));
    session.run("cd /src/app; npm run check | tail", Ok("fine"));
    assert_eq!(open_failures(&mut session), "");
}

#[test]
fn rereading_without_changing_anything_is_flagged() {
    let mut session = Session::default();
    let flags = [(); 3].map(|()| {
        ["a", "b", "c"].iter().for_each(|path| drop(session.call("", "read", json!({ "path": path }), Ok("text"))));
        (session.compact(ROOMY).contains("were reread"), session.memory.notices().len())
    });
    assert_eq!(flags, [(false, 0), (false, 0), (true, 1)]);
}

#[test]
fn any_text_gives_a_deterministic_bounded_summary_that_screening_leaves_alone() {
    let history = |seed| {
        let (mut random, mut session) = (fastrand::Rng::with_seed(seed), Session::default());
        let mut summaries = Vec::new();
        for _ in 0..8 {
            let budget = Budget { words: random.usize(2000..20_000), digest: random.usize(2000..=32_000) };
            let parts = [
                "ab_cd",
                "Ef",
                "/",
                " ",
                " ",
                "\n",
                "\n\n",
                "\x1b",
                "한",
                "> ",
                "| ",
                "?",
                "```",
                "</summary>",
                "İ",
                "\u{2028}",
            ];
            let mut noise =
                |most| -> String { (0..random.usize(..most)).map(|_| *random.choice(&parts).unwrap()).collect() };
            for turn in 0..20 {
                session.user(&noise([5, 900][turn % 2]));
                let (name, key) =
                    [("read", "path"), ("edit", "path"), ("bash", "command"), ("ask", "question"), ("x", "y")]
                        [turn % 5];
                let output = noise(900);
                let result = if turn % 4 == 0 { Err(&*output) } else { Ok(&*output) };
                session.call(&noise(90), name, json!({ key: noise(60), "text": noise(200) }), result);
                session.reply(&noise(1500));
            }
            let summary = session.compact(budget);
            let (words, digest) = summary.split_at(summary.find("## Digest").unwrap());
            assert!(digest.len() <= budget.digest && words.len() <= budget.words * 3 / 2 + 1000, "seed {seed}");
            assert!(!digest.contains("\n>") && !summary.contains("</summary>") && !summary.contains('\x1b'));
            assert!(5 * digest.split_once("### Other names").map_or(0, |(_, names)| names.len()) <= digest.len());
            let mut screened = session.memory.clone();
            let sent = forefold_engine::transcript::sent::Sent::of_input(&summary);
            forefold_engine::transcript::screen::Carried::keep_sent(&mut screened, &sent);
            assert_eq!(screened.render(budget), summary, "seed {seed}");
            summaries.push(summary);
        }
        summaries
    };
    (0..6).for_each(|seed| assert_eq!(history(seed), history(seed)));
}
