//! A notice: something happened to an instance, and it is not yet dealt with. Part of the queue's stored format.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Record, WriteHistory, is_default};
use crate::model::time::{Time, minutes};
use crate::model::{Hook, InstanceId};
use crate::settings::Settings;

/// A notice outlives its workflow's timeout by this much, so that the timeout itself is acted on, and a sweep has
/// taken over a hook that is being held.
pub const LAST_CALL: Duration = minutes(2);

/// From a spot warning to the end of its instance.
pub const WARNING_LEAD: Duration = minutes(2);
pub const SWEEP_PERIOD: Duration = minutes(1);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub enum Cause {
    /// Only a reason to look: what needs doing is on the Node or in AWS.
    Check,
    Launch,
    LaunchHook {
        hook: Hook,
    },
    Interruption {
        deadline: Time,
        terminates: bool,
    },
    Rebalance,
    /// AWS Health has news. The window is read from EC2.
    Maintenance,
    TerminateHook {
        hook: Hook,
    },
    /// `stopping` or `shutting-down`.
    Shutdown,
    /// `stopped` or `terminated`.
    Off,
    /// By hand.
    Drain,
    /// By hand.
    Restore,
}

impl Cause {
    pub fn is_arrival(&self) -> bool {
        matches!(self, Self::Launch | Self::LaunchHook { .. })
    }

    pub fn is_interruption(&self) -> bool {
        matches!(self, Self::Interruption { .. })
    }

    /// The Node must be found, whatever its labels say.
    pub fn is_doom(&self) -> bool {
        matches!(self, Self::Interruption { .. } | Self::TerminateHook { .. } | Self::Shutdown | Self::Off)
    }

    pub fn hook(&self) -> Option<&Hook> {
        match self {
            Self::LaunchHook { hook } | Self::TerminateHook { hook } => Some(hook),
            _ => None,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Notice {
    pub instance: InstanceId,
    pub cause: Cause,
    /// When it happened.
    pub at: Time,
    pub expires: Time,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub event_id: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub progress: Progress,
    /// It comes straight from its event, and not from an earlier pass.
    #[serde(skip)]
    pub is_new: bool,
}

/// What earlier passes learnt. To lose it costs calls, or repeats a report.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Progress {
    /// The names of the Nodes that claimed the instance.
    #[serde(skip_serializing_if = "is_default")]
    pub nodes: Vec<String>,
    /// The costly ways to find the Node were tried, and it was not there.
    #[serde(skip_serializing_if = "is_default")]
    pub searched: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub next_heartbeat: Option<Time>,
    #[serde(skip_serializing_if = "is_default")]
    pub hook_closed: bool,
    /// The record, while there is no Node to keep it on.
    #[serde(skip_serializing_if = "is_default")]
    pub record: Option<Box<Record>>,
    #[serde(skip_serializing_if = "is_default")]
    pub writes: WriteHistory,
    /// When it was sent to the queue.
    #[serde(skip_serializing_if = "is_default")]
    pub queued: Option<Time>,
}

impl Notice {
    /// Its life counts from `now`: an event that comes late is still a reason to look.
    pub fn new(instance: InstanceId, cause: Cause, at: Time, now: Time, settings: &Settings) -> Self {
        let (arrival, departure) = (settings.arrival.timeout.0, settings.departure.timeout.0);
        let timeout = match cause {
            Cause::Check => arrival.max(departure),
            _ if cause.is_arrival() => arrival,
            _ => departure,
        };
        let expires = now + timeout + LAST_CALL;
        Self { instance, cause, at: at.min(now), expires, event_id: None, progress: Progress::default(), is_new: false }
    }

    /// One that the next sweep replaces.
    pub fn until_next_sweep(instance: InstanceId, cause: Cause, now: Time) -> Self {
        Self {
            instance,
            cause,
            at: now,
            expires: now + SWEEP_PERIOD,
            event_id: None,
            progress: Progress::default(),
            is_new: false,
        }
    }

    /// Of the spot warnings, only that of a hibernation has no lead.
    pub fn announces_hibernation(&self) -> bool {
        matches!(self.cause, Cause::Interruption { deadline, terminates: false } if deadline <= self.at)
    }

    /// The sweep made it, or would make another like it.
    pub fn is_routine(&self) -> bool {
        self.event_id.is_none() && self.expires <= self.at + SWEEP_PERIOD
    }
}
