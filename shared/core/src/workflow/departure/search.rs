//! The planner of the load-balancer step, which serves all departing instances at once.
//!
//! No call maps an instance to its target groups, so every group must be read, under a rate limit that the whole
//! account shares. This planner says which groups to read first, takes in what each holds, and decides which targets
//! are deregistered. The pass makes the calls.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::causes::is_still_draining;
use super::targets::awaits_label;
pub use super::timing::first_eviction_due;
use crate::model::time::{Time, seconds};
use crate::model::{Health, InstanceId, Target, TargetHealth};
use crate::plan::{Action, Plan, Round, Subject, Tried};
use crate::ports::Fault;
use crate::report::Report;
use crate::stored::notice::Cause;
use crate::stored::{Drain, Entry, Record, TargetState, Targets};
use crate::workflow::spared;

/// Deregistration is not conditional, so it rests on no older read of EC2: the instance may have been started since.
pub const FRESH: Duration = seconds(2);
/// More targets than this are checked against the list of groups. A kubelet could invent them to use up others' calls.
const BELIEVED: usize = 20;

/// An instance that the step serves.
struct Departing {
    /// The drain as it was recorded before this step.
    drain: Drain,
    targets: Targets,
    /// A target must be among these, as registered, before it goes. A return then knows that it may yet leave, and
    /// registers it once more. This is `None` if the instance never comes back.
    recorded: Option<Targets>,
    /// A plan of this pass waits for its connections to drain.
    is_watched: bool,
    /// A deregistration was sent. Even one that failed may have taken effect.
    has_tried: bool,
    deregistered: Vec<Action>,
}

#[derive(Default)]
pub struct Search {
    served: BTreeMap<InstanceId, Departing>,
    /// Every departing instance, whether or not it is served. None of them counts as another's healthy neighbour.
    departing: BTreeSet<InstanceId>,
    /// For each group that has been read, the departing instances' targets that this step leaves registered.
    left: BTreeMap<String, Vec<Target>>,
    is_rehearsed: bool,
}

/// Whether the instance has a drain, and could be started again after it. A repair that is under way may restart even
/// one that was to be terminated.
pub fn may_return(record: &Record) -> bool {
    record.departure.drain.is_some() && (!record.departure.terminates() || record.repair_run().is_some())
}

impl Search {
    /// Serves the subject too, if it has a drain that is ours to go on with.
    pub fn add(&mut self, round: Round, subject: &Subject, is_watched: bool) {
        let record = subject.draft().record;
        let (departure, settings) = (&record.departure, round.settings);
        let Some(drain) = departure.drain.clone().filter(|drain| drain.returning.is_none()) else { return };
        self.departing.insert(subject.instance.clone());
        // A write to AWS needs our tag, and a warning about an earlier run of the instance is void.
        let is_due = round.facts.instance(&subject.instance).is_some_and(|instance| {
            instance.belongs_to(&settings.cluster) && is_still_draining(departure, instance, round.now)
        });
        let is_ours = match subject.node() {
            Some(node) => spared(node, settings).is_none() && !awaits_label(subject, &drain),
            // The targets are then kept in a notice, and one that only asks for a look may expire before they are used.
            None => subject.notices.iter().any(|notice| notice.cause != Cause::Check),
        };
        if is_due && is_ours && subject.speaks_for_instance() && (is_watched || drain.is_deregistering()) {
            let must_record = may_return(&record) && !settings.dry_run;
            let recorded = must_record.then(|| subject.durable_record().departure.drain.unwrap_or_default().targets);
            let targets = drain.targets.clone();
            let it = Departing { drain, targets, recorded, is_watched, has_tried: false, deregistered: vec![] };
            self.served.insert(subject.instance.clone(), it);
        }
    }

    pub fn instances(&self) -> usize {
        self.served.len()
    }

    pub fn serves(&self, subject: &Subject) -> bool {
        self.served.contains_key(&subject.instance) && subject.speaks_for_instance()
    }

    pub fn needs_list_of_groups(&self) -> bool {
        self.served.values().any(|it| !it.targets.is_searched || it.targets.remaining().count() > BELIEVED)
    }

