//! Reads the checkpoints of `@signalridge/pi-codex-compact`, so that its users can switch in mid-session.

use super::binding::{Binding, family};
use super::{Author, Checkpoint, Narrative, Opaque};
use crate::memory::Memory;
use crate::wire::items::{self, text_of};
use crate::wire::stream;
use forefold_abi::json::Loose;
use serde_json::Value;

pub const KIND: &str = "pi-codex-remote-compaction";

pub(super) fn parse(details: &Value) -> Option<(Checkpoint, Author)> {
    let history = details.list("replacementHistory");
    let item_at = history.iter().position(items::is_opaque)?;
    let (requests, layers) = (&history[..item_at], &history[item_at + 1..]);
    let holds_kept = match (details["version"].as_u64()?, layers) {
        (1, []) => true,
        (2, [_summary]) => false,
        _ => return None,
    };
    if details["protocol"] != "remote-compaction-v2" || details.text("checkpointId").len() < 8 {
        return None;
    }
    // It stored the item with fields that are valid only as output.
    let history = [requests, &[stream::only_opaque_item(history).ok()?], layers].concat();
    let (api, family) = (details.text("api").into(), family(details.text("modelId")));
    let requests = requests.iter().map(|message| text_of(&message["content"]));
    let checkpoint = Checkpoint {
        id: details.text("checkpointId").into(),
        opaque: vec![Opaque::bound(history, |_| Binding { api, family, ..Binding::default() })?],
        narrative: layers.first().map(|summary| Narrative {
            text: text_of(&summary["content"]),
            absorbed: true,
            begun_for: None,
        }),
        memory: Memory::of_requests(requests.filter(|text| !text.is_empty()).collect()),
        ..Checkpoint::default()
    };
    Some((checkpoint, Author::Predecessor { holds_kept }))
}
