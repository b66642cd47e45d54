//! `forefold check`: the conformance suite. Each check has a process of its own, so a crash or hang is a finding.

mod sample;

use crate::Report;
use anyhow::{Context, Result, anyhow, bail, ensure};
use forefold_abi::asks::Ask;
use forefold_abi::table::*;
use forefold_host::library::{self, Call, Hook, Module};
use forefold_host::{Plugins, printable};
use serde_json::{Value, json};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;
use wait_timeout::ChildExt;

const TIME_LIMIT: Duration = Duration::from_secs(20);
const MAX_STEPS: usize = 1000;
const THREADS: usize = 8;
const ROUNDS: usize = 10;
/// How a check's process marks what it has to say besides its verdict.
const NOTE: &str = "note: ";

#[derive(clap::Args)]
pub struct Options {
    library: PathBuf,
    /// Run each check under this program, such as valgrind or an emulator
    #[arg(long, value_name = "PROGRAM")]
    under: Option<PathBuf>,
    /// Run one check in this process
    #[arg(long, hide = true)]
    only: Option<usize>,
}

type Check = fn(&Module, Hook) -> Result<()>;

const CHECKS: [(&str, Check); 10] = [
    ("loads, with a valid table", |_, _| Ok(())),
    ("each hook finishes with a valid result", finishes_with_answers),
    ("each hook finishes when its asks get no answer", |module, hook| finishes(module, hook, cannot).map(drop)),
    ("an unknown event is undefined", ignores_unknown_event),
    ("null input fails cleanly", |module, hook| fails(module, hook, None)),
    ("malformed input is survived", survives_malformed_input),
    ("oversized input is refused", |module, hook| fails(module, hook, Some(&vec![0; FOREFOLD_MAX_MESSAGE_BYTES + 1]))),
    ("stale handles are harmless", stale_handles),
    ("a call can be cancelled at every step", cancel_at_every_step),
    ("concurrent sessions do not interfere", concurrent_sessions),
];

fn input(hook: Hook, session: &str) -> Vec<u8> {
    let event = match hook {
        Hook::SessionBeforeCompact => {
            json!({ "type": "session_before_compact", "reason": "manual", "tokens": 5000 })
        }
        Hook::TurnEnd => {
            json!({ "type": "turn_end", "stopReason": "toolUse", "terminated": false, "pendingInput": false })
        }
        Hook::AgentSettled => json!({ "type": "agent_settled", "aborted": false }),
        Hook::Event => json!({ "type": "session_start" }),
    };
    input_of(event, session)
}

fn input_of(event: Value, session: &str) -> Vec<u8> {
    json!({ "event": event, "session": sample::facts(session) }).to_string().into_bytes()
}

type Answer = fn(&[u8]) -> Vec<u8>;

fn cannot(_ask: &[u8]) -> Vec<u8> {
    b"null".into()
}

fn from_sample(ask: &[u8]) -> Vec<u8> {
    Ask::from_json(ask).ok().and_then(sample::answer).unwrap_or_default().to_string().into()
}

fn start(module: &Module, hook: Hook, input: Option<&[u8]>) -> Result<Call> {
    module.start(hook, input).filter(|call| call.handle != 0).context("the hook returned handle 0")
}

/// Takes up to `steps` steps, answering asks from the sample session. Returns the last step if the call ended.
fn drive(call: &Call, steps: usize) -> Result<Option<(u32, Vec<u8>)>> {
    let mut wait = false;
    for _ in 0..steps {
        let step = call.next(wait);
        let data = step.data.context("a step is over the size limit")?;
        match step.status {
            FOREFOLD_PENDING => ensure!(!wait, "next returned FOREFOLD_PENDING although it was told to wait"),
            FOREFOLD_ASK => {
                ensure!(
                    forefold_abi::json::parse::<Value>(&data).is_ok_and(|ask| ask["type"].is_string()),
                    "an ask is malformed"
                );
                call.reply(step.ask, &from_sample(&data));
            }
            FOREFOLD_DONE | FOREFOLD_FAILED => return Ok(Some((step.status, data))),
            status => bail!("a live call returned status {status}"),
        }
        wait = step.status == FOREFOLD_PENDING;
    }
    Ok(None)
}

