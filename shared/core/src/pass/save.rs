//! The one way in which a Node is written: a patch that is conditional on what was read.

use super::Pass;
use super::writes::{Attempt, Late};
use crate::model::names::{self, DISRUPTED, EXCLUDE_FROM_BALANCERS, OUT_OF_SERVICE};
use crate::model::{Node, NodePatch};
use crate::plan::Plan;
use crate::plan::facts::Tried;
use crate::plan::subject::{Place, Subject, Unwritable};
use crate::ports::{Answer, CallError, Cluster, Fault};
use crate::report::{Kind, Report};
use crate::stored::WriteNews;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Saved {
    /// There was nothing to write, or no Node to write to.
    Unchanged,
    Written,
    /// Another writer came first. The subject has the Node as it is now, and must be planned again.
    Conflict,
    /// The patch has failed, or has no answer yet. The subject carries the record instead.
    NotWritten,
}

impl<'a> Pass<'a> {
    /// Applies the plan's patch, which holds its record.
    pub(super) async fn save(&self, subject: &mut Subject, plan: &Plan, reports: &mut Vec<Report>) -> Saved {
        let Plan { patch, record, .. } = plan;
        self.give_up_overtaken(subject);
        let Place::Node(node) = &mut subject.place else {
            subject.carried = Some(record.clone());
            return Saved::Unchanged;
        };
        if patch.is_empty() {
            (subject.carried, subject.writes.lost_patches) = (None, 0);
            return Saved::Unchanged;
        }
        if self.env.settings.dry_run {
            // Changes to the record alone come several times in a pass, and say nothing to a reader.
            let mut shown = patch.clone();
            shown.annotations.retain(|key, _| key != names::STATE && key != names::SPARE_STATE);
            if !shown.is_empty() {
                reports.push(Report::new(Kind::WouldWrite, format!("would patch the Node: {}", patch.describe(node))));
            }
            node.apply(patch);
            subject.is_rehearsed = true;
            return Saved::Written;
        }
        if subject.unwritable.is_none()
            && let Some(saved) = self.write(subject, plan).await
        {
            return saved;
        }
        subject.carried = Some(record.clone());
        Saved::NotWritten
    }

    /// A patch that is still under way can only end in a conflict once its Node has changed.
    fn give_up_overtaken(&self, subject: &mut Subject) {
        let Some(node) = subject.node().filter(|_| self.writes.is_waiting_for(&subject.instance)) else { return };
        let (any_version, this_version) = (write_name(&node.name, ""), write_name(&node.name, &node.resource_version));
        if !self.writes.give_up(&subject.instance, |write| write.starts_with(&any_version) && write != this_version) {
            return;
        }
        if subject.writes.patches_keep_failing() {
            let why = "it keeps changing before the patch is answered. A slow admission webhook is the likely cause";
            self.calls.report(&format!("patch a Node ({})", node.name), &CallError::new(Fault::Timeout, why));
        }
        subject.writes.note(WriteNews::PatchOvertaken);
    }

    /// Gives `None` if the Node is left unwritable.
    async fn write(&self, subject: &mut Subject, plan: &Plan) -> Option<Saved> {
        let (patch, node) = (&plan.patch, subject.node()?);
        let (name, instance) = (node.name.clone(), node.instance.clone());
        // A kubelet can fill its Node's annotations to their limit. That must not keep the marks off.
        let bare =
            adds_marks(patch, node).then(|| NodePatch { annotations: [].into(), finalizers: None, ..patch.clone() });
        subject.unwritable = Some(match self.patch(subject, &name, patch, plan).await {
            None | Some(Err(Fault::Timeout | Fault::NotTried)) => Unwritable::Slow,
            Some(Ok(patched)) => {
                subject.place = Place::Node(Box::new(patched));
                subject.carried = None;
                let cordoned = (patch.unschedulable == Some(true)).then(|| self.now());
                subject.writes.note(WriteNews::Patched { cordoned });
                return Some(Saved::Written);
            }
            Some(Err(Fault::Conflict | Fault::Missing)) => {
                subject.place = match self.get_node(&name).await {
                    Ok(Some(now)) if now.instance == instance => Place::Node(Box::new(now)),
                    // The instance may have another Node by now, which the next pass looks for.
                    Ok(_) | Err(_) => Place::Unknown,
                };
                return Some(Saved::Conflict);
            }
            Some(Err(Fault::Denied)) => Unwritable::Refused,
            Some(Err(Fault::Rejected)) => {
                if let Some(bare) = bare
                    && let Some(Ok(patched)) = self.patch(subject, &name, &bare, plan).await
                {
                    subject.place = Place::Node(Box::new(patched));
                }
                Unwritable::Refused
            }
            Some(Err(_)) => Unwritable::Failed,
        });
        None
    }

    /// Gives `None` while the patch is under way.
    async fn patch(
        &self,
        subject: &Subject,
        name: &str,
        patch: &NodePatch,
        plan: &Plan,
    ) -> Option<Result<Node, Fault>> {
        let key = (subject.instance.clone(), write_name(name, &patch.resource_version));
        let (cluster, owned_name, owned_patch): (&dyn Cluster, _, _) =
            (self.env.cluster, name.to_owned(), patch.clone());
        let what = format!("patch a Node ({name})");
        match self.writes.make(key, async move || cluster.patch_node(&owned_name, &owned_patch).await).await {
            Attempt::Answered(answer) => {
                Some(answer.inspect_err(|error| self.calls.report(&what, error)).map_err(|error| error.fault))
            }
            Attempt::Slow(write) => {
                self.writes.keep(write, what, self.when_answered(subject, plan));
                None
            }
            Attempt::UnderWay => None,
        }
    }

    /// What is to be made of a slow patch's answer, once the pass has gone on without it.
    fn when_answered(&self, subject: &Subject, plan: &Plan) -> impl FnOnce(Answer<Node>) -> Late + use<'a> {
        let reports = plan.steps.iter().filter(|step| !plan.is_noted(step)).map(|step| subject.sign(step.clone()));
        let reports: Vec<Report> = reports.collect();
        let recorded = plan.actions.iter().filter(|action| action.is_recorded_first());
        let tried: Vec<_> = recorded.map(|action| (action.key(), Tried::Recorded)).collect();
        let (cordons, clock) = (plan.patch.unschedulable == Some(true), self.env.clock);
        move |answer| match answer.map_err(|error| error.fault) {
            Ok(_) => Late { reports, tried, news: Some(WriteNews::Patched { cordoned: cordons.then(|| clock.now()) }) },
            Err(Fault::NotTried) => Late::default(),
            Err(Fault::Conflict) => Late { news: Some(WriteNews::PatchOvertaken), ..Late::default() },
            Err(_) => Late { news: Some(WriteNews::PatchFailed), ..Late::default() },
        }
    }
}

fn write_name(node: &str, resource_version: &str) -> String {
    format!("patch {node} {resource_version}")
}

fn adds_marks(patch: &NodePatch, node: &Node) -> bool {
    let mut new_taints = patch.taints.iter().flatten().filter(|taint| !node.taints.contains(taint));
    !patch.annotations.is_empty()
        && (new_taints.any(|taint| [DISRUPTED, OUT_OF_SERVICE].contains(&taint.key.as_str()))
            || patch.labels.get(EXCLUDE_FROM_BALANCERS).is_some_and(Option::is_some))
}
