//! Calls that go on while an invocation does other work.

use std::cell::RefCell;
use std::future::poll_fn;
use std::pin::pin;
use std::task::Poll;

use futures::future::LocalBoxFuture;
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};

/// This needs no runtime: the calls advance for as long as [`Background::beside`] is awaited, and end with this value.
pub struct Background<'a, T> {
    running: RefCell<FuturesUnordered<LocalBoxFuture<'a, T>>>,
    results: RefCell<Vec<T>>,
}

impl<T> Default for Background<'_, T> {
    fn default() -> Self {
        Self { running: RefCell::default(), results: RefCell::default() }
    }
}

impl<'a, T> Background<'a, T> {
    pub fn start(&self, call: impl Future<Output = T> + 'a) {
        self.running.borrow().push(call.boxed_local());
    }

    /// Runs `work` to its end, and meanwhile the calls that it starts.
    pub async fn beside<F: Future>(&self, work: F) -> F::Output {
        let mut work = pin!(work);
        poll_fn(|cx| {
            let progress = work.as_mut().poll(cx);
            if progress.is_pending() {
                while let Poll::Ready(Some(result)) = self.running.borrow_mut().poll_next_unpin(cx) {
                    self.results.borrow_mut().push(result);
                    cx.waker().wake_by_ref();
                }
            }
            progress
        })
        .await
    }

    /// Waits until there is a result to take. Only the work that is given to `beside` is woken for it.
    pub async fn result_is_in(&self) {
        poll_fn(|_| if self.results.borrow().is_empty() { Poll::Pending } else { Poll::Ready(()) }).await;
    }

    pub fn take_results(&self) -> Vec<T> {
        self.results.take()
    }

    /// Whether no call runs, and no result is left to take.
    pub fn is_idle(&self) -> bool {
        self.running.borrow().is_empty() && self.results.borrow().is_empty()
    }
}
