//! Where a Node stands now, as its taints and its record say.

use serde::Serialize;
use usher_core::model::Node;
use usher_core::model::names;
use usher_core::model::text::list;
use usher_core::model::time::{Time, human, seconds};
use usher_core::settings::{Response, Settings};
use usher_core::stored::{Departure, Mark, Record, RepairRun, RepairStep};

#[derive(Serialize)]
pub struct Standing {
    pub state: &'static str,
    pub detail: String,
    pub since: Option<Time>,
    /// EC2's where there is one, and otherwise the workflow's timeout.
    pub deadline: Option<Time>,
}

/// One for each workflow that has the Node in hand.
pub fn of(node: &Node, settings: &Settings) -> Vec<Standing> {
    let record = Record::of(node).record;
    let timeless = |state, detail: &str| Standing { state, detail: detail.to_owned(), since: None, deadline: None };
    [
        record.repair_run().map(|run| repair(run, settings)),
        is_repair_requested(node).then(|| timeless("repair-requested", "")),
        record.fence.as_ref().map(|fence| Standing { since: Some(fence.since), ..timeless("fenced", "") }),
        departure(&record.departure, settings),
        has_stray_taint(node).then(|| timeless("marked", "its record is lost")),
        arrival(node, &record, settings),
    ]
    .into_iter()
    .flatten()
    .collect()
}

pub fn is_repair_requested(node: &Node) -> bool {
    node.annotations.get(names::REPAIR).is_some_and(|value| value != "false")
}

/// It carries our taint, and the record knows of no reason for it.
pub fn has_stray_taint(node: &Node) -> bool {
    let record = Record::of(node).record;
    node.taints.iter().any(|taint| taint.key == names::DISRUPTED)
        && record.departure.gravest().is_none_or(|(_, cause)| cause.response == Response::Ignore)
        && !record.marks.iter().any(|held| matches!(&held.mark, Mark::Taint { key, .. } if key == names::DISRUPTED))
}

fn repair(run: &RepairRun, settings: &Settings) -> Standing {
    let lead = if run.step == RepairStep::Stopping { settings.repair.force_stop_after.0 } else { seconds(0) };
    Standing {
        state: "repairing",
        detail: format!("{:?}", run.step).to_lowercase(),
        since: Some(run.since),
        deadline: Some(run.since + lead + settings.repair.step_timeout.0),
    }
}

fn departure(departure: &Departure, settings: &Settings) -> Option<Standing> {
    let drain = departure.drain.as_ref();
    if let Some(since) = drain.and_then(|drain| drain.returning) {
        let deadline = Some(since + settings.departure.timeout.0);
        return Some(Standing { state: "returning", detail: String::new(), since: Some(since), deadline });
    }
    let response = departure.causes.values().map(|cause| cause.response).max()?;
    let starts = || departure.causes.values().filter(|cause| cause.response == response).map(|cause| cause.at);
    let (state, timeout) = match response {
        Response::Drain if drain.is_some_and(|drain| drain.emptied.is_some()) => ("drained", None),
        Response::Drain => ("draining", starts().max().map(|start| start + settings.departure.timeout.0)),
        Response::Cordon => ("cordoned", None),
        Response::Avoid => ("avoided", None),
        Response::Ignore => ("scheduled", None),
    };
    let detail = list(departure.causes.keys().rev());
    Some(Standing { state, detail, since: starts().min(), deadline: departure.deadline().or(timeout) })
}

fn arrival(node: &Node, record: &Record, settings: &Settings) -> Option<Standing> {
    let keys = settings.arrival.gates.iter().map(|gate| &gate.taint);
    let shut = list(keys.filter(|key| node.taints.iter().any(|taint| taint.key == **key)));
    let (state, since) = match record.arrival.lost {
        Some(lost) => ("address-lost", lost),
        None if shut.is_empty() => return None,
        None => ("arriving", record.arrival.regained.unwrap_or(node.created)),
    };
    Some(Standing { state, detail: shut, since: Some(since), deadline: Some(since + settings.arrival.timeout.0) })
}

impl Standing {
    pub fn name(&self) -> String {
        if self.detail.is_empty() { self.state.to_owned() } else { format!("{} ({})", self.state, self.detail) }
    }
}

/// As in `3m 5s ago` or `in 2days 4h`.
pub fn relative(time: Time, now: Time) -> String {
    let span = human(time.since(now).max(now.since(time))).to_string();
    let span = span.split(' ').take(2).collect::<Vec<_>>().join(" ");
    if time > now { format!("in {span}") } else { format!("{span} ago") }
}

pub fn describe(mark: &Mark) -> String {
    match mark {
        Mark::Cordon => "the cordon".to_owned(),
        Mark::Exclusion => format!("label {}", names::EXCLUDE_FROM_BALANCERS),
        Mark::Taint { key, value, effect } => format!("taint {}", usher_core::model::Taint::new(key, value, *effect)),
    }
}
