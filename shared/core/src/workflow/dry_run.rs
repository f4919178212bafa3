//! The one thing that a dry run really does. To let a held hook expire would kill its node in mid-drain.

use super::hook::{open, serve};
use crate::model::Hook;
use crate::model::text::list;
use crate::plan::Context;
use crate::report::Kind;
use crate::settings::OnTimeout;
use crate::stored::notice::{Cause, Notice};
use crate::stored::{Reason, Record};

/// Keeps alive the hooks that were held when `dry_run` was turned on. Returns whether there are any.
pub fn keep_held_hooks(cx: &mut Context<'_>) -> bool {
    if !cx.settings.dry_run || !cx.round.is_deployed || cx.subject.is_rehearsed {
        return false;
    }
    let settings = &cx.settings.departure;
    let recorded = cx.node().and_then(|node| Record::of(node).record.departure.causes.remove(&Reason::LifecycleHook));
    let recorded = recorded.filter(|cause| cause.our_hook).map(|cause| cause.at);
    let is_held = |notice: &&Notice| {
        let has_heartbeats = notice.progress.next_heartbeat.is_some();
        match notice.cause {
            Cause::TerminateHook { .. } => recorded
                .or(has_heartbeats.then_some(notice.at))
                .is_some_and(|began| settings.on_timeout == OnTimeout::Hold || cx.now < began + settings.timeout.0),
            _ => has_heartbeats && cx.now < notice.at + cx.settings.arrival.timeout.0,
        }
    };
    let held: Vec<&Hook> = cx.subject.notices.iter().filter(is_held).filter_map(|notice| open(cx, notice)).collect();
    if held.is_empty() {
        return false;
    }
    let names = list(held.iter().map(|hook| &hook.name));
    let message = format!(
        "dry_run was turned on while {names} held the instance. The hook is kept alive until its timeout, but nothing \
         else is done: turn dry_run off, or see to the node by hand"
    );
    cx.note(Kind::HeldInDryRun, message);
    cx.plan.outlasts_dry_run = true;
    serve(cx, |cause| cause.hook().is_some_and(|hook| held.contains(&hook)), |_, _| None);
    true
}
