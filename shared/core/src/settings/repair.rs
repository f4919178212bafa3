use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Share, Span};
use crate::model::time::minutes;

/// Power-cycling or replacing nodes that stay not Ready.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Repair {
    /// Repair nodes. It needs `fencing.enabled`.
    pub enabled: bool,
    /// How long a node is not Ready before it counts as sick.
    pub not_ready_for: Span,
    /// How many repairs run at once.
    pub max_at_once: u32,
    /// No repair starts while more nodes than this are not Ready. One always may be.
    pub max_unhealthy: Share,
    /// How often one node is repaired before it is only reported. A day without a repair resets the count.
    pub max_attempts: u32,
    /// How long an instance may take to stop before it is stopped by force.
    pub force_stop_after: Span,
    /// The time limit of each step of a repair, and of lifting a fence. A stop gets `force_stop_after` on top.
    pub step_timeout: Span,
}

impl Default for Repair {
    fn default() -> Self {
        Self {
            enabled: false,
            not_ready_for: Span(minutes(5)),
            max_at_once: 1,
            max_unhealthy: Share::Percent(20),
            max_attempts: 3,
            force_stop_after: Span(minutes(2)),
            step_timeout: Span(minutes(10)),
        }
    }
}
