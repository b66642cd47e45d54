//! Remembers, across sessions, which routes an endpoint does not have: one empty file for each.

use super::Route;
use crate::session::Cx;
use crate::text::fingerprint;
use std::path::PathBuf;
use std::time::Duration;

/// Endpoints gain features, and a proxy's 404 may pass.
const MEMORY: Duration = Duration::from_secs(24 * 3600);

fn marker(cx: &Cx, route: Route) -> Option<PathBuf> {
    let model = &cx.facts.model;
    let endpoint = fingerprint(&[&model.key(), &model.base_url]);
    Some(cx.agent_dir()?.join("forefold").join("unsupported").join(format!("{route}-{}", &endpoint[..16])))
}

pub fn is_known_missing(cx: &Cx, route: Route) -> bool {
    let age = marker(cx, route).and_then(|path| path.metadata().ok()?.modified().ok()?.elapsed().ok());
    age.is_some_and(|age| age < MEMORY)
}

/// Best effort: without the file, the next session asks once more.
pub fn remember_missing(cx: &Cx, route: Route) -> Option<()> {
    let path = marker(cx, route)?;
    std::fs::create_dir_all(path.parent()?).and_then(|()| std::fs::File::create(&path)).ok().map(drop)
}
