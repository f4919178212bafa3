//! Gives a pool member its Elastic IP, and notices when a node loses one.

use std::time::Duration;

use crate::model::digest;
use crate::model::names;
use crate::model::text::list;
use crate::model::time::{Time, seconds};
use crate::model::{Address, Effect, Instance, Lifecycle, Pod};
use crate::plan::draft::Draft;
use crate::plan::facts::Tried;
use crate::plan::subject::Place;
use crate::plan::{Action, Context, POLL};
use crate::report::Kind;
use crate::settings::AddressPool;
use crate::stored::Reason;

/// An instance this young runs no workload yet, so its address need not wait for the search for its Node.
const NEWBORN: Duration = seconds(60);
/// Longer than a pass lives and than EC2's reads lag.
const CLAIM_LIFE: Duration = seconds(60);
/// For this long after an association, a read that lacks it is taken to be stale.
const READ_LAG: Duration = seconds(2);

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Holding {
    /// No gate and no pool cares.
    Irrelevant,
    Unknown,
    /// One that counts: the pool's, if the instance has a pool.
    Has(String),
    /// It may get one at any moment.
    Awaited,
    PoolEmpty,
    /// We will not give it one.
    Withheld,
}

impl Holding {
    pub fn may_yet_change(&self) -> bool {
        matches!(self, Self::Awaited | Self::PoolEmpty)
    }

    pub fn is_pending(&self) -> bool {
        self.may_yet_change() || *self == Self::Unknown
    }
}

/// It departs for a reason that a new address would not end.
pub fn is_leaving(draft: &Draft<'_>) -> bool {
    draft.record.departure.closing_reasons().any(|reason| reason != Reason::AddressLost)
}

/// EC2 says, in this pass, that the instance holds no address that counts.
pub fn is_seen_without(cx: &mut Context<'_>) -> bool {
    let (Some(instance), Some(addresses)) = (cx.instance(), cx.addresses()) else { return false };
    let pool = cx.settings.arrival.pool_of(instance);
    !addresses.iter().any(|it| it.instance.as_ref() == Some(&instance.id) && pool.is_none_or(|pool| pool.has(it)))
}

pub fn plan(cx: &mut Context<'_>, draft: &mut Draft<'_>) -> Holding {
    let arrival = &cx.settings.arrival;
    let is_gated =
        arrival.gates.iter().any(|gate| gate.needs_address() && draft.record.arrival.gates.contains_key(&gate.taint));
    if !is_gated && arrival.address_pools.is_empty() {
        return forget(draft);
    }
    let Some(instance) = cx.instance() else { return Holding::Unknown };
    let pool = arrival.pool_of(instance);
    if !is_gated && pool.is_none() {
        return forget(draft);
    }
    if is_leaving(draft) {
        return Holding::Unknown;
    }
    if !instance.is_running() {
        return Holding::Awaited;
    }
    let Some(addresses) = cx.addresses() else { return Holding::Unknown };
    let held: Vec<&Address> =
        addresses.iter().filter(|address| address.instance.as_ref() == Some(&instance.id)).collect();
    let good = held
        .iter()
        .filter(|address| pool.is_none_or(|pool| pool.has(address)))
        .min_by_key(|address| &address.ip)
        .copied();
    if is_outdated(cx, draft, good) {
        cx.waiting("EC2 to confirm a change of address");
        cx.again_in(POLL);
        return Holding::Unknown;
    }
    let good = good.map(|address| &address.ip);
    draft.set_label(names::ADDRESS, Some(good.map_or(names::NO_ADDRESS_VALUE, String::as_str)));
    let record = &mut draft.record.arrival;
    if let Some(ip) = good {
        if record.lost.is_some() || record.address.as_ref() != Some(ip) {
            record.gained = Some(cx.now);
        }
        record.regained = record.lost.map(|_| cx.now).or(record.regained);
        (record.address, record.lost, record.claim) = (Some(ip.clone()), None, None);
        return Holding::Has(ip.clone());
    }
    if let Some(ip) = &record.address {
        let lost = *record.lost.get_or_insert(cx.now);
        cx.condition(Kind::AddressLost, &lost.to_string(), format!("lost its address {ip}: shut until it has another"));
    }
    match pool {
        None => Holding::Withheld,
        Some(pool) if held.is_empty() => assign(cx, draft, instance, pool, addresses),
        Some(pool) => {
            let ips = list(held.iter().map(|address| &address.ip));
            cx.condition(Kind::ForeignAddress, &ips, format!("holds {ips}, which is not of pool {pool}, and keeps it"));
            Holding::Withheld
        }
    }
}

