//! Which pods leave now, and what holds up the others.

use std::time::Duration;

use super::staying::{OVERSTAY, waits_for_cordon};
use super::timing::{Timing, time_to_leave};
use crate::model::Pod;
use crate::model::text::list;
use crate::model::time::Time;
use crate::plan::facts::Tried;
use crate::plan::{Action, Context, POLL, SLOW_POLL};
use crate::ports::Refusal;
use crate::report::Kind;
use crate::stored::Drain;

pub struct Policy<'a> {
    pub drain: &'a Drain,
    pub timing: &'a Timing,
    /// What the critical pods need to leave, once the others have.
    pub critical_time: Duration,
    /// Another drainer evicts.
    pub left_to_owner: bool,
    /// Something that must come before any eviction is missing in this round.
    pub paused: bool,
    /// Load balancers may still send requests, so pods stay until then unless the deadline forbids.
    pub hold_until: Option<Time>,
    /// Pods that ask not to be disrupted are left for now.
    pub spares_protected: bool,
}

pub struct Progress {
    pub all_gone: bool,
    /// All that are left were asked not to be disturbed yet.
    pub only_spared: bool,
}

impl Progress {
    pub fn done(all_gone: bool) -> Self {
        Self { all_gone, only_spared: false }
    }
}

#[derive(Default)]
struct Tally<'a> {
    held: Vec<&'a Pod>,
    awaiting_cordon: Vec<&'a Pod>,
    spared: Vec<&'a Pod>,
    blocked: Vec<&'a Pod>,
    terminating: Vec<&'a Pod>,
}

pub fn critical_time(pods: &[&Pod]) -> Duration {
    pods.iter().filter(|pod| pod.critical).map(|pod| time_to_leave(pod)).max().unwrap_or_default()
}

pub fn plan(cx: &mut Context<'_>, pods: &[&Pod], policy: &Policy<'_>) -> Progress {
    if policy.left_to_owner && !pods.is_empty() {
        cx.waiting(format_args!("the node's other drainer to evict {}", list(pods)));
        cx.again_in(SLOW_POLL);
        return Progress::done(false);
    }
    let mut tally = Tally::default();
    for pod in pods.iter().filter(|pod| !pod.critical) {
        advance(cx, pod, policy, false, &mut tally);
    }
    // Critical pods serve the others while those shut down. A blocked or stuck one is not waited for.
    let others_are_leaving = !tally.held.is_empty()
        || tally.terminating.iter().any(|pod| pod.deletion.is_none_or(|due| cx.now < due + OVERSTAY));
    for pod in pods.iter().filter(|pod| pod.critical) {
        advance(cx, pod, policy, others_are_leaving, &mut tally);
    }

    let pace = if policy.timing.deadline.is_some() { POLL } else { SLOW_POLL };
    for (pods, what, poll) in [
        (&tally.held, "the turn of these pods to be evicted", Some(SLOW_POLL)),
        (&tally.awaiting_cordon, "the cordon to be written, before evicting", Some(pace)),
        (&tally.blocked, "these pods' evictions to be allowed", Some(pace)),
        (&tally.terminating, "these pods to terminate", (!tally.held.is_empty()).then_some(POLL)),
        (&tally.spared, "the maintenance window to be near, before disrupting", None),
    ] {
        if !pods.is_empty() {
            cx.waiting(format_args!("{what}: {}", list(pods)));
            poll.inspect(|poll| cx.again_in(*poll));
        }
    }
    if !tally.terminating.is_empty() {
        cx.watch();
    }
    let none_moving =
        [&tally.held, &tally.awaiting_cordon, &tally.blocked, &tally.terminating].iter().all(|it| it.is_empty());
    Progress { all_gone: none_moving && tally.spared.is_empty(), only_spared: none_moving && !tally.spared.is_empty() }
}

fn advance<'p>(cx: &mut Context<'_>, pod: &'p Pod, policy: &Policy<'_>, waits_for_others: bool, tally: &mut Tally<'p>) {
    let timing = policy.timing;
    if pod.deletion.is_some() {
        return tally.terminating.push(pod);
    }
    if let Some(until) = pod.protected_until.filter(|until| policy.spares_protected && cx.now < *until) {
        if until < timing.timeout {
            cx.again_at(until);
        }
        return tally.spared.push(pod);
    }
    let due = timing.eviction_due(pod, policy.critical_time);
    let is_late = due.is_some_and(|due| cx.now >= due);
    // A hook's timeout is our own choice, and so no reason to overrule a budget.
    let may_force = cx.settings.departure.force_at_deadline && timing.last_moment(pod).is_some_and(|it| cx.now >= it);
    let held_until = policy.hold_until.filter(|until| cx.now < *until);
    let eviction = Action::Evict(pod.clone());
    if !is_late && let Some(due) = due {
        cx.again_at(due);
    }
    if cx.outcome(&eviction) == Tried::NotYet && waits_for_cordon(cx, pod, policy.drain, due.unwrap_or(timing.timeout))
    {
        return tally.awaiting_cordon.push(pod);
    }
    if cx.outcome(&eviction) == Tried::NotYet
        && (policy.paused || !is_late && (waits_for_others || held_until.is_some()))
    {
        held_until.inspect(|until| cx.again_at(*until));
        return tally.held.push(pod);
    }
    // A dry run cannot ask the API server what it would say, so it reads the budgets.
    let tried = if cx.settings.dry_run && cx.budgets(&pod.namespace).is_some() && blocking_budgets(cx, pod).is_some() {
        Tried::Refused(Refusal::Budget(String::new()))
    } else {
        cx.act(eviction)
    };
    match tried {
        Tried::Gone => {}
        Tried::UnderWay if cx.subject.writes.eviction_failed => tally.blocked.push(pod),
        Tried::NotYet | Tried::Recorded | Tried::UnderWay | Tried::Done => tally.terminating.push(pod),
        Tried::Failed(_) => tally.blocked.push(pod),
        Tried::Refused(refusal) => {
            // Force overrules only a budget. A webhook often refuses because its owner is moving the pod by itself.
            let (why, may_force) = match refusal {
                Refusal::Budget(words) => (blocking_budgets(cx, pod).unwrap_or(words), may_force),
                Refusal::Admission(words) => (words, false),
            };
            cx.condition(Kind::PodBlocked, &pod.uid, format!("pod {pod} cannot be evicted: {why}"));
            if !may_force {
                return tally.blocked.push(pod);
            }
            match cx.act(Action::Delete(pod.clone())) {
                Tried::Gone => {}
                Tried::Failed(_) | Tried::Refused(_) => tally.blocked.push(pod),
                _ => tally.terminating.push(pod),
            }
        }
    }
}

fn blocking_budgets(cx: &mut Context<'_>, pod: &Pod) -> Option<String> {
    let budgets: Vec<_> = cx.budgets(&pod.namespace)?.iter().filter(|budget| budget.covers(pod)).collect();
    match budgets[..] {
        [] => None,
        [budget] => (budget.allowed <= 0).then(|| format!("disruption budget {} allows no disruption", budget.name)),
        _ => Some(format!(
            "it is under several disruption budgets ({}), and Kubernetes evicts no such pod",
            list(budgets.iter().map(|budget| &budget.name))
        )),
    }
}