    /// Takes the targets of groups that are not in the list for gone.
    pub fn keep_only(&mut self, listed: &[String]) {
        let listed = BTreeSet::from_iter(listed);
        let entries = self.served.values_mut().flat_map(|it| &mut it.targets.entries);
        entries.filter(|entry| !listed.contains(&entry.group)).for_each(|entry| entry.state = TargetState::Gone);
    }

    /// Gives the groups to read: first those known to hold a departing instance, then those that the most wait for.
    /// Nodes that leave together mostly share their groups, so those that were searched in vain for others come last.
    pub fn groups_to_read(
        &self,
        listed: &[String],
        held: impl Fn(&str, &InstanceId) -> bool,
        now: Time,
    ) -> Vec<String> {
        let listed: Vec<(&String, String)> = listed.iter().map(|group| (group, Targets::digest(group))).collect();
        let mut ranks: BTreeMap<&String, (bool, usize)> = BTreeMap::new();
        for (id, it) in &self.served {
            for (group, _) in listed.iter().filter(|(_, digest)| !it.targets.has_searched(digest)) {
                let (holds_one, waiting) = ranks.entry(group).or_default();
                (*holds_one, *waiting) = (*holds_one || held(group, id), *waiting + 1);
            }
            for entry in it.targets.entries.iter().filter(|entry| entry.is_due(now)) {
                let is_owed = it.drain.may_deregister && entry.state == TargetState::Registered;
                if is_owed || it.is_watched {
                    ranks.entry(&entry.group).or_default().0 |= is_owed;
                }
            }
        }
        let all = || self.served.values().map(|it| &it.targets);
        let with_targets: BTreeSet<&String> = all().flat_map(|it| &it.entries).map(|entry| &entry.group).collect();
        let searched = listed.iter().filter(|(_, digest)| all().any(|it| it.has_searched(digest)));
        let in_vain: BTreeSet<_> = searched.map(|(group, _)| *group).filter(|it| !with_targets.contains(it)).collect();
        let mut ranks: Vec<_> = ranks.into_iter().collect();
        ranks.sort_by_key(|(group, (holds_one, waiting))| Reverse((*holds_one, !in_vain.contains(group), *waiting)));
        ranks.into_iter().map(|(group, _)| group.clone()).collect()
    }

    /// Takes in what a group holds, and plans the deregistration of the targets that may go now.
    pub fn observe(&mut self, group: &str, seen: &[TargetHealth], now: Time, until: Time) -> Option<Action> {
        let others_are_healthy =
            seen.iter().any(|it| it.health == Health::Healthy && !self.departing.contains(&it.target.instance));
        let mut ports: BTreeMap<&InstanceId, Vec<_>> = BTreeMap::new();
        for TargetHealth { target, health } in seen {
            ports.entry(&target.instance).or_default().push((target.port, *health));
        }
        let mut going = Vec::new();
        for (id, Departing { drain, targets, recorded, .. }) in &mut self.served {
            observe(targets, group, ports.get(id).map_or(&[], Vec::as_slice), others_are_healthy, now);
            let is_recorded = |entry: &&Entry| {
                let is_it = |it: &Entry| it.group == group && it.port == entry.port && !it.foreign;
                recorded.as_ref().is_none_or(|recorded| recorded.registered().any(is_it))
            };
            let allowed = targets.registered().filter(|entry| drain.may_deregister && entry.group == group);
            going.extend(allowed.filter(is_recorded).map(|entry| Target { instance: id.clone(), port: entry.port }));
        }
        let registered = seen.iter().filter(|it| it.is_registered() && self.departing.contains(&it.target.instance));
        let registered: BTreeSet<&Target> = registered.map(|it| &it.target).collect();
        let left = registered.difference(&going.iter().collect()).map(|target| (*target).clone()).collect();
        self.left.insert(group.to_owned(), left);
        (!going.is_empty()).then(|| Action::Deregister(group.to_owned(), going, until))
    }

    /// Gives what the step has seen of each group, so that the pass need not read that group again.
    pub fn take_targets_left(&mut self) -> BTreeMap<String, Vec<Target>> {
        std::mem::take(&mut self.left)
    }

