//! The `recall_history` tool, over the session and those that it came from.

use crate::call::Call;
use crate::host::Host;
use forefold_abi::asks::Ask;
use forefold_abi::entries::Outline;
use forefold_abi::events::Recall;
use forefold_engine::memory::recall;
use forefold_engine::transcript::branch::Branch;
use futures_util::{FutureExt, future::BoxFuture};

const GENERATIONS: usize = 8;

struct Ancestor<'a> {
    host: Host<'a>,
    generation: usize,
}

impl Ancestor<'_> {
    fn about(&self, ask: Ask) -> Ask {
        Ask::Ancestor { generation: self.generation, ask: ask.into() }
    }
}

impl Branch for Ancestor<'_> {
    fn outline(
        &self,
        leaf: Option<String>,
        until: Option<String>,
        limit: usize,
    ) -> BoxFuture<'_, Option<Vec<Outline>>> {
        self.host.demand(self.about(Ask::Outline { leaf, until, limit })).map(Result::ok).boxed()
    }

    fn entries(&self, ids: Vec<String>, verbatim: bool) -> BoxFuture<'_, Vec<u8>> {
        self.host.0.ask(&self.about(Ask::Entries { ids, verbatim }))
    }
}

pub async fn answer(call: &Call<'_>, request: &Recall) -> String {
    call.host.leave_thread().await;
    let ancestors: Vec<_> = (1..=GENERATIONS).map(|generation| Ancestor { host: call.host, generation }).collect();
    let mut lineage: Vec<&dyn Branch> = vec![&call.host];
    lineage.extend(ancestors.iter().map(|ancestor| ancestor as &dyn Branch));
    let mut index = call.session.index.lock().await;
    recall::answer(&lineage, &mut index, call.settings().allow_canonical_history, request).await
}
