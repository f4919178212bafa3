//! What the step does at one group: it takes in what the group holds, and deregisters the targets that may go.

use std::collections::BTreeMap;

use super::{Departing, Search};
use crate::model::time::Time;
use crate::model::{Health, Target, TargetHealth, TargetId};
use crate::plan::{Action, Tried};
use crate::ports::Fault;
use crate::stored::{Entry, TargetState, Targets};

impl Departing {
    fn is_recorded(&self, entry: &Entry) -> bool {
        let is_it = |it: &Entry| it.key() == entry.key() && !it.foreign;
        self.recorded.as_ref().is_none_or(|recorded| recorded.registered().any(is_it))
    }

    fn going(&self) -> impl Iterator<Item = &Entry> {
        self.targets.entries.iter().filter(|entry| self.drain.lets_go(entry))
    }

    pub(super) fn ready_to_go(&self) -> impl Iterator<Item = &Entry> {
        self.going().filter(|entry| self.is_recorded(entry))
    }
}

impl Search {
    /// Takes in what a group holds. Returns whether it holds a departing instance.
    pub fn observe(&mut self, group: &str, seen: &[TargetHealth], now: Time) -> bool {
        let is_departing = |it: &TargetHealth| self.departing.contains(&it.target.id);
        let others_are_healthy = seen.iter().any(|it| it.health == Health::Healthy && !is_departing(it));
        let mut by_id: BTreeMap<&TargetId, Vec<&TargetHealth>> = BTreeMap::new();
        for it in seen {
            by_id.entry(&it.target.id).or_default().push(it);
        }
        let holds_addresses = by_id.keys().any(|id| id.address().is_some());
        let digest = Targets::digest(group);
        for (id, it) in &mut self.served {
            if !(it.targets.is_searched || holds_addresses && it.lacks_addresses()) {
                it.targets.searched.insert(digest.clone());
            }
            let own: Vec<_> = it.targets.ids(id).iter().filter_map(|id| by_id.get(id)).flatten().copied().collect();
            observe(&mut it.targets, group, &own, others_are_healthy, now);
        }
        let registered = seen.iter().filter(|it| it.is_registered() && is_departing(it));
        self.left.insert(group.to_owned(), registered.map(|it| it.target.clone()).collect());
        seen.iter().any(is_departing)
    }

    /// Plans the deregistration of the group's targets that may go now.
    pub fn deregistration(&mut self, group: &str, until: Time) -> Option<Action> {
        let mut going = Vec::new();
        for (id, it) in &self.served {
            let entries = it.ready_to_go().filter(|entry| entry.group == group && it.is_confirmed(entry));
            going.extend(entries.map(|entry| entry.target(id)));
        }
        going.sort();
        self.left.get_mut(group)?.retain(|target| going.binary_search(target).is_err());
        (!going.is_empty()).then(|| Action::Deregister(group.to_owned(), going, until))
    }

    /// Whether a target could go now if only it were on record.
    pub fn awaits_record(&self) -> bool {
        self.served.values().any(|it| it.going().any(|entry| !it.is_recorded(entry)))
    }

    /// Takes in what came of a deregistration. Gives the actions that follow from it, or `None` if it has failed.
    pub fn note(&mut self, action: Action, tried: &Tried, now: Time) -> Option<Vec<Action>> {
        let Action::Deregister(group, mut targets, until) = action else { return None };
        let part = |targets| Action::Deregister(group.clone(), targets, until);
        for target in &targets {
            self.owner(&group, target)?.has_tried = true;
        }
        // One target that ELB takes for invalid fails the call for all.
        if *tried == Tried::Failed(Fault::Rejected) && targets.len() > 1 {
            return Some(vec![part(targets.split_off(targets.len() / 2)), part(targets)]);
        }
        self.is_rehearsed |= *tried == Tried::Rehearsed;
        let state = if self.is_rehearsed { TargetState::Gone } else { TargetState::Deregistered(now) };
        for target in tried.has_worked().then_some(targets)? {
            let it = self.owner(&group, &target)?;
            it.targets.find_or_add(&group, &target).for_each(|entry| entry.state = state);
            it.deregistered.push(part(vec![target]));
        }
        Some(Vec::new())
    }

    fn owner(&mut self, group: &str, target: &Target) -> Option<&mut Departing> {
        match &target.id {
            TargetId::Instance(id) => self.served.get_mut(id),
            TargetId::Address(address) => {
                let key = (group.to_owned(), *address);
                self.served.values_mut().find(|it| it.confirmed.contains(&key))
            }
        }
    }
}

/// Takes in one instance's targets in one group, as ELB has just listed them.
fn observe(targets: &mut Targets, group: &str, seen: &[&TargetHealth], others_are_healthy: bool, now: Time) {
    for entry in targets.in_group(group).filter(|entry| !seen.iter().any(|it| entry.is(group, &it.target))) {
        entry.last &= !others_are_healthy;
        entry.state = TargetState::Gone;
    }
    for &&TargetHealth { ref target, health } in seen {
        for entry in targets.find_or_add(group, target) {
            if health != Health::Draining {
                (entry.state, entry.foreign) = (TargetState::Registered, false);
                entry.last = health == Health::Healthy && !others_are_healthy;
            } else if matches!(entry.state, TargetState::Registered | TargetState::Gone) {
                // Someone else has deregistered it. Unless we saw its health before, it may have been serving.
                entry.last = (entry.last || entry.state == TargetState::Gone) && !others_are_healthy;
                // Since when it drains is unknown, so it is watched from now on.
                entry.state = TargetState::DrainingUntil(now);
            }
        }
    }
}
