use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use super::Targets;
use super::is_default;
use crate::model::time::Time;
use crate::settings::Response;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Departure {
    #[serde(skip_serializing_if = "is_default")]
    pub causes: BTreeMap<Reason, Warning>,
    #[serde(skip_serializing_if = "is_default")]
    pub drain: Option<Drain>,
}

/// From the mildest to the gravest. The gravest is the value of our taint.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Reason {
    OtherDrainer,
    Rebalance,
    ScheduledMaintenance,
    AddressLost,
    Manual,
    Shutdown,
    LifecycleHook,
    SpotInterruption,
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Warning {
    pub at: Time,
    pub response: Response,
    #[serde(default, skip_serializing_if = "is_default")]
    pub deadline: Option<Time>,
    /// The launch time of the run that it concerns, where it was seen in EC2 and not in an event.
    #[serde(default, skip_serializing_if = "is_default")]
    pub boot: Option<Time>,
    /// The instance will not come back.
    #[serde(default, skip_serializing_if = "is_default")]
    pub terminates: bool,
    /// A hook of ours holds the instance.
    #[serde(default, skip_serializing_if = "is_default")]
    pub our_hook: bool,
}

impl Warning {
    pub fn new(at: Time, response: Response) -> Self {
        Self { at, response, deadline: None, boot: None, terminates: false, our_hook: false }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Drain {
    pub marked: Time,
    /// The instance may leave its target groups: no group waits for it as its last healthy target.
    #[serde(rename = "released", default, skip_serializing_if = "is_default")]
    pub may_deregister: bool,
    #[serde(rename = "ledger", default, skip_serializing_if = "is_default")]
    pub targets: Targets,
    /// When to search the groups once more, since this drain began while an earlier one was being undone.
    #[serde(default, skip_serializing_if = "is_default")]
    pub recheck: Option<Time>,
    /// When its pods and volumes were gone.
    #[serde(default, skip_serializing_if = "is_default")]
    pub emptied: Option<Time>,
    /// When the drain was called off. The ledger is kept until its targets are registered again.
    #[serde(default, skip_serializing_if = "is_default")]
    pub returning: Option<Time>,
}

impl Drain {
    /// Groups are still to be searched, or targets to be deregistered.
    pub fn owes_deregistration(&self) -> bool {
        self.returning.is_none() && (!self.targets.is_searched || self.may_deregister && self.targets.has_registered())
    }

    /// The load-balancer step may yet have something to do or to see for it.
    pub fn is_deregistering(&self) -> bool {
        let awaited = self.emptied.is_none() && !self.targets.is_clear();
        self.returning.is_none() && (!self.targets.is_deregistered() || awaited)
    }
}

impl Departure {
    pub fn draining_causes(&self) -> impl Iterator<Item = (Reason, &Warning)> {
        self.causes
            .iter()
            .filter(|(_, cause)| cause.response == Response::Drain)
            .map(|(reason, cause)| (*reason, cause))
    }

    /// The gravest cause that puts marks on the Node. Another drainer has put its own.
    pub fn gravest(&self) -> Option<(Reason, &Warning)> {
        let ours = self.causes.iter().filter(|(reason, _)| **reason != Reason::OtherDrainer);
        ours.max_by_key(|(reason, cause)| (cause.response, **reason)).map(|(reason, cause)| (*reason, cause))
    }

    /// The reasons for which the node takes no new pods.
    pub fn closing_reasons(&self) -> impl Iterator<Item = Reason> {
        self.causes.iter().filter(|(_, cause)| cause.response >= Response::Cordon).map(|(reason, _)| *reason)
    }

    pub fn is_departing(&self) -> bool {
        self.closing_reasons().next().is_some()
    }

    pub fn deadline(&self) -> Option<Time> {
        self.causes.values().filter_map(|cause| cause.deadline).min()
    }

    pub fn terminates(&self) -> bool {
        self.draining_causes().any(|(_, cause)| cause.terminates)
    }
}
