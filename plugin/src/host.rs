//! The line to the host, and its answers as typed values.

use forefold_abi::asks::{Ask, Level, Unanswered};
use forefold_abi::entries::Outline;
use forefold_abi::json;
use forefold_engine::reasons::Failure;
use forefold_engine::text::printable;
use forefold_engine::transcript::branch::Branch;
use forefold_engine::wire::witness::Witness;
use forefold_kit::Link;
use futures_util::{FutureExt, future::BoxFuture};
use serde::de::DeserializeOwned;
use std::convert::Infallible;
use std::time::Duration;

/// All that the plugin needs from a host, so that tests can stand in for one.
pub trait HostLink: Sync {
    fn tell(&self, ask: &Ask);
    fn ask(&self, ask: &Ask) -> BoxFuture<'_, Vec<u8>>;
    fn leave_host_thread(&self) -> BoxFuture<'_, ()>;
}

impl HostLink for Link {
    fn tell(&self, ask: &Ask) {
        Link::tell(self, ask);
    }

    fn ask(&self, ask: &Ask) -> BoxFuture<'_, Vec<u8>> {
        Link::ask(self, ask).boxed()
    }

    fn leave_host_thread(&self) -> BoxFuture<'_, ()> {
        Link::leave_host_thread(self).boxed()
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Host<'a>(pub &'a dyn HostLink);

impl<'a> Host<'a> {
    pub fn tell(self, ask: Ask) {
        self.0.tell(&ask);
    }

    /// The ask goes out at once.
    pub fn demand<T: DeserializeOwned>(self, ask: Ask) -> impl Future<Output = Result<T, Failure>> + use<'a, T> {
        self.0.ask(&ask).map(|answer| {
            // Most answers have a default for every field, so a refusal would pass for one.
            let refusal =
                answer.starts_with(br#"{"cannot""#).then(|| json::parse::<Unanswered>(&answer).ok()).flatten();
            let value = refusal.is_none().then(|| json::parse::<Option<T>>(&answer).ok().flatten()).flatten();
            value.ok_or(Failure::of_host(refusal.map(|refusal| refusal.cannot)))
        })
    }

    /// For an ask that may well go unanswered, such as a dialog.
    pub async fn ask<T: DeserializeOwned>(self, ask: Ask) -> Option<T> {
        self.demand(ask).await.ok()
    }

    /// Must be awaited before any timer, socket or long computation.
    pub async fn leave_thread(self) {
        self.0.leave_host_thread().await;
    }

    pub async fn witness(self) -> Result<Witness, Failure> {
        let mut witness = Witness::default();
        loop {
            let page = self.demand(Ask::Witness { from: witness.items.len() }).await?;
            if !witness.extend(page) {
                return Ok(witness);
            }
        }
    }

    pub fn inform(self, text: &str) {
        self.tell(Ask::Notify { level: Level::Info, text: printable(text) });
    }

    pub fn warn(self, text: &str) {
        self.tell(Ask::Notify { level: Level::Warning, text: printable(&format!("Forefold: {text}")) });
    }

    /// Keeps the footer telling how long `what` has taken.
    pub async fn show_progress(self, what: &str, interruptible: bool) -> Infallible {
        let since = tokio::time::Instant::now();
        loop {
            let text = Some(format!("Forefold: {what} ({} s)", since.elapsed().as_secs()));
            self.tell(Ask::Status { text, interruptible });
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
    }
}

impl Branch for Host<'_> {
    fn outline(
        &self,
        leaf: Option<String>,
        until: Option<String>,
        limit: usize,
    ) -> BoxFuture<'_, Option<Vec<Outline>>> {
        self.demand(Ask::Outline { leaf, until, limit }).map(Result::ok).boxed()
    }

    fn entries(&self, ids: Vec<String>, verbatim: bool) -> BoxFuture<'_, Vec<u8>> {
        self.0.ask(&Ask::Entries { ids, verbatim })
    }
}
