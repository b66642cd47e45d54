//! Providers' payloads and streams.

pub mod items;
mod plain;
pub mod stream;
pub mod witness;

use forefold_abi::asks::Carried;
use serde_json::Value;

/// What the provider itself has just sent. Only this layer's readers make one.
#[derive(Debug, PartialEq)]
pub struct Answer<T>(T);

impl<T> Answer<T> {
    pub fn into_inner(self) -> T {
        self.0
    }
}

/// The reply to a request that the host carried, as a Pi message.
pub fn carried_reply(carried: Carried) -> Answer<Value> {
    Answer(carried.message)
}