fn finish(call: &Call) -> Result<(u32, Vec<u8>)> {
    drive(call, MAX_STEPS)?.context("the call does not end")
}

/// Runs one call by a real host's rules.
fn result_of(module: &Module, input: Vec<u8>, answer: Answer) -> Result<Value> {
    let mut failure = None;
    let alone = Plugins { modules: vec![module.clone()], rejected: Vec::new() };
    let result = alone.start(input)?.finish(|ask| answer(ask.get().as_bytes()), |line| failure = Some(anyhow!(line)));
    failure.map_or(Ok(result), Err)
}

fn finishes(module: &Module, hook: Hook, answer: Answer) -> Result<Value> {
    if hook == Hook::Event {
        for event in [json!({ "type": "prepare" }), json!({ "type": "recall", "query": "fixtures" })] {
            result_of(module, input_of(event, "events"), answer)?;
        }
    }
    result_of(module, input(hook, "check"), answer)
}

fn finishes_with_answers(module: &Module, hook: Hook) -> Result<()> {
    finish(&start(module, hook, Some(&input(hook, "raw")))?)?;
    let result = finishes(module, hook, from_sample)?;
    if hook == Hook::SessionBeforeCompact && result["compaction"].is_object() {
        let kept = result["compaction"]["firstKeptEntryId"].as_str();
        ensure!(kept.is_none_or(sample::has_entry), "its firstKeptEntryId is not an entry of the session");
        eprintln!("{NOTE}{} compacted the sample session", module.id);
    }
    Ok(())
}

fn ignores_unknown_event(module: &Module, hook: Hook) -> Result<()> {
    if hook == Hook::Event {
        let input = br#"{"event":{"type":"from_a_later_version"},"session":{"id":"check","later":1}}"#;
        let (status, data) = finish(&start(module, hook, Some(input))?)?;
        ensure!(status == FOREFOLD_DONE && matches!(data.trim_ascii(), b"" | b"null"), "its result is not undefined");
    }
    Ok(())
}

fn fails(module: &Module, hook: Hook, input: Option<&[u8]>) -> Result<()> {
    ensure!(finish(&start(module, hook, input)?)?.0 == FOREFOLD_FAILED, "the call did not end in FOREFOLD_FAILED");
    Ok(())
}

