//! `usher restore`: calls a departure off, so that neither its notices nor the sweep start it again.
//!
//! What was called off is kept in labels that a kubelet cannot write. In the record, it would let a node excuse itself.

use super::reasons::rules;
use crate::model::time::{Time, seconds};
use crate::model::{Lifecycle, names};
use crate::plan::{Draft, Plan, Role, View};
use crate::report::Kind;
use crate::settings::Response;
use crate::stored::notice::{Cause, EXPIRY_MARGIN};
use crate::stored::{Departure, Reason};

/// Removes the causes that have been called off. Returns the time up to which warnings are void, if there is one.
pub fn apply(view: &View, plan: &mut Plan, draft: &mut Draft, departure: &mut Departure) -> Option<Time> {
    let request = view.notice(|cause| *cause == Cause::Restore).map(|notice| notice.at);
    if let Some(restored) = request.filter(|_| !is_being_terminated(view, departure)) {
        remember(plan, draft, departure, restored);
        departure.causes.retain(|_, cause| cause.at > restored);
    }
    let void_until = draft.time_label(names::RESTORED)?;
    if view.round.role == Role::Sweep && view.now > void_until + view.settings.departure.timeout.0 + EXPIRY_MARGIN {
        draft.set_time_label(names::RESTORED, None);
    }
    departure.causes.retain(|reason, cause| !rules(reason).notices_repeat || cause.at > void_until);
    Some(void_until)
}

/// Auto Scaling cannot be told to keep an instance that it has begun to terminate.
fn is_being_terminated(view: &View, departure: &Departure) -> bool {
    departure.is_scale_in() && !view.lifecycle().is_some_and(|state| state.is_none_or(Lifecycle::is_staying))
}

fn remember(plan: &mut Plan, draft: &mut Draft, departure: &Departure, restored: Time) {
    let repeated = departure.causes.iter().filter(|(reason, _)| rules(reason).notices_repeat);
    if let Some(latest) = repeated.map(|(_, cause)| cause.at).max() {
        // Events are dated in whole seconds, and a new one of this very second must still count.
        draft.set_time_label(names::RESTORED, Some(latest.max(restored - seconds(1))));
    }
    let maintenance = departure.causes.get(&Reason::ScheduledMaintenance);
    if let Some(window) = maintenance.filter(|cause| cause.response > Response::Ignore).and_then(|it| it.deadline) {
        draft.set_time_label(names::RESTORED_WINDOW, Some(window));
        let message = format!("the maintenance at {window} gets no response now: run `usher drain` before then");
        plan.step(Kind::Unmarked, message).deadline(window);
    }
}
