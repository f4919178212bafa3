//! Only the pass that holds our Lease runs the load-balancer step, so that a storm pays for one search of the groups
//! and not for one each. Correctness does not rest on it: a pass that cannot use the Lease goes ahead without.

use std::time::Duration;

use super::Live;
use crate::model::time::{Time, seconds};
use crate::pass::calls::{CALL_LIMIT, Service};
use crate::ports::{Answer, Fault, Lease};

/// A Lease that claims to last longer than any step is not believed.
const LONGEST_HOLD: Duration = seconds(20);

pub enum Claim {
    /// The value is the Lease's resource version.
    Ours(String),
    Taken,
    Unavailable,
}

pub async fn claim(live: &Live<'_>, until: Time) -> Claim {
    let Ok(lease) = live.calls.one(Service::Cluster, "read our Lease", live.env.cluster.lease()).await else {
        return Claim::Unavailable;
    };
    let now = live.env.clock.now();
    if lease.taken_until.is_some_and(|taken| now < taken && taken < now + LONGEST_HOLD) {
        return Claim::Taken;
    }
    match write(live, &Lease { taken_until: Some(until), ..lease }).await {
        Ok(version) => Claim::Ours(version),
        Err(error) if error.fault == Fault::Conflict => Claim::Taken,
        Err(_) => Claim::Unavailable,
    }
}

impl Claim {
    /// Gives the Lease up. If that fails, it lapses by itself.
    pub async fn end(self, live: &Live<'_>) {
        if let Self::Ours(resource_version) = self {
            _ = write(live, &Lease { taken_until: None, resource_version }).await;
        }
    }
}

/// A write that an admission webhook delays is not worth waiting for, and no failure of the work itself.
async fn write(Live { env, calls, .. }: &Live<'_>, lease: &Lease) -> Answer<String> {
    let answer = calls.quietly(Service::Cluster, CALL_LIMIT, env.cluster.set_lease(lease, env.clock.now())).await;
    if let Some(error) = answer.as_ref().err().filter(|error| error.fault != Fault::Timeout) {
        calls.report("write our Lease", error);
    }
    answer
}
