//! Which pods a drain leaves where they are, for good or until the Node is cordoned.

use crate::model::time::{Time, seconds};
use crate::model::{Effect, Node, Pod, PodOwner, Taint, names};
use crate::plan::{Unwritable, View};
use crate::stored::Drain;
use crate::stored::notice::Notice;
use crate::workflow::volumes;

/// A pod that outstays its grace period by this much is stuck.
pub const OVERSTAY: std::time::Duration = seconds(10);

/// Whether the drain evicts the pod, or waits for it to end.
pub fn must_go(view: &View, pod: &Pod, drain: &Drain) -> bool {
    if pod.owner != PodOwner::Workload || pod.asks_to_stay {
        return false;
    }
    match pod.deletion {
        // The kubelet gives a pod its last phase before it unmounts the volumes and removes the object.
        Some(due) => !pod.finished || view.now < due + OVERSTAY,
        None => !pod.finished && !view.node().is_some_and(|node| came_through_cordon(pod, node, drain.marked)),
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
pub fn waits_for_cordon(view: &View, pod: &Pod, drain: &Drain, due: Time) -> bool {
    let Some(why) = view.subject.unwritable.filter(|_| view.node().is_some_and(|node| !node.unschedulable)) else {
        return false;
    };
    // With nothing on record, each sweep takes the drain for new, and must not take the successors for old pods.
    let is_from_sweep = view.subject.notices.iter().all(Notice::is_routine);
    let began = if is_from_sweep { drain.marked - view.settings.departure.timeout.0 } else { drain.marked };
    let is_refused = why == Unwritable::Refused && pod.created <= began;
    let is_due = view.now >= due && pod.created <= due.max(began);
    view.subject.awaits_patch() || !is_refused && !is_due
}

/// Names what is left on a node whose kubelet cannot be reached, if all of it is past the time that it was given. Only
/// the kubelet can end those pods and unmount their volumes, so nothing will change until the machine is terminated.
pub fn abandoned(view: &View, drain: &Drain) -> Option<Vec<String>> {
    let has_time_left = |pod: &Pod| must_go(view, pod, drain) && pod.deletion.is_none_or(|it| view.now < it + OVERSTAY);
    if !view.node()?.readiness.unreachable || view.pods()?.iter().any(has_time_left) {
        return None;
    }
    volumes::left_on_node(view, |pod| must_go(view, pod, drain)).filter(|left| !left.is_empty())
}
