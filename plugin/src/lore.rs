//! Remembers, across sessions, what has been learned of an endpoint: one empty file for each lesson.

use forefold_abi::events::Model;
use forefold_engine::route::Route::*;
use forefold_engine::schedule::Lesson::{self, *};
use forefold_engine::text::fingerprint;
use std::path::{Path, PathBuf};
use std::time::Duration;

const DAY: Duration = Duration::from_secs(24 * 3600);

fn marker(agent_dir: &Path, model: &Model, lesson: Lesson) -> PathBuf {
    let name = match lesson {
        Lacks(route) => route.to_string(),
        ServesOne => "two_at_once".into(),
        ServesMany => "giving_way".into(),
    };
    let endpoint = fingerprint(&[&model.key(), &model.base_url]);
    agent_dir.join("forefold").join("unsupported").join(format!("{name}-{}", &endpoint[..16]))
}

pub fn recall(agent_dir: &Path, model: &Model) -> impl Iterator<Item = Lesson> {
    // Endpoints gain features, and a proxy's 404 may pass. A server that has served both is still watched.
    let routes = [CompactionTrigger, ResponsesCompact, ContextManagement, Anthropic, Summary, TwoRequest];
    let lessons =
        routes.map(Lacks).into_iter().chain([ServesOne]).map(|lesson| (lesson, DAY)).chain([(ServesMany, 30 * DAY)]);
    let age = |lesson| marker(agent_dir, model, lesson).metadata().ok()?.modified().ok()?.elapsed().ok();
    lessons.filter(move |(lesson, memory)| age(*lesson).is_some_and(|age| age < *memory)).map(|(lesson, _)| lesson)
}

/// Best effort: without the file, the next session finds out once more.
pub fn remember(agent_dir: &Path, model: &Model, lesson: Lesson) -> Option<()> {
    let path = marker(agent_dir, model, lesson);
    std::fs::create_dir_all(path.parent()?).and_then(|()| std::fs::File::create(&path)).ok().map(drop)
}
