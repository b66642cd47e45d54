//! The `recall_history` tool: searches the compacted part of the branch, or reads one entry of it.

mod index;
mod search;

pub use index::{Index, Seen};

use crate::text::{line, printable};
use crate::transcript::branch::Branch;
use index::Document;
use search::Query;

const HITS_PER_PAGE: usize = 8;
const BYTES_PER_PAGE: usize = 12_000;
const MAX_QUERY_BYTES: usize = 1000;
const UNAVAILABLE: &str = "The history could not be read.";

/// `consented` lets it search history of which no checkpoint has a record.
pub async fn answer(
    session: &dyn Branch,
    index: &mut Index,
    consented: bool,
    query: Option<String>,
    id: Option<String>,
    page: Option<usize>,
) -> String {
    if index.refresh(session, consented).await.is_none() {
        return UNAVAILABLE.into();
    }
    let page = page.unwrap_or(1).max(1);
    let given =
        |text: &Option<String>| text.as_deref().map(str::trim).filter(|text| !text.is_empty()).map(String::from);
    let text = match (given(&id), given(&query)) {
        (Some(id), _) => read(session, index, &id, page).await,
        (None, Some(query)) if query.len() > MAX_QUERY_BYTES => {
            Some(format!("A query may have {MAX_QUERY_BYTES} bytes at most."))
        }
        (None, Some(query)) => find(session, index, &Query::new(&query), page).await,
        (None, None) => Some("Give a query, or the id of an entry.".into()),
    };
    text.unwrap_or(UNAVAILABLE.into())
}

fn heading(document: &Document) -> String {
    format!("[{}] {}", line(&document.slot.entry.id, 80), document.source)
}

async fn read(session: &dyn Branch, index: &Index, id: &str, page: usize) -> Option<String> {
    let Some(document) = index.documents.iter().find(|document| document.slot.entry.id == id) else {
        return Some("No compacted entry with that id is available.".into());
    };
    let text = printable(&index::originals(session, &[document]).await?.pop()?);
    let pages = text.len().div_ceil(BYTES_PER_PAGE).max(1);
    if page > pages {
        return Some(format!("That entry ends on page {pages}."));
    }
    let [start, end] = [page - 1, page].map(|pages| text.floor_char_boundary(pages * BYTES_PER_PAGE));
    Some(format!("{}, page {page} of {pages}:\n{}", heading(document), &text[start..end]))
}

async fn find(session: &dyn Branch, index: &Index, query: &Query, page: usize) -> Option<String> {
    let ranked = query.rank(&index.documents);
    let hits: Vec<_> =
        ranked.iter().copied().skip((page - 1).saturating_mul(HITS_PER_PAGE)).take(HITS_PER_PAGE).collect();
    let mut text = match ranked.len() {
        0 => "No match in the compacted history.".into(),
        count => format!(
            "{count} matching entries, best first; page {page} of {}. Pass an id to read an entry in full.",
            count.div_ceil(HITS_PER_PAGE)
        ),
    };
    for (document, original) in hits.iter().zip(index::originals(session, &hits).await?) {
        text += &format!("\n\n{}\n  {}", heading(document), query.excerpt(&original));
    }
    if index.withheld {
        text += "\n\nHistory compacted without Forefold's record was not searched. The user can allow that with the \
                 allowCanonicalHistory setting.";
    }
    Some(text)
}
