//! From messages to subjects, and from what a pass leaves unfinished back to messages.

use std::collections::BTreeMap;
use std::time::Duration;

use super::{Case, Outcome, Pass, Role};
use crate::model::InstanceId;
use crate::model::time::{Time, seconds};
use crate::plan::subject::{Place, Subject, Unwritable};
use crate::plan::{POLL, Want};
use crate::report::{Kind, Report};
use crate::settings::Settings;
use crate::stored::is_default;
use crate::stored::notice::{Cause, Notice};

/// Delays are rounded down to one of these, so that notices share messages.
const DELAYS: [u64; 6] = [1, 2, 3, 5, 10, 30];
/// After a failure under a deadline. With a call's own limit, that is a new attempt within 5 s.
const URGENT_RETRY: Duration = seconds(1);

pub fn by_instance(notices: Vec<Notice>) -> Vec<Subject> {
    let mut grouped: BTreeMap<InstanceId, Vec<Notice>> = BTreeMap::new();
    for notice in notices {
        merge(grouped.entry(notice.instance.clone()).or_default(), notice);
    }
    grouped.into_iter().map(|(instance, notices)| Subject::new(instance, notices)).collect()
}

/// Chains for one thing that meet in a batch go on as one.
fn merge(notices: &mut Vec<Notice>, new: Notice) {
    let is_twin = |old: &Notice| {
        old.instance == new.instance && old.cause == new.cause && (old.at == new.at || old.cause == Cause::Check)
    };
    match notices.iter_mut().find(|old| is_twin(old)) {
        Some(old) => {
            let record = old.progress.record.take();
            if new.expires > old.expires {
                *old = Notice { progress: std::mem::take(&mut old.progress), ..new.clone() };
            }
            old.progress.writes.absorb(&new.progress.writes);
            old.progress.hook_closed |= new.progress.hook_closed;
            old.progress.record = match (record, new.progress.record) {
                (Some(mut ours), Some(theirs)) => {
                    ours.absorb(&theirs);
                    Some(ours)
                }
                (ours, theirs) => ours.or(theirs),
            };
        }
        None => notices.push(new),
    }
}

impl Pass<'_> {
    pub(super) fn conclude(mut self, cases: Vec<Case>) -> Outcome {
        let now = self.now();
        let mut later: BTreeMap<(Duration, InstanceId), Vec<Notice>> = BTreeMap::new();
        for mut case in cases {
            // In a dry run nothing changes, so another look would only repeat this one.
            let is_worth_it = |delay: &Duration| {
                !self.env.settings.dry_run || case.plan.outlasts_dry_run || self.role == Role::Event && delay.is_zero()
            };
            let delay = self.delay(&case, now).filter(is_worth_it);
            // A second chain beside the copy's would make each of its calls again.
            let is_marked = case.is_settled && !case.plan.retry && only_has_warning(&case.subject);
            if delay == Some(Duration::ZERO) && self.has_copy && is_marked {
                self.outcome.is_left_to_copy = true;
            } else if let Some(delay) = delay {
                for notice in survivors(&mut case, now, self.env.settings) {
                    merge(later.entry((delay, notice.instance.clone())).or_default(), notice);
                }
            }
            let Case { subject, plan, mut reports, .. } = case;
            if self.writes.is_waiting_for(&subject.instance) {
                let message = "the API server has not yet answered a write, which an admission webhook may be holding";
                reports.push(Report::new(Kind::SlowWrite, message));
            }
            for note in plan.notes {
                if reports.iter().all(|said| !said.says_the_same(&note)) {
                    reports.push(note);
                }
            }
            self.outcome.reports.extend(reports.into_iter().map(|report| subject.sign(report)));
        }
        for ((delay, _), notices) in later {
            self.outcome.later.entry(delay).or_default().notices.extend(notices);
        }
        self.outcome.reports.extend(self.calls.failures());
        self.outcome
    }

    /// `None` if the case is finished.
    fn delay(&self, case: &Case, now: Time) -> Option<Duration> {
        let Case { subject, plan, is_settled, .. } = case;
        // When EC2 is down, the sweep must not queue the whole cluster.
        let matters = self.role != Role::Sweep
            || subject.unwritable == Some(Unwritable::Slow)
            || plan.record.is_busy()
            || plan.record.fence.is_some()
            || subject.notices.iter().any(|notice| notice.cause != Cause::Check);
        let is_urgent = subject.notices.iter().any(|notice| notice.cause.is_doom());
        let is_writing = self.writes.is_waiting_for(&subject.instance);
        let retry = (is_writing || matters && (plan.retry || !is_settled)).then_some(if is_urgent {
            URGENT_RETRY
        } else {
            POLL
        });
        if self.role == Role::Event && plan.again.is_some_and(|again| again <= now) {
            return Some(Duration::ZERO);
        }
        // In a crowd, looks that hold nothing up would take the API server's time from evictions.
        let drives_step = self.has_had_turn && plan.balancers == Want::Deregistration;
        let may_idle = self.is_crowded && !drives_step && only_has_warning(subject);
        let again = plan.again.map(|again| plan.latest.filter(|_| may_idle).map_or(again, |latest| latest.max(again)));
        // A plan is a few moments old by now, which must not round its delay down a step.
        let wait = again.map(|again| (again + Duration::from_millis(500)).since(now)).into_iter().chain(retry).min()?;
        Some(seconds(DELAYS.into_iter().rfind(|step| *step <= wait.as_secs()).unwrap_or(1)))
    }
}

/// Its warning is on its Node, and it has no hook that waits for the drain to end, and no fence to put up.
fn only_has_warning(subject: &Subject) -> bool {
    subject.node().is_some()
        && subject.carried.is_none()
        && subject.notices.iter().all(|notice| notice.cause.is_interruption())
}

/// The notices that go on, with what this pass has learnt. Those that have expired are reported.
fn survivors(case: &mut Case, now: Time, settings: &Settings) -> Vec<Notice> {
    let Case { subject, plan, reports, .. } = case;
    let (mut alive, expired): (Vec<_>, Vec<_>) = plan.notices.drain(..).partition(|notice| now < notice.expires);
    for notice in expired.iter().filter(|notice| !notice.is_routine()) {
        let message = format!("the notice of {} has expired unfinished, and is left to the sweep", notice.at);
        reports.push(Report::new(Kind::Expired, message));
    }
    for notice in &mut alive {
        // Whatever a message claims, its chain ends no later than the longest that could begin now.
        let longest = Notice::new(notice.instance.clone(), Cause::Check, now, now, settings);
        notice.expires = notice.expires.min(longest.expires);
        notice.is_new = false;
        notice.progress.writes = subject.writes;
        notice.progress.searched = subject.searched && !matches!(subject.place, Place::Node(_));
        if !matches!(subject.place, Place::Unknown) {
            notice.progress.nodes.clone_from(&subject.claimants);
        }
    }
    if let Some(keeper) = alive.iter_mut().max_by_key(|notice| notice.expires) {
        keeper.progress.record = subject.carried.take().filter(|record| !is_default(record)).map(Box::new);
    }
    alive
}
