//! The order of a drain, and what is said when it runs late.

use std::time::Duration;

use super::pods::{self, Policy, Progress};
use super::staying::{abandoned, must_go};
use super::timing::{Timing, first_eviction_due};
use crate::model::Pod;
use crate::model::text::list;
use crate::model::time::{Time, human, minutes, seconds};
use crate::plan::Role;
use crate::plan::subject::Place;
use crate::plan::{Context, POLL, SLOW_POLL, Want};
use crate::report::{Kind, Metric, Report};
use crate::stored::{Departure, Drain, Entry, Reason, TargetState};
use crate::workflow::hook;

/// The scheduler may bind a pod just after the cordon, so an earlier list does not prove the node empty.
const SETTLING: Duration = seconds(2);
/// A notice from the sweep lives a minute, and must finish its wait for a Node within that.
const SWEEP_JOIN_WAIT: Duration = seconds(45);
/// The longest between looks while only connection draining is awaited.
const IDLE_POLL: Duration = seconds(30);
/// The longest after its mark that an empty node in a crowd goes unrecorded.
const MAKING_WAY: Duration = minutes(1);
/// This near to a deadline, a drain that has timed out is watched again.
const CLOSE: Duration = minutes(5);
const NOTHING_LEFT: &str = "nothing is left to wait for";

/// Decides whether the instance may leave its target groups. With time to spare, a last healthy target stays.
pub fn release(cx: &mut Context<'_>, drain: &mut Drain, timing: &Timing) {
    let instance = cx.round.facts.instance(&cx.subject.instance);
    if !cx.settings.load_balancers.enabled
        || instance.is_some_and(|instance| !cx.may_touch(instance, "it is not deregistered from target groups"))
    {
        drain.targets = crate::stored::Targets { is_searched: true, ..Default::default() };
    }
    drain.may_deregister |= timing.deadline.is_some();
    if drain.may_deregister {
        return;
    }
    let had_turn = cx.round.role != Role::Event && !cx.round.balancers_ahead;
    let last = list(drain.targets.last_in().map(Entry::label));
    drain.may_deregister = if last.is_empty() {
        drain.targets.is_searched || had_turn && cx.now >= timing.balancer_wait.min(timing.latest_deregistration)
    } else {
        let is_empty = match cx.subject.place {
            Place::Absent => true,
            _ => cx.pods().is_some_and(|pods| !pods.iter().any(|pod| must_go(cx, pod, drain))),
        };
        is_empty || cx.now >= timing.latest_deregistration
    };
    if !drain.may_deregister && !last.is_empty() {
        let message =
            format!("the last healthy target of {last}: it stays until another is healthy or its pods are gone");
        cx.condition(Kind::LastTarget, "", message);
    }
}

/// Returns why the instance may go, once it may.
pub fn plan(cx: &mut Context<'_>, departure: &Departure, drain: &mut Drain, timing: &Timing) -> Option<String> {
    let chain = cx.plan.again;
    let is_off = cx.instance().is_some_and(|instance| instance.state.is_off());
    let has_hook = cx.plan.notices.iter().any(|notice| hook::open(cx, notice).is_some());
    if cx.subject.awaits_exclusion(drain) {
        cx.waiting("the Node's label to be written, before its targets are deregistered");
    } else if drain.owes_deregistration() {
        cx.plan.balancers = Want::Deregistration;
        cx.waiting(if drain.targets.is_searched {
            "its targets to be deregistered"
        } else {
            "the search of the target groups"
        });
        // Whichever pass has the turn serves every marked Node. The longer that has taken, the longer it is likely to.
        let pause = cx.now.since(drain.marked).clamp(seconds(1), SLOW_POLL);
        cx.again_between(cx.now + pause.min(POLL), cx.now + pause);
    }
    let Progress { all_gone: is_empty, only_spared } = match &cx.subject.place {
        _ if is_off => Progress::done(true),
        Place::Node(_) => empty(cx, departure, drain, timing),
        Place::Absent => Progress::done(has_had_time_to_join(cx, departure)),
        Place::Unknown => Progress::done(false),
    };
    check_deadline(cx, departure, drain);
    if is_empty && drain.emptied.is_none() && cx.node().is_some() {
        drain.emptied = Some(cx.now);
        if !is_off {
            report_drained(cx, timing);
        }
    }
    let is_held = has_hook && !is_empty && timing.hook.is_some();
    let verdict = if is_off {
        // A machine that is off has no connections to drain, but its targets still go before its hook.
        (!step_comes_first(cx, drain)).then(|| NOTHING_LEFT.to_owned())
    } else if !drain.targets.is_clear() {
        None
    } else if let Some(left) = is_held.then(|| abandoned(cx, drain)).flatten() {
        Some(format!("the Node is unreachable, so only the machine's end can free {}", list(left)))
    } else {
        is_empty.then(|| NOTHING_LEFT.to_owned())
    };
    let is_done = verdict.is_some();
    if !is_done && (has_hook || !is_empty) {
        if !cx.subject.awaits_exclusion(drain) {
            watch_targets(cx, drain);
        }
        if !only_spared {
            check_timeout(cx, timing);
        }
    }
    if cx.now >= timing.timeout && !is_close(cx, departure, timing) {
        cx.plan.again = chain;
        if has_hook && !is_done {
            cx.again_in(SLOW_POLL);
        }
    } else if cx.plan.again.is_some() {
        let now = cx.now;
        for time in
            timing.deadline.into_iter().chain([timing.timeout, timing.latest_deregistration]).filter(|time| *time > now)
        {
            cx.again_at(time);
        }
    }
    verdict
}

