//! Which pods a drain leaves where they are, for good or until the Node is cordoned.

use crate::model::names;
use crate::model::time::{Time, seconds};
use crate::model::{Effect, Node, Pod, PodOwner, Taint};
use crate::plan::Context;
use crate::plan::subject::Unwritable;
use crate::stored::Drain;
use crate::stored::notice::Notice;

/// A pod that outstays its grace period by this much is stuck.
pub const OVERSTAY: std::time::Duration = seconds(10);

/// Whether the drain evicts the pod, or waits for it to end.
pub fn must_go(cx: &Context<'_>, pod: &Pod, drain: &Drain) -> bool {
    if pod.owner != PodOwner::Workload || pod.asks_to_stay {
        return false;
    }
    match pod.deletion {
        // The kubelet gives a pod its last phase before it unmounts the volumes and removes the object.
        Some(due) => !pod.finished || cx.now < due + OVERSTAY,
        None => !pod.finished && !cx.node().is_some_and(|node| came_through_cordon(pod, node, drain.marked)),
    }
}

/// Such a pod would come back each time it was evicted.
fn came_through_cordon(pod: &Pod, node: &Node, marked: Time) -> bool {
    let cordon = Taint::new(names::UNSCHEDULABLE, "", Effect::NoSchedule);
    let ours = node.taints.iter().filter(|taint| taint.is(names::DISRUPTED, Effect::NoSchedule));
    // Creation times are whole seconds. A pod of the cordon's own second may be older than it, and so must go.
    pod.created > marked && (pod.is_pinned || ours.chain([&cordon]).all(|taint| pod.tolerates(taint)))
}

/// While the Node cannot be cordoned, the scheduler may put each evicted pod's successor straight back on it. So a pod
/// waits for the cordon until it is `due`, unless the cordon is refused outright. Successors wait in any case.
pub fn waits_for_cordon(cx: &Context<'_>, pod: &Pod, drain: &Drain, due: Time) -> bool {
    let Some(why) = cx.subject.unwritable.filter(|_| cx.node().is_some_and(|node| !node.unschedulable)) else {
        return false;
    };
    // With nothing on record, each sweep takes the drain for new, and must not take an earlier one's successors for old.
    let is_from_sweep = cx.subject.notices.iter().all(Notice::is_routine);
    let began = if is_from_sweep { drain.marked - cx.settings.departure.timeout.0 } else { drain.marked };
    let is_hopeless = why == Unwritable::Refused && pod.created <= began;
    let is_due = cx.now >= due && pod.created <= due.max(began);
    cx.subject.awaits_patch() || !is_hopeless && !is_due
}

/// What is left on a node whose kubelet cannot be reached, if all of it is past the time that it was given. Only the
/// kubelet can end those pods and unmount their volumes, so nothing will change until the machine is terminated.
pub fn abandoned(cx: &mut Context<'_>, drain: &Drain) -> Option<Vec<String>> {
    if !cx.node()?.readiness.unreachable {
        return None;
    }
    let (going, staying): (Vec<&Pod>, Vec<&Pod>) = cx.pods()?.iter().partition(|pod| must_go(cx, pod, drain));
    if !going.iter().all(|pod| pod.deletion.is_some_and(|due| cx.now >= due + OVERSTAY)) {
        return None;
    }
    let volumes = cx.attachments_except(staying.into_iter())?.into_iter().map(|it| format!("volume {it}"));
    let left: Vec<String> = going.iter().map(|pod| format!("pod {pod}")).chain(volumes).collect();
    (!left.is_empty()).then_some(left)
}
