//! The `recall_history` tool: searches the compacted part of the branch and the sessions that it came from, or reads
//! one entry of them.

mod document;
mod filter;
mod index;
mod library;
mod query;
mod rank;

pub use index::{Index, Seen};

use crate::text::printable;
use crate::transcript::branch::Branch;
use filter::Filter;
use forefold_abi::events::Recall;
use library::{Library, excerpt, in_original};
use query::Query;
use rank::{Ranking, window};

const HITS_PER_PAGE: usize = 8;
const BYTES_PER_PAGE: usize = 12_000;
const MAX_QUERY_BYTES: usize = 1000;
const MAX_AROUND: usize = 10;
/// An entry is shown whole up to this size, and a longer one's passage is widened to it.
const HIT_BYTES: usize = 900;
/// What the user or a closing reply said is worth reading whole up to this size.
const SPEECH_BYTES: usize = 2000;
const PARTNER_BYTES: usize = 400;
const UNAVAILABLE: &str = "The history could not be read.";

fn given(text: &Option<String>) -> Option<&str> {
    text.as_deref().map(str::trim).filter(|text| !text.is_empty())
}

/// `lineage` is the session, then its parent, and so on. An ancestor that does not exist has no outline, and one that
/// cannot be read has an empty one. `consented` admits history of which no checkpoint has a record.
pub async fn answer(lineage: &[&dyn Branch], index: &mut Index, consented: bool, request: &Recall) -> String {
    let filter = match Filter::new(given(&request.role), given(&request.tool), given(&request.path)) {
        Ok(filter) => filter,
        Err(problem) => return problem.into(),
    };
    if index.refresh(lineage, consented).await.is_none() {
        return UNAVAILABLE.into();
    }
    let library = Library::new(index, lineage);
    let gaps = gaps(index);
    if library.documents.is_empty() && gaps.is_empty() {
        return "Nothing has been compacted yet that could be recalled.".into();
    }
    let page = request.page.unwrap_or(1).max(1);
    let text = match (given(&request.id), given(&request.query)) {
        (Some(id), _) => match library.documents.iter().rposition(|document| document.id() == id) {
            None => Some("No compacted entry with that id is available.".into()),
            Some(at) => {
                return read(&library, at, page, request.around.unwrap_or(0)).await.unwrap_or(UNAVAILABLE.into());
            }
        },
        (None, Some(query)) if query.len() > MAX_QUERY_BYTES => {
            Some(format!("A query may have {MAX_QUERY_BYTES} bytes at most."))
        }
        (None, Some(query)) => search(&library, &Query::new(query), &filter, page).await,
        (None, None) if filter.is_empty() => Some("Give a query, a filter, or the id of an entry.".into()),
        (None, None) => list(&library, &filter, page).await,
    };
    text.unwrap_or(UNAVAILABLE.into()) + &gaps
}

/// What was not searched, and what can be done about it.
fn gaps(index: &Index) -> String {
    let withheld = index.shelves.iter().enumerate().filter(|(_, shelf)| shelf.withheld > 0);
    let place = |generation| if generation == 0 { "this session" } else { "a session that this one came from" };
    let withheld: Vec<_> = withheld.map(|(at, shelf)| format!("{} of {}", shelf.withheld, place(at))).collect();
    let mut text = String::new();
    if !withheld.is_empty() {
        text += &format!(
            "\n\nMessages withheld: {}. Forefold has no record that they passed the user's filters. The user can allow \
             them by setting allowCanonicalHistory to true, with /forefold settings.",
            withheld.join(", and ")
        );
    }
    if index.lacks_a_parent {
        text += "\n\nThe file of a session that this one came from could not be read, so it was not searched.";
    }
    text
}

