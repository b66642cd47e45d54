//! The last ordinary request, as it really went out.

use super::items;
use forefold_abi::asks::WitnessPage;
use serde_json::Value;

#[derive(Default)]
pub struct Witness {
    /// The payload, with its conversation emptied.
    pub fields: Value,
    pub pointer: Option<String>,
    pub credential: Option<String>,
    /// An item that could not be read is `null`.
    pub items: Vec<Value>,
    /// The summary as it left the filters, where replay then put stored items in its place.
    pub displaced_summary: Option<String>,
    pub bytes: usize,
}

impl Witness {
    /// Takes in the next page. Returns true if there is another.
    pub fn extend(&mut self, page: WitnessPage) -> bool {
        if self.items.is_empty() {
            (self.fields, self.pointer, self.credential) = (page.fields, page.pointer, page.credential);
            self.displaced_summary = page.displaced_summary;
        }
        for item in &page.items {
            self.bytes += item.get().len();
            self.items.push(forefold_abi::json::parse(item.get().as_bytes()).unwrap_or_default());
        }
        page.more && !page.items.is_empty()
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
        let pinned = items::weigh_all(self.items.iter().filter(|item| !items::is_conversation(item)));
        pinned + if self.pointer.is_some() { items::weigh(&self.fields) } else { 0 }
    }
}
