//! Frees the volumes of a terminated instance.
//!
//! The fence works only while the Node exists, and the cloud controller deletes it within 5 s of its being not Ready.
//! Kubernetes then holds each volume for six minutes more. So the pods are removed at once, and a finalizer keeps the
//! Node until its volumes are detached.

use std::time::Duration;

use super::taint;
use crate::model::text::list;
use crate::model::time::{minutes, seconds};
use crate::model::{InstanceState, Node, names};
use crate::plan::{Action, Draft, POLL, Plan, Role, Tried, View};
use crate::ports::Refusal;
use crate::report::Kind;
use crate::stored::notice::Cause;
use crate::stored::{Finalizer, RepairStep};
use crate::workflow::volumes;

/// The longest time that the finalizer waits for an instance to terminate.
const SHUTDOWN_LIMIT: Duration = minutes(10);
/// The longest time for which pods and volumes are looked after once it has.
const CLEARING_LIMIT: Duration = minutes(2);
/// The fence makes pods terminate a moment after its patch.
const QUICK_POLL: Duration = seconds(1);
const QUICK_FOR: Duration = seconds(10);

/// Puts the finalizer on a Node that has volumes and whose instance is terminating, and takes it off again.
pub fn hold_node(view: &View, plan: &mut Plan, draft: &mut Draft, node: &Node) {
    let was_held = node.finalizers.iter().any(|name| name == names::FINALIZER);
    let mut finalizer = term(view, draft, node);
    if let Some(term) = finalizer.as_mut().filter(|term| view.now < term.until) {
        let is_restored = view.notice(|cause| *cause == Cause::Restore).is_some();
        if is_restored || !has_volumes(view, node, was_held && term.is_last) {
            *term = Finalizer { until: view.now, is_last: true };
        } else if term.is_last {
            plan.waiting("its volumes to be detached, before the Node may be deleted");
            plan.again_in(POLL);
        }
    }
    // No finalizer can be added once a deletion has begun.
    draft.set_finalizer(finalizer.is_some_and(|it| view.now < it.until) && (was_held || !node.is_being_deleted));
    draft.record.finalizer = finalizer;
}

/// Says how long the Node may be held. A term that has ended stays on record, so that it does not begin again.
fn term(view: &View, draft: &Draft, node: &Node) -> Option<Finalizer> {
    let settings = &view.settings.fencing;
    let known = draft.record.finalizer.filter(|_| settings.enabled);
    let known = known.map(|it| Finalizer { until: it.until.min(view.now + SHUTDOWN_LIMIT), ..it });
    let Some(state) = view.instance().map(|instance| instance.state) else { return known };
    let is_repaired = draft.record.repair_run().is_some_and(|run| run.step == RepairStep::Terminating);
    let may_begin =
        settings.enabled && (settings.hold_node || is_repaired) && node.has_volumes && !node.is_being_deleted;
    match known {
        Some(known) if known.is_last && (state.is_final() || view.now < known.until) => Some(known),
        None if !may_begin => None,
        _ if state == InstanceState::Terminated => Some(Finalizer { until: view.now + CLEARING_LIMIT, is_last: true }),
        _ if state.is_final() || is_repaired => {
            known.or(Some(Finalizer { until: view.now + SHUTDOWN_LIMIT, is_last: false }))
        }
        _ => None,
    }
}

/// The Node's status drops a volume as its detachment begins, so the last word is the VolumeAttachments'.
fn has_volumes(view: &View, node: &Node, is_clearing: bool) -> bool {
    if !is_clearing || view.round.role == Role::Event {
        return node.has_volumes || is_clearing;
    }
    let Some(pods) = view.cached_pods() else { return true };
    let staying = pods.iter().filter(|pod| pod.deletion.is_none() && pod.tolerates(&taint()));
    volumes::attached_except(view, staying).is_none_or(|attachments| !attachments.is_empty())
}

/// Ends the grace periods of the pods that are terminating on a fenced Node. A terminated instance never runs again, so
/// none of their containers can still be writing.
pub fn remove_pods(view: &View, plan: &mut Plan, draft: &Draft, node: &Node) {
    let is_fenced = node.taints.iter().any(|taint| taint.key == names::OUT_OF_SERVICE);
    let is_terminated = view.instance().is_some_and(|instance| instance.state == InstanceState::Terminated);
    if !(is_fenced && is_terminated && view.settings.fencing.enabled) {
        return;
    }
    if view.round.role == Role::Event {
        return plan.again_in(Duration::ZERO);
    }
    let Some(pods) = view.cached_pods() else { return };
    let mut left = Vec::new();
    for pod in pods.iter().filter(|pod| !pod.has_no_grace_left) {
        let is_left = match pod.deletion {
            None => !pod.tolerates(&taint()) && !pod.finished,
            Some(_) if view.fresh_instance().is_none() => true,
            Some(_) => match plan.act(view, Action::EvictAtOnce(pod.clone())) {
                Tried::Refused(Refusal::Budget(why) | Refusal::Admission(why)) => {
                    plan.condition(Kind::PodBlocked, &pod.uid, format!("pod {pod} cannot be evicted: {why}"))
                        .pods(&[pod]);
                    true
                }
                tried => !tried.leaves_nothing_to_do(),
            },
        };
        left.extend(is_left.then_some(pod));
    }
    let fenced_for = draft.record.fence.as_ref().map(|fence| view.now.since(fence.since));
    if let Some(age) = fenced_for.filter(|age| *age < CLEARING_LIMIT && !left.is_empty()) {
        plan.waiting(format_args!("these pods to leave the terminated machine: {}", list(&left))).pods(&left);
        plan.again_in(if age < QUICK_FOR { QUICK_POLL } else { POLL });
    }
}
