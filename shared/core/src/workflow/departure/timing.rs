//! The times that a drain is planned against.

use std::time::Duration;

use crate::model::Pod;
use crate::model::time::{Time, seconds};
use crate::plan::Context;
use crate::settings::OnTimeout;
use crate::stored::{Departure, Reason, Warning};

/// Between the last safe moment for a pod and the pass that acts on it: one poll, and the calls.
pub const DEADLINE_MARGIN: Duration = seconds(5);
/// What a volume is given to detach once its pod has ended.
const DETACH_TIME: Duration = seconds(15);

pub struct Timing {
    pub started: Time,
    /// Counted from the latest cause, so that a hook gets its full time on a node that was draining already. So do
    /// the pods that were spared until a maintenance window came near.
    pub timeout: Time,
    /// When AWS takes the machine. A maintenance window counts only once it is near.
    pub deadline: Option<Time>,
    /// Evictions wait for load balancers until then, at most.
    pub balancer_wait: Time,
    /// The instance leaves its target groups by then, even as the last healthy target of one.
    pub latest_deregistration: Time,
    pub hook: Option<HookTime>,
}

/// The time for which a hook of ours holds the instance. At its end we let the machine go, so that is a deadline too.
#[derive(Clone, Copy)]
pub struct HookTime {
    began: Time,
    pub ends: Time,
}

impl Timing {
    /// `None` if no cause calls for a drain.
    pub fn of(cx: &Context<'_>, departure: &Departure) -> Option<Self> {
        let settings = &cx.settings.departure;
        let (limit, urgent_wait) = (settings.timeout.0, settings.urgent_load_balancer_wait.0);
        let starts = || departure.draining_causes().map(|(_, cause)| cause.at);
        let started = starts().min()?;
        let presses = |(reason, cause): &(Reason, &Warning)| {
            cause.deadline.is_some_and(|deadline| {
                *reason != Reason::ScheduledMaintenance || deadline <= cx.now + settings.maintenance_near.0
            })
        };
        let pressing = || departure.draining_causes().filter(presses).map(|(_, cause)| cause);
        let came_near = departure
            .draining_causes()
            .filter(|it| it.0 == Reason::ScheduledMaintenance && presses(it))
            .filter_map(|(_, cause)| Some(cause.deadline? - settings.maintenance_near.0));
        let timeout = starts().chain(came_near).max()? + limit;
        let held = departure.causes.get(&Reason::LifecycleHook).filter(|cause| cause.our_hook);
        let hook = held.filter(|_| settings.on_timeout == OnTimeout::Continue);
        let hook = hook.map(|cause| HookTime { began: cause.at, ends: cause.at + limit });
        // Without a hook, the follow-ups end at the timeout. A wait that long would leave every eviction to the sweep.
        let wait = Some(settings.load_balancer_wait.0).filter(|wait| *wait < limit || held.is_some());
        let wait_ends = started + wait.unwrap_or(limit / 2);
        Some(Self {
            started,
            timeout,
            deadline: pressing().filter_map(|cause| cause.deadline).min(),
            balancer_wait: pressing().map(|cause| cause.at + urgent_wait).fold(wait_ends, Time::min),
            latest_deregistration: hook.map_or(timeout, |hook| hook.ends - urgent_wait.min(limit / 4)),
            hook,
        })
    }

    /// The pod's last moment before AWS takes the machine.
    pub fn last_moment(&self, pod: &Pod) -> Option<Time> {
        self.deadline.map(|deadline| last_moment(deadline, pod))
    }

    /// When the pod is evicted whatever else it waits for. `critical_time` is what the critical pods need after it.
    pub fn eviction_due(&self, pod: &Pod, critical_time: Duration) -> Option<Time> {
        self.last_moment(pod).into_iter().chain(self.hook.map(|hook| hook.last_moment(pod, critical_time))).min()
    }
}

impl HookTime {
    fn last_moment(self, pod: &Pod, critical_time: Duration) -> Time {
        let own = self.ends - time_to_leave(pod);
        // A grace period that cannot fit anyway is no reason to skip the stages before it. They get a share of the time.
        let share = self.began + self.ends.since(self.began) / if pod.critical { 2 } else { 4 };
        if own < self.began {
            share
        } else if pod.critical {
            own
        } else {
            (own - critical_time).max(own.min(share))
        }
    }
}

/// From the decision to evict a pod until it and its volumes are gone.
pub fn time_to_leave(pod: &Pod) -> Duration {
    pod.grace.saturating_add(DEADLINE_MARGIN + if pod.claims.is_empty() { Duration::ZERO } else { DETACH_TIME })
}

/// Evicted after this, the pod may lose part of its grace period to the deadline.
fn last_moment(deadline: Time, pod: &Pod) -> Time {
    deadline - pod.grace - DEADLINE_MARGIN
}

/// When the first of these pods must be evicted, whatever the load balancers do.
pub fn first_eviction_due(departure: &Departure, pods: &[Pod]) -> Option<Time> {
    let deadline = departure.draining_causes().filter_map(|(_, cause)| cause.deadline).min()?;
    pods.iter().filter(|pod| pod.awaits_eviction()).map(|pod| last_moment(deadline, pod)).min()
}
