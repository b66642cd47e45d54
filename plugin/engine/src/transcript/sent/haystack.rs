//! Finds a line again after an extension has decorated it, or a filter has redacted part of it.

use foldhash::HashSet;
use memchr::memmem;
use std::sync::OnceLock;

/// Four bytes in a row. Unlike words, every script has them.
type Gram = u32;

/// Scanning more than this for each altered line of a paste would take quadratic time.
const SCANNED_BYTES: usize = 200_000;
const MOST_CANDIDATES: usize = 48;
/// Fewer shared grams than this are chance, unless the lines are short.
const MIN_SHARED: usize = 8;

/// Lines of text as they were sent.
#[derive(Default)]
pub struct Haystack {
    text: String,
    /// Each gram with the start of a line that has it, sorted. Only a session with a filter ever needs it.
    grams: OnceLock<Vec<(Gram, u32)>>,
}

fn grams(line: &str) -> impl Iterator<Item = Gram> {
    line.as_bytes().windows(4).map(|bytes| Gram::from_le_bytes([bytes[0], bytes[1], bytes[2], bytes[3]]))
}

/// True if `whole` has `part`, other than inside a longer word or number.
fn has_apart(whole: &str, part: &str) -> bool {
    let joined = |left: &[u8], right: &[u8]| {
        // The `n` of an escaped line break is no letter.
        let in_word = |byte: Option<&u8>| byte.is_some_and(u8::is_ascii_alphanumeric);
        in_word(left.last()) && in_word(right.first()) && !left.ends_with(b"\\n")
    };
    let (whole, part) = (whole.as_bytes(), part.as_bytes());
    memmem::find_iter(whole, part).any(|at| !joined(&whole[..at], part) && !joined(part, &whole[at + part.len()..]))
}

impl Haystack {
    pub fn add(&mut self, text: &str) {
        self.text.extend([text, "\n"]);
    }

    pub fn contains(&self, fragment: &str) -> bool {
        memmem::find(self.text.as_bytes(), fragment.as_bytes()).is_some()
    }

    /// True if a line holds all of this one, with something before or after it.
    pub fn surrounds(&self, line: &str) -> bool {
        if self.text.len() <= SCANNED_BYTES || line.len() < size_of::<Gram>() {
            return has_apart(&self.text, line);
        }
        self.candidates(&grams(line).collect()).any(|sent| has_apart(sent, line))
    }

    /// The line that this one became, if it is still recognisable.
    pub fn nearest(&self, line: &str) -> Option<&str> {
        let own: HashSet<Gram> = grams(line).collect();
        let ends = [grams(line).next()?, grams(line).last()?];
        let likeness = |sent: &str| {
            let theirs: HashSet<Gram> = grams(sent).collect();
            let shared = theirs.intersection(&own).count();
            let (shorter, longer) = (own.len().min(theirs.len()), own.len().max(theirs.len()));
            // A secret can be longer than the sentence around it, but then the sentence keeps its start or its end.
            let anchored = ends.iter().any(|end| theirs.contains(end)) && shared >= MIN_SHARED;
            (2 * shared >= longer || (anchored && 2 * shared >= shorter)).then(|| 1000 * shared / longer)
        };
        let comparable = self.candidates(&own).filter(|sent| sent.len() <= 4 * line.len() + 200);
        comparable.filter_map(|sent| Some((likeness(sent)?, sent))).max().map(|(_, sent)| sent)
    }

    /// The lines that have the rarest of these grams.
    fn candidates(&self, wanted: &HashSet<Gram>) -> impl Iterator<Item = &str> {
        let index = self.grams.get_or_init(|| self.index());
        let holders = |gram: &Gram| {
            &index[index.partition_point(|(other, _)| other < gram)..index.partition_point(|(other, _)| other <= gram)]
        };
        let mut lists: Vec<_> = wanted.iter().map(holders).collect();
        lists.sort_unstable_by_key(|list| (list.len(), list.first()));
        let mut taken = HashSet::default();
        let starts = lists.into_iter().flatten().filter(move |(_, start)| taken.insert(*start));
        starts.take(MOST_CANDIDATES).filter_map(|(_, start)| self.text.get(*start as usize..)?.lines().next())
    }

    fn index(&self) -> Vec<(Gram, u32)> {
        let (mut index, mut start) = (Vec::new(), 0);
        for line in self.text.split_inclusive('\n') {
            index.extend(grams(line).map(|gram| (gram, start as u32)));
            start += line.len();
        }
        index.sort_unstable();
        index.dedup();
        index
    }
}
