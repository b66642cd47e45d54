//! `forefold`, the reference host.

mod bill;
mod chart;
mod check;
mod compact;
mod offline;
mod recording;
mod replay;

use anyhow::{Context, Result, ensure};
use clap::{Parser, Subcommand};
use forefold_host::{Plugins, printable};
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

const EXIT_CODES: &str = "Exit codes:\n  0  success\n  1  failure, with its cause on standard error\n  \
    2  wrong usage\n  3  `check` found that the library does not conform";

/// The reference host for Forefold plugins. It works offline.
#[derive(Parser)]
#[command(name = "forefold", version, after_help = EXIT_CODES)]
struct Cli {
    /// Load plugins from here instead of from `plugins` beside this program; may be repeated
    #[arg(long, global = true, value_name = "DIR")]
    plugin_dir: Vec<PathBuf>,
    /// Print the result as JSON
    #[arg(long, global = true)]
    json: bool,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// List the modules that load, in order, and the files that are rejected
    Plugins,
    /// Feed a Pi session through the hooks, turn by turn, draw the size of its context, and price it
    Replay(replay::Options),
    /// Rescue an oversized session into a new file. Reads persisted history, which no filter has seen
    ///
    /// The new session has the local digest, any opaque checkpoint, and a verbatim tail. The source is never
    /// changed, and NEW is never overwritten.
    Compact(compact::Options),
    /// Print the messages that Pi would resume a session with, one JSON object a line
    Context { session: PathBuf },
    /// Run the conformance suite on a plugin
    Check(check::Options),
}

/// A command's result, in both of its forms.
struct Report {
    text: String,
    json: String,
    exit_code: u8,
}

fn warn(line: &str) {
    eprintln!("warning: {}", printable(line));
}

impl Cli {
    fn plugins(&self) -> Result<Plugins> {
        let mut directories = self.plugin_dir.clone();
        if directories.is_empty() {
            directories.push(std::env::current_exe()?.canonicalize()?.with_file_name("plugins"));
        }
        for directory in &directories {
            ensure!(directory.is_dir(), "there is no plugin directory at {}", directory.display());
        }
        Ok(Plugins::load(&directories))
    }

    fn working_plugins(&self) -> Result<Plugins> {
        let plugins = self.plugins()?;
        plugins.rejected.iter().for_each(|rejected| warn(&rejected.reason));
        ensure!(!plugins.modules.is_empty(), "no plugin loaded; run `npm run build`, or give --plugin-dir");
        Ok(plugins)
    }

    fn run(&self) -> Result<u8> {
        let report = match &self.command {
            Command::Plugins => list(&self.plugins()?),
            Command::Replay(options) => replay::run(&self.working_plugins()?, options)?,
            Command::Compact(options) => compact::run(&self.working_plugins()?, options)?,
            Command::Check(options) => check::run(options)?,
            Command::Context { session } => {
                let mut out = io::BufWriter::new(io::stdout().lock());
                let file = offline::open(session)?;
                for messages in file.context() {
                    messages?.iter().try_for_each(|message| writeln!(out, "{}", file.whole(&message.to_string())))?;
                }
                return Ok(out.flush().map(|()| 0)?);
            }
        };
        let text = if self.json { report.json } else { report.text };
        writeln!(io::stdout(), "{text}").context("cannot write the result")?;
        Ok(report.exit_code)
    }
}

fn list(plugins: &Plugins) -> Report {
    let mut lines = vec![if plugins.modules.is_empty() { "Nothing loaded." } else { "Loaded, in order:" }.to_string()];
    for (number, module) in (1..).zip(&plugins.modules) {
        lines.push(printable(&format!("  {number}. {:<22} {}", module.id, module.file.display())));
    }
    lines.extend((!plugins.rejected.is_empty()).then(|| "Rejected:".into()));
    lines.extend(plugins.rejected.iter().map(|rejected| format!("  {}", rejected.reason)));
    Report { text: lines.join("\n"), json: plugins.report().to_string(), exit_code: 0 }
}

fn main() -> ExitCode {
    match Cli::parse().run() {
        Ok(code) => code.into(),
        Err(error) if error.downcast_ref::<io::Error>().is_some_and(|e| e.kind() == io::ErrorKind::BrokenPipe) => {
            ExitCode::SUCCESS
        }
        Err(error) => {
            eprintln!("error: {}", printable(&format!("{error:#}")));
            ExitCode::FAILURE
        }
    }
}
