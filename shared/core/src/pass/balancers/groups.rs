//! The ELB calls of the load-balancer step: one read and at most one deregistration for each group.

use std::cell::RefCell;
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use futures::StreamExt;

use super::{Leaver, Leavers};
use crate::model::time::Time;
use crate::model::{Health, InstanceId, Target, TargetHealth, has_all};
use crate::pass::Pass;
use crate::pass::calls::{Service, all_pages};
use crate::ports::{Answer, Fault};
use crate::stored::{Entry, TargetState, Targets};

/// Groups in hand at once. More would only be throttled.
const WIDTH: usize = 4;
/// A longer ledger is checked against the list of groups: a kubelet could invent entries to use up others' calls.
const BELIEVED: usize = 20;

impl Pass<'_> {
    /// Works until `until`. Returns whether all that was to be done is done.
    pub(super) async fn serve_groups(
        &self,
        leavers: &mut Leavers,
        listed: Option<Vec<String>>,
        departing: &BTreeSet<InstanceId>,
        until: Time,
    ) -> bool {
        let is_searching =
            leavers.values().any(|leaver| !leaver.ledger.is_searched || leaver.ledger.remaining().count() > BELIEVED);
        let in_scope = match listed {
            None if is_searching => self.groups_in_scope(until).await.ok(),
            listed => listed.filter(|_| is_searching),
        };
        if let Some(groups) = in_scope.as_ref().map(BTreeSet::from_iter) {
            let entries = leavers.values_mut().flat_map(|leaver| &mut leaver.ledger.entries);
            for entry in entries.filter(|entry| !groups.contains(&entry.group)) {
                entry.state = TargetState::Gone;
            }
        }
        let digests: Vec<(&String, String)> =
            in_scope.iter().flatten().map(|group| (group, Targets::digest(group))).collect();
        let agenda = self.agenda(leavers, &digests);

        let shared = RefCell::new(&mut *leavers);
        let visits =
            agenda.iter().map(async |group| self.now() < until && self.visit(group, &shared, departing, until).await);
        let all_visited =
            futures::stream::iter(visits).buffer_unordered(WIDTH).fold(true, async |all, one| all && one).await;

        for ledger in leavers.values_mut().map(|leaver| &mut leaver.ledger).filter(|_| in_scope.is_some()) {
            if digests.iter().all(|(_, digest)| ledger.has_searched(digest)) {
                ledger.is_searched = true;
                ledger.searched.clear();
            }
        }
        self.time_draining(leavers, until).await;
        all_visited && is_searching == in_scope.is_some()
    }

    pub(super) async fn groups_in_scope(&self, until: Time) -> Answer<Vec<String>> {
        let (cloud, memory) = (self.env.cloud, &self.env.memory.tags);
        let page = async |token: Option<String>| {
            self.calls
                .paced(Service::Balancers, "list target groups", until, async || {
                    cloud.target_groups(token.clone()).await
                })
                .await
        };
        let mut groups = all_pages(page).await?;
        let wanted = &self.env.settings.load_balancers.tags;
        if !wanted.is_empty() {
            let unknown: Vec<String> =
                groups.iter().filter(|group| memory.read(group, |_| ()).is_none()).cloned().collect();
            for some in unknown.chunks(20) {
                let read = async || cloud.target_group_tags(some).await;
                for (group, tags) in
                    self.calls.paced(Service::Balancers, "read target groups' tags", until, read).await?
                {
                    memory.write(&group, self.now(), tags);
                }
            }
            groups.retain(|group| memory.read(group, |tags| has_all(tags, wanted)) == Some(true));
        }
        self.env.memory.has_seen_groups.set(!groups.is_empty());
        Ok(groups)
    }

    /// The groups to read: first those known to hold a leaver, then those that the most leavers wait for. Nodes that
    /// leave together mostly share their groups, so those that earlier leavers searched in vain come last.
    fn agenda(&self, leavers: &Leavers, in_scope: &[(&String, String)]) -> Vec<String> {
        let now = self.now();
        let mut ranks: BTreeMap<&String, (bool, usize)> = BTreeMap::new();
        for (id, leaver) in leavers {
            for (group, _) in in_scope.iter().filter(|(_, digest)| !leaver.ledger.has_searched(digest)) {
                let (holds_one, waiting) = ranks.entry(group).or_default();
                *holds_one =
                    *holds_one || self.env.memory.members.read(group, |members| members.contains(id)) == Some(true);
                *waiting += 1;
            }
            for entry in leaver.ledger.entries.iter().filter(|entry| entry.is_due(now)) {
                let is_owed = leaver.drain.may_deregister && entry.state == TargetState::Registered;
                if is_owed || leaver.is_watched {
                    ranks.entry(&entry.group).or_default().0 |= is_owed;
                }
            }
        }
        let ledgers = || leavers.values().map(|leaver| &leaver.ledger);
        let fruitful: BTreeSet<&String> = ledgers().flat_map(|it| &it.entries).map(|entry| &entry.group).collect();
        let barren: BTreeSet<&String> = in_scope
            .iter()
            .filter(|(group, digest)| !fruitful.contains(group) && ledgers().any(|it| it.has_searched(digest)))
            .map(|(group, _)| *group)
            .collect();
        let mut agenda: Vec<_> = ranks.into_iter().collect();
        agenda.sort_by_key(|(group, (holds_one, waiting))| Reverse((*holds_one, !barren.contains(group), *waiting)));
        agenda.into_iter().map(|(group, _)| group.clone()).collect()
    }

    async fn visit(
        &self,
        group: &str,
        leavers: &RefCell<&mut Leavers>,
        departing: &BTreeSet<InstanceId>,
        until: Time,
    ) -> bool {
        let read = async || self.env.cloud.targets(group).await;
        let seen = match self.calls.paced(Service::Balancers, "read a target group", until, read).await {
            Ok(seen) => seen,
            Err(error) if error.fault == Fault::Missing => Vec::new(),
            Err(_) => return false,
        };
        self.env.memory.members.write(group, self.now(), seen.iter().map(|it| it.target.instance.clone()).collect());
        let mut batches = vec![observe(&mut leavers.borrow_mut(), group, &seen, departing, self.now())];
        let mut is_complete = true;
        while let Some(mut targets) = batches.pop() {
            let write = async || self.env.cloud.deregister(group, &targets).await;
            let answer = if targets.is_empty() || self.env.settings.dry_run {
                Ok(())
            } else {
                self.calls.paced(Service::Balancers, "deregister targets", until, write).await
            };
            match answer {
                Ok(()) => self.note_deregistered(&mut leavers.borrow_mut(), group, &targets),
                // One target that ELB takes for invalid fails the call for all.
                Err(error) if error.fault == Fault::Rejected && targets.len() > 1 => {
                    batches.extend([targets.split_off(targets.len() / 2), targets]);
                }
                Err(_) => is_complete = false,
            }
        }
        is_complete
    }

    fn note_deregistered(&self, leavers: &mut Leavers, group: &str, targets: &[Target]) {
        let standing =
            if self.env.settings.dry_run { TargetState::Gone } else { TargetState::Deregistered(self.now()) };
        for target in targets {
            let Some(Leaver { ledger, deregistered, .. }) = leavers.get_mut(&target.instance) else { continue };
            for entry in ledger.in_group(group).filter(|entry| entry.port == target.port) {
                entry.state = standing;
                deregistered.push(entry.label());
            }
        }
    }

    /// Connection draining takes the group's delay, so until then there is no call to spend on it.
    async fn time_draining(&self, leavers: &mut Leavers, until: Time) {
        let watched = leavers.values().filter(|leaver| leaver.is_watched).flat_map(|leaver| &leaver.ledger.entries);
        let untimed = watched.filter(|entry| matches!(entry.state, TargetState::Deregistered(_)));
        let memory = &self.env.memory.delays;
        for group in untimed.map(|entry| entry.group.clone()).collect::<BTreeSet<_>>() {
            let read = async || self.env.cloud.deregistration_delay(&group).await;
            let delay = match memory.read(&group, |delay| *delay) {
                Some(delay) => delay,
                None if self.now() >= until => continue,
                None => match self.calls.paced(Service::Balancers, "read a target group's delay", until, read).await {
                    Ok(delay) => {
                        memory.write(&group, self.now(), delay);
                        delay
                    }
                    Err(error) if error.fault == Fault::Throttled => return,
                    // Without its delay, the group is polled.
                    Err(_) => std::time::Duration::ZERO,
                },
            };
            for leaver in leavers.values_mut() {
                leaver.ledger.learn_delay(&group, delay);
            }
        }
    }
}

