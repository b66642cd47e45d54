//! All that the plugin needs from a host, so that tests can stand in for one.

use forefold_abi::asks::Ask;
use forefold_kit::Link;
use futures_util::future::BoxFuture;

pub trait Host: Sync {
    fn tell(&self, ask: &Ask);
    fn ask(&self, ask: &Ask) -> BoxFuture<'_, Vec<u8>>;
    /// Must be awaited before any timer, socket or long computation.
    fn leave_host_thread(&self) -> BoxFuture<'_, ()>;
}

impl Host for Link {
    fn tell(&self, ask: &Ask) {
        Link::tell(self, ask);
    }

    fn ask(&self, ask: &Ask) -> BoxFuture<'_, Vec<u8>> {
        Box::pin(Link::ask(self, ask))
    }

    fn leave_host_thread(&self) -> BoxFuture<'_, ()> {
        Box::pin(Link::leave_host_thread(self))
    }
}
