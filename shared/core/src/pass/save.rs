//! The one way in which a Node is written: a patch that is conditional on what was read.

use super::Pass;
use super::calls::Lane;
use crate::model::{Node, NodePatch};
use crate::names::{self, DISRUPTED, EXCLUDE_FROM_BALANCERS, OUT_OF_SERVICE};
use crate::ports::{Answer, Fault};
use crate::record::Record;
use crate::report::{Kind, Report};
use crate::subject::{Place, Subject};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Saved {
    /// There was nothing to write, or no Node to write to.
    Unchanged,
    Written,
    /// Another writer came first. The subject has the Node as it is now, and must be planned again.
    Conflict,
    /// The subject carries the record instead.
    Failed,
}

impl Pass<'_> {
    pub(super) async fn save(
        &self,
        subject: &mut Subject,
        patch: &NodePatch,
        record: &Record,
        reports: &mut Vec<Report>,
    ) -> Saved {
        let Place::Node(node) = &mut subject.place else {
            subject.carried = Some(record.clone());
            return Saved::Unchanged;
        };
        if patch.is_empty() {
            subject.carried = None;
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
            return Saved::Written;
        }
        if !subject.unwritable {
            match self.patch(&node.name, patch).await {
                Ok(patched) => {
                    **node = patched;
                    subject.carried = None;
                    return Saved::Written;
                }
                Err(error) if matches!(error.fault, Fault::Conflict | Fault::Missing) => {
                    subject.place = match self.get_node(&node.name).await {
                        Ok(Some(now)) if now.instance == node.instance => Place::Node(Box::new(now)),
                        // The instance may have another Node by now, which the next pass looks for.
                        Ok(_) | Err(_) => Place::Unknown,
                    };
                    return Saved::Conflict;
                }
                // A kubelet can fill its Node's annotations to their limit. That must not keep the marks off.
                Err(error) if error.fault == Fault::Rejected && adds_marks(patch, node) => {
                    let bare = NodePatch { annotations: [].into(), ..patch.clone() };
                    if let Ok(patched) = self.patch(&node.name, &bare).await {
                        **node = patched;
                    }
                }
                Err(_) => {}
            }
        }
        subject.unwritable = true;
        subject.carried = Some(record.clone());
        Saved::Failed
    }

    async fn patch(&self, name: &str, patch: &NodePatch) -> Answer<Node> {
        self.calls.one(Lane::Cluster, "patch a Node", self.env.cluster.patch_node(name, patch)).await
    }
}

fn adds_marks(patch: &NodePatch, node: &Node) -> bool {
    let mut new_taints = patch.taints.iter().flatten().filter(|taint| !node.taints.contains(taint));
    !patch.annotations.is_empty()
        && (new_taints.any(|taint| [DISRUPTED, OUT_OF_SERVICE].contains(&taint.key.as_str()))
            || patch.labels.get(EXCLUDE_FROM_BALANCERS).is_some_and(Option::is_some))
}
