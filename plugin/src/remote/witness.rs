//! The last ordinary request, as it really went out.

use super::wire;
use crate::session::Cx;
use forefold_abi::asks::{Ask, WitnessPage};
use serde_json::Value;

#[derive(Default)]
pub struct Witness {
    /// The payload, with its conversation emptied.
    pub fields: Value,
    pub pointer: Option<String>,
    pub credential: Option<String>,
    /// An item that could not be read is `null`.
    pub items: Vec<Value>,
    pub bytes: usize,
}

/// An item of a request that is made from the witness.
#[derive(Clone)]
pub enum Item {
    Witnessed(usize),
    New(Value),
}

impl Witness {
    pub async fn fetch(cx: &Cx<'_>) -> Option<Self> {
        let mut witness = Self::default();
        loop {
            let from = witness.items.len();
            let page: WitnessPage = cx.ask(Ask::Witness { from }).await?;
            if from == 0 {
                (witness.fields, witness.pointer, witness.credential) = (page.fields, page.pointer, page.credential);
            }
            for item in page.items {
                witness.bytes += item.get().len();
                witness.items.push(forefold_abi::json::parse(item.get().as_bytes()).unwrap_or_default());
            }
            if !page.more || witness.items.len() == from {
                return Some(witness);
            }
        }
    }

    pub fn value<'a>(&'a self, item: &'a Item) -> &'a Value {
        match item {
            Item::Witnessed(at) => &self.items[*at],
            Item::New(value) => value,
        }
    }

    pub fn values(&self, items: &[Item]) -> Vec<Value> {
        items.iter().map(|item| self.value(item).clone()).collect()
    }

    /// The witnessed payload with this conversation.
    pub fn payload(&self, conversation: Vec<Value>) -> Value {
        let mut payload = self.fields.clone();
        if let Some(slot) = self.pointer.as_ref().and_then(|pointer| payload.pointer_mut(pointer)) {
            *slot = conversation.into();
        }
        payload
    }

    /// Estimated tokens of the prompt and tools.
    pub fn overhead(&self) -> u64 {
        let pinned = wire::weigh_all(self.items.iter().filter(|item| !wire::is_conversation(item)));
        pinned + if self.pointer.is_some() { wire::weigh(&self.fields) } else { 0 }
    }
}