fn survives_malformed_input(module: &Module, hook: Hook) -> Result<()> {
    let (valid, deep) = (input(hook, "check"), vec![b'['; 100_000]);
    let truncated = (0..valid.len()).map(|length| &valid[..length]);
    for input in truncated.chain([b"\xff\xfe\0".as_slice(), b"[]", br#"{"event":5,"session":null}"#, &deep]) {
        finish(&start(module, hook, Some(input))?)?;
    }
    Ok(())
}

fn assert_stale(call: &Call) -> Result<()> {
    ensure!(
        [false, true].map(|wait| call.next(wait).status) == [FOREFOLD_STALE; 2],
        "next did not return FOREFOLD_STALE"
    );
    ensure!(!call.reply(1, b"null"), "reply returned true");
    call.cancel();
    Ok(())
}

fn stale_handles(module: &Module, hook: Hook) -> Result<()> {
    let finished = start(module, hook, Some(&input(hook, "check")))?;
    finish(&finished)?;
    [finished, module.call(0), module.call(u64::MAX)].iter().try_for_each(assert_stale)
}

fn cancel_at_every_step(module: &Module, hook: Hook) -> Result<()> {
    for steps in 0..MAX_STEPS {
        let input = input(hook, &format!("cancel-{steps}"));
        let call = start(module, hook, Some(&input))?;
        if drive(&call, steps)?.is_some() {
            break;
        }
        call.cancel();
        let goes_on = assert_stale(&call).and_then(|()| result_of(module, input, from_sample));
        goes_on.with_context(|| format!("after a cancel at step {steps}"))?;
    }
    Ok(())
}

fn concurrent_sessions(module: &Module, hook: Hook) -> Result<()> {
    let session = |number: usize| {
        for round in 0..ROUNDS {
            let input = input(hook, &format!("check-{number}-{round}"));
            let calls = [start(module, hook, Some(&input))?, start(module, hook, Some(&input))?];
            ensure!(calls[0].handle != calls[1].handle, "two live calls share a handle");
            calls.iter().rev().try_for_each(|call| finish(call).map(drop))?;
        }
        Ok(())
    };
    std::thread::scope(|scope| {
        let threads: Vec<_> = (0..THREADS).map(|number| scope.spawn(move || session(number))).collect();
        threads.into_iter().try_for_each(|thread| thread.join().map_err(|_| anyhow!("a thread panicked"))?)
    })
}

fn run_here(path: &Path, check: Check) -> Result<()> {
    for module in library::load(path).map_err(|error| anyhow!("{} {error}", path.display()))? {
        for hook in Hook::ALL.into_iter().filter(|hook| module.has(*hook)) {
            check(&module, hook).with_context(|| format!("{}, hook {hook:?}", module.id))?;
        }
    }
    Ok(())
}

/// What went wrong, if anything, and the check's notes.
fn run_apart(path: &Path, under: Option<&Path>, number: usize) -> Result<(Option<String>, Vec<String>)> {
    let this = std::env::current_exe()?;
    let program = under.unwrap_or(&this);
    let mut command = Command::new(program);
    command.args(under.map(|_| &this));
    command.args(["check", "--only", &number.to_string(), "--"]).arg(path);
    command.stdout(Stdio::null()).stderr(Stdio::piped());
    let mut child = command.spawn().with_context(|| format!("cannot run {}", program.display()))?;
    let mut stderr = child.stderr.take().context("no pipe")?;
    let reading = std::thread::spawn(move || {
        let mut text = Vec::new();
        stderr.read_to_end(&mut text).map(|_| text)
    });
    let Some(status) = child.wait_timeout(TIME_LIMIT)? else {
        child.kill().and_then(|()| child.wait())?;
        return Ok((Some(format!("it hung for {} s", TIME_LIMIT.as_secs())), Vec::new()));
    };
    let said = reading.join().map_err(|_| anyhow!("cannot read the check's output"))??;
    let said = String::from_utf8_lossy(&said);
    let reason = said.lines().rev().find_map(|line| line.strip_prefix("error: "));
    let notes = said.lines().filter_map(|line| line.strip_prefix(NOTE)).map(printable).collect();
    Ok(((!status.success()).then(|| reason.map_or(format!("it crashed ({status})"), printable)), notes))
}

pub fn run(Options { library, under, only }: &Options) -> Result<Report> {
    let (mut lines, mut checks) = (Vec::new(), Vec::new());
    if let Some(number) = only {
        run_here(library, CHECKS.get(*number).context("no such check")?.1)?;
        return Ok(Report { text: "ok".into(), json: true.to_string(), exit_code: 0 });
    }
    library.metadata().with_context(|| format!("cannot read {}", library.display()))?;
    for (number, (name, _)) in CHECKS.iter().enumerate() {
        let (reason, notes) = run_apart(library, under.as_deref(), number)?;
        lines.push(reason.as_ref().map_or(format!("ok    {name}"), |reason| format!("FAIL  {name}: {reason}")));
        lines.extend(notes.iter().map(|note| format!("      {note}")));
        checks.push(json!({ "name": name, "ok": reason.is_none(), "reason": reason, "notes": notes }));
        if number == 0 && reason.is_some() {
            break;
        }
    }
    let conforms = checks.iter().all(|check| check["ok"] == true);
    lines.push(if conforms { "It conforms." } else { "It does not conform." }.into());
    Ok(Report {
        text: lines.join("\n"),
        json: json!({ "conforms": conforms, "checks": checks }).to_string(),
        exit_code: if conforms { 0 } else { 3 },
    })
}
