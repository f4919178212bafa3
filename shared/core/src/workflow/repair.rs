//! Repair: stop a sick node, let fencing clear it, and start it; or terminate it, if its owner will replace it.

use std::time::Duration;

use super::fence;
use crate::model::names;
use crate::model::text::list;
use crate::model::time::{Time, human, minutes, seconds};
use crate::model::{Instance, InstanceState, Node};
use crate::plan::Role;
use crate::plan::draft::Draft;
use crate::plan::facts::{Admission, Limit, Tried};
use crate::plan::{Action, Context, POLL};
use crate::ports::{Fault, Power};
use crate::report::{Kind, Report};
use crate::stored::notice::Cause;
use crate::stored::{Holder, Mark, Reason, Repair, RepairRun, RepairStep};

const ATTEMPTS_LAPSE: Duration = minutes(24 * 60);
/// Longer than an invocation, so that a call is repeated only if the pass that recorded it has ended.
const ASK_AGAIN: Duration = seconds(20);

enum Next {
    Wait(String),
    Step(RepairStep),
    Done(&'static str),
    Fail(String),
}

pub fn plan(cx: &mut Context<'_>, draft: &mut Draft<'_>) {
    let Some(node) = cx.node() else { return };
    let is_reset = !cx.settings.repair.enabled || cx.notice(|cause| *cause == Cause::Restore).is_some();
    if is_reset && draft.record.repair_run().is_some() {
        cx.step(Report::new(
            Kind::RepairFailed,
            "the repair was called off: if the instance is stopped, start it by hand",
        ));
    }
    let mut repair = draft
        .record
        .repair
        .take()
        .filter(|repair| !is_reset && (repair.run.is_some() || cx.now < repair.last_attempt + ATTEMPTS_LAPSE));
    if cx.notice(|cause| *cause == Cause::Restore).is_some() {
        withdraw_request(draft);
    } else if repair.as_ref().is_none_or(|repair| repair.run.is_none()) {
        begin(cx, draft, node, &mut repair);
    }
    if let Some(repair) = &mut repair {
        repair.run = repair.run.take().and_then(|run| advance(cx, draft, node, run));
    }
    draft.record.repair = repair;
    draft.keep(Holder::Repair, draft.record.repair_run().map(|_| Mark::Cordon).as_slice());
}

fn withdraw_request(draft: &mut Draft<'_>) {
    draft.set_annotation(names::REPAIR, None);
}

fn begin(cx: &mut Context<'_>, draft: &mut Draft<'_>, node: &Node, repair: &mut Option<Repair>) {
    let settings = &cx.settings.repair;
    let is_requested = node.annotations.get(names::REPAIR).is_some_and(|value| value != "false");
    let is_sick = node.not_ready_since().is_some_and(|since| cx.now >= since + settings.not_ready_for.0);
    if !is_requested && !is_sick {
        return;
    }
    let instance = cx.instance();
    let is_sick = is_sick && instance.is_none_or(|instance| cx.now >= instance.launched + settings.not_ready_for.0);
    if is_sick && !settings.enabled && cx.round.role == Role::Sweep {
        report_held_volumes(cx, instance);
    }
    let Some(instance) = instance else { return };
    // Without a pause, one refusal by EC2 would use up every attempt in a single pass.
    let has_rested = repair.as_ref().is_none_or(|last| cx.round.began > last.last_attempt + settings.not_ready_for.0);
    if !(is_requested || settings.enabled && is_sick && instance.is_running() && has_rested) {
        return;
    }
    let attempts = repair.as_ref().map_or(0, |repair| repair.attempts);
    if let Some(why) = obstacle(cx, draft, instance, attempts) {
        return cx.condition(Kind::SickNode, why, format!("it is not repaired: {why}"));
    }
    if !cx.may_touch(instance, "it is not repaired") {
        return;
    }
    match cx.admission(Limit::Repair) {
        Admission::Later => cx.waiting("the sweep to admit a repair"),
        Admission::TooManyUnhealthy { unhealthy, total } => cx.condition(
            Kind::RepairHeld,
            "",
            format!("no repair starts: {unhealthy} of {total} nodes are not Ready, so the fault may not be theirs"),
        ),
        Admission::Granted if cx.fresh_instance().is_some() => {
            let step = if instance.will_be_replaced() { RepairStep::Terminating } else { RepairStep::Stopping };
            let run = RepairRun { step, since: cx.now, boot: instance.launched, asked: None };
            *repair = Some(Repair { attempts: attempts + 1, last_attempt: cx.now, run: Some(run) });
            withdraw_request(draft);
            let why = if is_requested { "on request" } else { "as it stays not Ready" };
            cx.step(Report::new(Kind::RepairStep, format!("repair {} begins {why}: {}", attempts + 1, describe(step))));
        }
        Admission::Granted => {}
    }
}

fn obstacle(cx: &Context<'_>, draft: &Draft<'_>, instance: &Instance, attempts: u32) -> Option<&'static str> {
    let is_recorded = |reason| matches!(reason, Reason::LifecycleHook | Reason::SpotInterruption | Reason::Shutdown);
    // Departure is planned after repair, so what this pass is the first to see is not on record yet.
    let is_going = draft.record.departure.closing_reasons().any(is_recorded)
        || names::OTHER_DRAINERS.iter().any(|key| draft.has_taint(key))
        || cx.notice(|cause| matches!(cause, Cause::TerminateHook { .. })).is_some();
    [
        (!cx.settings.repair.enabled, "repair.enabled is false"),
        (cx.subject.is_contested(), "another Node claims its instance"),
        (!instance.is_running(), "its instance is not running, and one that we did not stop is never started"),
        (is_going, "it is departing"),
        (attempts >= cx.settings.repair.max_attempts, "its attempts are used up"),
        (!instance.stoppable && !instance.will_be_replaced(), "it cannot be stopped, and nothing would replace it"),
    ]
    .into_iter()
    .find_map(|(holds, why)| holds.then_some(why))
}

