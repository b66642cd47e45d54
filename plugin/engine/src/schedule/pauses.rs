//! What has been learned from failures. Each pause names whom it belongs to, and what ends it.

use super::protocol::Lesson;
use crate::reasons::{Advice, Failure};
use crate::route::Route;

const FIRST_REST_MS: u64 = 30_000;
const LONGEST_REST_MS: u64 = 30 * 60_000;
/// Once turns have gone on working for this long, the provider's wish to be left alone is out of date.
const RESPECT_MS: u64 = 5 * 60_000;
/// Limits on the size and number of requests change with a gateway's load and configuration.
const LIMIT_MEMORY_MS: u64 = 60 * 60_000;
const FIRST_HOLD_TOKENS: u64 = 2000;
/// An extension that edits old entries on every turn would otherwise cost a compaction on every turn.
const MAX_OVERTAKEN_JOBS: usize = 2;

#[derive(Clone, PartialEq)]
pub enum Owner {
    /// By provider and account, or key.
    Account(String),
    Model(String),
    /// The context as it is now.
    Context,
}

#[derive(Clone, Copy, PartialEq)]
enum Rule {
    /// The provider asked us to stay away, so this holds for every route.
    StayAway(Failure),
    Rest(Route, Failure),
    /// One for each failure in a row. A route with any gets no retries.
    Strike(Route),
    Learned(Lesson),
    /// A job gave way to a turn. The first holds jobs back during a run, and the second counts.
    NoJobsInRun,
    GaveWay,
    /// Another extension's results win, so ours would be paid for and thrown away.
    Outranked,
    Pieces(Route, u64),
    NoJobs,
    Overtaken,
}

/// The first of these to come ends a pause.
#[derive(Clone, Copy, Default)]
struct End {
    time: Option<u64>,
    /// The context reaching this size.
    tokens: Option<u64>,
    compactions: Option<u64>,
    /// A good reply at this time or later.
    good_turn: Option<u64>,
    /// The user choosing another model or branch.
    moving: bool,
}

const WITH_CONTEXT: End = End { time: None, tokens: None, compactions: Some(1), good_turn: None, moving: true };

struct Pause {
    owner: Owner,
    rule: Rule,
    end: End,
}

#[derive(Default)]
pub struct Pauses(Vec<Pause>);

impl Pauses {
    fn rules<'a>(&'a self, owners: &'a [Owner]) -> impl Iterator<Item = Rule> + 'a {
        self.0.iter().filter(|pause| owners.contains(&pause.owner)).map(|pause| pause.rule)
    }

    fn add(&mut self, owner: Owner, rule: Rule, end: End) {
        self.0.push(Pause { owner, rule, end });
    }

    pub fn resting(&self, owners: &[Owner], route: Route) -> Option<Failure> {
        self.rules(owners).find_map(|rule| match rule {
            Rule::StayAway(cause) => Some(cause),
            Rule::Rest(resting, cause) if resting == route => Some(cause),
            _ => None,
        })
    }

    pub fn knows(&self, owners: &[Owner], lesson: Lesson) -> bool {
        self.rules(owners).any(|rule| rule == Rule::Learned(lesson))
    }

    fn count(&self, wanted: Rule) -> usize {
        self.0.iter().filter(|pause| pause.rule == wanted).count()
    }

    pub fn holds_jobs_in_run(&self) -> bool {
        self.count(Rule::NoJobsInRun) > 0
    }

    pub fn is_outranked(&self) -> bool {
        self.count(Rule::Outranked) > 0
    }

    /// Whether the provider itself has asked for a pause.
    pub fn must_stay_away(&self, owners: &[Owner]) -> bool {
        self.rules(owners).any(|rule| matches!(rule, Rule::StayAway(_)))
    }

    pub fn failures(&self, owners: &[Owner], route: Route) -> usize {
        self.rules(owners).filter(|rule| *rule == Rule::Strike(route)).count()
    }

    pub fn piece(&self, owners: &[Owner], route: Route) -> Option<u64> {
        let size =
            |rule| if let Rule::Pieces(limited, size) = rule { (limited == route).then_some(size) } else { None };
        self.rules(owners).filter_map(size).min()
    }

