//! One call: a future that the host's `next` drives. It has no thread of its own.

use crate::{Link, Reply};
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll, Waker};
use tokio::runtime::{Builder, Runtime};

pub enum Step {
    Pending,
    Ask(u64, Vec<u8>),
    Over(Reply),
    Stale,
}

pub struct Call {
    link: Link,
    cancelled: AtomicBool,
    work: Mutex<Work>,
    runtime: Mutex<Option<Runtime>>,
}

enum Work {
    Running(BoxFuture<'static, Reply>),
    Finished(Reply),
    Reported,
}

impl Call {
    pub fn new(link: Link, future: BoxFuture<'static, Reply>) -> Self {
        Self { link, cancelled: AtomicBool::new(false), work: Mutex::new(Work::Running(future)), runtime: None.into() }
    }

    pub fn next(&self, wait: bool) -> Step {
        if !wait {
            return match self.poll(&mut Context::from_waker(Waker::noop()), false) {
                Poll::Ready(step) => step,
                Poll::Pending => Step::Pending,
            };
        }
        let mut slot = self.runtime.lock();
        let runtime = match slot.take().map_or_else(|| Builder::new_current_thread().enable_all().build(), Ok) {
            Ok(runtime) => slot.insert(runtime),
            Err(error) => return Step::Over(Err(format!("cannot wait: {error}"))),
        };
        runtime.block_on(std::future::poll_fn(|context| {
            self.link.0.waker.register(context.waker());
            self.poll(context, true)
        }))
    }

    fn poll(&self, context: &mut Context, may_block: bool) -> Poll<Step> {
        if self.cancelled.load(Ordering::SeqCst) {
            return Poll::Ready(Step::Stale);
        }
        let shared = &self.link.0;
        let mut work = self.work.lock();
        shared.may_block.store(may_block, Ordering::SeqCst);
        if let Work::Running(future) = &mut *work
            && (may_block || !shared.slow.load(Ordering::SeqCst))
            && let Poll::Ready(reply) = future.as_mut().poll(context)
        {
            *work = Work::Finished(reply);
        }
        if let Some((id, json)) = shared.asks.lock().unsent.pop_front() {
            return Poll::Ready(Step::Ask(id, json));
        }
        if let Work::Running(_) = *work {
            return Poll::Pending;
        }
        match std::mem::replace(&mut *work, Work::Reported) {
            Work::Finished(reply) => Poll::Ready(Step::Over(reply)),
            _ => Poll::Ready(Step::Stale),
        }
    }

    pub fn reply(&self, ask: u64, answer: &[u8]) -> bool {
        let sender = self.link.0.asks.lock().unanswered.remove(&ask);
        sender.is_some_and(|sender| sender.send(answer.to_vec()).is_ok())
    }

    pub fn cancel(&self) {
        self.cancelled.store(true, Ordering::SeqCst);
        self.link.0.waker.wake();
    }
}

impl Drop for Call {
    fn drop(&mut self) {
        *self.work.get_mut() = Work::Reported;
        // Closes the call's sockets without waiting for a name lookup that may hang.
        if let Some(runtime) = self.runtime.get_mut().take() {
            runtime.shutdown_background();
        }
    }
}
