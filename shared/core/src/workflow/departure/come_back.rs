//! Coming back: once our marks are off the Node, its targets are registered again, and the record goes last.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::model::text::list;
use crate::model::time::{Time, seconds};
use crate::model::{Pairs, Target, has_all, names_cluster};
use crate::plan::{Action, POLL, Plan, View};
use crate::report::Kind;
use crate::settings::Settings;
use crate::stored::{Drain, Entry, TargetState};
use crate::workflow::scope;

/// No pass lives this long. ELB has no conditional write, so only time ends a race with another pass.
const LONGEST_PASS: Duration = seconds(20);
/// The AWS Load Balancer Controller puts this tag on its groups.
const CONTROLLER_TAG: &str = "elbv2.k8s.aws/cluster";

/// Gives the drain to go on with. It is a new one if the `earlier` one was called off, or was for an earlier run.
pub fn resume_or_begin(view: &View, plan: &mut Plan, earlier: Option<Drain>, has_restarted: bool) -> Drain {
    let mut drain = match earlier {
        Some(drain) if drain.returning.is_none() && !has_restarted => drain,
        Some(earlier) => take_over(earlier, view.now),
        None => Drain { marked: view.now, ..Drain::default() },
    };
    drain.marked = drain.marked.min(view.now);
    // This pass, or another, was undoing an earlier departure when this one began.
    let is_due = drain.recheck.take_if(|due| view.now >= *due).is_some();
    if is_due || view.round.facts.registered.contains(&view.subject.instance) {
        drain.targets.search_again();
    }
    drain.recheck.inspect(|due| plan.again_at(*due));
    drain
}

/// A drain that begins before an earlier one is undone owes that one's targets too.
fn take_over(mut earlier: Drain, now: Time) -> Drain {
    for entry in earlier.targets.entries.iter_mut().filter(|_| earlier.may_deregister) {
        (entry.state, entry.last) = (TargetState::Gone, false);
    }
    earlier.targets.search_again();
    Drain {
        marked: now,
        may_deregister: earlier.may_deregister && earlier.returning.is_none(),
        targets: earlier.targets,
        recheck: earlier.returning.map(|_| now + LONGEST_PASS),
        ..Drain::default()
    }
}

/// Returns the drain for as long as it must be remembered.
pub fn plan(view: &View, plan: &mut Plan, mut drain: Drain) -> Option<Drain> {
    let since = (*drain.returning.get_or_insert(view.now)).min(view.now);
    let mut owed: BTreeMap<&str, Vec<&Entry>> = BTreeMap::new();
    let may_have_left = |entry: &Entry| drain.may_deregister || entry.state != TargetState::Registered;
    for entry in drain.targets.entries.iter().filter(|entry| !entry.foreign && may_have_left(entry)) {
        owed.entry(&entry.group).or_default().push(entry);
    }
    let (mut pending, mut refused) = (Vec::new(), Vec::new());
    for (group, entries) in owed {
        match register(view, plan, group, &entries) {
            Some(true) => {}
            Some(false) => refused.extend(entries),
            None => pending.extend(entries),
        }
    }
    let labels = |entries: &[&Entry]| list(entries.iter().map(|entry| entry.label()));
    if !pending.is_empty() && view.now < since + view.settings.departure.timeout.0 {
        plan.waiting(format_args!("its targets to be registered again: {}", labels(&pending)))
            .target_groups(pending.iter().map(|entry| &entry.group));
        plan.again_in(POLL);
        return Some(drain);
    }
    // A step that had not yet deregistered may still do so. The targets are registered once more when it must be over.
    if drain.may_deregister && drain.targets.registered().next().is_some() && view.round.began < since + LONGEST_PASS {
        plan.waiting("any deregistration that is still under way");
        plan.again_at(since + LONGEST_PASS);
        return Some(drain);
    }
    for (entries, why) in [
        (pending, "it kept failing"),
        (refused, "only groups with the cluster's tag or load_balancers.tags are ours to register with"),
    ] {
        if !entries.is_empty() {
            plan.step(Kind::NotRegistered, format!("not registered again with {}: {why}", labels(&entries)))
                .target_groups(entries.iter().map(|entry| &entry.group));
        }
    }
    None
}

/// Returns whether the instance is back in the group, or `None` if that is still open.
fn register(view: &View, plan: &mut Plan, group: &str, entries: &[&Entry]) -> Option<bool> {
    let instance = view.instance().filter(|instance| instance.is_running())?;
    if !view.settings.load_balancers.enabled
        || !scope::require_tag(view, plan, instance, "it is not registered with target groups")
    {
        return Some(false);
    }
    // A group that has been deleted is owed nothing.
    let Some(tags) = view.target_group_tags(group)? else { return Some(true) };
    if !is_ours(tags, view.settings) {
        return Some(false);
    }
    let targets = entries.iter().map(|entry| Target { instance: instance.id.clone(), port: entry.port }).collect();
    plan.act(view, Action::Register(group.to_owned(), targets)).leaves_nothing_to_do().then_some(true)
}

/// The record is an annotation that a kubelet can write, so it is not enough to put an instance behind a balancer.
fn is_ours(tags: &Pairs, settings: &Settings) -> bool {
    let configured = &settings.load_balancers.tags;
    names_cluster(tags, &settings.cluster)
        || tags.get(CONTROLLER_TAG) == Some(&settings.cluster)
        || !configured.is_empty() && has_all(tags, configured)
}
