//! What a process remembers from pass to pass. It saves calls and orders them, and may be lost at any time.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::chains::Chains;
use super::directory::Directory;
use crate::model::time::{Time, minutes};
use crate::model::{InstanceId, Pairs};
use crate::stored::LeaseRecord;

pub(super) const KEPT_FOR: Duration = minutes(5);

#[derive(Default)]
pub struct Memory {
    pub(super) directory: Directory,
    pub(super) chains: Chains,
    /// The last list of target groups had some to search.
    pub(super) has_seen_groups: Cell<bool>,
    /// A write to our Lease has gone unanswered, so none is made before this time.
    pub(super) lease_is_slow_until: Cell<Time>,
    /// What our Lease held when it was last read, and what this process has learnt since.
    pub(super) shared: RefCell<LeaseRecord>,
    pub(super) tags: Recent<Pairs>,
    pub(super) delays: Recent<Duration>,
    pub(super) members: Recent<BTreeSet<InstanceId>>,
}

/// What was lately read of each target group, by its ARN.
#[derive(Default)]
pub(super) struct Recent<T>(RefCell<BTreeMap<String, (Time, T)>>);

impl<T> Recent<T> {
    pub fn read<R>(&self, group: &str, view: impl FnOnce(&T) -> R) -> Option<R> {
        self.0.borrow().get(group).map(|(_, value)| view(value))
    }

    pub fn write(&self, group: &str, now: Time, value: T) {
        self.0.borrow_mut().insert(group.to_owned(), (now, value));
    }

    fn expire(&self, now: Time) {
        self.0.borrow_mut().retain(|_, (at, _)| now.since(*at) < KEPT_FOR);
    }
}

impl Memory {
    pub(super) fn expire(&self, now: Time) {
        self.tags.expire(now);
        self.delays.expire(now);
        self.members.expire(now);
    }
}
