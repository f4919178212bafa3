//! The load-balancer step. No call maps an instance to its target groups, so every group must be read, under a rate
//! limit that the whole account shares. The step therefore serves every marked Node at once, not only its own batch.

mod groups;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::calls::{Service, together};
use super::save::Saved;
use super::turn::Claim;
use super::{Case, Pass};
use crate::model::InstanceId;
use crate::model::names;
use crate::model::selector::Selector;
use crate::model::text::list;
use crate::model::time::{Time, seconds};
use crate::plan::facts::Need;
use crate::plan::subject::{Subject, spared};
use crate::plan::{Plan, Want};
use crate::ports::Freshness;
use crate::report::{Kind, Report};
use crate::stored::notice::Cause;
use crate::stored::{Departure, Drain, Targets};
use crate::workflow::{first_eviction_due, is_still_draining};

/// The most that one step spends on ELB. What is left goes on in the next, from the Nodes' ledgers.
const SLICE: Duration = seconds(8);
/// What a step gets even when a pod's eviction is due, so that its targets still have their chance to go first.
const SHORTEST_SLICE: Duration = seconds(2);
/// Kept back from the pass's time, to record the result and evict.
const RESERVE: Duration = seconds(2);
const RESERVE_PER_NODE: Duration = Duration::from_millis(4);
const FRESH: Duration = seconds(2);
const SAVE_ATTEMPTS: usize = 4;

/// A departing instance, as the step sees it.
struct Leaver {
    /// As it was recorded before this step.
    drain: Drain,
    ledger: Targets,
    /// A target must be in this ledger before it goes, so that it can be registered again. `None` if the instance
    /// never comes back.
    recorded: Option<Targets>,
    /// A plan of this pass waits for its connections to drain.
    is_watched: bool,
    deregistered: Vec<String>,
}

type Leavers = BTreeMap<InstanceId, Leaver>;