fn step_comes_first(cx: &Context<'_>, drain: &Drain) -> bool {
    cx.round.balancers_ahead && drain.owes_deregistration()
}

/// Past the timeout the sweep looks once a minute, which is too seldom only just before a deadline or a last moment.
fn is_close(cx: &mut Context<'_>, departure: &Departure, timing: &Timing) -> bool {
    let Some(deadline) = timing.deadline.filter(|deadline| cx.now < *deadline) else { return false };
    let first = cx.cached_pods().and_then(|pods| first_eviction_due(departure, pods));
    first.unwrap_or(deadline) < cx.now + CLOSE
}

/// Moves the pods, and then waits for their volumes.
fn empty(cx: &mut Context<'_>, departure: &Departure, drain: &Drain, timing: &Timing) -> Progress {
    // A consistent list waits for etcd, and on older clusters reads every pod there. Only the last look needs one.
    // In a crowd, that look and its patch make way for the load-balancer step, which writes to the same Nodes.
    let makes_way = cx.round.is_crowded && drain.owes_deregistration() && cx.now < drain.marked + MAKING_WAY;
    let listed = if drain.emptied.is_some() && !makes_way { cx.pods() } else { cx.cached_pods() };
    let Some(all) = listed else { return Progress::done(false) };
    let (going, staying): (Vec<&Pod>, Vec<&Pod>) = all.iter().partition(|pod| must_go(cx, pod, drain));
    let policy = policy(cx, departure, drain, timing, &going);
    let progress = pods::plan(cx, &going, &policy);
    if !progress.all_gone {
        let last_moments = going.iter().filter_map(|pod| timing.eviction_due(pod, policy.critical_time));
        let wait_ends = policy.hold_until.map(|until| last_moments.fold(until, Time::min));
        if wait_ends.is_some_and(|end| cx.now >= end) && !policy.left_to_owner {
            report_late_balancers(cx, drain);
        }
        return progress;
    }
    if makes_way || cx.pods().is_none() {
        return Progress::done(false);
    }
    // The volumes of pods that a dry run only pretended to evict would have followed them.
    Progress::done(cx.settings.dry_run && !going.is_empty() || volumes_are_gone(cx, drain, staying))
}

fn volumes_are_gone<'a>(cx: &mut Context<'a>, drain: &Drain, staying: Vec<&'a Pod>) -> bool {
    let Some(attachments) = cx.attachments_except(staying.into_iter()) else { return false };
    if !attachments.is_empty() {
        cx.waiting(format_args!("volumes to detach: {}", list(attachments)));
        cx.watch();
        return false;
    }
    let settled = drain.marked.max(cx.subject.writes.cordoned.unwrap_or_default().min(cx.now)) + SETTLING;
    let is_settled = cx.round.began >= settled || cx.settings.dry_run;
    if !is_settled {
        cx.waiting("any pod that was bound just before the cordon");
        cx.again_at(settled);
    }
    is_settled
}

fn policy<'a>(
    cx: &mut Context<'_>,
    departure: &Departure,
    drain: &'a Drain,
    timing: &'a Timing,
    going: &[&Pod],
) -> Policy<'a> {
    let reasons = || departure.draining_causes().map(|(reason, _)| reason);
    let is_ours = timing.deadline.is_some()
        || reasons().all(|reason| reason != Reason::OtherDrainer)
        || departure.draining_causes().any(|(reason, cause)| cause.our_hook || reason == Reason::Manual);
    // Without EC2 there is no telling whether a notice is about an earlier run, unless there can be no later one.
    let is_current = cx.instance().is_some() || departure.terminates();
    let has_windows =
        !reasons().all(|reason| reason == Reason::ScheduledMaintenance) || cx.maintenance_windows().is_some();
    // Replacements for a group's last healthy target cannot start until its pods are evicted.
    let is_last = drain.targets.last_in().next().is_some() && (timing.deadline.is_some() || !drain.may_deregister);
    Policy {
        drain,
        timing,
        critical_time: pods::critical_time(going),
        left_to_owner: !is_ours,
        paused: !is_current || !has_windows || step_comes_first(cx, drain) && !cx.subject.writes.evictions_are_slow,
        hold_until: (!drain.targets.is_clear() && !is_last).then_some(timing.balancer_wait),
        spares_protected: timing.deadline.is_none() && reasons().all(|reason| reason == Reason::ScheduledMaintenance),
    }
}

