//! A small session for the tables of tests: one request and ten calls, each with 1,000 tokens of output.

use super::order::{Order, Rung, Terms};
use super::source::Source;
use crate::checkpoint::binding::Reader;
use crate::checkpoint::prior::Context;
use crate::checkpoint::{Author, Narrative, Opaque};
use crate::reasons::{Advice, Code, Failure};
use crate::route::Route;
use crate::transcript::screen::Screened;
use crate::wire::{items, witness::Witness};
use forefold_abi::entries::{Outline, Size, Slot};
use forefold_abi::events::Model;
use serde_json::{Value, json};
use std::sync::Arc;

pub const OVERFLOW: Failure =
    Failure { code: Code::RemoteContextWindowExceeded, status: Some(400), advice: Advice::Shrink, retry_after: None };

#[derive(Default)]
pub struct Example {
    pub context: Context,
    pub witness: Witness,
    pub order: Order,
    pub terms: Terms,
}

pub type Arrange = fn(&mut Example);

pub fn text(text: &str) -> Screened {
    Screened::addressed_to_provider(text.into())
}

pub fn item(bytes: u64) -> Screened<Value> {
    text("x").map_with(bytes, |x, bytes| json!({ "type": "compaction", "encrypted_content": x.repeat(bytes as usize) }))
}

impl Example {
    pub fn arranged(arrange: impl FnOnce(&mut Self)) -> (Source, Order, Terms) {
        let rungs = [Route::CompactionTrigger, Route::Summary].map(|route| Rung { route, retries: 2, piece: None });
        let model = Model { id: "gpt-6".into(), ..Model::default() };
        let (target, limit, keep_recent, density) = (12_000, 16_000, 2000, 1.0);
        let terms = Terms { model, target, limit, keep_recent, density, rungs: rungs.into(), ..Terms::default() };
        let mut example = Self { terms, ..Self::default() };
        example.say("user", "Begin.");
        for _ in 0..10 {
            example.say("assistant", "Ok.");
            example.say("toolResult", &"word".repeat(1000));
        }
        arrange(&mut example);
        let Self { context, witness, order, terms } = example;
        (Source::new(context, witness, order.basis, &terms), order, terms)
    }

    pub fn say(&mut self, role: &str, text: &str) {
        let (id, size) = (self.context.slots.len().to_string().into(), Size { bytes: text.len() as u32, images: 0 });
        self.context
            .slots
            .push(Slot { entry: Outline { id, kind: role.into(), size, ..Outline::default() }, edit: None });
        self.witness.items.push(json!({ "role": role, "content": [{ "type": "text", "text": text }] }));
    }

    pub fn focus(&mut self, focus: &str) {
        self.order.focus = Some(text(focus));
    }

    pub fn system_prompt(&mut self, bytes: usize) {
        self.witness.items.insert(0, json!({ "role": "system", "content": "x".repeat(bytes) }));
    }

    pub fn forbid_layering(&mut self) {
        Arc::make_mut(&mut self.terms.settings).layered_fallback = false;
    }

    /// Puts an item that this model made before the conversation. The witness holds it if the model is the same.
    pub fn over_item(&mut self, model: &str) {
        let reader = Reader::new(&Model { id: model.into(), ..Model::default() }, None);
        let opaque = Opaque::new(item(399).map(|item| vec![item]), &reader).unwrap();
        if model == self.terms.model.id {
            self.witness.items.insert(0, opaque.history()[0].clone());
        }
        self.context.prior.author = Author::Forefold;
        self.context.prior.checkpoint.opaque.push(opaque);
    }

    /// Puts a summary before the conversation, of which the witness holds `sent`.
    pub fn over_summary(&mut self, stored: &str, sent: &str) {
        self.context.prior.checkpoint.narrative = Some(Narrative { text: stored.into(), ..Narrative::default() });
        self.witness.items.insert(0, items::user_message(sent));
    }
}
