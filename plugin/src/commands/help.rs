//! The list of commands, for `/forefold help` and for the host's completion.

use forefold_abi::events::Suggestion;

/// Each with its argument, and what it does.
const COMMANDS: &[(&str, &str)] = &[
    ("show [PART]", "See what the model gets, part by part"),
    ("edit", "Correct the summary"),
    ("undo", "Take back the last compaction"),
    ("now", "Compact now"),
    ("pause", "Stop compacting in this session"),
    ("resume", "Compact at the threshold again"),
    ("pin TEXT", "Keep a text through every compaction"),
    ("pins", "List the pins"),
    ("unpin NUMBER", "Withdraw a pin"),
    ("summary", "Put an encrypted checkpoint into words"),
    ("settings", "Change the threshold and other settings"),
    ("doctor", "Check the setup, and try the provider"),
    ("diagnostics", "Show the last operation"),
    ("recover", "Offer to export a smaller session"),
    ("confirm-recovery CODE", "Accept that offer"),
    ("cancel-recovery", "Withdraw that offer"),
    ("help", "List these commands"),
];

pub fn page() -> String {
    let overview = ("", "How full the context is; past compactions");
    let rows = [&overview].into_iter().chain(COMMANDS).map(|(usage, about)| format!("/forefold {usage:<23}{about}"));
    rows.collect::<Vec<_>>().join("\n")
}

/// A name that is typed in full gets none, or Enter would complete it instead of running it.
pub fn completions(prefix: &str) -> Vec<Suggestion> {
    let named = COMMANDS.iter().map(|(usage, about)| (usage.split(' ').next().unwrap_or(usage), *about));
    let matching: Vec<_> = named.filter(|(name, _)| name.starts_with(prefix)).collect();
    let is_whole = matching.iter().any(|(name, _)| *name == prefix);
    let offered = matching.into_iter().filter(|_| !is_whole);
    offered.map(|(name, about)| Suggestion { value: name.into(), description: about.into() }).collect()
}
