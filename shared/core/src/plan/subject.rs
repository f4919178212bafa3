//! What one plan is about: an instance, its Node, and the notices that name it.

use crate::model::names;
use crate::model::{InstanceId, Node};
use crate::plan::draft::Draft;
use crate::report::{Kind, Report};
use crate::settings::Settings;
use crate::stored::WriteHistory;
use crate::stored::notice::Notice;
use crate::stored::{Drain, Record};

#[derive(Clone)]
pub enum Place {
    Node(Box<Node>),
    /// It was looked for, and is not there.
    Absent,
    /// The search failed, or was left to the follow-up.
    Unknown,
}

/// Why a Node is not patched again in this pass.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Unwritable {
    /// A patch is still under way, or the invocation has no time left for one.
    Slow,
    /// A patch has failed, and the next may well succeed.
    Failed,
    /// RBAC or admission has refused a patch, which only a person can mend.
    Refused,
}

#[derive(Clone)]
pub struct Subject {
    pub instance: InstanceId,
    pub notices: Vec<Notice>,
    pub place: Place,
    /// The names of all Nodes that claim the instance, the likeliest first.
    pub claimants: Vec<String>,
    /// Where no Node claims the instance: one that seems to run on it.
    pub unlinked: Option<Box<Node>>,
    /// The record, as far as it is not on the Node.
    pub carried: Option<Record>,
    /// What of it came with the notices. Unlike the rest, that outlives this pass if the pass is killed.
    pub received: Option<Record>,
    pub unwritable: Option<Unwritable>,
    pub writes: WriteHistory,
    /// A dry run has changed this copy of the Node.
    pub is_rehearsed: bool,
    pub searched: bool,
}

impl Subject {
    pub fn new(instance: InstanceId, mut notices: Vec<Notice>) -> Self {
        let carried = notices.iter_mut().filter_map(|notice| notice.progress.record.take()).reduce(|mut all, other| {
            all.absorb(&other);
            all
        });
        let mut writes = WriteHistory::default();
        for notice in &notices {
            writes.absorb(&notice.progress.writes);
        }
        Self {
            searched: notices.iter().all(|notice| notice.progress.searched),
            instance,
            notices,
            place: Place::Unknown,
            claimants: Vec::new(),
            unlinked: None,
            received: carried.as_deref().cloned(),
            carried: carried.map(|record| *record),
            unwritable: None,
            writes,
            is_rehearsed: false,
        }
    }

    /// One subject for each Node that claims the instance. The first is a Ready one, if any is, and else the newest.
    pub fn at(self, mut nodes: Vec<Node>) -> Vec<Self> {
        nodes.sort_by_key(|node| (!node.readiness.ready, std::cmp::Reverse(node.created), node.name.clone()));
        nodes.dedup_by(|a, b| a.name == b.name);
        let claimants: Vec<String> = nodes.iter().map(|node| node.name.clone()).collect();
        // If the Node slips away again, an earlier search is no proof that it is not there.
        let found = Self { claimants, searched: false, ..self };
        nodes.into_iter().map(|node| Self { place: Place::Node(Box::new(node)), ..found.clone() }).collect()
    }

    pub fn node(&self) -> Option<&Node> {
        match &self.place {
            Place::Node(node) => Some(node),
            Place::Absent | Place::Unknown => None,
        }
    }

    pub fn draft(&self) -> Draft<'_> {
        Draft::new(self.node(), self.carried.as_ref())
    }

    /// The record as another pass would find it, on the Node or in the queue.
    pub fn durable_record(&self) -> Record {
        Draft::new(self.node(), self.received.as_ref()).record
    }

    /// A patch is under way, and the steps that come after it wait for its answer.
    pub fn awaits_patch(&self) -> bool {
        self.unwritable == Some(Unwritable::Slow) && !self.writes.patches_keep_failing()
    }

    /// A load balancer controller would register the instance again while its Node lacks the label.
    pub fn awaits_exclusion(&self, drain: &Drain) -> bool {
        let is_labelled = self.node().is_some_and(|node| node.labels.contains_key(names::EXCLUDE_FROM_BALANCERS));
        self.awaits_patch() && drain.may_deregister && !is_labelled
    }

    pub fn is_contested(&self) -> bool {
        self.claimants.len() > 1
    }

    /// Of several Nodes that claim an instance, one speaks for it to AWS.
    pub fn speaks_for_instance(&self) -> bool {
        self.node().zip(self.claimants.first()).is_none_or(|(node, first)| node.name == *first)
    }

    /// Names the subject in a report.
    pub fn sign(&self, report: Report) -> Report {
        let node = self.node().or(self.unlinked.as_deref().filter(|_| report.kind == Kind::UnlinkedNode));
        Report {
            instance: Some(self.instance.clone()),
            node: node.map(|node| node.name.clone()),
            node_uid: node.map(|node| node.uid.clone()),
            event_id: self.notices.iter().find_map(|notice| notice.event_id.clone()),
            ..report
        }
    }
}

/// Why the Node is to be left alone, if it is.
pub fn spared(node: &Node, settings: &Settings) -> Option<&'static str> {
    if node.annotations.get(names::IGNORE).is_some_and(|value| value != "false") {
        Some("the Node is annotated node-usher/ignore")
    } else {
        (!settings.node_selector.matches(&node.labels)).then_some("the Node does not match node_selector")
    }
}
