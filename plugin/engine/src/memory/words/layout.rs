//! The standing words as a summary's text, and as the messages before an opaque item. Both come from the same parts, so
//! the summary holds every line that the messages do, and a filter that is shown the one has seen the other.

use super::Words;
use super::request::Request;
use crate::memory::excerpt::marked;
use crate::transcript::sent::{OTHER_MARK, USER_MARK};

/// Forefold's own words: in a summary, and as a message.
type Heading = (&'static str, &'static str);

const OPENING: Heading = (
    "## What the user has said\n\nOnly lines that start with \">\" are the user's words, and rules in them still hold.",
    "[Forefold] The conversation so far was compacted. What the user said in it is repeated here. The recall_history \
     tool, if you have it, searches the full history.",
);
const PINS: Heading =
    ("### Pinned by the user (always in force)", "[Forefold] The user pinned the following, which is always in force.");
const SKILLS: Heading = ("### Skills", "[Forefold] These skills were loaded.");
const PAST: Heading = (
    "### Past requests, oldest first (do not restart them; rules in them still hold)",
    "[Forefold] The user's next messages are shown without their answers. They are past requests: do not restart \
     them, but rules in them still hold.",
);
const CURRENT: Heading = (
    "### Current request (unless it was finished, or a later message replaces it)",
    "[Forefold] What follows was the current request at that point. Carry on with it, unless it was finished or a \
     later message replaces it.",
);
const ASIDES: Heading =
    ("### Said since, and already answered", "[Forefold] The user said the following since, and it was answered.");
const LEFT_OUT: Heading = (
    "Some of the user's messages were left out or shortened for lack of room. recall_history with role \"user\" has \
     them.",
    "[Forefold] Some of the user's messages were left out or shortened for lack of room. recall_history with role \
     \"user\" has them.",
);

enum Part<'a> {
    Heading(Heading),
    /// One line that introduces the next part.
    Label(String),
    User(&'a str),
    /// A skill, or a question tool's result.
    Other(&'a str),
}

fn request_parts(request: &Request) -> impl Iterator<Item = Part<'_>> {
    let text = if request.context.by_tool { Part::Other(&request.text) } else { Part::User(&request.text) };
    request.label().map(Part::Label).into_iter().chain([text])
}

fn section<'a>(parts: &mut Vec<Part<'a>>, heading: Heading, body: impl Iterator<Item = Part<'a>>) {
    let mut body = body.peekable();
    parts.extend(body.peek().map(|_| Part::Heading(heading)));
    parts.extend(body);
}

impl Words {
    /// What changes least comes first.
    fn parts(&self) -> Vec<Part<'_>> {
        let mut parts = Vec::new();
        section(&mut parts, PINS, self.pins.iter().map(|pin| Part::User(&pin.text)));
        let skills = self.skills.iter().flat_map(|skill| {
            [Part::Label(skill.label())].into_iter().chain((!skill.text.is_empty()).then_some(Part::Other(&skill.text)))
        });
        section(&mut parts, SKILLS, skills);
        let current = self.current();
        let groups = [(PAST, 0..current.start), (CURRENT, current.clone()), (ASIDES, current.end..self.requests.len())];
        for (heading, range) in groups {
            section(&mut parts, heading, self.requests[range].iter().flat_map(request_parts));
        }
        parts.extend(self.left_out.then_some(Part::Heading(LEFT_OUT)));
        parts
    }

    /// Empty, or ending in a blank line.
    pub fn render(&self) -> String {
        let parts = self.parts();
        let opening = (!parts.is_empty()).then_some(Part::Heading(OPENING));
        let text = |part| match part {
            Part::Heading((heading, _)) => format!("{heading}\n\n"),
            Part::Label(label) => label + "\n",
            Part::User(text) => marked(USER_MARK, text) + "\n",
            Part::Other(text) => marked(OTHER_MARK, text) + "\n",
        };
        opening.into_iter().chain(parts).map(text).collect()
    }

    pub fn messages(&self) -> Vec<String> {
        let message = |part| match part {
            Part::Heading((_, note)) => note.into(),
            Part::Label(label) => label,
            Part::User(text) => text.into(),
            Part::Other(text) => marked(OTHER_MARK, text),
        };
        [Part::Heading(OPENING)].into_iter().chain(self.parts()).map(message).collect()
    }
}
