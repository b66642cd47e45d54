//! Tells a piece of work from a quick look.

use crate::transcript::message::Call;

#[derive(Default)]
pub struct Effort {
    calls: usize,
    changed_a_file: bool,
}

impl Effort {
    pub fn add(&mut self, calls: &[Call]) {
        self.calls += calls.len();
        self.changed_a_file |= calls.iter().any(Call::changes_a_file);
    }

    pub fn is_work(&self) -> bool {
        self.changed_a_file || self.calls > 1
    }
}
