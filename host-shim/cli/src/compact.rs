//! `forefold compact`.

use crate::Report;
use crate::offline::{self, Offline};
use anyhow::{Context, Result, ensure};
use forefold_abi::events::{Event, Export};
use forefold_abi::json::Loose;
use forefold_host::publish::{self, Origin};
use forefold_host::{Plugins, printable};
use serde_json::json;
use std::path::PathBuf;

const PRIVACY: &str = "This read persisted history, which no filter has seen.";

#[derive(clap::Args)]
pub struct Options {
    session: PathBuf,
    /// The new session file
    #[arg(short, long, value_name = "NEW")]
    output: PathBuf,
    /// About how many tokens to keep verbatim
    #[arg(long, value_name = "TOKENS", default_value_t = 20_000)]
    keep: u32,
    /// The context window of the model that will resume it; a small one gets a shorter digest
    #[arg(long, value_name = "TOKENS", default_value_t = 200_000, value_parser = clap::value_parser!(u32).range(1000..))]
    window: u32,
}

pub fn run(plugins: &Plugins, Options { session, output, keep, window }: &Options) -> Result<Report> {
    ensure!(output.symlink_metadata().is_err(), "{} exists already; choose another name", output.display());
    ensure!(plugins.modules.iter().any(|module| module.id == "remote-compaction"), "the Forefold plugin is not loaded");
    let file = offline::open(session)?;
    let mut host = Offline::new(plugins, &file)?;
    file.branch.iter().for_each(|entry| host.append(entry.clone()));
    host.facts.model.context_window = (*window).into();
    host.facts.settings = json!({ "compaction": { "keepRecentTokens": keep } });
    let result = host.emit(Event::Export);
    ensure!(!host.failed, "a module failed, so nothing was written");
    let export: Option<Export> = serde_json::from_value(result)?;

    let cannot_write = || format!("cannot write {}", output.display());
    let mut json = json!({ "output": output.to_string_lossy(), "compacted": export.is_some(), "note": PRIVACY, "warnings": file.problems });
    let outcome = match export {
        None => {
            publish::copy(&file, output).with_context(cannot_write)?;
            "There is nothing to drop, so the session was written out as it is.".into()
        }
        Some(export) => {
            ensure!(!export.entries.is_empty(), "nothing was written");
            let origin = Origin { file: session, cwd: file.header.text("cwd") };
            publish::export(&export, &origin, &publish::new_session_id(), output).with_context(cannot_write)?;
            let Export { dropped, kept, tokens_before, tokens_after, .. } = export;
            (json["dropped"], json["kept"]) = (dropped.into(), kept.into());
            (json["tokensBefore"], json["tokensAfter"]) = (tokens_before.into(), tokens_after.into());
            format!("Digested {dropped} messages and kept {kept}: about {tokens_before} tokens are now {tokens_after}.")
        }
    };
    let text = format!("{outcome}\n{PRIVACY}\nResume it with: pi --session {}", printable(&output.to_string_lossy()));
    Ok(Report { text, json, exit_code: 0 })
}