fn watch_targets(cx: &mut Context<'_>, drain: &Drain) {
    let mut draining = Vec::new();
    for entry in drain.targets.remaining() {
        match entry.state {
            TargetState::DrainingUntil(until) if until > cx.now => cx.again_at(until.min(cx.now + IDLE_POLL)),
            _ => {
                cx.plan.balancers = cx.plan.balancers.max(Want::Look);
                cx.watch();
            }
        }
        draining.extend((entry.state != TargetState::Registered).then(|| entry.label()));
    }
    if !draining.is_empty() {
        cx.waiting(format_args!("connections to drain from {}", list(draining)));
    }
}

/// An instance may be told to go before its kubelet has registered. Its Node must not be left open to pods.
fn has_had_time_to_join(cx: &mut Context<'_>, departure: &Departure) -> bool {
    let is_from_sweep = cx.subject.notices.iter().all(crate::stored::notice::Notice::is_routine);
    let wait = cx.settings.departure.join_wait.0.min(if is_from_sweep { SWEEP_JOIN_WAIT } else { Duration::MAX });
    let may_join = departure.draining_causes().any(|(reason, cause)| {
        reason != Reason::Shutdown && cx.round.began < cause.deadline.unwrap_or(cause.at + wait)
    });
    let is_up = cx.instance().is_some_and(|instance| instance.state.is_up());
    if may_join && is_up {
        cx.waiting("a Node that may still register");
        cx.again_in(POLL);
    }
    !(may_join && is_up)
}

fn report_late_balancers(cx: &mut Context<'_>, drain: &Drain) {
    if drain.targets.is_deregistered() {
        cx.condition(Kind::StillDraining, "", "evictions wait no longer for connections to drain");
    } else if !cx.round.balancers_ahead {
        cx.condition(Kind::BalancerTimeout, "", "evictions go ahead before the instance is out of every target group");
    }
}

fn report_drained(cx: &mut Context<'_>, timing: &Timing) {
    let took = cx.now.since(timing.started);
    let mut report = Report::new(Kind::Drained, format!("pods and volumes are gone after {}", human(took)));
    report.time(Metric::DrainTime, took);
    if let Some(deadline) = timing.deadline.filter(|deadline| *deadline > timing.started) {
        report.time(Metric::DeadlineMargin, deadline.since(cx.now));
        if cx.now < deadline {
            report.count(Metric::PodsLeftAtDeadline, 0);
        }
    }
    cx.step(report);
}

fn check_deadline(cx: &mut Context<'_>, departure: &Departure, drain: &Drain) {
    // A shutdown or a hibernation gives no lead, so there was no deadline to meet.
    let deadlines = departure.draining_causes().filter_map(|(_, cause)| cause.deadline.filter(|due| *due > cause.at));
    let Some(deadline) = deadlines.min().filter(|deadline| cx.now >= *deadline && drain.emptied.is_none()) else {
        return;
    };
    let left: Vec<&Pod> = cx.pods().into_iter().flatten().filter(|pod| must_go(cx, pod, drain)).collect();
    if !left.is_empty() {
        let mut report = Report::new(Kind::DeadlineMissed, format!("pods were left at {deadline}: {}", list(&left)));
        report.count(Metric::PodsLeftAtDeadline, left.len());
        cx.measured_condition("", report);
    }
}

fn check_timeout(cx: &mut Context<'_>, timing: &Timing) {
    let limit = cx.settings.departure.timeout.0;
    if cx.now < timing.timeout - limit / 2 || cx.round.balancers_ahead && cx.plan.balancers != Want::Nothing {
        return;
    }
    let waits = cx.plan.notes.iter().filter(|note| note.kind == Kind::Waiting).map(|note| note.message.as_str());
    let waits = waits.collect::<Vec<_>>().join("; ");
    let waits = if waits.is_empty() { "a call fails".to_owned() } else { waits };
    if cx.now >= timing.timeout {
        cx.condition(Kind::DrainTimeout, "", format!("the drain did not finish in {}: {waits}", human(limit)));
    } else {
        cx.condition(Kind::DrainStuck, "", format!("the drain is halfway to its timeout: {waits}"));
    }
}
