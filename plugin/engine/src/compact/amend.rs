//! Undo, edit and handover. A session is only appended to, so each is a further compaction entry that restates one.

use super::order::Terms;
pub use super::validate::Refusal;
use super::validate::{Amendment, Proposal, validate_amendment};
use crate::checkpoint::amend::{Shown, UNDO};
use crate::checkpoint::binding::Reader;
use crate::checkpoint::prior::Prior;
use crate::checkpoint::{Author, contents};
use crate::transcript::branch::{self, Branch};
use crate::transcript::screen::Screened;
use forefold_abi::entries::{self, Outline};
use forefold_abi::events::Note;
use serde_json::Value;

/// A compaction entry, old or new, and where its verbatim tail begins on the branch.
struct Statement {
    prior: Prior,
    details: Value,
    cut: usize,
}

/// A branch that has a compaction, and how its context is measured.
pub struct Compacted {
    branch: Vec<Outline>,
    latest: Statement,
    latest_at: usize,
    terms: Terms,
    reader: Reader,
    /// Real tokens of the prompt and tools, and of whatever else the estimate misses.
    fixed: u64,
}

fn cut_of(branch: &[Outline], at: usize) -> usize {
    branch[..at].iter().rposition(|entry| Some(&entry.id) == branch[at].target.as_ref()).unwrap_or(at)
}

/// The latest compaction that left more messages in context than the one cut at `cut` does. `Ok(None)` is the session
/// before any.
fn before(branch: &[Outline], cut: usize) -> Result<Option<usize>, Refusal> {
    let last_dropped = branch[..cut].iter().rposition(Outline::is_message).ok_or(Refusal::NothingCompacted)?;
    Ok((0..branch.len()).rev().find(|at| branch[*at].kind == "compaction" && cut_of(branch, *at) <= last_dropped))
}

async fn statement(session: &dyn Branch, branch: &[Outline], at: usize, notes: &[Note]) -> Result<Statement, Refusal> {
    let mut entry = branch::entry(session, &branch[at].id).await.ok_or(Refusal::HostFailed)?;
    let prior = Prior::read(&entry, notes);
    Ok(Statement {
        prior,
        details: entry.get_mut("details").map(Value::take).unwrap_or_default(),
        cut: cut_of(branch, at),
    })
}

impl Compacted {
    /// `measured` is the context's real size, if a reply has given it.
    pub async fn load(
        session: &dyn Branch,
        notes: &[Note],
        terms: Terms,
        reader: Reader,
        measured: Option<u64>,
    ) -> Result<Self, Refusal> {
        let branch = branch::walk(session, None, None, |_| false).await.ok_or(Refusal::HostFailed)?;
        let latest_at = branch.iter().rposition(|entry| entry.kind == "compaction").ok_or(Refusal::NothingCompacted)?;
        let latest = statement(session, &branch, latest_at, notes).await?;
        let context = entries::context(branch[latest.cut..].into());
        let prompt = contents::prompt(session, &context).await.ok_or(Refusal::HostFailed)?;
        let mut compacted = Self { branch, latest, latest_at, terms, reader, fixed: 0 };
        let unexplained = measured.unwrap_or(0).saturating_sub(compacted.tokens(&compacted.latest));
        compacted.fixed = compacted.terms.real(prompt.tokens).max(unexplained);
        Ok(compacted)
    }

    pub fn terms(&self) -> &Terms {
        &self.terms
    }

    pub fn prior(&self) -> &Prior {
        &self.latest.prior
    }

    /// False where an edit or a handover would have to be written in another author's format.
    pub fn is_editable(&self) -> bool {
        matches!(self.prior().author, Author::Forefold | Author::Plain)
    }

    /// True if a request that ended on `leaf` held all that the checkpoint stands for, and nothing since withdrawn.
    pub fn is_covered_by(&self, leaf: &str) -> bool {
        let Some(at) = self.branch.iter().rposition(|entry| entry.id == leaf) else { return false };
        let since = &self.branch[at + 1..];
        let withdraws = |edit: &Outline| !since.iter().any(|entry| Some(&entry.id) == edit.target.as_ref());
        let compactions = since.iter().filter(|entry| entry.kind == "compaction").count();
        let own = usize::from(!self.prior().checkpoint.is_amendment());
        compactions <= own && !since.iter().filter(|entry| entry.kind == "context_edit").any(withdraws)
    }

