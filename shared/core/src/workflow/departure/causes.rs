//! Why a node is departing. Warnings come from notices and are recorded; all else is read from the world each time.

use std::time::Duration;

use super::call_off;
use crate::model::names;
use crate::model::time::{Time, minutes, seconds};
use crate::model::{Instance, InstanceState, Lifecycle};
use crate::plan::Context;
use crate::plan::Role;
use crate::plan::draft::Draft;
use crate::plan::facts::{Admission, Limit};
use crate::report::{Kind, Report};
use crate::settings::{OnAddressLost, Response};
use crate::stored::notice::{Cause, Notice, WARNING_LEAD};
use crate::stored::{Departure, Reason, Warning};
use crate::workflow::address;

/// An instance that still runs this long after it was to go is not going.
const REPRIEVE: Duration = minutes(5);
/// How long Auto Scaling's reads may lag behind its events.
const SCALING_LAG: Duration = seconds(30);
/// A pool can often mend a lost address, and a stale read can fake one. Neither should cost the node its pods.
const ADDRESS_GRACE: Duration = seconds(5);

/// Brings the causes up to date. Returns whether one was about an earlier run of the instance.
pub fn update(cx: &mut Context<'_>, draft: &mut Draft<'_>, departure: &mut Departure) -> bool {
    let instance = cx.instance();
    let void_until = call_off::apply(cx, draft, departure);
    let mut restarted = false;
    departure.causes.retain(|reason, cause| {
        cause.at = cause.at.min(cx.now);
        restarted |=
            cause.response == Response::Drain && instance.is_some_and(|it| is_of_earlier_run(*reason, cause, it));
        !is_over(cx, *reason, cause, true)
    });
    for (index, notice) in cx.subject.notices.iter().enumerate() {
        if admit(cx, departure, notice, void_until)
            && let Some(spent) = cx.plan.notices.get_mut(index)
        {
            spent.cause = Cause::Check;
        }
    }
    if let Some(instance) = instance.filter(|instance| !instance.state.is_up()) {
        let cause = departure.causes.entry(Reason::Shutdown).or_insert_with(|| shutdown(cx.now));
        cause.boot = Some(instance.launched);
        cause.terminates = instance.state.is_final();
    }
    if cx.node().is_some() {
        let is_taken = names::OTHER_DRAINERS.iter().any(|key| draft.has_taint(key));
        follow(departure, Reason::OtherDrainer, is_taken, cx.now);
        let lost = draft.record.arrival.lost.filter(|_| cx.settings.arrival.on_address_lost == OnAddressLost::Drain);
        let is_lost = lost.is_some_and(|lost| cx.now >= lost + ADDRESS_GRACE)
            && (departure.causes.contains_key(&Reason::AddressLost) || address::is_seen_without(cx));
        follow(departure, Reason::AddressLost, is_lost, cx.now);
        maintenance(cx, draft, departure);
    }
    restarted
}

/// Whether a recorded drain is about the instance as it runs now.
pub fn is_still_draining(departure: &Departure, instance: &Instance, now: Time) -> bool {
    // One that is starting keeps its marks until it runs, but it is too late to take it out of anything.
    instance.state != InstanceState::Pending
        && departure.draining_causes().any(|(reason, cause)| {
            !is_of_earlier_run(reason, cause, instance) && !is_reprieved(reason, cause, instance, now)
        })
}

fn is_of_earlier_run(reason: Reason, cause: &Warning, instance: &Instance) -> bool {
    let has_restarted = instance.launched > cause.boot.unwrap_or(cause.at);
    match reason {
        Reason::OtherDrainer | Reason::AddressLost | Reason::ScheduledMaintenance => false,
        Reason::Shutdown => has_restarted && instance.is_running(),
        Reason::Rebalance | Reason::Manual | Reason::LifecycleHook | Reason::SpotInterruption => has_restarted,
    }
}

fn is_reprieved(reason: Reason, cause: &Warning, instance: &Instance, now: Time) -> bool {
    matches!(reason, Reason::SpotInterruption | Reason::Shutdown)
        && instance.is_running()
        && cause.deadline.is_none_or(|deadline| now > deadline + REPRIEVE)
}