impl Pass<'_> {
    /// Returns whether all that was to be done is done.
    pub(super) async fn serve_balancers(&mut self, cases: &mut [Case]) -> bool {
        self.env.memory.expire(self.now());
        let listed = self.groups_if_perhaps_none(cases).await;
        // Where all targets are pods, there is no search to share, and so no turn to wait for.
        let is_shared = listed.as_ref().is_none_or(|groups| !groups.is_empty());
        let turn_ends = self.env.deadline.min(self.now() + SLICE + RESERVE * 2);
        let claim = if is_shared { self.claim_turn(turn_ends).await } else { Claim::Unavailable };
        if matches!(claim, Claim::Taken) {
            return false;
        }
        self.has_had_turn = true;
        self.facts.registered.clear();
        let mut others = if is_shared { self.other_marked_nodes(cases).await } else { Vec::new() };
        // Deregistration is not conditional, so it rests on no old read: the instance may have been started since.
        let may_return = |departure: &Departure| departure.drain.is_some() && !departure.terminates();
        let own = cases.iter().filter(|case| may_return(&case.plan.record.departure)).map(|case| &case.subject);
        let is_old =
            |id: &&InstanceId| self.facts.instances_read.get(id).is_none_or(|read| self.now().since(*read) > FRESH);
        let unread = own.chain(&others).map(|subject| &subject.instance).filter(is_old);
        self.read(unread.cloned().map(Need::Instance).collect()).await;

        let own = cases.iter().map(|case| (&case.subject, case.plan.balancers != Want::Nothing));
        let (mut leavers, mut departing) = (Leavers::new(), BTreeSet::new());
        for (subject, is_watched) in own.chain(others.iter().map(|other| (other, false))) {
            let departure = subject.draft().record.departure;
            let Some(drain) = departure.drain.clone().filter(|drain| drain.returning.is_none()) else { continue };
            departing.insert(subject.instance.clone());
            // A write to AWS needs our tag, and a warning about an earlier run of the instance is void.
            let is_due = self.facts.instance(&subject.instance).is_some_and(|instance| {
                instance.belongs_to(&self.env.settings.cluster) && is_still_draining(&departure, instance, self.now())
            });
            let is_served = match subject.node() {
                Some(node) => spared(node, self.env.settings).is_none() && !subject.awaits_exclusion(&drain),
                // The ledger is then in a notice, and one that only asks for a look may expire before it is used.
                None => subject.notices.iter().any(|notice| notice.cause != Cause::Check),
            };
            if is_due && is_served && subject.speaks_for_instance() && (is_watched || drain.is_deregistering()) {
                let must_record = !departure.terminates() && !self.env.settings.dry_run;
                let recorded =
                    must_record.then(|| subject.durable_record().departure.drain.unwrap_or_default().targets);
                let ledger = drain.targets.clone();
                leavers.insert(
                    subject.instance.clone(),
                    Leaver { drain, ledger, recorded, is_watched, deregistered: Vec::new() },
                );
            }
        }
        let until = self.end_of_slice(cases, leavers.len());
        let is_complete = self.serve_groups(&mut leavers, listed, &departing, until).await;

        let own = cases.iter_mut().filter_map(|case| {
            let leaver = leavers.get(&case.subject.instance).filter(|_| case.subject.speaks_for_instance())?;
            case.is_settled = false;
            Some((&mut case.subject, leaver))
        });
        let all =
            own.chain(others.iter_mut().filter_map(|other| leavers.get(&other.instance).map(|leaver| (other, leaver))));
        let reports = together(all.map(|(subject, leaver)| self.record(subject, leaver))).await;
        for (instance, report) in reports.into_iter().flatten() {
            match cases.iter_mut().find(|case| case.subject.instance == instance) {
                Some(case) => case.reports.push(report),
                None => self.outcome.reports.push(report),
            }
        }
        self.end_turn(claim).await;
        is_complete
    }

    /// The groups to search, unless this process knows that there are some. Only a crowd has much to gain by it.
    async fn groups_if_perhaps_none(&self, cases: &[Case]) -> Option<Vec<String>> {
        let searches =
            |case: &Case| case.plan.record.departure.drain.as_ref().is_some_and(|it| !it.targets.is_searched);
        if !self.is_crowded || !cases.iter().any(searches) || self.env.memory.has_seen_groups.get() {
            return None;
        }
        self.groups_in_scope(self.now() + SHORTEST_SLICE).await.ok()
    }

    /// Evictions follow the step, so a throttled ELB must not keep it going past a pod's last moment.
    fn end_of_slice(&self, cases: &[Case], leavers: usize) -> Time {
        let now = self.now();
        let reserve = RESERVE + RESERVE_PER_NODE * u32::try_from(leavers).unwrap_or(0);
        // However many Nodes there are to write, half of the time is ELB's.
        let left = self.env.deadline.since(now);
        let end = now + SLICE.min(left.saturating_sub(reserve).max(left / 2));
        let evictions = cases.iter().filter_map(|case| {
            let pods = self.facts.pods_on(&case.subject.node()?.name)?.known()?;
            first_eviction_due(&case.plan.record.departure, pods)
        });
        evictions.map(|due| due.max(now + SHORTEST_SLICE)).fold(end, Time::min)
    }

    async fn other_marked_nodes(&self, cases: &[Case]) -> Vec<Subject> {
        let selector = Selector::one(names::DEREGISTERING, Vec::new(), false);
        let page = async |token| self.env.cluster.nodes(&selector, Freshness::Consistent, token).await;
        let marked = self.calls.list(Service::Cluster, "list the marked Nodes", page).await.unwrap_or_default();
        let mut seen: BTreeSet<InstanceId> = cases.iter().map(|case| case.subject.instance.clone()).collect();
        let unseen = marked
            .into_iter()
            .filter_map(|node| Some((node.instance.clone().filter(|id| seen.insert(id.clone()))?, node)));
        unseen.flat_map(|(id, node)| Subject::new(id, Vec::new()).at(vec![node])).collect()
    }

    /// Writes the leaver's ledger to its Node.
    async fn record(&self, subject: &mut Subject, leaver: &Leaver) -> Option<(InstanceId, Report)> {
        for _ in 0..SAVE_ATTEMPTS * usize::from(leaver.ledger != leaver.drain.targets) {
            let mut draft = subject.draft();
            match &mut draft.record.departure.drain {
                Some(drain) if drain.marked == leaver.drain.marked && drain.returning.is_none() => {
                    let meanwhile = std::mem::replace(&mut drain.targets, leaver.ledger.clone());
                    drain.targets.absorb(&meanwhile);
                }
                _ if leaver.deregistered.is_empty() => break,
                // The departure was called off while we deregistered. The targets are owed all the same.
                other => {
                    let drain =
                        other.get_or_insert_with(|| Drain { returning: Some(self.now()), ..leaver.drain.clone() });
                    drain.targets.remember(&leaver.ledger);
                    drain.may_deregister |= drain.returning.is_some();
                }
            }
            let (patch, record) = draft.finish();
            let plan = Plan { patch, record, ..Plan::default() };
            if self.save(subject, &plan, &mut Vec::new()).await != Saved::Conflict {
                break;
            }
            // A Node that could not be read again must not pass for one whose departure was called off.
            if subject.node().is_none() {
                subject.carried = Some(plan.record);
                break;
            }
        }
        let report = match &leaver.deregistered[..] {
            [] => return None,
            all if self.env.settings.dry_run => {
                Report::new(Kind::WouldWrite, format!("would deregister from {}", all.join(", ")))
            }
            all => Report::new(Kind::Deregistered, format!("deregistered from {}", list(all))).news(),
        };
        Some((subject.instance.clone(), subject.sign(report)))
    }
}
