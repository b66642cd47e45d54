//! `forefold check`: the conformance suite. Each check has a process of its own, so a crash or hang is a finding.

use crate::Report;
use anyhow::{Context, Result, anyhow, bail, ensure};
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

#[derive(clap::Args)]
pub struct Options {
    library: PathBuf,
    /// Run one check in this process
    #[arg(long, hide = true)]
    only: Option<usize>,
}

type Check = fn(&Module, Hook) -> Result<()>;

const CHECKS: [(&str, Check); 9] = [
    ("loads, with a valid table", |_, _| Ok(())),
    ("each hook finishes with a valid result", finishes),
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
            json!({ "type": "session_before_compact", "reason": "manual", "tokens": 190_000 })
        }
        Hook::TurnEnd => {
            json!({ "type": "turn_end", "stopReason": "toolUse", "terminated": false, "pendingInput": false })
        }
        Hook::AgentSettled => json!({ "type": "agent_settled", "aborted": false }),
        Hook::Event => json!({ "type": "session_start" }),
    };
    let session = json!({ "id": session, "mode": "offline", "model": { "contextWindow": 200_000 } });
    json!({ "event": event, "session": session }).to_string().into_bytes()
}

fn start(module: &Module, hook: Hook, input: Option<&[u8]>) -> Result<Call> {
    module.start(hook, input).filter(|call| call.handle != 0).context("the hook returned handle 0")
}

/// Takes up to `steps` steps, answering every ask with "cannot". Returns the last step if the call ended.
fn drive(call: &Call, steps: usize) -> Result<Option<(u32, Vec<u8>)>> {
    let mut wait = false;
    for _ in 0..steps {
        let step = call.next(wait);
        let data = step.data.context("a step is over the size limit")?;
        match step.status {
            FOREFOLD_PENDING => ensure!(!wait, "next returned FOREFOLD_PENDING although it was told to wait"),
            FOREFOLD_ASK => {
                ensure!(
                    serde_json::from_slice::<Value>(&data).is_ok_and(|ask| ask["type"].is_string()),
                    "an ask is malformed"
                );
                call.reply(step.ask, b"null");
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

fn finishes(module: &Module, hook: Hook) -> Result<()> {
    finish(&start(module, hook, Some(&input(hook, "check")))?)?;
    let mut failure = None;
    let alone = Plugins { modules: vec![module.clone()], rejected: Vec::new() };
    alone.start(input(hook, "check"))?.finish(|_| b"null".into(), |line| failure = Some(anyhow!(line)));
    failure.map_or(Ok(()), Err)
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
        let call = start(module, hook, Some(&input(hook, "check")))?;
        if drive(&call, steps)?.is_some() {
            break;
        }
        call.cancel();
        assert_stale(&call).with_context(|| format!("after a cancel at step {steps}"))?;
    }
    finishes(module, hook)
}

fn concurrent_sessions(module: &Module, hook: Hook) -> Result<()> {
    let session = |number: usize| {
        let input = input(hook, &format!("check-{number}"));
        for _ in 0..50 {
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

/// What went wrong, if anything.
fn run_apart(path: &Path, number: usize) -> Result<Option<String>> {
    let mut command = Command::new(std::env::current_exe()?);
    command.args(["check", "--only", &number.to_string(), "--"]).arg(path);
    let mut child = command.stdout(Stdio::null()).stderr(Stdio::piped()).spawn()?;
    let mut stderr = child.stderr.take().context("no pipe")?;
    let reading = std::thread::spawn(move || {
        let mut text = Vec::new();
        stderr.read_to_end(&mut text).map(|_| text)
    });
    let Some(status) = child.wait_timeout(TIME_LIMIT)? else {
        child.kill().and_then(|()| child.wait())?;
        return Ok(Some(format!("it hung for {} s", TIME_LIMIT.as_secs())));
    };
    let said = reading.join().map_err(|_| anyhow!("cannot read the check's output"))??;
    let said = String::from_utf8_lossy(&said);
    let reason = said.lines().rev().find_map(|line| line.strip_prefix("error: "));
    Ok((!status.success()).then(|| reason.map_or(format!("it crashed ({status})"), printable)))
}

pub fn run(Options { library, only }: &Options) -> Result<Report> {
    let (mut lines, mut checks) = (Vec::new(), Vec::new());
    if let Some(number) = only {
        run_here(library, CHECKS.get(*number).context("no such check")?.1)?;
        return Ok(Report { text: "ok".into(), json: true.into(), exit_code: 0 });
    }
    library.metadata().with_context(|| format!("cannot read {}", library.display()))?;
    for (number, (name, _)) in CHECKS.iter().enumerate() {
        let reason = run_apart(library, number)?;
        lines.push(reason.as_ref().map_or(format!("ok    {name}"), |reason| format!("FAIL  {name}: {reason}")));
        checks.push(json!({ "name": name, "ok": reason.is_none(), "reason": reason }));
        if number == 0 && reason.is_some() {
            break;
        }
    }
    let conforms = checks.iter().all(|check| check["ok"] == true);
    lines.push(if conforms { "It conforms." } else { "It does not conform." }.into());
    Ok(Report {
        text: lines.join("\n"),
        json: json!({ "conforms": conforms, "checks": checks }),
        exit_code: if conforms { 0 } else { 3 },
    })
}