    fn messages(&self, statement: &Statement) -> impl Iterator<Item = &Outline> + use<'_> {
        self.branch[statement.cut..].iter().filter(|entry| entry.is_message())
    }

    /// The real size of the context under this statement.
    fn tokens(&self, statement: &Statement) -> u64 {
        let checkpoint = contents::sent_tokens(&contents::checkpoint(&statement.prior, &self.reader));
        self.fixed
            + self.terms.real(checkpoint + self.messages(statement).map(|entry| entry.size.tokens()).sum::<u64>())
    }

    pub async fn undo(&self, session: &dyn Branch, notes: &[Note]) -> Result<Amendment, Refusal> {
        let Statement { prior, details, cut } = match before(&self.branch, self.latest.cut)? {
            Some(at) => statement(session, &self.branch, at, notes).await?,
            None => Statement { prior: Prior::of_nothing(), details: Value::Null, cut: 0 },
        };
        let mut prior = prior.restated(UNDO);
        prior.checkpoint.reasoning_before = self.prior().checkpoint.reasoning_before;
        self.validate(Statement { prior, details, cut })
    }

    pub fn edit(&self, text: &Screened) -> Result<Amendment, Refusal> {
        if text.trim().is_empty() {
            return Err(Refusal::Blank);
        }
        self.restate(self.prior().clone().edited(text, self.terms.budget()))
    }

    pub fn hand_over(&self, summary: Screened, shown: Shown) -> Result<Amendment, Refusal> {
        self.restate(self.prior().clone().retold(&self.reader, summary, shown, self.terms.budget()))
    }

    fn restate(&self, prior: Prior) -> Result<Amendment, Refusal> {
        self.validate(Statement { prior, details: self.latest.details.clone(), cut: self.latest.cut })
    }

    fn validate(&self, new: Statement) -> Result<Amendment, Refusal> {
        let proposal = Proposal {
            over: self.branch[self.latest_at].id.to_string(),
            first_kept: self.branch[new.cut].id.to_string(),
            restored: self.messages(&new).count() - self.messages(&self.latest).count(),
            tokens_before: self.tokens(&self.latest),
            tokens: self.tokens(&new),
            prior: new.prior,
            details: new.details,
        };
        validate_amendment(proposal, self.terms.limit)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A dot is a message, and a digit a compaction whose tail begins at that place.
    fn undone(sketch: &str) -> Result<Option<usize>, Refusal> {
        let entry = |(at, sign): (usize, char)| Outline {
            id: at.to_string().into(),
            kind: if sign == '.' { "user" } else { "compaction" }.into(),
            target: Some(sign.to_string().into()),
            ..Outline::default()
        };
        let branch: Vec<_> = sketch.chars().enumerate().map(entry).collect();
        before(&branch, cut_of(&branch, sketch.rfind(|sign| sign != '.').unwrap()))
    }

    #[test]
    fn undo_goes_back_one_cut_at_a_time() {
        let cases = [
            ("the first compaction", "..1.", Ok(None)),
            ("the second", "..1..4.", Ok(Some(2))),
            ("one that was edited", "..1..44.", Ok(Some(2))),
            ("to one as it was edited", "..11..5.", Ok(Some(3))),
            ("again", "..1..41.", Ok(None)),
            ("one that followed an undo", "..1..41..8", Ok(Some(6))),
            ("one that kept nothing", "..2..5", Ok(Some(2))),
            ("with all history back", "..10.", Err(Refusal::NothingCompacted)),
            ("an exported session", "0..", Err(Refusal::NothingCompacted)),
        ];
        for (name, sketch, expected) in cases {
            assert_eq!(undone(sketch), expected, "{name}");
        }
    }
}
