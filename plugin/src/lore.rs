//! Remembers, across sessions, which routes an endpoint does not have: one empty file for each.

use forefold_abi::events::Model;
use forefold_engine::compact::routes;
use forefold_engine::route::Route;
use forefold_engine::text::fingerprint;
use std::path::{Path, PathBuf};
use std::time::Duration;

/// Endpoints gain features, and a proxy's 404 may pass.
const MEMORY: Duration = Duration::from_secs(24 * 3600);

fn marker(agent_dir: &Path, model: &Model, route: Route) -> PathBuf {
    let endpoint = fingerprint(&[&model.key(), &model.base_url]);
    agent_dir.join("forefold").join("unsupported").join(format!("{route}-{}", &endpoint[..16]))
}

pub fn missing_routes(agent_dir: &Path, model: &Model) -> impl Iterator<Item = Route> {
    let age = |route: &Route| marker(agent_dir, model, *route).metadata().ok()?.modified().ok()?.elapsed().ok();
    routes::OPTIONAL.into_iter().filter(move |route| age(route).is_some_and(|age| age < MEMORY))
}

/// Best effort: without the file, the next session asks once more.
pub fn remember_missing(agent_dir: &Path, model: &Model, route: Route) -> Option<()> {
    let path = marker(agent_dir, model, route);
    std::fs::create_dir_all(path.parent()?).and_then(|()| std::fs::File::create(&path)).ok().map(drop)
}