/// Enters a group's targets in the ledgers, and returns those that may be deregistered now.
fn observe(
    leavers: &mut Leavers,
    group: &str,
    seen: &[TargetHealth],
    departing: &BTreeSet<InstanceId>,
    now: Time,
) -> Vec<Target> {
    let others_are_healthy =
        seen.iter().any(|it| it.health == Health::Healthy && !departing.contains(&it.target.instance));
    let mut ports: BTreeMap<&InstanceId, Vec<_>> = BTreeMap::new();
    for TargetHealth { target, health } in seen {
        ports.entry(&target.instance).or_default().push((target.port, *health));
    }
    let mut targets = Vec::new();
    for (id, Leaver { drain, ledger, recorded, .. }) in leavers {
        ledger.observe(group, ports.get(id).map_or(&[], Vec::as_slice), others_are_healthy, now);
        let is_recorded = |port| {
            let is_it = |it: &Entry| it.group == group && it.port == port && !it.foreign;
            recorded.as_ref().is_none_or(|ledger| ledger.entries.iter().any(is_it))
        };
        let registered = ledger.in_group(group).filter(|entry| entry.state == TargetState::Registered);
        let free_to_go = registered.filter(|entry| drain.may_deregister && is_recorded(entry.port));
        targets.extend(free_to_go.map(|entry| Target { instance: id.clone(), port: entry.port }));
    }
    targets
}
