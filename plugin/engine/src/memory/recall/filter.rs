//! The optional limits on a search.

use super::document::{Document, Role};

pub struct Filter {
    role: Option<Role>,
    tool: Option<String>,
    path: Option<String>,
}

impl Filter {
    pub fn new(role: Option<&str>, tool: Option<&str>, path: Option<&str>) -> Result<Self, &'static str> {
        let role = match role.map(str::to_lowercase).as_deref() {
            None => None,
            Some("user") => Some(Role::User),
            Some("assistant") => Some(Role::Assistant),
            Some("tool") => Some(Role::Tool),
            Some(_) => return Err("The role must be user, assistant or tool."),
        };
        Ok(Self { role, tool: tool.map(Into::into), path: path.map(|path| path.trim_start_matches("./").into()) })
    }

    pub fn is_empty(&self) -> bool {
        self.role.is_none() && self.tool.is_none() && self.path.is_none()
    }

    pub fn admits(&self, document: &Document) -> bool {
        let has_role = match self.role {
            None => true,
            Some(Role::User) => document.is_from_user(),
            Some(Role::Assistant) => document.role == Role::Assistant,
            Some(Role::Tool | Role::Shell) => matches!(document.role, Role::Tool | Role::Shell),
        };
        let has_use = document.uses.iter().any(|used| {
            self.tool.as_ref().is_none_or(|tool| used.tool.eq_ignore_ascii_case(tool))
                && self.path.as_ref().is_none_or(|path| used.subject.contains(path))
        });
        has_role && (has_use || (self.tool.is_none() && self.path.is_none()))
    }
}
