//! The reads of the load-balancer step. Each waits for its turn until the time that it is given.

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::rc::Rc;
use std::time::Duration;

use super::calls::{Service, all_pages};
use super::pace::{self, Cost};
use super::read::Reader;
use crate::model::time::{Time, minutes};
use crate::model::{InstanceId, Pod, TargetGroup, TargetHealth, classic_name};
use crate::ports::{Answer, Fault};

/// A list of the groups serves a search that had begun by then for this long.
const LIST_KEPT_FOR: Duration = minutes(1);

/// The account's target groups.
pub struct Listing {
    pub began: Time,
    pub groups: Vec<TargetGroup>,
    /// No call has failed. Otherwise a kind of group is missing.
    pub is_whole: bool,
}

/// Lists the groups, unless this pass has done so, or an earlier one did at a time that `will_do`.
pub async fn groups(reader: &Reader<'_>, will_do: impl Fn(Time) -> bool, until: Time) -> Rc<Listing> {
    let (Reader { env, calls, .. }, began) = (reader, reader.env.clock.now());
    let is_good = |time| time >= reader.began || began.since(time) < LIST_KEPT_FOR && will_do(time);
    if let Some(listing) = env.memory.listing.borrow().clone().filter(|listing| is_good(listing.began)) {
        return listing;
    }
    let page = async |token: Option<String>| {
        let read = async || env.cloud.target_groups(token.clone()).await;
        pace::call(*env, calls, Cost::READ, "list target groups", until, read).await
    };
    let classic_page = async |token: Option<String>| {
        let read = async || env.cloud.classic_balancers(token.clone()).await;
        pace::call(*env, calls, Cost::CLASSIC_READ, "list Classic Load Balancers", until, read).await
    };
    let classic =
        async { if env.settings.load_balancers.classic { all_pages(classic_page).await } else { Ok(vec![]) } };
    let answers = <[_; 2]>::from(futures::join!(all_pages(page), classic));
    let is_whole = answers.iter().all(Result::is_ok);
    let listing = Rc::new(Listing { began, groups: answers.into_iter().flatten().flatten().collect(), is_whole });
    if is_whole {
        env.memory.listing.replace(Some(Rc::clone(&listing)));
    }
    listing
}

/// Reads a group. A Classic Load Balancer is also asked by name about those of the `expected` that it has left out.
pub async fn targets(
    reader: &Reader<'_>,
    group: &str,
    expected: impl FnOnce() -> BTreeSet<InstanceId>,
    until: Time,
) -> Answer<Vec<TargetHealth>> {
    let (Reader { env, calls, .. }, mut seen) = (reader, reader.targets(group, until).await?);
    let Some(name) = classic_name(group) else { return Ok(seen) };
    let listed: BTreeSet<InstanceId> = seen.iter().filter_map(|it| it.target.id.instance().cloned()).collect();
    let missing: Vec<InstanceId> = expected().difference(&listed).cloned().collect();
    if !missing.is_empty() {
        let read = async || match env.cloud.classic_targets(name, &missing).await {
            // The load balancer has been deleted, or knows nothing of an instance.
            Err(error) if matches!(error.fault, Fault::Missing | Fault::Rejected) => Ok(Vec::new()),
            answer => answer,
        };
        seen.extend(pace::call(*env, calls, Cost::CLASSIC_READ, "read a Classic Load Balancer", until, read).await?);
    }
    Ok(seen)
}

/// Reads the group's deregistration delay, and remembers it.
pub async fn delay(Reader { env, calls, .. }: &Reader<'_>, group: &str, until: Time) -> Answer<Duration> {
    // A Classic Load Balancer ends its draining with the last connection, so no time is known before which it cannot.
    if classic_name(group).is_some() {
        return Ok(Duration::ZERO);
    }
    let read = async || env.cloud.deregistration_delay(group).await;
    let answer = pace::call(*env, calls, Cost::READ, "read a target group's delay", until, read).await;
    answer.inspect(|delay| env.memory.remember_delay(group, *delay, env.clock.now()))
}

pub async fn pods_at(Reader { env, calls, .. }: &Reader<'_>, address: IpAddr) -> Answer<Vec<Pod>> {
    calls.one(Service::Cluster, "list the pods at an address", env.cluster.pods_at(address)).await
}