    pub fn holds_jobs(&self) -> bool {
        self.count(Rule::NoJobs) > 0 || self.count(Rule::Overtaken) > MAX_OVERTAKEN_JOBS
    }

    pub fn failed(&mut self, account: Owner, route: Route, cause: Failure, now: u64) {
        let earlier = self.failures(std::slice::from_ref(&account), route).min(16);
        let moving = End { moving: true, ..End::default() };
        if earlier < 16 {
            self.add(account.clone(), Rule::Strike(route), moving);
        }
        let (rule, end) = match cause.retry_after {
            Some(wait) => {
                let time = Some(now + wait.as_millis() as u64);
                (Rule::StayAway(cause), End { time, good_turn: Some(now + RESPECT_MS), ..End::default() })
            }
            None if cause.advice == Advice::Ignored && earlier > 0 => (Rule::Rest(route, cause), moving),
            // By time or by compactions, since a fast run need not wait for the clock.
            None => {
                let time = Some(now + (FIRST_REST_MS << earlier).min(LONGEST_REST_MS));
                (Rule::Rest(route, cause), End { time, compactions: Some(1 << earlier), ..moving })
            }
        };
        self.add(account, rule, end);
    }

    pub fn succeeded(&mut self, route: Route) {
        let is_disproved = |rule| match rule {
            Rule::Rest(failed, _) | Rule::Strike(failed) => failed == route,
            _ => false,
        };
        self.0.retain(|pause| !is_disproved(pause.rule));
    }

    /// With no `now` it holds for the rest of the session.
    pub fn learn(&mut self, model: Owner, lesson: Lesson, now: Option<u64>) {
        self.0.retain(|pause| pause.owner != model || pause.rule != Rule::Learned(lesson));
        self.add(model, Rule::Learned(lesson), End { time: now.map(|now| now + LIMIT_MEMORY_MS), ..End::default() });
    }

    /// Each start that is cut short may be paid for, so they grow rarer.
    pub fn gave_way(&mut self, tokens: u64) {
        let tokens = Some(tokens + (FIRST_HOLD_TOKENS << self.count(Rule::GaveWay).min(6)));
        self.add(Owner::Context, Rule::GaveWay, WITH_CONTEXT);
        self.add(Owner::Context, Rule::NoJobsInRun, End { tokens, ..WITH_CONTEXT });
    }

    /// It lasts until that extension gives no result.
    pub fn set_outranked(&mut self, outranked: bool) {
        self.0.retain(|pause| pause.rule != Rule::Outranked);
        if outranked {
            self.add(Owner::Context, Rule::Outranked, End::default());
        }
    }

    pub fn fitted(&mut self, model: Owner, route: Route, size: u64, now: u64) {
        self.add(
            model,
            Rule::Pieces(route, size),
            End { time: Some(now + LIMIT_MEMORY_MS), moving: true, ..End::default() },
        );
    }

    pub fn hold_jobs_below(&mut self, tokens: u64) {
        self.add(Owner::Context, Rule::NoJobs, End { tokens: Some(tokens), ..WITH_CONTEXT });
    }

    pub fn overtaken(&mut self) {
        self.add(Owner::Context, Rule::Overtaken, WITH_CONTEXT);
    }

    pub fn expire(&mut self, now: u64, tokens: u64) {
        self.0
            .retain(|Pause { end, .. }| end.time.is_none_or(|at| now < at) && end.tokens.is_none_or(|at| tokens < at));
    }

    pub fn compacted(&mut self) {
        self.0.iter_mut().filter_map(|pause| pause.end.compactions.as_mut()).for_each(|left| *left -= 1);
        self.0.retain(|pause| pause.end.compactions != Some(0));
    }

    pub fn good_turn(&mut self, now: u64) {
        self.0.retain(|pause| pause.end.good_turn.is_none_or(|from| now < from));
    }

    /// A used-up allowance stops turns too, so a later run that works shows that it was renewed.
    pub fn run_ended(&mut self) {
        for Pause { rule, end, .. } in &mut self.0 {
            if matches!(rule, Rule::StayAway(cause) if cause.advice == Advice::OutOfQuota) {
                end.good_turn = Some(0);
            }
        }
    }

    pub fn moved(&mut self) {
        self.0.retain(|pause| !pause.end.moving);
    }
}
