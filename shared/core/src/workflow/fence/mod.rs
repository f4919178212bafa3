//! Fencing: tells Kubernetes that a machine is off, so that its pods and volumes may start elsewhere.
//!
//! On a machine that runs, that would give one volume two writers. So only EC2's own word counts, freshly read, and
//! any sign of life from the kubelet overrules it.

mod hibernation;
mod terminated;

use std::time::Duration;

use crate::model::names;
use crate::model::text::list;
use crate::model::time::{human, seconds};
use crate::model::{Effect, Instance, InstanceState, Node, Pod, Taint};
use crate::plan::Role;
use crate::plan::draft::Draft;
use crate::plan::{Context, POLL, SLOW_POLL};
use crate::report::{Kind, Report};
use crate::stored::notice::Cause;
use crate::stored::{Fence, Holder, Reason};

/// The first release in which the taint is generally available.
pub const FENCING_MINOR: u32 = 28;
/// A kubelet renews its Lease every 10 s.
const SILENCE: Duration = seconds(15);
/// How long EC2's reads may lag behind its events.
const EVENT_LAG: Duration = seconds(30);
/// How long EC2 may deny that a new instance exists.
const UNKNOWN_FOR: Duration = seconds(60);

fn taint() -> Taint {
    Taint::new(names::OUT_OF_SERVICE, "nodeshutdown", Effect::NoExecute)
}

pub fn plan(cx: &mut Context<'_>, draft: &mut Draft<'_>) {
    let Some(node) = cx.node() else { return };
    hibernation::note_warning(cx, draft);
    raise_or_lift(cx, draft);
    terminated::remove_pods(cx, draft, node);
    terminated::hold_node(cx, draft, node);
}

fn raise_or_lift(cx: &mut Context<'_>, draft: &mut Draft<'_>) {
    // Someone took the taint off, or over. If it is to go on again, that needs new proof.
    if !draft.has_taint(names::OUT_OF_SERVICE) || draft.held_by(Holder::Fence).is_empty() {
        draft.keep(Holder::Fence, &[]);
        draft.record.fence = None;
    }
    let Some(instance) = cx.instance() else { return report_unknown(cx) };
    match draft.record.fence.clone() {
        Some(fence) => lift(cx, draft, instance, &fence),
        None if !cx.settings.fencing.enabled || draft.has_taint(names::OUT_OF_SERVICE) => {}
        None if instance.state.is_off() => raise(cx, draft, instance),
        None => await_power_off(cx, draft, instance),
    }
}

/// A node that may be dead, and that EC2 cannot vouch for, needs a person. A new one may only be ahead of EC2's reads.
fn report_unknown(cx: &mut Context<'_>) {
    let is_down = cx.node().and_then(Node::not_ready_since).is_some_and(|since| cx.now >= since + UNKNOWN_FOR);
    if is_down && cx.settings.fencing.enabled && cx.instance_is_unknown_to_ec2() {
        cx.condition(Kind::FenceRefused, "unknown", "not fenced: it is not Ready, but EC2 does not know its instance");
    }
}

fn await_power_off(cx: &mut Context<'_>, draft: &Draft<'_>, instance: &Instance) {
    let announced = cx.notice(|cause| *cause == Cause::Off).filter(|notice| notice.at >= instance.launched);
    let shutdown = draft.record.departure.causes.get(&Reason::Shutdown).filter(|_| !instance.state.is_up());
    if announced.is_some_and(|notice| cx.now < notice.at + EVENT_LAG) {
        cx.waiting("EC2 to confirm that the machine is off");
        cx.again_in(POLL);
    } else if shutdown.is_some_and(|cause| cx.now < cause.at + cx.settings.departure.timeout.0) {
        cx.waiting("the machine to be off, to fence it");
        cx.again_in(SLOW_POLL);
    }
}

fn raise(cx: &mut Context<'_>, draft: &mut Draft<'_>, instance: &Instance) {
    if let Some(why) = hibernation::suspicion(cx, draft, instance) {
        return cx.condition(Kind::FenceRefused, "hibernated", format!("not fenced: {why}"));
    }
    let (instance, minor, last_sign) = (cx.fresh_instance(), cx.minor_version(), cx.last_sign_of_life());
    let (Some(instance), Some(minor), Some(last_sign)) = (instance, minor, last_sign) else { return };
    if minor < FENCING_MINOR {
        let message = format!("not fenced: that needs Kubernetes 1.{FENCING_MINOR}, and this is 1.{minor}");
        return cx.condition(Kind::FenceRefused, "version", message);
    }
    // An event says since when the machine is off, to the second. Without one, the kubelet must have missed a renewal.
    let off_since =
        cx.notice(|cause| *cause == Cause::Off).map(|notice| notice.at).filter(|at| *at >= instance.launched);
    if cx.now < last_sign + SILENCE && off_since.is_none_or(|since| last_sign >= since + seconds(1)) {
        cx.waiting("the kubelet to be silent, since EC2 says that the machine is off");
        let shutdown = draft.record.departure.causes.get(&Reason::Shutdown);
        if shutdown.is_some_and(|cause| last_sign > cause.at + cx.settings.departure.timeout.0) {
            return cx.condition(Kind::FenceRefused, "alive", "not fenced: EC2 says off, but the kubelet is alive");
        }
        return cx.again_in(POLL);
    }
    draft.keep(Holder::Fence, &[taint().into()]);
    draft.record.fence = Some(Fence { since: cx.now, boot: instance.launched });
    cx.step(Report::new(Kind::Fenced, "the machine is off: fenced, so that its pods and volumes can move"));
}

fn lift(cx: &mut Context<'_>, draft: &mut Draft<'_>, instance: &Instance, fence: &Fence) {
    if !instance.is_running() {
        if instance.state == InstanceState::Pending {
            cx.again_in(POLL);
        }
        return;
    }
    // A stale read can say `running` of the run that ended.
    let has_restarted = instance.launched > fence.boot
        || cx.settings.fencing.enabled && cx.last_sign_of_life().is_some_and(|sign| sign > fence.since);
    if !has_restarted {
        return;
    }
    if cx.round.role == Role::Event {
        cx.waiting("the follow-up, which lifts the fence");
        return cx.again_in(Duration::ZERO);
    }
    let Some(left) = leftovers(cx, |pod| pod.deletion.is_some()) else { return };
    if left.is_empty() {
        draft.keep(Holder::Fence, &[]);
        draft.record.fence = None;
        return cx.step(Report::new(
            Kind::FenceLifted,
            "it runs again, and its old pods and volumes are gone: fence lifted",
        ));
    }
    let (left, limit) = (list(left), cx.settings.repair.step_timeout.0);
    cx.waiting(format_args!("these to go, to lift the fence: {left}"));
    if cx.now < instance.launched.max(fence.since.min(cx.now)) + limit {
        cx.again_in(POLL);
    } else {
        cx.condition(Kind::FenceStuck, "", format!("the fence is still on after {}, for {left}", human(limit)));
    }
}

/// The pods that `count` and don't tolerate the fence, and the attachments that no other pod accounts for.
pub fn leftovers(cx: &mut Context<'_>, count: impl Fn(&Pod) -> bool) -> Option<Vec<String>> {
    let fence = taint();
    let (going, staying): (Vec<&Pod>, Vec<&Pod>) =
        cx.pods()?.iter().partition(|pod| count(pod) && !pod.tolerates(&fence));
    let attachments = cx.attachments_except(staying.into_iter())?;
    let pods = going.iter().map(|pod| format!("pod {pod}"));
    Some(pods.chain(attachments.iter().map(|attachment| format!("volume {attachment}"))).collect())
}
