//! Runs tasks on a virtual clock, which jumps to the next timer whenever all of them wait.

use std::cell::{Cell, RefCell};
use std::collections::btree_map::{BTreeMap, OccupiedEntry};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll, Wake, Waker};
use std::time::Duration;

use async_trait::async_trait;
use futures::future::LocalBoxFuture;
use usher_core::model::time::Time;
use usher_core::ports::Clock;

pub struct VirtualClock {
    now: Cell<Time>,
    timers: RefCell<BTreeMap<(Time, u64), Waker>>,
    serial: Cell<u64>,
}

/// Takes its timer along when a task is killed or a call is given up.
struct Timer<'a>(&'a VirtualClock, (Time, u64));

impl Drop for Timer<'_> {
    fn drop(&mut self) {
        self.0.timers.borrow_mut().remove(&self.1);
    }
}

impl VirtualClock {
    pub fn new(start: Time) -> Self {
        Self { now: Cell::new(start), timers: RefCell::default(), serial: Cell::default() }
    }

    pub async fn wait(&self, duration: Duration) {
        let timer = Timer(self, (self.now() + duration, self.serial.replace(self.serial.get() + 1)));
        std::future::poll_fn(|cx| {
            if self.now() >= timer.1.0 {
                return Poll::Ready(());
            }
            self.timers.borrow_mut().insert(timer.1, cx.waker().clone());
            Poll::Pending
        })
        .await;
    }
}

#[async_trait(?Send)]
impl Clock for VirtualClock {
    fn now(&self) -> Time {
        self.now.get()
    }

    async fn sleep(&self, duration: Duration) {
        self.wait(duration).await;
    }
}

struct Flag(AtomicBool);

impl Wake for Flag {
    fn wake(self: Arc<Self>) {
        self.0.store(true, Ordering::Relaxed);
    }
}

#[derive(Default)]
pub struct Tasks(Vec<(LocalBoxFuture<'static, ()>, Arc<Flag>)>);

impl Tasks {
    pub fn spawn(&mut self, task: impl Future<Output = ()> + 'static) {
        self.0.push((Box::pin(task), Arc::new(Flag(AtomicBool::new(true)))));
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn run_until(&mut self, clock: &VirtualClock, end: Time) {
        loop {
            let mut has_polled = false;
            self.0.retain_mut(|(task, flag)| {
                let is_woken = flag.0.swap(false, Ordering::Relaxed);
                has_polled |= is_woken;
                !is_woken || task.as_mut().poll(&mut Context::from_waker(&Waker::from(Arc::clone(flag)))).is_pending()
            });
            if has_polled {
                continue;
            }
            let due = clock
                .timers
                .borrow_mut()
                .first_entry()
                .filter(|next| next.key().0 <= end)
                .map(OccupiedEntry::remove_entry);
            let Some(((time, _), waker)) = due else { return clock.now.set(end) };
            clock.now.set(time.max(clock.now()));
            waker.wake();
        }
    }
}
