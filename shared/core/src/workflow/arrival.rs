//! Arrival: an address, then the gates, then the launch hook.

use std::time::Duration;

use super::address::{self, Holding};
use super::{gate, hook};
use crate::model::HookResult;
use crate::model::names;
use crate::model::time::{Time, human, seconds};
use crate::plan::draft::Draft;
use crate::plan::subject::Place;
use crate::plan::{Context, POLL};
use crate::report::Kind;
use crate::settings::Settings;
use crate::stored::notice::{Cause, Notice};

/// Between looks for a Node that nothing but our label waits for.
const LAZY_POLL: Duration = seconds(10);

/// No gate opens unless the Node `has_pool_taints`.
pub fn plan(cx: &mut Context<'_>, draft: &mut Draft<'_>, has_pool_taints: bool) {
    gate::note_carried(cx, draft);
    let holding = address::plan(cx, draft);
    let began = began(cx, draft);
    let gates = gate::plan(cx, draft, &holding, has_pool_taints, began);

    let is_leaving = address::is_leaving(draft);
    let is_in_time = cx.now < began + cx.settings.arrival.timeout.0;
    // Karpenter may yet add a gate's taint, or a pool's label.
    let is_unfinished = draft.has_taint(names::KARPENTER_UNREGISTERED) && has_work_on_arrival(cx.settings);
    if is_in_time && !is_leaving && (gates.shut || is_unfinished || holding.may_yet_change()) {
        cx.again_in(POLL);
    }
    if matches!(cx.subject.place, Place::Absent) && !is_leaving {
        await_node(cx, is_in_time);
    }
    let is_pool_empty = holding == Holding::PoolEmpty;
    let is_fit = cx.node().is_some_and(|node| node.readiness.ready)
        && has_pool_taints
        && !is_unfinished
        && (is_pool_empty && gates.only_for_address || !gates.shut && !holding.is_pending());
    hook::serve(cx, Cause::is_arrival, |cx, notice| launch_verdict(cx, notice, is_fit, is_pool_empty));
}

/// When the wait began that the timeout limits.
fn began(cx: &mut Context<'_>, draft: &Draft<'_>) -> Time {
    let launched = cx.instance().map(|instance| instance.launched);
    let joined = cx
        .node()
        .map(|node| node.created)
        .or_else(|| cx.notice(Cause::is_arrival).filter(|notice| !notice.is_routine()).map(|notice| notice.at));
    let record = &draft.record.arrival;
    [launched, joined, record.lost, record.regained].into_iter().flatten().max().unwrap_or_default().min(cx.now)
}

fn has_work_on_arrival(settings: &Settings) -> bool {
    !settings.arrival.gates.is_empty() || !settings.pool_taints.pools.is_empty() || settings.pool_taints.from_group_tags
}

fn await_node(cx: &mut Context<'_>, is_in_time: bool) {
    let settings = cx.settings;
    let is_warm = cx.notice(|cause| cause.hook().is_some_and(|hook| hook.warm)).is_some();
    let is_awaited = has_work_on_arrival(settings);
    let is_announced = cx.notice(Cause::is_arrival).is_some();
    let is_down = cx.instance().is_some_and(|instance| instance.state.is_final());
    if is_warm || is_down || !is_awaited && !is_announced {
        return;
    }
    if is_in_time {
        cx.waiting("the Node to register");
        cx.again_in(if is_awaited { POLL } else { LAZY_POLL });
    } else if is_announced {
        cx.note(Kind::Expired, format!("no Node registered within {}", human(settings.arrival.timeout.0)));
    }
}

fn launch_verdict(
    cx: &mut Context<'_>,
    notice: &Notice,
    is_fit: bool,
    is_pool_empty: bool,
) -> Option<(HookResult, String)> {
    let arrival = &cx.settings.arrival;
    // The sweep cannot tell when a hook that it finds began. Out of a warm pool, that is long after the launch.
    let joined = cx.node().map(|node| node.created).unwrap_or_default();
    let since = if notice.is_routine() { cx.instance()?.launched.max(joined) } else { notice.at };
    let why = if notice.cause.hook()?.warm {
        "the instance is bound for the warm pool"
    } else if is_fit && is_pool_empty {
        // A group that launches before it terminates frees an address only after this hook.
        "the Node is Ready, and only the empty pool keeps its gate shut"
    } else if is_fit {
        "the Node is Ready and its gates are open"
    } else if cx.now >= since + arrival.timeout.0 {
        let why = format!("the node was not fit within {}", human(arrival.timeout.0));
        cx.condition(Kind::HookTimeout, "", why.clone());
        return Some((arrival.on_timeout, why));
    } else {
        cx.waiting("the Node to be Ready with its gates open, to complete the launch hook");
        cx.again_in(POLL);
        return None;
    };
    Some((HookResult::Continue, why.to_owned()))
}
