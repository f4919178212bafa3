//! Keeps our lifecycle hooks alive until a workflow has a verdict, and then completes them.

use std::time::Duration;

use crate::model::time::{human, minutes, seconds};
use crate::model::{Hook, HookResult};
use crate::plan::facts::Tried;
use crate::plan::{Action, Context};
use crate::settings::OnTimeout;
use crate::stored::notice::{Cause, Notice};

/// A third of the shortest heartbeat timeout that AWS allows, for a hook whose own could not be read.
const SAFE_INTERVAL: Duration = seconds(10);
const LONGEST_INTERVAL: Duration = minutes(5);

/// The hook, if it is ours and still holds the instance.
pub fn open<'a>(cx: &Context<'_>, notice: &'a Notice) -> Option<&'a Hook> {
    notice.cause.hook().filter(|hook| !notice.progress.hook_closed && cx.settings.owns_hook(&hook.name))
}

/// `verdict` gives the result and the reason, or `None` to hold the instance.
pub fn serve<'a>(
    cx: &mut Context<'a>,
    is_wanted: impl Fn(&Cause) -> bool,
    mut verdict: impl FnMut(&mut Context<'a>, &Notice) -> Option<(HookResult, String)>,
) {
    let mut notices = std::mem::take(&mut cx.plan.notices);
    for notice in notices.iter_mut().filter(|notice| is_wanted(&notice.cause)) {
        let Some(hook) = open(cx, notice).cloned() else { continue };
        if !may_serve(cx, notice) {
            continue;
        }
        // A verdict may count on the patch that is under way.
        if let Some((result, why)) = (!cx.subject.awaits_patch()).then(|| verdict(cx, notice)).flatten() {
            let tried = cx.act(Action::Complete { hook, result, why });
            notice.progress.hook_closed = matches!(tried, Tried::Done | Tried::Gone);
        } else {
            keep_alive(cx, notice, hook);
        }
    }
    cx.plan.notices = notices;
}

/// Holds the hooks of an instance whose Node cannot be read, so that an outage does not let them expire.
pub fn serve_blindly(cx: &mut Context<'_>) {
    let settings = &cx.settings.departure;
    serve(
        cx,
        |_| true,
        |cx, notice| {
            let is_over =
                matches!(notice.cause, Cause::TerminateHook { .. }) && cx.now >= notice.at + settings.timeout.0;
            let why = || format!("its Node could not be checked in {}", human(settings.timeout.0));
            (is_over && settings.on_timeout == OnTimeout::Continue).then(|| (HookResult::Continue, why()))
        },
    );
}

/// An earlier heartbeat shows that the cluster's tag was seen, so an outage of EC2 does not let the hook expire.
fn may_serve(cx: &mut Context<'_>, notice: &Notice) -> bool {
    match cx.instance() {
        Some(instance) => cx.may_touch(instance, "its lifecycle hook is not completed"),
        None if cx.instance_is_unread() || cx.instance_is_unknown_to_ec2() => false,
        None => notice.progress.next_heartbeat.is_some() && cx.subject.speaks_for_instance(),
    }
}

fn keep_alive(cx: &mut Context<'_>, notice: &mut Notice, hook: Hook) {
    if notice.progress.next_heartbeat.is_none_or(|due| due <= cx.now) {
        let declared = cx.hooks(&hook.group).and_then(|hooks| hooks.iter().find(|spec| spec.name == hook.name));
        let interval = declared.map_or(SAFE_INTERVAL, |spec| (spec.heartbeat_timeout / 3).min(LONGEST_INTERVAL));
        match cx.act(Action::Heartbeat(hook)) {
            // A heartbeat that is only rehearsed must not pass for one that holds the instance.
            Tried::Done if cx.settings.dry_run && !cx.plan.outlasts_dry_run => {}
            Tried::Done => notice.progress.next_heartbeat = Some(cx.now + interval),
            Tried::Gone => {
                notice.progress.hook_closed = true;
                return;
            }
            _ => return,
        }
    }
    cx.again_at(notice.progress.next_heartbeat.unwrap_or(cx.now));
}
