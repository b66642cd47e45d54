//! A running call's line to its host.

use forefold_abi::asks::Ask;
use futures_util::task::AtomicWaker;
use parking_lot::Mutex;
use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::Poll;
use tokio::sync::oneshot;

#[derive(Clone, Default)]
pub struct Link(pub(crate) Arc<Shared>);

#[derive(Default)]
pub(crate) struct Shared {
    pub asks: Mutex<Asks>,
    /// Wakes a blocked `next`.
    pub waker: AtomicWaker,
    /// The future must not be polled by a `next` that may not block.
    pub slow: AtomicBool,
    pub may_block: AtomicBool,
}

#[derive(Default)]
pub(crate) struct Asks {
    last_id: u64,
    pub unsent: VecDeque<(u64, Vec<u8>)>,
    pub unanswered: HashMap<u64, oneshot::Sender<Vec<u8>>>,
}

impl Link {
    /// Sends an ask that expects no answer.
    pub fn tell(&self, ask: &Ask) {
        self.send(0, ask);
    }

    /// Sends an ask at once. The future is the host's JSON answer.
    pub fn ask(&self, ask: &Ask) -> impl Future<Output = Vec<u8>> + use<> {
        let (sender, answer) = oneshot::channel();
        let id = {
            let mut asks = self.0.asks.lock();
            asks.last_id += 1;
            let id = asks.last_id;
            asks.unanswered.insert(id, sender);
            id
        };
        self.send(id, ask);
        async { answer.await.unwrap_or_default() }
    }

    /// Moves the rest of the call to a thread that may block, inside a tokio runtime that ends with the call.
    /// Await it before any timer, socket or long computation.
    pub async fn leave_host_thread(&self) {
        self.0.slow.store(true, Ordering::SeqCst);
        // No waker is needed: the host's next step is a blocking `next`, which polls afresh.
        std::future::poll_fn(|_| if self.0.may_block.load(Ordering::SeqCst) { Poll::Ready(()) } else { Poll::Pending })
            .await;
    }

    fn send(&self, id: u64, ask: &Ask) {
        let json = ask.to_json();
        self.0.asks.lock().unsent.push_back((id, json));
        self.0.waker.wake();
    }
}
