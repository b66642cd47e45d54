//! `forefold compact`.

use crate::Report;
use crate::offline::{self, Offline, SessionOptions};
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
    #[command(flatten)]
    source: SessionOptions,
    /// The new session file
    #[arg(short, long, value_name = "NEW")]
    output: PathBuf,
}

pub fn run(plugins: &Plugins, Options { source, output }: &Options) -> Result<Report> {
    ensure!(output.symlink_metadata().is_err(), "{} exists already; choose another name", output.display());
    ensure!(plugins.modules.iter().any(|module| module.id == "remote-compaction"), "the Forefold plugin is not loaded");
    let file = offline::open(&source.session)?;
    let mut host = Offline::new(plugins, &file, source)?;
    file.branch.iter().for_each(|entry| host.append(entry.clone()));
    let result = host.emit(Event::Export);
    host.refusal.map_or(Ok(()), Err).context("nothing was written")?;
    ensure!(!host.failed, "a module failed, so nothing was written");
    let export: Option<Export> = serde_json::from_value(result)?;

    let cannot_write = || format!("cannot write {}", output.display());
    let mut json = json!({ "output": output.to_string_lossy(), "compacted": export.is_some(), "note": PRIVACY, "warnings": file.problems });
    let outcome = match export {
        None => {
            publish::copy(&file, output).with_context(cannot_write)?;
            "There is nothing to drop, so the session was written out as it was read.".into()
        }
        Some(export) => {
            ensure!(!export.entries.is_empty(), "nothing was written");
            let origin = Origin { file: &source.session, cwd: file.header.text("cwd"), reader: Some(&file) };
            publish::export(&export, &origin, &publish::new_session_id(), output).with_context(cannot_write)?;
            let Export { dropped, kept, tokens_before, tokens_after, .. } = export;
            (json["dropped"], json["kept"]) = (dropped.into(), kept.into());
            (json["tokensBefore"], json["tokensAfter"]) = (tokens_before.into(), tokens_after.into());
            format!("Digested {dropped} messages and kept {kept}: about {tokens_before} tokens are now {tokens_after}.")
        }
    };
    let text = format!("{outcome}\n{PRIVACY}\nResume it with: pi --session {}", printable(&output.to_string_lossy()));
    Ok(Report { text, json: json.to_string(), exit_code: 0 })
}
