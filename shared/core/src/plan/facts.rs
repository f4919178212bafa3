//! What a pass has read and done. A fact is unread (no entry), failed, or known.

use std::collections::BTreeMap;

use crate::model::time::Time;
use crate::model::{Address, Attachment, Budget, Group, HookSpec, Instance, InstanceId, Lifecycle, Pairs, Pod};
use crate::ports::{Fault, Freshness, Refusal};

pub enum Fact<T> {
    Failed,
    Known(T),
}

impl<T> Fact<T> {
    pub fn known(&self) -> Option<&T> {
        match self {
            Self::Known(value) => Some(value),
            Self::Failed => None,
        }
    }
}

impl<T, E> From<Result<T, E>> for Fact<T> {
    fn from(answer: Result<T, E>) -> Self {
        answer.map_or(Self::Failed, Self::Known)
    }
}

/// What is limited across the cluster, and so admitted only by the sweep.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Limit {
    Repair,
    Maintenance,
    NoExecute,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Admission {
    Granted,
    /// Others have the slots, or this pass is not the sweep.
    Later,
    TooManyUnhealthy {
        unhealthy: usize,
        total: usize,
    },
}

/// A fact that a planner lacks.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Need {
    Instance(InstanceId),
    StatusChecks(InstanceId),
    Lifecycle(InstanceId),
    Group(String),
    Hooks(String),
    Addresses,
    Maintenance,
    TargetGroupTags(String),
    Pods(String, Freshness),
    Heartbeat(String),
    Budgets(String),
    Claim(String, String),
    Attachments,
    Version,
    Admission(Limit, InstanceId),
}

/// What came of an action.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Tried {
    /// It is in this plan.
    NotYet,
    /// A slow patch has recorded that it is about to be tried, and the pass that planned it has ended.
    Recorded,
    /// The API server has not answered yet.
    UnderWay,
    Done,
    /// The pod or the lifecycle action was no longer there.
    Gone,
    Refused(Refusal),
    Failed(Fault),
}

type Table<K, V> = BTreeMap<K, Fact<V>>;

/// An inner `None` is a known absence.
#[derive(Default)]
pub struct Facts {
    pub instances: Table<InstanceId, Option<Instance>>,
    /// When each read of an instance began.
    pub instances_read: BTreeMap<InstanceId, Time>,
    pub status_checks: Table<InstanceId, Option<bool>>,
    pub lifecycles: Table<InstanceId, Option<Lifecycle>>,
    pub groups: Table<String, Option<Group>>,
    pub hooks: Table<String, Vec<HookSpec>>,
    pub addresses: Option<Fact<Vec<Address>>>,
    /// The earliest window of each instance that has one.
    pub maintenance: Option<Fact<BTreeMap<InstanceId, Time>>>,
    pub target_group_tags: Table<String, Option<Pairs>>,
    pub pods: Table<(String, Freshness), Vec<Pod>>,
    pub heartbeats: Table<String, Option<Time>>,
    pub budgets: Table<String, Vec<Budget>>,
    pub claims: Table<(String, String), Option<String>>,
    /// By the name of their Node.
    pub attachments: Option<Fact<BTreeMap<String, Vec<Attachment>>>>,
    pub version: Option<Fact<u32>>,
    pub admissions: Table<(Limit, InstanceId), Admission>,
    /// By instance and [`crate::plan::Action::key`]. An action is tried once in a pass.
    pub tried: BTreeMap<(InstanceId, String), Tried>,
    /// Instances that this pass has registered with a target group since the last load-balancer step.
    pub registered: Vec<InstanceId>,
}

impl Facts {
    pub fn instance(&self, id: &InstanceId) -> Option<&Instance> {
        self.instances.get(id)?.known()?.as_ref()
    }

    /// The best that has been read.
    pub fn pods_on(&self, node: &str) -> Option<&Fact<Vec<Pod>>> {
        [Freshness::Consistent, Freshness::Cached].into_iter().find_map(|it| self.pods.get(&(node.to_owned(), it)))
    }
}