fn report_held_volumes(cx: &mut Context<'_>, instance: Option<&Instance>) {
    if let Some(held) = cx.attachments_except(std::iter::empty()).filter(|held| !held.is_empty()) {
        let would_be_fenced = cx.settings.fencing.enabled && instance.is_some_and(Instance::is_running);
        let advice = if would_be_fenced { ": stop the instance to release them" } else { "" };
        cx.condition(Kind::SickNode, "volumes", format!("stays not Ready and holds {}{advice}", list(held)));
    }
}

fn describe(step: RepairStep) -> &'static str {
    match step {
        RepairStep::Stopping => "stopping the instance",
        RepairStep::Clearing => "the instance is stopped, and fencing clears its pods and volumes",
        RepairStep::Starting => "starting the instance",
        RepairStep::Terminating => "terminating the instance, for its owner to replace",
    }
}

/// Returns the run, unless it has ended.
fn advance(cx: &mut Context<'_>, draft: &Draft<'_>, node: &Node, mut run: RepairRun) -> Option<RepairRun> {
    run.since = run.since.min(cx.now);
    run.asked = run.asked.map(|asked| asked.min(cx.now));
    let limit = time_limit(cx, run.step);
    let next = match cx.instance() {
        None if cx.instance_is_unread() => return Some(run),
        None => Next::Wait("EC2 to describe the instance".to_owned()),
        Some(instance) if cx.subject.is_contested() || !instance.belongs_to(&cx.settings.cluster) => {
            Next::Fail("the instance is not clearly this Node's".to_owned())
        }
        Some(instance) => next(cx, draft, node, instance, &mut run),
    };
    let report = match next {
        Next::Wait(what) if cx.now < run.since + limit => {
            cx.waiting(format_args!("{what}, to go on with the repair"));
            cx.again_in(POLL);
            return Some(run);
        }
        // A stopped instance is of no use to anyone. The fence stays on until it is clear.
        Next::Wait(what) if run.step == RepairStep::Clearing => {
            cx.step(Report::new(Kind::FenceStuck, format!("the repair waited {} in vain for {what}", human(limit))));
            return Some(enter(cx, RepairStep::Starting, &run));
        }
        Next::Step(step) => return Some(enter(cx, step, &run)),
        Next::Wait(what) => {
            Report::new(Kind::RepairFailed, format!("the repair waited {} in vain for {what}", human(limit)))
        }
        Next::Fail(why) => Report::new(Kind::RepairFailed, format!("the repair ends: {why}")),
        Next::Done(how) => Report::new(Kind::Repaired, how),
    };
    cx.step(report);
    None
}

/// A stop by force gets a whole step's time, however late it comes.
fn time_limit(cx: &Context<'_>, step: RepairStep) -> Duration {
    let settings = &cx.settings.repair;
    let lead = if step == RepairStep::Stopping { settings.force_stop_after.0 } else { Duration::ZERO };
    settings.step_timeout.0.saturating_add(lead)
}

fn enter(cx: &mut Context<'_>, step: RepairStep, run: &RepairRun) -> RepairRun {
    cx.step(Report::new(Kind::RepairStep, describe(step)));
    cx.again_in(POLL);
    RepairRun { step, since: cx.now, boot: run.boot, asked: None }
}

