//! Finding out whether connections have drained. An instance waits for the last of its targets, so while one is known
//! to be draining, no call is spent on the others.

use std::collections::BTreeSet;
use std::time::Duration;

use super::{Departing, Search, Visit};
use crate::model::time::Time;
use crate::stored::{Entry, TargetState};

/// So many groups are looked at before it is decided whether more are worth it.
const AT_ONCE: usize = 3;

impl Search {
    /// Gives the next few groups in which a target that a plan waits for may have drained by now.
    pub fn groups_to_watch(&self, now: Time) -> Vec<Visit> {
        let stays_for_now = |entry: &Entry| {
            matches!(entry.state, TargetState::DrainingUntil(_)) && self.left.contains_key(&entry.group)
                || self.unwatchable.contains(&entry.group)
        };
        let may_be_clear = |it: &&Departing| {
            it.targets.draining_until().is_none_or(|until| until <= now) && !it.targets.remaining().any(stays_for_now)
        };
        let entries = self.watched().filter(may_be_clear).flat_map(|it| it.targets.remaining());
        let groups: BTreeSet<&String> =
            entries.filter(|entry| entry.state != TargetState::Registered).map(|entry| &entry.group).collect();
        let visit = |group: &String| Visit { group: group.clone(), must_read: !self.left.contains_key(group) };
        groups.into_iter().take(AT_ONCE).map(visit).collect()
    }

    pub fn give_up_watching(&mut self, group: &str) {
        self.unwatchable.insert(group.to_owned());
    }

    /// Gives the groups whose delay would be of use. Connections drain for that long, so no call is spent before then.
    pub fn untimed_groups(&self) -> BTreeSet<String> {
        let entries = self.watched().flat_map(|it| &it.targets.entries);
        let untimed = entries.filter(|entry| matches!(entry.state, TargetState::Deregistered(_)));
        untimed.map(|entry| entry.group.clone()).collect()
    }

    pub fn learn_delay(&mut self, group: &str, delay: Duration) {
        for entry in self.served.values_mut().flat_map(|it| it.targets.in_group(group)) {
            if let TargetState::Deregistered(at) = entry.state {
                entry.state = TargetState::DrainingUntil(at + delay);
            }
        }
    }

    fn watched(&self) -> impl Iterator<Item = &Departing> {
        self.served.values().filter(|it| it.is_watched)
    }
}
