//! `usher restore`: calls a departure off, so that neither its notices nor the sweep start it again.
//!
//! What was called off is kept in labels that a kubelet cannot write. In the record, it would let a node excuse itself.

use crate::model::Lifecycle;
use crate::model::names;
use crate::model::time::{Time, seconds};
use crate::plan::Context;
use crate::plan::Role;
use crate::plan::draft::Draft;
use crate::report::{Kind, Report};
use crate::settings::Response;
use crate::stored::notice::{Cause, LAST_CALL};
use crate::stored::{Departure, Reason};

/// Removes the causes that have been called off. Returns the time up to which warnings are void, if there is one.
pub fn apply(cx: &mut Context<'_>, draft: &mut Draft<'_>, departure: &mut Departure) -> Option<Time> {
    let request = cx.notice(|cause| *cause == Cause::Restore).map(|notice| notice.at);
    if let Some(restored) = request.filter(|_| !is_being_terminated(cx, departure)) {
        remember(cx, draft, departure, restored);
        departure.causes.retain(|_, cause| cause.at > restored);
    }
    let void_until = draft.time_label(names::RESTORED)?;
    if cx.round.role == Role::Sweep && cx.now > void_until + cx.settings.departure.timeout.0 + LAST_CALL {
        draft.set_time_label(names::RESTORED, None);
    }
    departure.causes.retain(|reason, cause| !is_repeated(*reason) || cause.at > void_until);
    Some(void_until)
}

/// The notices of these reasons stay in the queue while their drain lasts, and would record it again.
pub fn is_repeated(reason: Reason) -> bool {
    matches!(reason, Reason::SpotInterruption | Reason::LifecycleHook)
}

/// Auto Scaling cannot be told to keep an instance that waits at a terminate hook.
fn is_being_terminated(cx: &mut Context<'_>, departure: &Departure) -> bool {
    departure.causes.contains_key(&Reason::LifecycleHook)
        && !matches!(cx.lifecycle(), Some(None | Some(Lifecycle::Serving | Lifecycle::LaunchWait)))
}

fn remember(cx: &mut Context<'_>, draft: &mut Draft<'_>, departure: &Departure, restored: Time) {
    let repeated = departure.causes.iter().filter(|(reason, _)| is_repeated(**reason)).map(|(_, cause)| cause.at).max();
    if let Some(latest) = repeated {
        // Events are dated in whole seconds, and a new one of this very second must still count.
        draft.set_time_label(names::RESTORED, Some(latest.max(restored - seconds(1))));
    }
    let maintenance = departure.causes.get(&Reason::ScheduledMaintenance);
    if let Some(window) = maintenance.filter(|cause| cause.response > Response::Ignore).and_then(|it| it.deadline) {
        draft.set_time_label(names::RESTORED_WINDOW, Some(window));
        let message = format!("the maintenance at {window} gets no response now: run `usher drain` before then");
        cx.step(Report::new(Kind::Unmarked, message));
    }
}
