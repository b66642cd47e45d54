//! One message of the user's, with what is needed to understand it later.

use crate::memory::excerpt::marked_size;
use crate::transcript::sent::defused;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Request {
    pub text: String,
    pub context: Context,
}

/// Stored apart from the text, which the first format had as a plain string.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Context {
    #[serde(skip_serializing_if = "String::is_empty")]
    pub entry: String,
    /// What the assistant had just asked or said, on one line.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub question: String,
    /// The text is the result of a question tool, in which the tool's words are mixed with the user's.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub by_tool: bool,
    /// It led to work, which an aside does not.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub worked: bool,
    /// No closing reply had followed it when the next one came.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub open: bool,
}

impl Request {
    pub fn question_prefix(&self) -> &'static str {
        match self.context.by_tool {
            true => "The assistant asked the user through a tool, whose result follows: ",
            false => "The assistant had said: ",
        }
    }

    /// The line that goes before it.
    pub fn label(&self) -> Option<String> {
        let Context { question, by_tool, .. } = &self.context;
        (*by_tool || !question.is_empty()).then(|| format!("{}{}", self.question_prefix(), defused(question)))
    }

    /// Its bytes in a summary.
    pub fn size(&self) -> usize {
        let labelled = self.context.by_tool || !self.context.question.is_empty();
        let label = if labelled { self.question_prefix().len() + self.context.question.len() + 1 } else { 0 };
        marked_size(&self.text) + label + 1
    }

    /// Stands for text that was taken out.
    pub fn pointer(&self, what: &str, bytes: usize) -> String {
        match self.context.entry.as_str() {
            "" => format!("[…{what} shortened from {bytes} bytes; recall_history finds it…]"),
            id => format!("[…{what} shortened from {bytes} bytes; recall_history has it under id {id}…]"),
        }
    }
}
