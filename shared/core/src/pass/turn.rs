//! Passes take turns at the load-balancer step, so that a storm pays for one search of the groups and not for one each.
//! Correctness does not rest on it: a pass that cannot use the Lease goes ahead without.

use std::time::Duration;

use super::Pass;
use super::calls::{CALL_LIMIT, Service};
use crate::model::time::{Time, seconds};
use crate::ports::{Fault, Lease};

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
        let Ok(lease) = self.calls.one(Service::Cluster, "read our Lease", self.env.cluster.lease()).await else {
            return Claim::Unavailable;
        };
        let now = self.now();
        if lease.taken_until.is_some_and(|taken| now < taken && taken < now + LONGEST_TURN) {
            return Claim::Taken;
        }
        match self.write_turn(&Lease { taken_until: Some(until), ..lease }).await {
            Ok(version) => Claim::Ours(version),
            Err(error) if error.fault == Fault::Conflict => Claim::Taken,
            Err(_) => Claim::Unavailable,
        }
    }

    pub(super) async fn end_turn(&self, claim: Claim) {
        if let Claim::Ours(resource_version) = claim {
            // If this fails, the turn lapses by itself.
            _ = self.write_turn(&Lease { taken_until: None, resource_version }).await;
        }
    }

    /// A write that an admission webhook delays is not worth waiting for, and no failure of the work itself.
    async fn write_turn(&self, lease: &Lease) -> crate::ports::Answer<String> {
        let answer =
            self.calls.quietly(Service::Cluster, CALL_LIMIT, self.env.cluster.set_lease(lease, self.now())).await;
        if let Some(error) = answer.as_ref().err().filter(|error| error.fault != Fault::Timeout) {
            self.calls.report("write our Lease", error);
        }
        answer
    }
}
