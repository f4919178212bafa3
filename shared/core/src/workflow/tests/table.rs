//! Writes a plan as lines of text, and checks a table's rows against them.

use super::objects::{second, spot_warning};
use super::scene::{Scene, scene};
use crate::model::{Node, group_name};
use crate::plan::{Action, Plan, Want};
use crate::report::Report;

/// A row has a rule, a scene, and what is expected of the plan. The expectations are separated by `; `. Each is the
/// beginning of one of the plan's [`lines`], or with `no ` before it, of none. A line ends in a full stop.
pub type Row = (&'static str, Scene, &'static str);

/// A misspelt `no` could never fail, so what one row rules out must occur in another.
#[track_caller]
pub fn check(rows: &[Row]) {
    let plans: Vec<Vec<String>> = rows.iter().map(|(_, scene, _)| lines(scene)).collect();
    let has = |lines: &[String], beginning: &str| lines.iter().any(|line| line.starts_with(beginning));
    let mut failures = Vec::new();
    for ((rule, _, expectations), lines) in rows.iter().zip(&plans) {
        let is_met = |expectation: &&str| match expectation.strip_prefix("no ") {
            Some(absent) => !has(lines, absent) && plans.iter().any(|other| has(other, absent)),
            None => has(lines, expectation),
        };
        let unmet: Vec<&str> = expectations.split("; ").filter(|it| !is_met(it)).collect();
        failures.extend((!unmet.is_empty()).then(|| format!("{rule}: expected {unmet:?} of {lines:?}")));
    }
    assert!(failures.is_empty(), "\n{}", failures.join("\n"));
}

/// Gives a line for each change to the Node, each action, each report, and each request to the pass.
fn lines(scene: &Scene) -> Vec<String> {
    let Plan { patch, record, actions, steps, notes, conditions, notices, needs, .. } = scene.plan();
    let changes = patch.describe(scene.subject.node().unwrap_or(&Node::default()));
    let mut lines: Vec<String> = changes.split(", ").filter(|it| !it.is_empty()).map(str::to_owned).collect();
    lines.extend((!patch.is_empty()).then(|| "patch".to_owned()));
    lines.extend(actions.chunks(1).filter_map(|action| Action::report(action, true)?.item));
    lines.extend(steps.iter().chain(&notes).map(|report| format!("{}: {}", report.kind, report.message)));
    let all = || steps.iter().chain(&notes).chain(conditions.iter().map(|(_, report)| report));
    lines.extend(all().flat_map(details));
    lines.extend(record.departure.causes.iter().map(|(reason, it)| format!("cause {reason} since {}", second(it.at))));
    lines.extend(notices.iter().map(|notice| format!("notice {:?}", notice.cause)));
    lines.extend(notices.iter().filter(|notice| notice.progress.hook_closed).map(|_| "hook closed".to_owned()));
    lines.extend(needs.iter().map(|need| format!("read {need:?}")));
    lines.extend(requests(&scene.plan()));
    lines.into_iter().map(|line| line + ".").collect()
}

fn details(report: &Report) -> Vec<String> {
    let (kind, details) = (report.kind, &report.details);
    let groups = details.target_groups.iter().map(|group| group_name(group));
    let names = details.pods.iter().chain(&details.budgets).map(String::as_str).chain(groups);
    let mut lines: Vec<String> = names.map(|name| format!("{kind} names {name}")).collect();
    lines.extend(details.deadline.map(|deadline| format!("{kind} by {}", second(deadline))));
    lines.extend(report.measures.iter().map(|(metric, value)| format!("{metric:?} is {value}")));
    lines.extend(report.news.then(|| format!("news {kind}")));
    lines
}

fn requests(plan: &Plan) -> impl Iterator<Item = String> {
    let look = plan.again.map(|again| format!("look in {}s", second(again) - second(plan.now)));
    let latest = plan.latest.map(|latest| format!("put off for {}s", second(latest) - second(plan.now)));
    let flags = [
        (plan.urgent, "urgent"),
        (plan.retry, "retry"),
        (plan.outlasts_dry_run, "outlast the dry run"),
        (plan.balancers == Want::Search, "search on"),
        (plan.balancers == Want::Look, "watch the targets"),
        (plan.balancers == Want::Deregistration, "deregister"),
        (plan.record.departure.drain.is_some(), "drain on record"),
    ];
    look.into_iter().chain(latest).chain(flags.into_iter().filter(|(is_set, _)| *is_set).map(|(_, it)| it.to_owned()))
}

#[test]
#[should_panic(expected = "expected [\"uncordon\", \"no cordon\", \"no crodon\"]")]
fn a_row_fails_on_a_missing_line_an_unwanted_one_and_one_that_no_row_has() {
    check(&[("a warning", scene("").told(spot_warning(120)), "cordon; uncordon; no cordon; no crodon")]);
}
