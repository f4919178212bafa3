//! Which groups the step reads, in which order, and when an instance has been looked for in all of them.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::groups::{Chance, Groups, Listed};
use super::{Departing, Search};
use crate::model::time::{Time, seconds};
use crate::model::{GroupKind, InstanceId, TargetGroup};
use crate::settings::Settings;
use crate::stored::{Drain, TargetState, Targets};

/// More targets than this are checked against the list of groups. A kubelet could invent them to use up others' calls.
const BELIEVED: usize = 20;
/// For this long after a Node is marked, ELB's limit is left to the likely groups, and to a controller that takes the
/// Node out of its own.
const HEAD_START: Duration = seconds(10);

/// Says when the search of the unlikely groups may begin. A dry run has only one pass in which to show them.
pub fn unlikely_groups_due(drain: &Drain, settings: &Settings) -> Time {
    if settings.dry_run { drain.marked } else { drain.marked + HEAD_START }
}

/// What the step does at one group: it reads the group if it must, and deregisters the targets that may go.
#[derive(Debug, PartialEq, Eq)]
pub struct Visit {
    pub group: String,
    pub must_read: bool,
}

impl Departing {
    /// A group holds only instances and pods of its own VPC.
    fn may_be_in(&self, group: &TargetGroup) -> bool {
        let has_no_address = self.targets.addresses.as_ref().is_some_and(BTreeSet::is_empty);
        group.vpc.as_ref().zip(self.vpc.as_ref()).is_none_or(|(theirs, ours)| theirs == ours)
            && !(group.kind == GroupKind::Addresses && has_no_address)
    }

    /// Whether a visit to the group would take the instance's search further.
    fn gains_from(&self, listed: &Listed) -> bool {
        self.awaits(listed) && !self.is_blind_to(listed)
    }

    pub(super) fn awaits(&self, Listed { group, digest, .. }: &Listed) -> bool {
        self.may_be_in(group) && !self.targets.has_searched(digest)
    }

    fn has_long_record(&self) -> bool {
        self.targets.remaining().count() > BELIEVED
    }
}

impl Search {
    pub fn needs_list_of_groups(&self) -> bool {
        self.served.values().any(|it| !it.targets.is_searched || it.has_long_record())
    }

    /// Whether a list of groups from that time will do. It does for the rest of a search that had begun by then.
    pub fn can_use_list_from(&self, time: Time) -> bool {
        let is_served_by_it = |it: &Departing| it.targets.is_partly_searched && it.drain.marked <= time;
        self.served.values().all(|it| it.targets.is_searched || is_served_by_it(it))
    }

    /// Takes in ELB's list of groups. If it `is_new` and whole, the targets of any other group are taken for gone.
    pub fn take_list(&mut self, groups: &mut Groups, listed: &[TargetGroup], is_new: bool) {
        let is_wanted = |group: &TargetGroup| self.served.values().any(|it| it.may_be_in(group));
        groups.list(listed, is_new, is_wanted, |id| self.served.contains_key(id));
        if !is_new {
            return;
        }
        let listed: BTreeSet<&String> = listed.iter().map(|group| &group.id).collect();
        let entries = self.served.values_mut().flat_map(|it| &mut it.targets.entries);
        entries.filter(|entry| !listed.contains(&entry.group)).for_each(|entry| entry.state = TargetState::Gone);
    }

    /// Gives the instances that may be draining from the group, for all that we know.
    pub fn expected_in(&self, group: &str) -> BTreeSet<InstanceId> {
        let digest = Targets::digest(group);
        let may_be_there =
            |it: &Departing| !it.targets.has_searched(&digest) || it.targets.remaining().any(|it| it.group == group);
        self.served.iter().filter(|(_, it)| may_be_there(it)).map(|(id, _)| id.clone()).collect()
    }

    /// Gives the Auto Scaling groups of the instances whose search has only begun.
    pub fn scaling_groups(&self) -> BTreeSet<String> {
        let new = self.served.values().filter(|it| !it.targets.has_searched_likely_groups());
        new.filter_map(|it| it.scaling_group.clone()).collect()
    }

