//! Coming back: once our marks are off the Node, its targets are registered again, and the record goes last.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::model::text::list;
use crate::model::time::{Time, seconds};
use crate::model::{Pairs, has_all, names_cluster};
use crate::plan::facts::Tried;
use crate::plan::{Action, Context, POLL};
use crate::report::{Kind, Report};
use crate::settings::Settings;
use crate::stored::{Drain, Entry, TargetState};

/// Longer than a pass lives. ELB has no conditional write, so only time ends a race with another pass.
const STRAGGLERS: Duration = seconds(20);
/// How the AWS Load Balancer Controller tags its groups.
const CONTROLLER_TAG: &str = "elbv2.k8s.aws/cluster";

/// A drain that begins before an earlier one is undone owes that one's targets too.
pub fn interrupt(mut earlier: Drain, now: Time) -> Drain {
    for entry in earlier.targets.entries.iter_mut().filter(|_| earlier.may_deregister) {
        (entry.state, entry.last) = (TargetState::Gone, false);
    }
    earlier.targets.search_again();
    Drain {
        marked: now,
        may_deregister: earlier.may_deregister && earlier.returning.is_none(),
        targets: earlier.targets,
        recheck: earlier.returning.map(|_| now + STRAGGLERS),
        ..Drain::default()
    }
}

/// Returns the drain for as long as it must be remembered.
pub fn plan(cx: &mut Context<'_>, mut drain: Drain) -> Option<Drain> {
    let since = (*drain.returning.get_or_insert(cx.now)).min(cx.now);
    let mut owed: BTreeMap<&str, Vec<&Entry>> = BTreeMap::new();
    let may_have_left = |entry: &Entry| drain.may_deregister || entry.state != TargetState::Registered;
    for entry in drain.targets.entries.iter().filter(|entry| !entry.foreign && may_have_left(entry)) {
        owed.entry(&entry.group).or_default().push(entry);
    }
    let (mut pending, mut refused) = (Vec::new(), Vec::new());
    for (group, entries) in owed {
        match register(cx, group, &entries) {
            Some(true) => {}
            Some(false) => refused.extend(entries),
            None => pending.extend(entries),
        }
    }
    let labels = |entries: &[&Entry]| list(entries.iter().map(|entry| entry.label()));
    if !pending.is_empty() && cx.now < since + cx.settings.departure.timeout.0 {
        cx.waiting(format_args!("its targets to be registered again: {}", labels(&pending)));
        cx.again_in(POLL);
        return Some(drain);
    }
    // A step that had not yet deregistered may still do so. The targets are registered once more when it must be over.
    if drain.may_deregister && drain.targets.has_registered() && cx.round.began < since + STRAGGLERS {
        cx.waiting("any deregistration that is still under way");
        cx.again_at(since + STRAGGLERS);
        return Some(drain);
    }
    for (entries, why) in [
        (pending, "it kept failing"),
        (refused, "only groups with the cluster's tag or load_balancers.tags are ours to register with"),
    ] {
        if !entries.is_empty() {
            cx.step(Report::new(Kind::NotRegistered, format!("not registered again with {}: {why}", labels(&entries))));
        }
    }
    None
}

/// Whether the instance is back in the group, or `None` if that is still open.
fn register(cx: &mut Context<'_>, group: &str, entries: &[&Entry]) -> Option<bool> {
    let instance = cx.instance().filter(|instance| instance.is_running())?;
    if !cx.settings.load_balancers.enabled || !cx.may_touch(instance, "it is not registered with target groups") {
        return Some(false);
    }
    // A group that has been deleted is owed nothing.
    let Some(tags) = cx.target_group_tags(group)? else { return Some(true) };
    if !is_ours(tags, cx.settings) {
        return Some(false);
    }
    let ports = entries.iter().map(|entry| entry.port).collect();
    matches!(cx.act(Action::Register { group: group.to_owned(), ports }), Tried::Done | Tried::Gone).then_some(true)
}

/// The ledger is in an annotation that a kubelet can write, so it is not enough to put an instance behind a balancer.
fn is_ours(tags: &Pairs, settings: &Settings) -> bool {
    let configured = &settings.load_balancers.tags;
    names_cluster(tags, &settings.cluster)
        || tags.get(CONTROLLER_TAG) == Some(&settings.cluster)
        || !configured.is_empty() && has_all(tags, configured)
}