fn is_over(cx: &mut Context<'_>, reason: Reason, cause: &Warning, is_recorded: bool) -> bool {
    let is_warning = matches!(reason, Reason::Rebalance | Reason::SpotInterruption);
    if is_warning && cause.response == Response::Avoid && cx.now >= cause.at + cx.settings.departure.avoid_for.0 {
        return true;
    }
    let Some(instance) = cx.instance() else { return false };
    if is_of_earlier_run(reason, cause, instance) || is_reprieved(reason, cause, instance, cx.now) {
        return true;
    }
    // An instance can go through a warm pool without ever stopping. While our hook holds it, there is no need to ask.
    let is_held = is_recorded
        && cx.subject.notices.iter().any(|notice| {
            matches!(notice.cause, Cause::TerminateHook { .. }) && super::hook::open(cx, notice).is_some()
        });
    reason == Reason::LifecycleHook
        && !is_held
        && instance.is_running()
        && cx.now > cause.at + SCALING_LAG
        && matches!(cx.lifecycle(), Some(Some(Lifecycle::Serving | Lifecycle::LaunchWait)))
}

/// Records a notice's warning. Returns whether the notice has nothing more to say.
fn admit(cx: &mut Context<'_>, departure: &mut Departure, notice: &Notice, void_until: Option<Time>) -> bool {
    let is_written = cx.node().is_some() && cx.subject.unwritable.is_none();
    let Some((reason, warning)) = warning_of(cx, notice) else {
        return notice.cause == Cause::Restore && is_written;
    };
    if call_off::is_repeated(reason) && void_until.is_some_and(|until| notice.at <= until) {
        cx.note(Kind::Ignored, format!("the {reason} notice of {} was called off by hand", notice.at));
        return is_written;
    }
    // A spot warning whose time is still running marks its Node before EC2 is asked.
    let cannot_wait = reason == Reason::SpotInterruption && cx.now < notice.at + WARNING_LEAD;
    if cx.instance_is_unread() && !cannot_wait {
        return false;
    }
    let needs = cx.plan.needs.len();
    let is_of_past = cx.instance().is_some_and(|instance| instance.launched > notice.at);
    if is_of_past || is_over(cx, reason, &warning, departure.causes.contains_key(&reason)) {
        cx.note(Kind::Ignored, format!("the {reason} notice of {} is out of date", notice.at));
        return true;
    }
    if cx.plan.needs.len() > needs {
        return false;
    }
    let known = departure.causes.entry(reason).or_insert_with(|| warning.clone());
    // Without EC2, an older notice may be about an earlier run, and would take this run's warning with it.
    if warning.at < known.at && cx.instance().is_none() {
        return false;
    }
    // A hook's timeout counts from its own event. One that the sweep found has no token, and only the sweep's time.
    let renews = reason == Reason::Rebalance && warning.response == Response::Avoid
        || notice.cause.hook().is_some_and(|hook| hook.token.is_some());
    known.at = if renews { known.at.max(warning.at) } else { known.at.min(warning.at) };
    known.deadline = known.deadline.into_iter().chain(warning.deadline).min();
    known.response = warning.response;
    known.terminates |= warning.terminates;
    known.our_hook |= warning.our_hook;
    // Once these are on the Node, a notice still in the queue must not undo a restore by hand.
    matches!(reason, Reason::Manual | Reason::Rebalance) && is_written
}