/// The addresses contradict what another pass has recorded, and may have been read before it did. To believe them
/// would raise a false alarm, or open the gate of a node that has just lost its address.
fn is_outdated(cx: &Context<'_>, draft: &Draft<'_>, held: Option<&Address>) -> bool {
    let record = &draft.record.arrival;
    let is_later = |change: Time, lag| change <= cx.now && cx.round.began < change + lag;
    match (held, record.lost) {
        (None, None) => record.gained.is_some_and(|gained| is_later(gained, READ_LAG)),
        (Some(address), Some(lost)) => {
            let interface = address.interface.clone().unwrap_or_default();
            let is_our_doing = cx.outcome(&Action::Associate { address: address.clone(), interface }) == Tried::Done;
            is_later(lost, Duration::ZERO) && !is_our_doing
        }
        (Some(_), None) | (None, Some(_)) => false,
    }
}

fn forget(draft: &mut Draft<'_>) -> Holding {
    draft.set_label(names::ADDRESS, None);
    let record = &mut draft.record.arrival;
    (record.address, record.gained, record.lost, record.claim) = (None, None, None, None);
    Holding::Irrelevant
}

fn assign(
    cx: &mut Context<'_>,
    draft: &mut Draft<'_>,
    instance: &Instance,
    pool: &AddressPool,
    addresses: &[Address],
) -> Holding {
    match is_eligible(cx, draft, instance) {
        None => return Holding::Awaited,
        Some(false) => return Holding::Withheld,
        Some(true) => {}
    }
    // EC2 cannot associate on condition that the interface has no address, so a second choice would replace the first.
    // Hence each instance ranks the addresses in an order of its own, and always takes its best that reads as free.
    // The claim covers an address that comes free between two passes' reads. The address that it had comes next:
    // the loss may be only a stale read.
    let claim = draft.record.arrival.claim.take().filter(|(_, at)| cx.now < *at + CLAIM_LIFE);
    let is_claimed =
        |address: &Address| claim.as_ref().is_some_and(|(allocation, _)| *allocation == address.allocation);
    let free = addresses.iter().filter(|address| pool.has(address) && address.is_free());
    let Some(address) = free.max_by_key(|address| {
        let was_its = draft.record.arrival.address.as_ref() == Some(&address.ip);
        (is_claimed(address), was_its, digest::of(&[instance.id.as_str(), &address.allocation]))
    }) else {
        cx.condition(Kind::PoolEmpty, "", format!("pool {pool} has no free address: the node takes the next one"));
        return Holding::PoolEmpty;
    };
    draft.record.arrival.claim = if is_claimed(address) { claim } else { Some((address.allocation.clone(), cx.now)) };
    cx.waiting(format_args!("an address of pool {pool}"));
    if let Some(interface) = instance.primary_interface.clone() {
        cx.act(Action::Associate { address: address.clone(), interface });
    }
    Holding::Awaited
}

/// `None` while that cannot be told.
fn is_eligible(cx: &mut Context<'_>, draft: &Draft<'_>, instance: &Instance) -> Option<bool> {
    if !cx.may_touch(instance, "it gets no address")
        || cx.notice(|cause| cause.hook().is_some_and(|hook| hook.warm)).is_some()
    {
        return Some(false);
    }
    let is_newborn = cx.now < instance.launched + NEWBORN;
    if instance.group().is_some() {
        match cx.lifecycle()? {
            Some(Lifecycle::Warm | Lifecycle::WarmWait) => return Some(false),
            // Auto Scaling's reads lag, and an address given to a warm instance would stay with it.
            None if is_newborn => return None,
            _ => {}
        }
    }
    // The connections of a node that lost its address are cut already.
    if draft.record.arrival.lost.is_some() || cx.settings.arrival.adopt_running {
        return Some(true);
    }
    match cx.subject.place {
        Place::Absent => Some(true),
        Place::Unknown => is_newborn.then_some(true),
        Place::Node(_) => {
            let has_workloads = cx.pods()?.iter().any(|pod| pod.is_movable() && !came_through_gate(cx, draft, pod));
            if has_workloads {
                let message =
                    "runs workloads, whose connections a new address would cut: drain it, or set adopt_running";
                cx.condition(Kind::AddressWithheld, "", message);
            }
            Some(!has_workloads)
        }
    }
}

/// The pod tolerates a gate that has yet to open for an address. If it counted, that gate would never open.
fn came_through_gate(cx: &Context<'_>, draft: &Draft<'_>, pod: &Pod) -> bool {
    let gates = cx.settings.arrival.gates.iter().filter(|gate| gate.needs_address());
    gates
        .filter(|gate| draft.record.arrival.gates.get(&gate.taint) == Some(&false))
        .flat_map(|gate| [Effect::NoSchedule, Effect::NoExecute].map(|effect| draft.taint(&gate.taint, effect)))
        .flatten()
        .any(|taint| pod.tolerates(taint))
}
