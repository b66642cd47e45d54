//! Saved entries and earlier checkpoints come before every filter. Their text can enter a request or a checkpoint only
//! as [`Screened`], which this file alone can make.

use super::message::Message;
use super::sent::Sent;
use crate::reasons::Failure;
use crate::wire::Answer;
use std::ops::Deref;

/// Holds no text that a filter hides from the current provider.
///
/// It is transformed by plain functions rather than closures, since those could bring in other text.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Screened<T = String>(T);

/// A value that cannot hold text, and so needs no screening.
pub trait Textless: Copy {}
impl Textless for u64 {}

/// Something that an earlier checkpoint hands on. It was screened for another request, perhaps to another provider.
pub trait Carried {
    /// Removes all text that the provider is not being sent.
    fn keep_sent(&mut self, sent: &Sent);
}

impl Carried for String {
    fn keep_sent(&mut self, sent: &Sent) {
        *self = sent.words(self);
    }
}

pub enum Screen {
    Witnessed(Sent),
    /// The user has agreed to the use of saved history as it is.
    Consented,
}

impl Screen {
    /// The message less what the provider did not see, and whether it is known to have seen all of it.
    pub fn message(&self, mut message: Message) -> (Screened<Message>, bool) {
        let unaltered = matches!(self, Self::Witnessed(sent) if sent.keep_sent(&mut message));
        (Screened(message), unaltered)
    }

    pub fn carried<T: Carried>(&self, mut value: T) -> Screened<T> {
        if let Self::Witnessed(sent) = self {
            value.keep_sent(sent);
        }
        Screened(value)
    }
}

impl Screened {
    /// What the user typed for the provider to read, as after `/compact`. No filter sees that under Pi alone either.
    pub fn addressed_to_provider(typed: String) -> Self {
        Self(typed)
    }
}

impl<T> Screened<T> {
    pub fn answered(answer: Answer<T>) -> Self {
        Self(answer.into_inner())
    }

    pub fn map<U>(self, change: fn(T) -> U) -> Screened<U> {
        Screened(change(self.0))
    }

    pub fn map_with<N: Textless, U>(self, parameter: N, change: fn(T, N) -> U) -> Screened<U> {
        Screened(change(self.0, parameter))
    }

    pub fn join<U, V>(self, other: Screened<U>, combine: fn(T, U) -> V) -> Screened<V> {
        Screened(combine(self.0, other.0))
    }

    pub fn absorb<U>(&mut self, other: Screened<U>, add: fn(&mut T, U)) {
        add(&mut self.0, other.0);
    }

    pub fn as_ref(&self) -> Screened<&T> {
        Screened(&self.0)
    }

    pub fn into_inner(self) -> T {
        self.0
    }
}

impl<T> Screened<Result<T, Failure>> {
    pub fn transpose(self) -> Result<Screened<T>, Failure> {
        self.0.map(Screened)
    }
}

impl<T> Deref for Screened<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}