fn warning_of(cx: &mut Context<'_>, notice: &Notice) -> Option<(Reason, Warning)> {
    let responses = &cx.settings.departure.responses;
    let drain = Warning::new(notice.at, Response::Drain);
    let (reason, warning) = match &notice.cause {
        &Cause::Interruption { deadline, terminates } => {
            let response = responses.spot_interruption;
            (Reason::SpotInterruption, Warning { response, deadline: Some(deadline), terminates, ..drain })
        }
        Cause::Rebalance if is_left_to_karpenter(cx) => {
            cx.note(Kind::Ignored, "rebalance recommendations for Karpenter's nodes are left to Karpenter");
            return None;
        }
        Cause::Rebalance => (Reason::Rebalance, Warning::new(notice.at, responses.rebalance)),
        Cause::TerminateHook { hook } => {
            // A hook that the sweep found has no token, and no known destination.
            let (terminates, our_hook) = (hook.token.is_some() && !hook.warm, cx.settings.owns_hook(&hook.name));
            (Reason::LifecycleHook, Warning { terminates, our_hook, ..drain })
        }
        Cause::Shutdown => (Reason::Shutdown, shutdown(notice.at)),
        Cause::Drain => (Reason::Manual, drain),
        _ => return None,
    };
    (warning.response != Response::Ignore).then_some((reason, warning))
}

fn shutdown(at: Time) -> Warning {
    Warning { deadline: Some(at), ..Warning::new(at, Response::Drain) }
}

/// A cause that lasts just as long as something is so.
fn follow(departure: &mut Departure, reason: Reason, holds: bool, now: Time) {
    if holds {
        departure.causes.entry(reason).or_insert_with(|| Warning::new(now, Response::Drain));
    } else {
        departure.causes.remove(&reason);
    }
}

fn is_left_to_karpenter(cx: &Context<'_>) -> bool {
    let is_karpenters =
        |node: &crate::model::Node| names::KARPENTER_OWNED.iter().any(|key| node.labels.contains_key(*key));
    !cx.settings.departure.include_karpenter_nodes && cx.node().is_some_and(is_karpenters)
}

fn maintenance(cx: &mut Context<'_>, draft: &mut Draft<'_>, departure: &mut Departure) {
    const REASON: Reason = Reason::ScheduledMaintenance;
    let settings = &cx.settings.departure;
    let known = departure.causes.remove(&REASON);
    let is_announced = cx.notice(|cause| *cause == Cause::Maintenance).is_some();
    if settings.responses.scheduled_maintenance == Response::Ignore || is_left_to_karpenter(cx) {
        draft.set_time_label(names::RESTORED_WINDOW, None);
        if is_announced {
            cx.note(Kind::Ignored, "maintenance of this node gets no response");
        }
        return;
    }
    if known.is_none() && !is_announced && cx.round.role != Role::Sweep {
        return;
    }
    let Some(windows) = cx.maintenance_windows() else {
        departure.causes.extend(known.map(|known| (REASON, known)));
        return;
    };
    let window = windows.get(&cx.subject.instance).copied();
    let called_off = draft.time_label(names::RESTORED_WINDOW).filter(|it| Some(*it) == window.map(Time::whole_second));
    draft.set_time_label(names::RESTORED_WINDOW, called_off);
    let Some(window) = window else {
        if is_announced && known.is_none() {
            cx.note(Kind::Ignored, "EC2 lists no maintenance for the instance");
        }
        return;
    };
    if known.as_ref().is_none_or(|known| known.deadline != Some(window)) {
        cx.step(Report::new(Kind::MaintenanceScheduled, format!("EC2 has scheduled maintenance for {window}")));
    }
    let is_admitted = known.as_ref().is_some_and(|known| known.response == Response::Drain);
    let begins = window - settings.maintenance_lead.0;
    let response = match settings.responses.scheduled_maintenance {
        _ if called_off.is_some() => {
            cx.waiting(format_args!("the maintenance at {window}, whose response was called off by hand"));
            Response::Ignore
        }
        _ if cx.now < begins => {
            cx.waiting(format_args!("{begins}, to respond to maintenance at {window}"));
            Response::Ignore
        }
        Response::Drain if !is_admitted && cx.admission(Limit::Maintenance) != Admission::Granted => {
            cx.waiting("the sweep to admit a maintenance drain");
            Response::Avoid
        }
        response => response,
    };
    let at = known.filter(|known| known.response == response).map_or(cx.now, |known| known.at);
    departure.causes.insert(REASON, Warning { deadline: Some(window), ..Warning::new(at, response) });
}
