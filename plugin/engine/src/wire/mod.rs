//! Providers' payloads, streams and errors.

pub mod items;
pub mod witness;

/// What the provider itself has just sent. Only this layer's readers make one.
#[derive(Debug, PartialEq)]
pub struct Answer<T>(T);

impl<T> Answer<T> {
    pub fn into_inner(self) -> T {
        self.0
    }
}
