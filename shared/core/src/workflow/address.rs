//! Gives a pool member its Elastic IP, and notices when a node loses one.

use std::time::Duration;

use super::scope;
use crate::model::text::list;
use crate::model::time::{Time, seconds};
use crate::model::{Address, Effect, Instance, InstanceId, Lifecycle, Node, Pod, digest, names};
use crate::plan::{Action, Draft, POLL, Place, Plan, View};
use crate::report::Kind;
use crate::settings::AddressPool;
use crate::stored::Reason;
use crate::stored::message::AddressChange;
use crate::stored::notice::{Cause, Notice};

/// An instance this young runs no workload yet, so its address need not wait for the search for its Node.
const JUST_LAUNCHED: Duration = seconds(60);
/// How long a claim on an address lasts. That is longer than a pass lives, and than EC2's reads lag.
const CLAIM_LIFE: Duration = seconds(60);
/// For this long after an association, a read that lacks it is taken to be stale.
const READ_LAG: Duration = seconds(2);

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum AddressState {
    /// No gate and no pool cares.
    Irrelevant,
    Unknown,
    /// The instance has an address that counts, which is one of its pool's if it has a pool.
    Has(String),
    /// The instance may get an address at any moment.
    Awaited,
    PoolEmpty,
    /// We will not give the instance an address.
    Withheld,
}

impl AddressState {
    pub fn may_yet_change(&self) -> bool {
        matches!(self, Self::Awaited | Self::PoolEmpty)
    }

    pub fn is_pending(&self) -> bool {
        self.may_yet_change() || *self == Self::Unknown
    }
}

/// Whether the node departs for a reason that a new address would not end.
pub fn is_leaving(draft: &Draft) -> bool {
    draft.record.departure.closing_reasons().any(|reason| *reason != Reason::AddressLost)
}

/// Whether EC2 says, in this pass, that the instance holds no address that counts.
pub fn is_seen_without(view: &View) -> bool {
    let (Some(instance), Some(addresses)) = (view.instance(), view.addresses()) else { return false };
    let pool = view.settings.arrival.pool_of(instance);
    !addresses.iter().any(|it| it.instance.as_ref() == Some(&instance.id) && pool.is_none_or(|pool| pool.has(it)))
}

pub fn plan(view: &View, plan: &mut Plan, draft: &mut Draft) -> AddressState {
    let arrival = &view.settings.arrival;
    let is_gated =
        arrival.gates.iter().any(|gate| gate.needs_address() && draft.record.arrival.gates.contains_key(&gate.taint));
    if !is_gated && arrival.address_pools.is_empty() {
        return forget(draft);
    }
    let Some(instance) = view.instance() else { return AddressState::Unknown };
    let pool = arrival.pool_of(instance);
    if !is_gated && pool.is_none() {
        return forget(draft);
    }
    if is_leaving(draft) {
        return AddressState::Unknown;
    }
    if !instance.is_running() {
        return AddressState::Awaited;
    }
    let Some(addresses) = view.addresses() else { return AddressState::Unknown };
    let held: Vec<&Address> =
        addresses.iter().filter(|address| address.instance.as_ref() == Some(&instance.id)).collect();
    let good = held
        .iter()
        .filter(|address| pool.is_none_or(|pool| pool.has(address)))
        .min_by_key(|address| &address.ip)
        .copied();
    if is_outdated(view, draft, good) {
        plan.waiting("EC2 to confirm a change of address");
        plan.again_in(POLL);
        return AddressState::Unknown;
    }
    let good = good.map(|address| &address.ip);
    draft.set_label(names::ADDRESS, Some(good.map_or(names::NO_ADDRESS_VALUE, String::as_str)));
    let record = &mut draft.record.arrival;
    if let Some(ip) = good {
        if record.lost.is_some() || record.address.as_ref() != Some(ip) {
            record.gained = Some(view.now);
        }
        record.regained = record.lost.map(|_| view.now).or(record.regained);
        (record.address, record.lost, record.claim) = (Some(ip.clone()), None, None);
        return AddressState::Has(ip.clone());
    }
    if let Some(ip) = &record.address {
        let lost = *record.lost.get_or_insert(view.now);
        plan.condition(
            Kind::AddressLost,
            &lost.to_string(),
            format!("lost its address {ip}: shut until it has another"),
        );
    }
    match pool {
        None => AddressState::Withheld,
        Some(pool) if held.is_empty() => assign(view, plan, draft, instance, pool, addresses),
        Some(pool) => {
            let ips = list(held.iter().map(|address| &address.ip));
            plan.condition(
                Kind::ForeignAddress,
                &ips,
                format!("holds {ips}, which is not of pool {pool}, and keeps it"),
            );
            AddressState::Withheld
        }
    }
}

/// The addresses contradict what another pass has recorded, and may have been read before it did. To believe them
/// would raise a false alarm, or open the gate of a node that has just lost its address.
fn is_outdated(view: &View, draft: &Draft, held: Option<&Address>) -> bool {
    let record = &draft.record.arrival;
    let is_later = |change: Time, lag| change <= view.now && view.round.began < change + lag;
    match (held, record.lost) {
        (None, None) => record.gained.is_some_and(|gained| is_later(gained, READ_LAG)),
        (Some(address), Some(lost)) => {
            let interface = address.interface.clone().unwrap_or_default();
            let is_our_doing = view.outcome(&Action::Associate(address.clone(), interface)).has_worked();
            is_later(lost, Duration::ZERO) && !is_our_doing
        }
        (Some(_), None) | (None, Some(_)) => false,
    }
}

