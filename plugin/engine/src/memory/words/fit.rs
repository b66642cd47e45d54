//! What gives way when the standing words outgrow their budget, and in which order.

use super::request::Request;
use super::skills::Skill;
use super::{pastes, questions};
use foldhash::HashSet;
use std::cmp::Reverse;

/// The newest messages, like the first, outlast the rest of the prose.
const NEWEST: usize = 3;
/// What is left of a long text, at the least, before whole messages go.
const MIN_CLIPPED_BYTES: usize = 800;
const POINTER_BYTES: usize = 100;
const MAX_SKILLS: usize = 24;
/// A message with less than this share of its own wording says little that the others do not.
const FORMULAIC: f64 = 0.15;

struct Fitting<'a> {
    requests: &'a mut Vec<Request>,
    skills: &'a mut Vec<Skill>,
    size: usize,
}

/// Returns true if prose had to go.
pub fn fit(requests: &mut Vec<Request>, skills: &mut Vec<Skill>, budget: usize) -> bool {
    skills.drain(..skills.len().saturating_sub(MAX_SKILLS));
    let size = requests.iter().map(Request::size).chain(skills.iter().map(Skill::size)).sum();
    if size <= budget {
        return false;
    }
    let mut fitting = Fitting { requests, skills, size };
    // Making more room than is needed lets the next compactions append without rewriting.
    let roomy = budget - budget / 4;
    fitting.shrink_pastes(roomy, budget);
    fitting.drop_repeats(roomy);
    fitting.shrink_skills(budget);
    let prose_goes = fitting.size > budget && !fitting.requests.is_empty();
    if prose_goes {
        fitting.cut_prose(budget);
    }
    requests.retain(|request| !request.text.is_empty());
    prose_goes
}

impl Fitting<'_> {
    /// An empty text drops the request.
    fn replace(&mut self, at: usize, text: String) {
        let request = &mut self.requests[at];
        self.size -= request.size();
        request.text = text;
        self.size += if request.text.is_empty() { 0 } else { request.size() };
    }

    /// The largest first. The newest message may still be worked on, so it keeps its paste while that fits.
    fn shrink_pastes(&mut self, roomy: usize, budget: usize) {
        let mut order: Vec<usize> = (0..self.requests.len()).collect();
        let is_spared = |at: usize, bytes: usize| at + 1 == order.len() && bytes < budget / 2;
        let spared = order.last().copied().filter(|at| is_spared(*at, self.requests[*at].text.len()));
        order.sort_by_key(|at| (Some(*at) == spared, Reverse(self.requests[*at].text.len())));
        for at in order {
            let request = &self.requests[at];
            if self.size > if Some(at) == spared { budget } else { roomy }
                && let Some(text) = pastes::shrunk(&request.text, |bytes| request.pointer("a paste,", bytes))
            {
                self.replace(at, text);
            }
        }
    }

    /// The last of equal messages stays, since it may overrule what came between them. A "yes" to another question is
    /// another message, but a go-ahead that answers no question is the same one each time.
    fn drop_repeats(&mut self, budget: usize) {
        let mut later = HashSet::default();
        let is_repeat = |at: &usize| {
            let Request { text, context } = &self.requests[*at];
            let decides = context.by_tool || questions::asks(&context.question) || text.len() == 1;
            let words = text.trim().trim_end_matches(['.', '!']).to_lowercase();
            !later.insert((words, decides.then_some(&context.question)))
        };
        let repeats: Vec<usize> = (0..self.requests.len()).rev().filter(is_repeat).collect();
        for at in repeats.into_iter().rev() {
            if self.size > budget {
                self.replace(at, String::new());
            }
        }
        self.requests.retain(|request| !request.text.is_empty());
    }

    /// A skill can be read again, unlike the user's words. Those that the user invoked stay longest.
    fn shrink_skills(&mut self, budget: usize) {
        for invoked in [false, true] {
            for skill in self.skills.iter_mut().filter(|skill| skill.invoked == invoked) {
                if self.size > budget {
                    self.size -= skill.size();
                    skill.text.clear();
                    self.size += skill.size();
                }
            }
        }
    }

    /// Formulaic messages go, then the middles of long ones, and then those that say least for their length.
    fn cut_prose(&mut self, budget: usize) {
        let count = self.requests.len();
        let novelty = novelty(self.requests);
        let is_protected = |at: usize| at == 0 || at + NEWEST >= count;
        let worth: Vec<f64> = (0..count).map(|at| novelty[at] / (self.requests[at].size() as f64).sqrt()).collect();
        let mut order: Vec<usize> = (0..count).collect();
        order.sort_by(|a, b| is_protected(*a).cmp(&is_protected(*b)).then(worth[*a].total_cmp(&worth[*b])));

        let mut longest = order.clone();
        longest.sort_by_key(|at| Reverse(self.requests[*at].text.len()));
        // One huge message must not push out the others.
        longest.iter().for_each(|at| self.clip(*at, budget / 2, budget));
        for at in order.iter().filter(|at| novelty[**at] < FORMULAIC && !is_protected(**at)) {
            self.drop(*at, budget);
        }
        longest.iter().for_each(|at| self.clip(*at, MIN_CLIPPED_BYTES, budget));
        order.iter().filter(|at| **at + 1 < count).for_each(|at| self.drop(*at, budget));
        self.clip(count - 1, POINTER_BYTES, budget);
    }

    fn drop(&mut self, at: usize, budget: usize) {
        if self.size > budget && !self.requests[at].text.is_empty() {
            self.replace(at, String::new());
        }
    }

    /// Takes from the middle, down to `floor` bytes at most, since a request tends to end with its point.
    fn clip(&mut self, at: usize, floor: usize, budget: usize) {
        let request = &self.requests[at];
        let text = &request.text;
        if self.size <= budget || text.len() <= floor + 2 * POINTER_BYTES {
            return;
        }
        let room = request.size().saturating_sub(self.size - budget + 2 * POINTER_BYTES).max(floor);
        let kept = (room as u64 * text.len() as u64 / request.size() as u64) as usize;
        let head = &text[..text.floor_char_boundary(kept - kept / 3)];
        let tail = &text[text.ceil_char_boundary(text.len() - kept / 3)..];
        let clipped = format!("{head} {} {tail}", request.pointer("a message,", text.len()));
        self.replace(at, clipped);
    }
}

/// For each request, from 0 to 1, how much of its wording no other has. It counts runs of bytes, so it needs no
/// knowledge of the language.
fn novelty(requests: &[Request]) -> Vec<f64> {
    const BITS: u32 = 20;
    /// Enough to judge a message by.
    const SAMPLE_BYTES: usize = 1000;
    fn slots(Request { text, context }: &Request) -> impl Iterator<Item = usize> {
        let slot = |run: &[u8]| {
            let run = run.iter().fold(0, |packed, byte| packed << 8 | u64::from(*byte));
            (run.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - BITS)) as usize
        };
        [text, &context.question].into_iter().flat_map(|text| text.as_bytes().windows(6)).take(SAMPLE_BYTES).map(slot)
    }
    let mut counts = vec![0_u16; 1 << BITS];
    requests.iter().flat_map(slots).for_each(|slot| counts[slot] = counts[slot].saturating_add(1));
    let own_share = |request| {
        let (own, all) =
            slots(request).fold((0.0, 1.0), |(own, all), slot| (own + 1.0 / f64::from(counts[slot]), all + 1.0));
        own / all
    };
    requests.iter().map(own_share).collect()
}