    /// Gives at most `limit` groups whose tags are to be read next.
    pub fn groups_to_classify(&self, groups: &Groups, limit: usize) -> Vec<String> {
        let awaited = groups.awaiting_tags().into_iter().filter(|it| self.served.values().any(|one| one.awaits(it)));
        awaited.take(limit).map(|it| it.group.id.clone()).collect()
    }

    /// Gives the visits that cannot wait, and that this step has not made yet. First come the groups with a target that
    /// may go, then those that have held the cluster's instances, and then those that the most instances wait for.
    pub fn urgent_visits(&mut self, groups: &Groups) -> Vec<Visit> {
        let mut ranks: BTreeMap<&String, (bool, bool, usize)> = BTreeMap::new();
        for listed in groups.with(Chance::Likely).filter(|it| !self.visited.contains(&it.group.id)) {
            let waiting = self.served.values().filter(|it| it.gains_from(listed)).count();
            ranks.extend(
                (waiting > 0).then(|| (&listed.group.id, (false, groups.has_held_ours(&listed.digest), waiting))),
            );
        }
        for it in self.served.values() {
            for entry in it.targets.registered().filter(|entry| !self.visited.contains(&entry.group)) {
                if it.is_watched || it.drain.lets_go(entry) {
                    ranks.entry(&entry.group).or_default().0 |= it.drain.lets_go(entry);
                }
            }
        }
        // A group that only a few latecomers wait for must not keep the tags of those unread that all wait for.
        let waiting_for = |listed: &Listed| self.served.values().filter(|it| it.awaits(listed)).count();
        let for_tags = groups.awaiting_tags().into_iter().map(waiting_for).max().unwrap_or(0);
        ranks.retain(|_, (may_go, has_held_ours, waiting)| {
            *may_go || *has_held_ours || *waiting >= for_tags || *waiting == 0
        });
        let mut ranks = Vec::from_iter(ranks);
        ranks.sort_by_key(|(_, rank)| Reverse(*rank));
        let visit = |(group, (_, _, waiting)): (&String, (bool, bool, usize))| Visit {
            group: group.clone(),
            must_read: waiting > 0 || !self.left.contains_key(group),
        };
        let visits: Vec<Visit> = ranks.into_iter().map(visit).collect();
        self.visited.extend(visits.iter().map(|visit| visit.group.clone()));
        visits
    }

    /// Gives the unlikely groups that are due to be searched, with those first that the most instances wait for.
    pub fn unlikely_visits(&self, groups: &Groups, settings: &Settings, now: Time) -> Vec<Visit> {
        let is_due = |it: &&Departing| it.targets.is_partly_searched && now >= unlikely_groups_due(&it.drain, settings);
        let due: Vec<&Departing> = self.served.values().filter(is_due).collect();
        let waiting = |listed: &Listed| due.iter().filter(|it| it.gains_from(listed)).count();
        let ranks = groups.with(Chance::Unlikely).map(|listed| (Reverse(waiting(listed)), &listed.group.id));
        let ranks: BTreeSet<_> = ranks.filter(|(Reverse(waiting), _)| *waiting > 0).collect();
        ranks.into_iter().map(|(_, group)| Visit { group: group.clone(), must_read: true }).collect()
    }

    /// Notes for each instance whether it has been looked for in all likely groups, or in all groups.
    pub fn finish(&mut self, groups: &Groups) {
        let urgent: Vec<&Listed> = groups.with(Chance::Likely).chain(groups.with(Chance::Unknown)).collect();
        let unlikely: Vec<&Listed> = groups.with(Chance::Unlikely).collect();
        for it in self.served.values_mut() {
            // While its Node cannot be found, its pods cannot be listed. That must not hold the instance itself back.
            if urgent.iter().any(|listed| it.awaits(listed) && (it.node.is_some() || !it.is_blind_to(listed))) {
                continue;
            }
            if urgent.iter().chain(&unlikely).any(|listed| it.awaits(listed)) {
                it.targets.is_partly_searched = true;
            } else {
                it.targets.end_search();
            }
        }
    }
}
