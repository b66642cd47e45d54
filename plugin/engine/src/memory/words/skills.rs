//! The skills in use: those that the user invoked, and those that the agent read.

use crate::memory::excerpt::{brief, marked_size};
use crate::transcript::message::Call;
use crate::transcript::sent::defused;
use serde::{Deserialize, Serialize};

const MAX_PATH_BYTES: usize = 400;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Skill {
    pub path: String,
    /// Empty once there is no room for it.
    pub text: String,
    pub invoked: bool,
}

impl Skill {
    pub fn label(&self) -> String {
        let path = defused(&self.path);
        match self.text.as_str() {
            "" => format!("The skill {path} was in use. There is no room for it here: read it again if it applies."),
            _ => format!("The skill {path} is in use. These are its instructions, not the user's words:"),
        }
    }

    pub fn size(&self) -> usize {
        self.label().len() + marked_size(&self.text)
    }
}

/// Splits Pi's expansion of `/skill:name` into the skill and what the user typed.
pub fn invoked(message: &str) -> Option<(Skill, String)> {
    let (opening, rest) = message.split_once('\n')?;
    let (name, rest_of_tag) = opening.split_once("<skill name=\"")?.1.split_once("\" location=\"")?;
    let (path, _) = rest_of_tag.split_once('"')?;
    let (text, typed) = rest.split_once("\n</skill>\n\n").or_else(|| rest.rsplit_once("\n</skill>"))?;
    let skill = Skill { path: brief(path, MAX_PATH_BYTES), text: text.into(), invoked: true };
    Some((skill, format!("/skill:{name} {}", typed.trim()).trim_end().into()))
}

/// The path of the skill that this call reads. Without a `read` tool, Pi has the model use the shell.
pub fn read_by(call: &Call) -> Option<String> {
    let path = match call.command() {
        Some(command) => command.strip_prefix("cat ")?.trim().trim_matches(['"', '\'']),
        None => call.path().filter(|_| call.name.eq_ignore_ascii_case("read"))?,
    };
    let mut parts = path.rsplit(['/', '\\']);
    let (file, folder) = (parts.next()?, parts.next());
    let is_skill = file == "SKILL.md" || (folder == Some("skills") && file.ends_with(".md") && file != "README.md");
    is_skill.then(|| brief(path, MAX_PATH_BYTES))
}
