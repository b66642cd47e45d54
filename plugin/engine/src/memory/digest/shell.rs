//! The little that must be understood of shell commands and their output.

/// They only look at things, so neither their success nor their failure says how the work stands.
const LOOKUPS: [&str; 20] = [
    "ls",
    "cat",
    "head",
    "tail",
    "grep",
    "rg",
    "find",
    "fd",
    "wc",
    "pwd",
    "which",
    "tree",
    "stat",
    "file",
    "diff",
    "sed -n",
    "git status",
    "git diff",
    "git log",
    "git show",
];
const SCAFFOLDING: [&str; 12] =
    ["cd", "set", "export", "echo", "printf", "true", "sleep", "done", "fi", "then", "else", "exit"];
const MOST_STEPS: usize = 40;

fn starts_with_any(step: &str, programs: &[&str]) -> bool {
    programs
        .iter()
        .any(|program| step.strip_prefix(program).is_some_and(|rest| rest.is_empty() || rest.starts_with(' ')))
}

/// The commands of a script, without what they are piped or redirected to.
pub fn steps(script: &str) -> Vec<String> {
    let script = script.split("<<").next().unwrap_or_default().replace("\\\n", " ");
    let step = |step: &str| {
        let words =
            step.split_whitespace().take_while(|word| !word.trim_start_matches(['1', '2']).starts_with(['|', '>']));
        words.collect::<Vec<_>>().join(" ")
    };
    let steps = script.split(['\n', ';']).flat_map(|line| line.split("&&")).flat_map(|part| part.split("||")).map(step);
    let is_real = |step: &String| !step.is_empty() && !step.starts_with('#') && !starts_with_any(step, &SCAFFOLDING);
    steps.filter(is_real).take(MOST_STEPS).collect()
}

pub fn is_lookup(step: &str) -> bool {
    starts_with_any(step, &LOOKUPS)
}

/// The paths that a step removes or moves away.
pub fn removed_by(step: &str) -> Vec<&str> {
    let mut words = step.strip_prefix("git ").unwrap_or(step).split(' ');
    let program = words.next();
    let mut paths: Vec<_> =
        words.filter(|word| !word.starts_with('-')).map(|word| word.trim_matches(['"', '\''])).collect();
    match program {
        Some("rm") => {}
        Some("mv") => drop(paths.pop()),
        _ => paths.clear(),
    }
    paths
}

/// A line in which a compiler, a test runner or a runtime reports a failure.
pub fn complaint(output: &str) -> Option<&str> {
    const OPENINGS: [&str; 7] = ["FAIL", "ERROR", "error:", "error[", "fatal:", "not ok ", "× "];
    const PARTS: [&str; 4] = [": error", "Error: ", "panicked at", "Exception: "];
    let complains = |line: &&str| {
        line.len() < 1000
            && (OPENINGS.iter().any(|opening| line.starts_with(opening))
                || (!line.starts_with("PASS") && PARTS.iter().any(|part| line.contains(part))))
    };
    output.lines().map(str::trim).find(complains)
}

/// The last line that says something, before the host's own about the exit code.
pub fn last_line(output: &str) -> &str {
    let says_something = |line: &&str| {
        line.contains(char::is_alphanumeric) && !line.starts_with("Command exited with") && *line != "(no output)"
    };
    output.lines().map(str::trim).rfind(says_something).unwrap_or_default()
}
