//! Draws the size of the context, turn by turn.

use serde::Serialize;

const COLUMNS: usize = 70;
const ROWS: u64 = 12;
const EIGHTHS: [char; 9] = [' ', '▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
const MAX_LISTED: usize = 20;

#[derive(Serialize)]
pub struct Turn {
    pub tokens: u64,
    pub prepare: bool,
    /// The size after a compaction at the end of this turn.
    pub commit: Option<u64>,
}

pub fn draw(turns: &[Turn], window: u64) -> String {
    if turns.is_empty() {
        return String::new();
    }
    let columns: Vec<_> = turns.chunks(turns.len().div_ceil(COLUMNS)).collect();
    let top = turns.iter().map(|turn| turn.tokens).fold(window, u64::max);
    let height = |turns: &&[Turn]| turns.iter().map(|turn| turn.tokens).max().unwrap_or(0) * ROWS * 8 / top;
    let mut text = String::new();
    for row in (0..ROWS).rev() {
        let label = if (row + 1) % 3 == 0 { (top * (row + 1) / ROWS).to_string() } else { String::new() };
        let cells: String =
            columns.iter().map(|turns| EIGHTHS[height(turns).saturating_sub(row * 8).min(8) as usize]).collect();
        text += &format!("{label:>8} │{}\n", cells.trim_end());
    }
    let mark =
        |turns: &&[Turn]| match (turns.iter().any(|turn| turn.commit.is_some()), turns.iter().any(|turn| turn.prepare))
        {
            (true, _) => 'C',
            (_, true) => 'P',
            _ => '─',
        };
    text += &format!("{:>8} └{}\n", "tokens", columns.iter().map(mark).collect::<String>());
    let events = (1..).zip(turns).flat_map(|(number, Turn { tokens, prepare, commit })| {
        let prepared = prepare.then(|| format!("turn {number}: prepare at {tokens} tokens\n"));
        prepared.into_iter().chain(commit.map(|after| format!("turn {number}: commit, {tokens} → {after} tokens\n")))
    });
    text.extend(events.clone().take(MAX_LISTED));
    text.extend((events.count() > MAX_LISTED).then_some("… (--json lists every turn)\n"));
    text
}
