//! What a pass did, waits for, or warns of. Responses, logs, Events, metrics and notifications are made from these.

use std::fmt;

use serde::Serialize;

use crate::model::InstanceId;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Kind {
    // Steps.
    Adopted,
    AddressAssociated,
    GateOpened,
    MaintenanceScheduled,
    Marked,
    Excluded,
    Deregistered,
    Evicted,
    Drained,
    HookCompleted,
    Unmarked,
    Registered,
    Fenced,
    FenceLifted,
    RepairStep,
    Repaired,
    PoolTaints,

    // What goes on.
    Waiting,
    SlowWrite,
    LastTarget,
    StillDraining,
    TaintShared,
    Ignored,
    WouldWrite,
    FreeAddresses,
    Swept,

    // Warnings: this one and all that follow.
    CallFailed,
    BadMessage,
    Expired,
    Contested,
    UnreadableRecord,
    Untagged,
    InstanceUnknown,
    UnlinkedNode,
    GateTimeout,
    PoolEmpty,
    AddressLost,
    ForeignAddress,
    AddressWithheld,
    BalancerTimeout,
    PodBlocked,
    PodDeleted,
    DrainStuck,
    DrainTimeout,
    DeadlineMissed,
    HookTimeout,
    HeldInDryRun,
    NotRegistered,
    FenceRefused,
    FenceStuck,
    SickNode,
    RepairHeld,
    RepairFailed,
    TaintConflict,
    BadTag,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Level {
    Info,
    Warning,
}

impl Kind {
    pub fn level(self) -> Level {
        if self >= Self::CallFailed { Level::Warning } else { Level::Info }
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Metric {
    TimeToMark,
    TimeToOpenGate,
    DrainTime,
    DeadlineMargin,
    PodsLeftAtDeadline,
    /// Of the pool at this place in the settings.
    FreeAddresses(usize),
}

#[derive(Clone, Debug, Serialize)]
pub struct Report {
    pub kind: Kind,
    pub level: Level,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub instance: Option<InstanceId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node: Option<String>,
    #[serde(skip)]
    pub node_uid: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub event_id: Option<String>,
    pub message: String,
    /// A step, or a condition seen for the first time: worth an Event. Other reports come again on each pass.
    #[serde(skip)]
    pub news: bool,
    #[serde(skip)]
    pub measures: Vec<(Metric, f64)>,
}

impl Report {
    pub fn new(kind: Kind, message: impl Into<String>) -> Self {
        Self {
            kind,
            level: kind.level(),
            instance: None,
            node: None,
            node_uid: None,
            event_id: None,
            message: message.into(),
            news: false,
            measures: Vec::new(),
        }
    }

    pub fn says_the_same(&self, other: &Self) -> bool {
        (self.kind, &self.instance, &self.message) == (other.kind, &other.instance, &other.message)
    }

    pub(crate) fn news(self) -> Self {
        Self { news: true, ..self }
    }

    pub(crate) fn time(&mut self, metric: Metric, duration: std::time::Duration) {
        self.measures.push((metric, duration.as_secs_f64()));
    }

    pub(crate) fn count(&mut self, metric: Metric, count: usize) {
        self.measures.push((metric, f64::from(u32::try_from(count).unwrap_or(u32::MAX))));
    }
}