fn next(cx: &mut Context<'_>, draft: &Draft<'_>, node: &Node, instance: &Instance, run: &mut RepairRun) -> Next {
    use InstanceState::{Pending, Running, ShuttingDown, Stopped, Stopping, Terminated};
    let wait = |what: &str| Next::Wait(what.to_owned());
    let has_restarted = instance.launched > run.boot;
    let has_not_asked_to_stop = run.step == RepairStep::Stopping && run.asked.is_none();
    match (run.step, instance.state) {
        (RepairStep::Terminating, Terminated) => Next::Done("the instance is terminated, for its owner to replace"),
        (RepairStep::Terminating, ShuttingDown) => wait("the instance to terminate"),
        (RepairStep::Terminating, Running) if !has_restarted && instance.will_be_replaced() => {
            ask(cx, run, instance, Power::Terminate).unwrap_or_else(|| wait("the instance to terminate"))
        }
        (RepairStep::Terminating, _) => Next::Fail("someone else has stopped or started the instance".to_owned()),
        (_, ShuttingDown | Terminated) => Next::Fail("someone else has terminated the instance".to_owned()),
        (_, Stopping | Stopped) if has_restarted || instance.hibernated || has_not_asked_to_stop => {
            Next::Fail("someone else has stopped the instance".to_owned())
        }
        (RepairStep::Stopping | RepairStep::Clearing, _) if has_restarted => Next::Step(RepairStep::Starting),
        (RepairStep::Stopping, Stopped) => Next::Step(RepairStep::Clearing),
        (RepairStep::Stopping, state) => {
            let refusal = if cx.now >= force_from(cx, run) {
                ask(cx, run, instance, Power::ForceStop)
            } else if state == Running {
                ask(cx, run, instance, Power::Stop)
            } else {
                None
            };
            refusal.unwrap_or_else(|| wait("the instance to stop"))
        }
        (RepairStep::Clearing, _) if !draft.has_taint(names::OUT_OF_SERVICE) => wait("the fence"),
        (RepairStep::Clearing, _) => match fence::leftovers(cx, |_| true) {
            Some(left) if left.is_empty() => Next::Step(RepairStep::Starting),
            left => Next::Wait(
                left.map_or_else(|| "its pods and volumes to be read".to_owned(), |left| list(left) + " to go"),
            ),
        },
        (RepairStep::Starting, Stopped) => {
            ask(cx, run, instance, Power::Start);
            wait("the instance to start")
        }
        (RepairStep::Starting, Pending | Stopping) => wait("the instance to start"),
        (RepairStep::Starting, Running) => {
            // A Node that was Ready when it was stopped may not have been seen as anything else yet.
            let is_back = has_restarted && cx.last_sign_of_life().is_some_and(|sign| sign >= instance.launched);
            if is_back && node.readiness.ready {
                Next::Done("the Node is Ready again")
            } else {
                wait("the Node to be Ready")
            }
        }
    }
}

fn force_from(cx: &Context<'_>, run: &RepairRun) -> Time {
    run.since + cx.settings.repair.force_stop_after.0
}

/// Each call is first recorded, so that it rests on a conditional patch. Returns the failure if EC2 refuses for good.
fn ask(cx: &mut Context<'_>, run: &mut RepairRun, instance: &Instance, power: Power) -> Option<Next> {
    // A repair that is about to be given up must not leave behind a stop that nothing will undo.
    let is_too_late = power != Power::Start && cx.now >= run.since + time_limit(cx, run.step);
    let is_due = run
        .asked
        .is_none_or(|asked| cx.now >= asked + ASK_AGAIN || power == Power::ForceStop && asked < force_from(cx, run));
    match cx.outcome(&Action::Power(power)) {
        Tried::Failed(Fault::Denied | Fault::Rejected) => return Some(Next::Fail(format!("EC2 refused {power:?}"))),
        // The call had no effect, so the next pass may repeat it. But a stop that is under way stays on record as ours.
        Tried::Failed(Fault::Throttled | Fault::NotTried) if power != Power::ForceStop || instance.is_running() => {
            run.asked = None;
        }
        Tried::Recorded if !is_too_late && cx.fresh_instance().is_some() => _ = cx.act(Action::Power(power)),
        Tried::NotYet if is_due && !is_too_late && cx.fresh_instance().is_some() => {
            run.asked = Some(cx.now);
            cx.act(Action::Power(power));
        }
        _ => {}
    }
    None
}
