//! The standing facts that the schedule decides by, and whose task compaction is under them.

use super::threshold::Threshold;
use crate::compact::routes;
use crate::route::Route;
use crate::settings::{HostSettings, Settings};
use forefold_abi::events::{Boundary, CacheUse, Facts, Mode, Model};
use std::sync::Arc;

#[derive(Default)]
pub struct Situation {
    pub model: Model,
    pub mode: Mode,
    pub settings: Arc<Settings>,
    pub threshold: Threshold,
    pub compaction: Option<Boundary>,
    /// How the server names itself.
    pub server: String,
    pub observational_memory: bool,
    /// As the branch's notes have them.
    pub paused: bool,
    pub hold_below: u64,
    /// The last use of this model's cache by the context as it is.
    pub cache: Option<CacheUse>,
    /// The host's time as the event began, which is also what it counts an alarm from.
    pub now: u64,
    /// Who compacts where no opaque item is at stake.
    preferred: Compactor,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Compactor {
    #[default]
    Forefold,
    /// Later hooks, or the host itself.
    Host,
    /// A later extension, whose results have won.
    Neighbour,
    /// pi-codex-compact.
    Rival,
}

impl Situation {
    pub fn new(facts: &Facts, settings: Arc<Settings>, host: &HostSettings) -> Self {
        let model = facts.model.clone();
        let to_memory = || host.observational_memory && routes::native(&model, None).is_empty();
        let preferred = if facts.rival && model.provider == "openai-codex" {
            Compactor::Rival
        } else if !settings.enabled || settings.route(&model).map_or_else(to_memory, |route| route == Route::Host) {
            Compactor::Host
        } else {
            Compactor::Forefold
        };
        let (threshold, compaction) = (Threshold::new(host, &model), facts.compaction.clone());
        let server = facts.own_witness().and_then(|witness| witness.server.clone()).unwrap_or_default();
        let observational_memory = host.observational_memory;
        let paused = facts.notes.iter().rev().find_map(|note| note.paused).unwrap_or(false);
        let hold_below = facts.notes.iter().rev().find_map(|note| note.hold_below).unwrap_or(0);
        let (cache, now) = (facts.cache.clone().filter(|cache| cache.model == model.key()), facts.now);
        Self {
            cache,
            now,
            model,
            mode: facts.mode,
            settings,
            threshold,
            compaction,
            server,
            observational_memory,
            paused,
            hold_below,
            preferred,
        }
    }

    pub fn over_opaque(&self) -> bool {
        self.compaction.as_ref().is_some_and(|boundary| boundary.opaque)
    }

    /// No one else can be left to compact over an opaque checkpoint, apart from its own author.
    pub(super) fn compactor(&self) -> Compactor {
        let is_ours = self.compaction.as_ref().is_some_and(|boundary| boundary.checkpoint_id.is_some());
        match self.preferred {
            Compactor::Host if self.over_opaque() => Compactor::Forefold,
            Compactor::Rival if self.over_opaque() && is_ours => Compactor::Forefold,
            preferred => preferred,
        }
    }

    pub fn chosen_route(&self) -> Option<Route> {
        let is_declined = self.preferred == Compactor::Host || !self.settings.enabled;
        if is_declined { Some(Route::Host) } else { self.settings.route(&self.model) }
    }

    /// The host's own compaction aborts the run, which would end a one-shot process with its task unfinished.
    pub fn survives_abort(&self) -> bool {
        matches!(self.mode, Mode::Tui | Mode::Rpc)
    }
}
