//! Fitting the user's own words into a budget.

use crate::text::clip;

/// Below this a request stops making sense, so others are dropped instead.
const MIN_BYTES: usize = 300;
const OMITTED: &str = "[…other requests omitted…]";
/// What quoting adds to each request.
const FRAME_BYTES: usize = 24;

fn states_a_rule(request: &str) -> bool {
    const WORDS: [&str; 9] = ["never", "always", "must", "don't", "do not", "only", "avoid", "rule", "remember"];
    let request = request.to_lowercase();
    WORDS.iter().any(|word| request.contains(word))
}

/// Long requests are shortened first. Then the oldest go, apart from the first and those that seem to state a rule.
pub fn fit(requests: &[String], budget: usize) -> Vec<String> {
    let last = requests.len().saturating_sub(1);
    // The current request may take several shares.
    let size = |at: usize, cap: usize| requests[at].len().min(if at == last { 4 * cap } else { cap }) + FRAME_BYTES;
    let floor = MIN_BYTES.min(budget / 8);
    let mut ranked: Vec<usize> = (0..requests.len()).filter(|at| requests[*at] != OMITTED).collect();
    ranked.sort_by_cached_key(|at| (*at == last, *at == 0, *at + 5 > last, states_a_rule(&requests[*at]), *at));
    let mut room = budget.saturating_sub(OMITTED.len() + FRAME_BYTES);
    let fits = |at: &usize| room.checked_sub(size(*at, floor)).map(|left| room = left).is_some();
    let mut kept: Vec<usize> = ranked.into_iter().rev().take_while(fits).collect();
    kept.sort_unstable();

    let total = |cap| kept.iter().map(|at| size(*at, cap)).sum::<usize>() + OMITTED.len() + FRAME_BYTES;
    let (mut cap, mut too_large) = (floor, budget + 1);
    while cap + 1 < too_large {
        let middle = cap.midpoint(too_large);
        *(if total(middle) <= budget { &mut cap } else { &mut too_large }) = middle;
    }
    let mut fitted: Vec<String> =
        kept.iter().map(|at| clip(&requests[*at], size(*at, cap) - FRAME_BYTES).into()).collect();
    if kept.len() < requests.len() && kept.len() > 1 {
        fitted.insert(1, OMITTED.into());
    }
    fitted
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_fits_is_untouched() {
        let requests = ["a".repeat(5000), "b".into()];
        assert_eq!(fit(&requests, 6000), requests);
    }

    #[test]
    fn the_first_request_the_rules_and_the_newest_outlast_the_rest() {
        let mut kept = Vec::new();
        for turn in 0..2000 {
            kept.push(match turn {
                7 => "Never touch the billing database.".into(),
                _ => format!("task {turn} {}", "x".repeat(turn % 700)),
            });
            kept = fit(&kept, 4000);
            assert!(kept.iter().map(String::len).sum::<usize>() <= 4000);
        }
        assert_eq!(kept[..3], ["task 0 ", OMITTED, "Never touch the billing database."]);
        assert!(kept.last().unwrap().starts_with("task 1999"));
    }
}
