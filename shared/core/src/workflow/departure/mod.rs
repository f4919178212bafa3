//! Departure: cordon; label; deregister; evict; wait for volumes and connection draining; complete the hook.

mod call_off;
mod causes;
mod drain;
mod pods;
mod restore;
mod staying;
mod timing;

use std::time::Duration;

pub use causes::is_still_draining;
pub use timing::{DEADLINE_MARGIN, first_eviction_due};

use super::hook;
use crate::model::names;
use crate::model::time::human;
use crate::model::{Effect, HookResult, Taint};
use crate::plan::Context;
use crate::plan::Role;
use crate::plan::draft::Draft;
use crate::report::{Kind, Metric, Report};
use crate::settings::{OnTimeout, Response};
use crate::stored::notice::Cause;
use crate::stored::{Departure, Drain, Holder, Mark, Reason};
use timing::Timing;

pub fn plan(cx: &mut Context<'_>, draft: &mut Draft<'_>) {
    let mut departure = std::mem::take(&mut draft.record.departure);
    let restarted = causes::update(cx, draft, &mut departure);
    if let Some(timing) = Timing::of(cx, &departure) {
        depart(cx, draft, &mut departure, &timing, restarted);
    } else {
        mark(cx, draft, &departure);
        departure.drain = departure.drain.take().and_then(|drain| restore::plan(cx, drain));
    }
    draft.record.departure = departure;
}

fn depart(cx: &mut Context<'_>, draft: &mut Draft<'_>, departure: &mut Departure, timing: &Timing, restarted: bool) {
    let mut drain = match departure.drain.take() {
        Some(drain) if drain.returning.is_none() && !restarted => drain,
        Some(earlier) => restore::interrupt(earlier, cx.now),
        None => Drain { marked: cx.now, ..Drain::default() },
    };
    drain.marked = drain.marked.min(cx.now);
    // This pass, or another, was undoing an earlier departure when this one began.
    if drain.recheck.take_if(|due| cx.now >= *due).is_some() || cx.round.facts.registered.contains(&cx.subject.instance)
    {
        drain.targets.search_again();
    }
    drain.recheck.inspect(|due| cx.again_at(*due));
    drain::release(cx, &mut drain, timing);
    departure.drain = Some(drain.clone());
    mark(cx, draft, departure);
    if cx.round.role == Role::Event {
        // If another pass has put the marks on, there is no more reason to wait for EC2 than if this one had.
        cx.plan.urgent |= cx.node().is_some() && cx.subject.notices.iter().all(|it| it.cause.is_interruption());
        cx.waiting("the follow-up, which deregisters and evicts");
        return cx.again_in(Duration::ZERO);
    }
    let verdict = drain::plan(cx, departure, &mut drain, timing);
    departure.drain = Some(drain);
    let Some(held) = departure.causes.get(&Reason::LifecycleHook) else { return };
    let limit = cx.settings.departure.timeout.0;
    let gives_up = cx.now >= held.at + limit && cx.settings.departure.on_timeout == OnTimeout::Continue;
    hook::serve(
        cx,
        |cause| matches!(cause, Cause::TerminateHook { .. }),
        |cx, _| {
            if let Some(why) = &verdict {
                return Some((HookResult::Continue, why.clone()));
            }
            // A step that is still to come in this pass goes first.
            let is_last_word =
                gives_up && !(cx.round.balancers_ahead && cx.plan.balancers != crate::plan::Want::Nothing);
            is_last_word.then(|| (HookResult::Continue, format!("the drain did not finish in {}", human(limit))))
        },
    );
}

/// Puts on the Node what the gravest cause calls for, and takes off what none does.
fn mark(cx: &mut Context<'_>, draft: &mut Draft<'_>, departure: &Departure) {
    let gravest = departure.gravest().filter(|(_, cause)| cause.response > Response::Ignore);
    let mut marks = Vec::new();
    if let Some((reason, cause)) = gravest {
        let closes = cause.response >= Response::Cordon;
        let effect = if closes { Effect::NoSchedule } else { Effect::PreferNoSchedule };
        marks.push(Taint::new(names::DISRUPTED, &reason.to_string(), effect).into());
        marks.extend(closes.then_some(Mark::Cordon));
    }
    let is_draining = departure.draining_causes().next().is_some();
    marks.extend(departure.drain.as_ref().filter(|drain| is_draining && drain.may_deregister).map(|_| Mark::Exclusion));

    let before = draft.held_by(Holder::Departure);
    let is_tainted = marks.first().is_some_and(|taint| draft.occupant(taint).is_some());
    let was_marked = draft.has_taint(names::DISRUPTED);
    draft.keep(Holder::Departure, &marks);
    let after = draft.held_by(Holder::Departure);
    let gained = |mark: &Mark| after.contains(mark) && !before.contains(mark);
    match gravest {
        Some((reason, cause)) if !is_tainted || marks.first().is_some_and(gained) => {
            let verb = if cause.response >= Response::Cordon { "cordoned and tainted" } else { "tainted" };
            let deadline =
                cause.deadline.map(|deadline| format!(", with a deadline of {deadline}")).unwrap_or_default();
            let mut report = Report::new(Kind::Marked, format!("{verb} for {reason}{deadline}"));
            if !was_marked && reason != Reason::ScheduledMaintenance {
                report.time(Metric::TimeToMark, cx.now.since(cause.at));
            }
            cx.step(report);
            // Nothing more lands on a machine that is off, so its marks can wait to go with its fence.
            let is_off = cx.round.facts.instance(&cx.subject.instance).is_some_and(|instance| instance.state.is_off());
            cx.plan.urgent = cause.response >= Response::Cordon && !is_off;
        }
        None if after.is_empty() && !before.is_empty() => {
            cx.step(Report::new(Kind::Unmarked, "the departure is over: removed our marks"));
        }
        _ => {}
    }
    if gained(&Mark::Exclusion) {
        cx.step(Report::new(Kind::Excluded, "labelled to be excluded from load balancers"));
    }
}
