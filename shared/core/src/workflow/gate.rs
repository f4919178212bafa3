//! Gates fail closed: a startup taint goes only when all its conditions were observed to hold.

use super::address::AddressState;
use crate::model::text::list;
use crate::model::time::{Time, human};
use crate::model::{Effect, Node, PodOwner, Taint, names};
use crate::plan::{Draft, Plan, View};
use crate::report::{Kind, Metric};
use crate::settings::{Condition, Gate};
use crate::stored::Holder;

pub struct Gates {
    pub shut: bool,
    /// Nothing but an address is lacking.
    pub only_for_address: bool,
}

/// A node is gated if it carries a gate's taint, or did.
pub fn note_carried(view: &View, draft: &mut Draft) {
    let arrival = &view.settings.arrival;
    draft.record.arrival.gates.retain(|key, _| arrival.is_gate(key));
    for key in arrival.gates.iter().map(|gate| &gate.taint) {
        if draft.has_taint(key) {
            draft.record.arrival.gates.entry(key.clone()).or_insert(false);
        } else if let Some(opened) = draft.record.arrival.gates.get_mut(key) {
            *opened = true;
        }
    }
}

pub fn plan(
    view: &View,
    plan: &mut Plan,
    draft: &mut Draft,
    address: &AddressState,
    has_pool_taints: bool,
    began: Time,
) -> Gates {
    let mut gates = Gates { shut: false, only_for_address: true };
    let Some(node) = view.node() else { return gates };
    shut_if_lost(view, draft);
    gates.shut = draft.record.arrival.lost.is_some();
    for gate in &view.settings.arrival.gates {
        if !draft.has_taint(&gate.taint) {
            continue;
        }
        // The taint counts too: a kubelet can destroy the record, but not that.
        if draft.record.departure.is_departing() || draft.taint(names::DISRUPTED, Effect::NoSchedule).is_some() {
            plan.note(Kind::Waiting, format!("gate {} stays shut while the node is departing", gate.taint));
            gates = Gates { shut: true, only_for_address: false };
            continue;
        }
        let unmet: Vec<&Condition> =
            gate.until.iter().filter(|it| holds(view, node, it, address) != Some(true)).collect();
        let mut lacking: Vec<String> = unmet.iter().map(ToString::to_string).collect();
        // Karpenter puts startup taints back until it has registered the node.
        lacking.extend(
            draft.has_taint(names::KARPENTER_UNREGISTERED).then(|| "Karpenter to register the node".to_owned()),
        );
        lacking.extend((!has_pool_taints).then(|| "its pool taints".to_owned()));
        // Whether the instance is on its way down is not on the Node until EC2 has been read.
        lacking.extend(view.instance().is_none().then(|| "EC2 to describe the instance".to_owned()));
        if lacking.is_empty() {
            open(view, plan, draft, gate, began);
            continue;
        }
        gates.shut = true;
        gates.only_for_address &= lacking.len() == unmet.len() && unmet.iter().all(|it| it.needs_address());
        let (key, lacking, timeout) = (&gate.taint, list(lacking), view.settings.arrival.timeout.0);
        plan.waiting(format_args!("{lacking}, to open gate {key}"));
        if view.now >= began + timeout {
            let message = format!("gate {key} stays shut after {}: it waits for {lacking}", human(timeout));
            plan.condition(Kind::GateTimeout, key, message);
        }
    }
    if !gates.shut {
        draft.record.arrival.regained = None;
    }
    gates
}

/// Gives `None` while a fact is missing.
fn holds(view: &View, node: &Node, condition: &Condition, address: &AddressState) -> Option<bool> {
    Some(match condition {
        Condition::ElasticIp => matches!(address, AddressState::Has(_)),
        Condition::NodeReportsAddress => matches!(address, AddressState::Has(ip) if node.external_ips.contains(ip)),
        Condition::NodeReady => node.readiness.ready,
        // One instance that EC2 does not know yet would fail the call for the whole batch.
        Condition::StatusChecks => view.instance()?.is_running() && view.status_checks_pass()?,
        Condition::DaemonSet { namespace, name } => view.pods()?.iter().any(|pod| {
            let is_its =
                pod.namespace == *namespace && matches!(&pod.owner, PodOwner::DaemonSet(owner) if owner == name);
            is_its && pod.ready && pod.deletion.is_none()
        }),
    })
}

fn open(view: &View, plan: &mut Plan, draft: &mut Draft, gate: &Gate, began: Time) {
    draft.remove_taints(&gate.taint);
    draft.record.arrival.gates.insert(gate.taint.clone(), true);
    plan.step(Kind::GateOpened, format!("opened gate {}: {}", gate.taint, list(&gate.until)))
        .time(Metric::TimeToOpenGate, view.now.since(began));
}

/// Shuts the address gates that the node came through. A pool member that came through none gets a taint of ours.
fn shut_if_lost(view: &View, draft: &mut Draft) {
    let record = &draft.record.arrival;
    let is_lost = record.lost.is_some();
    let address_gates = view.settings.arrival.gates.iter().filter(|gate| is_lost && gate.needs_address());
    let keys: Vec<&String> =
        address_gates.map(|gate| &gate.taint).filter(|key| record.gates.contains_key(*key)).collect();
    let stand_in = (is_lost && keys.is_empty()).then(|| Taint::new(names::NO_ADDRESS, "", Effect::NoSchedule).into());
    draft.keep(Holder::Gate, stand_in.as_slice());
    for key in keys {
        draft.add_taint(Taint::new(key, "", Effect::NoSchedule));
    }
}
