//! The marks of a departure: our taint, the cordon, and the label that keeps a Node out of load balancers.

use super::reasons::{gravest_cause, rules};
use crate::model::{Effect, Taint, names};
use crate::plan::{Draft, Plan, View};
use crate::report::{Kind, Metric};
use crate::settings::Response;
use crate::stored::{Departure, Holder, Mark};

/// Puts on the Node what the gravest cause calls for, and takes off what none does.
pub fn apply(view: &View, plan: &mut Plan, draft: &mut Draft, departure: &Departure, is_excluded: bool) {
    let gravest = gravest_cause(departure).filter(|(_, cause)| cause.response > Response::Ignore);
    let cordons = gravest.is_some_and(|(_, cause)| cause.response >= Response::Cordon);
    let effect = if cordons { Effect::NoSchedule } else { Effect::PreferNoSchedule };
    let taint = gravest.map(|(reason, _)| Mark::from(Taint::new(names::DISRUPTED, &reason.to_string(), effect)));
    let wanted = [taint.clone(), cordons.then_some(Mark::Cordon), is_excluded.then_some(Mark::Exclusion)];

    let before = draft.held_by(Holder::Departure);
    let was_tainted = taint.as_ref().is_some_and(|taint| draft.occupant(taint).is_some());
    let is_first_mark = !draft.has_taint(names::DISRUPTED);
    draft.keep(Holder::Departure, &wanted.into_iter().flatten().collect::<Vec<_>>());
    let after = draft.held_by(Holder::Departure);
    let is_gained = |mark: &Mark| after.contains(mark) && !before.contains(mark);
    match gravest {
        Some((reason, cause)) if !was_tainted || taint.as_ref().is_some_and(is_gained) => {
            let verb = if cordons { "cordoned and tainted" } else { "tainted" };
            let deadline = cause.deadline.map(|it| format!(", with a deadline of {it}")).unwrap_or_default();
            let report = plan.step(Kind::Marked, format!("{verb} for {reason}{deadline}")).deadline(cause.deadline);
            if is_first_mark && !rules(reason).is_scheduled {
                report.time(Metric::TimeToMark, view.now.since(cause.at));
            }
            // Nothing more lands on a machine that is off, so its marks can wait to go with its fence.
            plan.urgent = cordons && view.instance_if_read().is_none_or(|instance| !instance.state.is_off());
        }
        None if after.is_empty() && !before.is_empty() => {
            plan.step(Kind::Unmarked, "the departure is over: removed our marks");
        }
        _ => {}
    }
    if is_gained(&Mark::Exclusion) {
        plan.step(Kind::Excluded, "labelled to be excluded from load balancers");
    }
}