    /// Takes in what came of a deregistration. Gives the actions that follow from it, or `None` if it has failed.
    pub fn note(&mut self, action: Action, tried: &Tried, now: Time) -> Option<Vec<Action>> {
        let Action::Deregister(group, mut targets, until) = action else { return None };
        let part = |targets| Action::Deregister(group.clone(), targets, until);
        for target in &targets {
            self.served.get_mut(&target.instance)?.has_tried = true;
        }
        // One target that ELB takes for invalid fails the call for all.
        if *tried == Tried::Failed(Fault::Rejected) && targets.len() > 1 {
            return Some(vec![part(targets.split_off(targets.len() / 2)), part(targets)]);
        }
        self.is_rehearsed |= *tried == Tried::Rehearsed;
        let state = if self.is_rehearsed { TargetState::Gone } else { TargetState::Deregistered(now) };
        for target in tried.has_worked().then_some(targets)? {
            let it = self.served.get_mut(&target.instance)?;
            it.targets.in_group(&group).filter(|entry| entry.port == target.port).for_each(|entry| entry.state = state);
            it.deregistered.push(part(vec![target]));
        }
        Some(Vec::new())
    }

    /// Ends the search for each instance that has been looked for in all the listed groups.
    pub fn finish(&mut self, listed: &[String]) {
        let digests: Vec<String> = listed.iter().map(|group| Targets::digest(group)).collect();
        for Departing { targets, .. } in self.served.values_mut() {
            if digests.iter().all(|digest| targets.has_searched(digest)) {
                targets.end_search();
            }
        }
    }

    /// Gives the groups whose delay is wanted. Connections drain for that long, so no call is spent before then.
    pub fn untimed_groups(&self) -> BTreeSet<String> {
        let watched = self.served.values().filter(|it| it.is_watched).flat_map(|it| &it.targets.entries);
        let untimed = watched.filter(|entry| matches!(entry.state, TargetState::Deregistered(_)));
        untimed.map(|entry| entry.group.clone()).collect()
    }

    pub fn learn_delay(&mut self, group: &str, delay: Duration) {
        for entry in self.served.values_mut().flat_map(|it| it.targets.in_group(group)) {
            if let TargetState::Deregistered(at) = entry.state {
                entry.state = TargetState::DrainingUntil(at + delay);
            }
        }
    }

    /// Plans the patch that records what the step has found and done for the subject, if there is anything new.
    pub fn record(&self, subject: &Subject, now: Time) -> Option<Plan> {
        let it = self.served.get(&subject.instance).filter(|it| it.has_tried || it.targets != it.drain.targets)?;
        let mut draft = subject.draft();
        match &mut draft.record.departure.drain {
            Some(drain) if drain.marked == it.drain.marked && drain.returning.is_none() => {
                let meanwhile = std::mem::replace(&mut drain.targets, it.targets.clone());
                drain.targets.absorb(&meanwhile);
            }
            _ if !it.has_tried => return None,
            // The departure was called off while we deregistered. The targets are owed all the same.
            other => {
                let drain = other.get_or_insert_with(|| Drain { returning: Some(now), ..it.drain.clone() });
                drain.targets.remember(&it.targets);
                drain.may_deregister |= drain.returning.is_some();
            }
        }
        let (patch, record) = draft.finish();
        Some(Plan { patch, record, ..Plan::default() })
    }

    pub fn report(&self, subject: &Subject) -> Option<Report> {
        Action::report(&self.served.get(&subject.instance)?.deregistered, self.is_rehearsed)
    }
}

/// Takes in one instance's ports in one group, as ELB has just listed them.
fn observe(targets: &mut Targets, group: &str, seen: &[(Option<u16>, Health)], others_are_healthy: bool, now: Time) {
    if !targets.is_searched {
        targets.searched.insert(Targets::digest(group));
    }
    for entry in targets.in_group(group).filter(|entry| seen.iter().all(|(port, _)| *port != entry.port)) {
        entry.last &= !others_are_healthy;
        entry.state = TargetState::Gone;
    }
    for &(port, health) in seen {
        for entry in targets.find_or_add(group, port) {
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
