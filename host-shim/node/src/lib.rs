//! The host library for Node. Everything crosses as JSON text.

#![allow(unsafe_code)]

use forefold_abi::asks::Ask;
use forefold_host::publish::{self, Origin};
use forefold_host::{Ancestors, Plugins, Step};
use napi::bindgen_prelude::{Either, Env, Object, Result};
use napi_derive::napi;
use serde_json::json;
use std::cell::Cell;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

fn encode(step: Step) -> String {
    match step {
        Step::Pending => r#"{"step":"pending"}"#.into(),
        Step::Cancelled => r#"{"step":"cancelled"}"#.into(),
        Step::Ask { id, ask } => format!(r#"{{"step":"ask","id":{id},"ask":{ask}}}"#),
        Step::Failure(line) => json!({ "step": "failure", "line": line }).to_string(),
        Step::Done(result) => format!(r#"{{"step":"done","result":{result}}}"#),
    }
}

/// Runs `work` on a thread of its own. Waiting on libuv's pool would starve Node's file calls and hang its exit.
fn in_background(env: &Env, work: impl FnOnce() -> Result<String> + Send + 'static) -> Result<Object<'_>> {
    let (deferred, promise) = env.create_deferred()?;
    std::thread::Builder::new().name("forefold".into()).spawn(move || {
        let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(work));
        deferred
            .resolve(move |_| outcome.unwrap_or_else(|_| Err(napi::Error::from_reason("the host library panicked"))));
    })?;
    Ok(promise)
}

#[napi]
pub struct Host(Plugins, Arc<Mutex<Ancestors>>);

#[napi]
impl Host {
    #[napi(constructor, catch_unwind)]
    pub fn new(directories: Vec<String>) -> Self {
        Self(Plugins::load(&directories.into_iter().map(PathBuf::from).collect::<Vec<_>>()), Arc::default())
    }

    #[napi(catch_unwind)]
    pub fn report(&self) -> String {
        self.0.report().to_string()
    }

    /// Most events end at once. Those give their result, since making a `Run` costs more than they do.
    #[napi(catch_unwind)]
    pub fn start(&self, input: String) -> Result<Either<String, Run>> {
        let run = self.0.start(input.into_bytes()).map_err(|_| napi::Error::from_reason("invalid event"))?;
        Ok(match run.next(false) {
            Step::Done(result) => Either::A(result.to_string()),
            first => Either::B(Run(Arc::new(run), Cell::new(Some(first)))),
        })
    }

    /// Resolves to the answer to an ask about an ancestor of the session whose header names `parent`.
    #[napi(catch_unwind)]
    pub fn ask_ancestor<'env>(
        &self,
        env: &'env Env,
        parent: String,
        generation: u32,
        ask: String,
    ) -> Result<Object<'env>> {
        let ancestors = self.1.clone();
        in_background(env, move || {
            let ask = Ask::from_json(ask.as_bytes()).map_err(std::io::Error::from)?;
            let mut ancestors = ancestors.lock().unwrap_or_else(PoisonError::into_inner);
            let answer = ancestors.answer(Path::new(&parent), generation as usize, &ask);
            Ok(answer.unwrap_or("null".into()))
        })
    }

    /// Writes an export beside `file`, under a name in Pi's own style, and resolves to its path.
    #[napi(catch_unwind)]
    pub fn publish<'env>(&self, env: &'env Env, export: String, file: String, cwd: String) -> Result<Object<'env>> {
        in_background(env, move || {
            let export = forefold_abi::json::parse(export.as_bytes()).map_err(std::io::Error::from)?;
            let (id, file) = (publish::new_session_id(), Path::new(&file));
            let path = file.with_file_name(format!("{}_{id}.jsonl", publish::now().replace([':', '.'], "-")));
            publish::export(&export, &Origin { file, cwd: &cwd, reader: None }, &id, &path)?;
            Ok(path.to_string_lossy().into())
        })
    }
}

/// With its first step, until that is polled.
#[napi]
pub struct Run(Arc<forefold_host::Run>, Cell<Option<Step>>);

#[napi]
impl Run {
    /// The next step, if it needs no waiting.
    #[napi(catch_unwind)]
    pub fn poll(&self) -> String {
        encode(self.1.take().unwrap_or_else(|| self.0.next(false)))
    }

    #[napi(catch_unwind)]
    pub fn wait<'env>(&self, env: &'env Env) -> Result<Object<'env>> {
        let run = self.0.clone();
        in_background(env, move || Ok(encode(run.next(true))))
    }

    #[napi(catch_unwind)]
    pub fn reply(&self, id: u32, answer: String) {
        self.0.reply(id.into(), answer.as_bytes());
    }

    #[napi(catch_unwind)]
    pub fn cancel(&self) {
        self.0.cancel();
    }
}
