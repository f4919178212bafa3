//! The planners. Facts, settings and the time go in, and a [`Plan`] comes out.

mod address;
mod arrival;
mod departure;
mod dry_run;
mod fence;
mod gate;
mod hook;
mod pool;
mod repair;
mod unlinked;

use std::time::Duration;

pub use departure::{DEADLINE_MARGIN, first_eviction_due, is_still_draining};
pub use fence::FENCING_MINOR;
pub use unlinked::describe as describe_unlinked;

use crate::model::names;
use crate::model::time::seconds;
use crate::model::{HookResult, NodePatch};
use crate::plan::Role;
use crate::plan::draft::Draft;
use crate::plan::subject::{Place, Subject, spared};
use crate::plan::{Context, POLL, Plan, Round};
use crate::report::{Kind, Report};

/// How long EC2 may deny that a new instance exists.
const VISIBILITY_LAG: Duration = seconds(60);
/// The most conditions that a record remembers, which bounds the annotation.
const SAID_LIMIT: usize = 128;

pub fn plan(round: Round<'_>, subject: &Subject) -> Plan {
    let mut cx = Context::new(round, subject);
    let mut draft = subject.draft();
    if dry_run::keep_held_hooks(&mut cx) {
        return Plan { record: draft.record, ..cx.plan };
    }
    let is_ours = is_our_business(&mut cx);
    if is_ours {
        adopt(&mut cx, &mut draft);
        repair::plan(&mut cx, &mut draft);
        departure::plan(&mut cx, &mut draft);
        fence::plan(&mut cx, &mut draft);
        let has_pool_taints = pool::plan(&mut cx, &mut draft);
        arrival::plan(&mut cx, &mut draft, has_pool_taints);
        pool::end_welcome(&cx, &mut draft);
    }
    announce(&mut cx, &mut draft);
    if is_ours {
        let (patch, record) = draft.finish();
        return Plan { patch, record, ..cx.plan };
    }
    // The one write to a Node that is spared: our finalizer would keep it from ever being deleted.
    draft.set_finalizer(false);
    let (NodePatch { resource_version, finalizers, .. }, record) = draft.finish();
    Plan { patch: NodePatch { resource_version, finalizers, ..NodePatch::default() }, record, ..cx.plan }
}

fn is_our_business(cx: &mut Context<'_>) -> bool {
    if let Some(node) = cx.node() {
        let Some(why) = spared(node, cx.settings) else { return true };
        if cx.round.role != Role::Sweep {
            cx.note(Kind::Ignored, why);
        }
        hook::serve(cx, |_| true, |_, _| Some((HookResult::Continue, why.to_owned())));
        return false;
    }
    let is_absent = matches!(cx.subject.place, Place::Absent);
    match cx.instance() {
        Some(instance) if !instance.belongs_to(&cx.settings.cluster) => {
            cx.note(Kind::Ignored, format!("{} is not an instance of cluster {}", instance.id, cx.settings.cluster));
        }
        // Without its labels, there is no telling whether the Node is among those selected.
        Some(instance) if is_absent || cx.settings.node_selector.0.is_empty() => {
            unlinked::warn(cx, instance);
            search_on(cx);
            return true;
        }
        None if is_absent && cx.instance_is_unknown_to_ec2() => {
            let newest = cx.notice(|cause| cause.is_arrival() || cause.hook().is_some());
            if newest.is_some_and(|notice| cx.now < notice.at + VISIBILITY_LAG) {
                cx.waiting("EC2 to list the instance");
                cx.again_in(POLL);
            } else {
                cx.note(Kind::Ignored, format!("neither EC2 nor the cluster knows {}", cx.subject.instance));
            }
        }
        _ => {
            search_on(cx);
            hook::serve_blindly(cx);
        }
    }
    false
}

/// An event function leaves lists to the follow-up. Anywhere else, a Node that is unknown is a read that failed.
fn search_on(cx: &mut Context<'_>) {
    if matches!(cx.subject.place, Place::Unknown) {
        cx.waiting("the Node to be found");
        cx.plan.retry = true;
    }
    if cx.plan.retry && cx.round.role == Role::Event {
        cx.again_in(Duration::ZERO);
    }
}

/// Labels the Node so that it is found quickly, and says what is odd about it.
fn adopt(cx: &mut Context<'_>, draft: &mut Draft<'_>) {
    let (subject, id) = (cx.subject, cx.subject.instance.as_str());
    if subject.node().is_none() {
        return;
    }
    if draft.label(names::INSTANCE_ID) != Some(id) {
        draft.set_label(names::INSTANCE_ID, Some(id));
        cx.plan.steps.push(Report::new(Kind::Adopted, format!("labelled the Node {}={id}", names::INSTANCE_ID)));
    }
    if subject.is_contested() {
        let message = format!("Nodes {} claim one instance, so none is repaired", subject.claimants.join(" and "));
        cx.condition(Kind::Contested, "", message);
    }
    if let Some(why) = draft.unreadable() {
        cx.condition(
            Kind::UnreadableRecord,
            "",
            format!("the annotation {why}; it is kept, and its marks are left alone"),
        );
    }
    let may_be_new =
        cx.notice(crate::stored::notice::Cause::is_arrival).is_some_and(|new| cx.now < new.at + VISIBILITY_LAG);
    if cx.instance_is_unknown_to_ec2() && may_be_new {
        cx.again_in(POLL);
    } else if cx.instance_is_unknown_to_ec2() {
        cx.note(
            Kind::InstanceUnknown,
            "EC2 does not know the Node's instance, so it is not fenced: is the Region right?",
        );
    }
}

/// Makes news of the conditions that the record has not seen. Only the sweep sees all, so only it forgets any.
fn announce(cx: &mut Context<'_>, draft: &mut Draft<'_>) {
    let record = &mut draft.record;
    if cx.round.role == Role::Sweep && cx.plan.needs.is_empty() && !cx.plan.retry && record.departure.drain.is_none() {
        record.announced.retain(|said| cx.conditions.iter().any(|(digest, _)| digest == said));
    }
    for (digest, report) in cx.conditions.drain(..) {
        if record.announced.len() < SAID_LIMIT && record.announced.insert(digest) {
            cx.plan.steps.push(report.clone().news());
        }
        cx.plan.notes.push(Report { measures: Vec::new(), ..report });
    }
}