async fn read(library: &Library<'_>, at: usize, page: usize, around: usize) -> Option<String> {
    let around = around.min(MAX_AROUND);
    let places: Vec<_> = (at.saturating_sub(around)..library.documents.len().min(at + around + 1)).collect();
    let mut parts = Vec::new();
    for (place, text) in places.iter().zip(library.originals(&places).await?) {
        let heading = library.heading(*place);
        if *place != at {
            parts.push(format!("{heading}\n{}", excerpt(&text, window(&text, 0, HIT_BYTES))));
            continue;
        }
        let pages = text.len().div_ceil(BYTES_PER_PAGE).max(1);
        if page > pages {
            return Some(format!("That entry ends on page {pages}."));
        }
        let [start, end] = [page - 1, page].map(|pages| text.floor_char_boundary(pages * BYTES_PER_PAGE));
        parts.push(format!("{heading}, page {page} of {pages}:\n{}", printable(&text[start..end])));
    }
    Some(parts.join("\n\n"))
}

fn page_of<T>(all: &[T], page: usize, per_page: usize, order: &str) -> (String, std::ops::Range<usize>) {
    let start = (page - 1).saturating_mul(per_page).min(all.len());
    let opening = match all.len() {
        0 => "No match in the compacted history.".into(),
        count => format!(
            "{count} matching entries, {order} first; page {page} of {}. Pass an id to read an entry in full, and \
             around for its neighbours.",
            count.div_ceil(per_page)
        ),
    };
    (opening, start..all.len().min(start + per_page))
}

async fn list(library: &Library<'_>, filter: &Filter, page: usize) -> Option<String> {
    let admitted: Vec<_> =
        (0..library.documents.len()).rev().filter(|at| filter.admits(library.documents[*at])).collect();
    let (mut text, shown) = page_of(&admitted, page, 3 * HITS_PER_PAGE, "newest");
    for (at, original) in admitted[shown.clone()].iter().zip(library.originals(&admitted[shown]).await?) {
        text += &format!("\n\n{}\n{}", library.heading(*at), excerpt(&original, window(&original, 0, PARTNER_BYTES)));
    }
    Some(text)
}

async fn search(library: &Library<'_>, query: &Query, filter: &Filter, page: usize) -> Option<String> {
    let documents = &library.documents;
    let ranking = Ranking::new(query, documents);
    let hits = ranking.hits(page.saturating_mul(HITS_PER_PAGE), |document| filter.admits(document));
    let (mut text, shown) = page_of(&hits, page, HITS_PER_PAGE, "best");
    let hits = &hits[shown];

    // A request means little without its outcome, and a reply without its request.
    let mut places: Vec<_> = hits.iter().map(|hit| hit.at).collect();
    let mut partners = Vec::new();
    for hit in hits {
        let is_speech = documents[hit.at].is_speech();
        let partner = rank::partner(documents, hit.at).filter(|at| is_speech && !places.contains(at));
        partners.push(partner.map(|_| places.len()));
        places.extend(partner);
    }
    let originals = library.originals(&places).await?;
    let passage = |nth: usize, bytes| {
        in_original(documents[places[nth]], &originals[nth], ranking.best_passage(places[nth], bytes).0)
    };
    for (nth, (hit, partner)) in hits.iter().zip(partners).enumerate() {
        let is_read_whole = documents[hit.at].is_speech() && originals[nth].len() <= SPEECH_BYTES;
        let range = if is_read_whole { 0..originals[nth].len() } else { passage(nth, HIT_BYTES) };
        text += &format!("\n\n{}", library.heading(hit.at));
        if range.start >= BYTES_PER_PAGE {
            text += &format!(" · on its page {}", range.start / BYTES_PER_PAGE + 1);
        }
        if hit.copies > 0 {
            text += &format!(" · and {} more with the same text", hit.copies);
        }
        text += &format!("\n{}", excerpt(&originals[nth], range));
        if let Some(nth) = partner {
            let relation = if places[nth] > hit.at { "Answered by" } else { "In answer to" };
            let excerpt = excerpt(&originals[nth], passage(nth, PARTNER_BYTES));
            text += &format!("\n{relation} {}\n{excerpt}", library.source(places[nth]));
        }
    }
    Some(text)
}
