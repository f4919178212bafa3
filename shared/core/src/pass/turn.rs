//! Passes take turns at the load-balancer step, so that a storm pays for one search of the groups and not for one each.
//! Correctness does not rest on it: a pass that cannot use the Lease goes ahead without.

use std::time::Duration;

use super::Pass;
use super::calls::{CALL_LIMIT, Lane};
use crate::ports::{Fault, Turn};
use crate::time::{Time, seconds};

/// A turn that claims to last longer than any step is not believed.
const LONGEST_TURN: Duration = seconds(20);

pub enum Claim {
    /// With the Lease's resource version.
    Ours(String),
    Taken,
    Unavailable,
}

impl Pass<'_> {
    pub(super) async fn claim_turn(&self, until: Time) -> Claim {
        if self.env.settings.dry_run {
            return Claim::Unavailable;
        }
        let Ok(turn) = self.calls.one(Lane::Cluster, "read our Lease", self.env.cluster.turn()).await else {
            return Claim::Unavailable;
        };
        let now = self.now();
        if turn.taken_until.is_some_and(|taken| now < taken && taken < now + LONGEST_TURN) {
            return Claim::Taken;
        }
        match self.write_turn(&Turn { taken_until: Some(until), ..turn }).await {
            Ok(version) => Claim::Ours(version),
            Err(error) if error.fault == Fault::Conflict => Claim::Taken,
            Err(_) => Claim::Unavailable,
        }
    }

    pub(super) async fn end_turn(&self, claim: Claim) {
        if let Claim::Ours(resource_version) = claim {
            // If this fails, the turn lapses by itself.
            _ = self.write_turn(&Turn { taken_until: None, resource_version }).await;
        }
    }

    /// A write that an admission webhook delays is not worth waiting for, and no failure of the work itself.
    async fn write_turn(&self, turn: &Turn) -> crate::ports::Answer<String> {
        let answer = self.calls.quietly(Lane::Cluster, CALL_LIMIT, self.env.cluster.set_turn(turn, self.now())).await;
        if let Some(error) = answer.as_ref().err().filter(|error| error.fault != Fault::Timeout) {
            self.calls.report("write our Lease", error);
        }
        answer
    }
}