fn forget(draft: &mut Draft) -> AddressState {
    draft.set_label(names::ADDRESS, None);
    let record = &mut draft.record.arrival;
    (record.address, record.gained, record.lost, record.claim) = (None, None, None, None);
    AddressState::Irrelevant
}

fn assign(
    view: &View,
    plan: &mut Plan,
    draft: &mut Draft,
    instance: &Instance,
    pool: &AddressPool,
    addresses: &[Address],
) -> AddressState {
    match vet(view, plan, draft, instance) {
        None => return AddressState::Awaited,
        Some(false) => return AddressState::Withheld,
        Some(true) => {}
    }
    // EC2 cannot associate on condition that the interface has no address, so a second choice would replace the first.
    // Hence each instance ranks the addresses in an order of its own, and always takes its best that reads as free.
    // The claim covers an address that comes free between two passes' reads. The address that it had comes next:
    // the loss may be only a stale read.
    let claim = draft.record.arrival.claim.take().filter(|(_, at)| view.now < *at + CLAIM_LIFE);
    let is_claimed =
        |address: &Address| claim.as_ref().is_some_and(|(allocation, _)| *allocation == address.allocation);
    let free = addresses.iter().filter(|address| pool.has(address) && address.is_free());
    let Some(address) = free.max_by_key(|address| {
        let was_its = draft.record.arrival.address.as_ref() == Some(&address.ip);
        (is_claimed(address), was_its, digest::of(&[instance.id.as_str(), &address.allocation]))
    }) else {
        plan.condition(Kind::PoolEmpty, "", format!("pool {pool} has no free address: the node takes the next one"));
        return AddressState::PoolEmpty;
    };
    draft.record.arrival.claim = if is_claimed(address) { claim } else { Some((address.allocation.clone(), view.now)) };
    plan.waiting(format_args!("an address of pool {pool}"));
    if let Some(interface) = instance.primary_interface.clone() {
        plan.act(view, Action::Associate(address.clone(), interface));
    }
    AddressState::Awaited
}

/// Returns whether the instance may be given an address, or `None` while that cannot be told. A refusal is reported.
fn vet(view: &View, plan: &mut Plan, draft: &Draft, instance: &Instance) -> Option<bool> {
    if !scope::require_tag(view, plan, instance, "it gets no address") || view.notice(Cause::is_warm_hook).is_some() {
        return Some(false);
    }
    let is_just_launched = view.now < instance.launched + JUST_LAUNCHED;
    if instance.group().is_some() {
        match view.lifecycle()? {
            Some(Lifecycle::Warm | Lifecycle::WarmWait) => return Some(false),
            // Auto Scaling's reads lag, and an address given to a warm instance would stay with it.
            None if is_just_launched => return None,
            _ => {}
        }
    }
    // The connections of a node that lost its address are cut already.
    if draft.record.arrival.lost.is_some() || view.settings.arrival.adopt_running {
        return Some(true);
    }
    match view.subject.place {
        Place::Absent => Some(true),
        Place::Unknown => is_just_launched.then_some(true),
        Place::Node(_) => {
            let has_workloads = view.pods()?.iter().any(|pod| pod.is_movable() && !came_through_gate(view, draft, pod));
            if has_workloads {
                let message =
                    "runs workloads, whose connections a new address would cut: drain it, or set adopt_running";
                plan.condition(Kind::AddressWithheld, "", message);
            }
            Some(!has_workloads)
        }
    }
}

/// The pod tolerates a gate that has yet to open for an address. If it counted, that gate would never open.
fn came_through_gate(view: &View, draft: &Draft, pod: &Pod) -> bool {
    let gates = view.settings.arrival.gates.iter().filter(|gate| gate.needs_address());
    gates
        .filter(|gate| draft.record.arrival.gates.get(&gate.taint) == Some(&false))
        .flat_map(|gate| [Effect::NoSchedule, Effect::NoExecute].map(|effect| draft.taint(&gate.taint, effect)))
        .flatten()
        .any(|taint| pod.tolerates(taint))
}

/// Turns "some Elastic IP moved" into notices for the nodes that it may concern. `watched` have our address label.
pub fn concerned(changes: &[AddressChange], addresses: &[Address], watched: &[Node], now: Time) -> Vec<Notice> {
    let check = |instance: &InstanceId| Notice::until_next_sweep(instance.clone(), Cause::Check, now);
    let is_named = |it: &&Address| it.interface.is_some() && changes.iter().any(|to| to.interface == it.interface);
    let gained = addresses.iter().filter(is_named).filter_map(|address| address.instance.as_ref());
    let mut notices: Vec<Notice> = gained.map(check).collect();
    for node in watched {
        let (Some(id), Some(label)) = (&node.instance, node.labels.get(names::ADDRESS)) else { continue };
        if !addresses.iter().any(|address| address.ip == *label && address.instance.as_ref() == Some(id)) {
            let notice = notices.push_mut(check(id));
            notice.progress.nodes = vec![node.name.clone()];
            // A node that was waiting already is being looked at. One more chain for each event would multiply.
            if label == names::NO_ADDRESS_VALUE {
                notice.expires = now;
            }
        }
    }
    notices
}
