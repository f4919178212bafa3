//! The planner of the load-balancer step, which serves all departing instances at once.
//!
//! No call maps an instance to its target groups, so every group must be read, under a rate limit that the whole
//! account shares. This planner says which groups to read first ([`order`]), takes in what each holds and decides which
//! targets are deregistered ([`visit`]), and follows them until they have drained ([`watch`]). The pass makes the calls.
//! The IP targets of pods that stay go with the instance's own ([`addresses`]).

mod addresses;
mod groups;
mod order;
mod visit;
mod watch;

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::time::Duration;

pub use groups::Groups;
pub use order::{Visit, unlikely_groups_due};

use super::causes::is_still_draining;
use super::owed;
use super::targets::awaits_label;
pub use super::timing::first_eviction_due;
use crate::model::time::{Time, seconds};
use crate::model::{InstanceId, Target, TargetId};
use crate::plan::{Action, Place, Plan, Round, Subject, Want};
use crate::report::Report;
use crate::stored::notice::Cause;
use crate::stored::{Drain, OwedTargets, Record, Targets};
use crate::workflow::spared;

/// Deregistration is not conditional, so it rests on no older read of EC2: the instance may have been started since.
pub const FRESH: Duration = seconds(2);

/// An instance that the step serves.
struct Departing {
    /// The drain as it was recorded before this step.
    drain: Drain,
    targets: Targets,
    node: Option<String>,
    /// The addresses that this step has found to be the node's, each with the group in which it may be deregistered.
    confirmed: BTreeSet<(String, IpAddr)>,
    vpc: Option<String>,
    scaling_group: Option<String>,
    /// A target must be among these, as registered, before it goes. A return then knows that it may yet leave, and
    /// registers it once more. This is `None` if the instance never comes back.
    recorded: Option<Targets>,
    /// A plan of this pass waits for its connections to drain.
    is_watched: bool,
    /// A deregistration was sent. Even one that failed may have taken effect.
    has_tried: bool,
    deregistered: Vec<Action>,
}

/// For each group that a pass has read, the departing instances' targets that it has left registered.
pub type Left = BTreeMap<String, Vec<Target>>;

#[derive(Default)]
pub struct Search {
    served: BTreeMap<InstanceId, Departing>,
    /// Every departing instance, whether or not it is served, and its addresses. None counts as a healthy neighbour.
    departing: BTreeSet<TargetId>,
    /// An earlier step of the pass may have begun this.
    pub left: Left,
    /// The groups that this step has set out to visit.
    visited: BTreeSet<String>,
    /// The groups at which this step could not find out whether targets still drain.
    unwatchable: BTreeSet<String>,
    is_rehearsed: bool,
}

/// Whether the instance has a drain, and could be started again after it. A repair that is under way may restart even
/// one that was to be terminated.
pub fn may_return(record: &Record) -> bool {
    record.departure.drain.is_some() && (!record.departure.terminates() || record.repair_run().is_some())
}

impl Search {
    /// Serves the subject too, if it has a drain that is ours to go on with.
    pub fn add(&mut self, round: Round, subject: &Subject, want: Want) {
        let is_watched = want >= Want::Look;
        let record = subject.draft().record;
        let (departure, settings) = (&record.departure, round.settings);
        let Some(drain) = departure.drain.clone().filter(|drain| drain.returning.is_none()) else { return };
        self.departing.extend(drain.targets.ids(&subject.instance));
        // A write to AWS needs our tag, and a warning about an earlier run of the instance is void.
        let Some(instance) = round.facts.instance(&subject.instance) else { return };
        let is_due = instance.belongs_to(&settings.cluster) && is_still_draining(departure, instance, round.now);
        let is_ours = match subject.node() {
            Some(node) => spared(node, settings).is_none() && !awaits_label(subject, &drain),
            // The targets are then kept in a notice, and one that only asks for a look may expire before they are used.
            None => subject.notices.iter().any(|notice| notice.cause != Cause::Check),
        };
        if is_due && is_ours && subject.speaks_for_instance() && (is_watched || drain.is_deregistering()) {
            let must_record = may_return(&record) && !settings.dry_run;
            let recorded = must_record.then(|| subject.durable_record().departure.drain.unwrap_or_default().targets);
            let mut targets = drain.targets.clone();
            targets.take_for_gone(|entry| !settings.load_balancers.reach(&entry.group));
            if matches!(subject.place, Place::Absent) {
                addresses::do_without(&mut targets);
            }
            let it = Departing {
                targets,
                node: subject.node().map(|node| node.name.clone()),
                confirmed: BTreeSet::new(),
                drain,
                vpc: instance.vpc.clone(),
                scaling_group: instance.group().map(str::to_owned),
                recorded,
                is_watched,
                has_tried: false,
                deregistered: vec![],
            };
            self.served.insert(subject.instance.clone(), it);
        }
    }

    pub fn instances(&self) -> usize {
        self.served.len()
    }

    pub fn serves(&self, subject: &Subject) -> bool {
        self.served.contains_key(&subject.instance) && subject.speaks_for_instance()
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

    /// Adds the subject's targets to the copies that our Lease keeps, if its instance may come back.
    pub fn copy_owed(&self, subject: &Subject, copies: &mut OwedTargets, now: Time) {
        if let Some(it) = self.served.get(&subject.instance).filter(|it| it.recorded.is_some()) {
            let drain =
                Drain { targets: it.targets.clone(), may_deregister: it.drain.may_deregister, ..Drain::default() };
            owed::copy(copies, &subject.instance, subject.node(), drain, now);
        }
    }

    pub fn report(&self, subject: &Subject) -> Option<Report> {
        Action::report(&self.served.get(&subject.instance)?.deregistered, self.is_rehearsed)
    }
}
