//! The reads of the load-balancer step. Each waits for its turn until the time that it is given.

use std::rc::Rc;
use std::time::Duration;

use super::calls::all_pages;
use super::pace::{self, Cost};
use super::read::Reader;
use crate::model::TargetGroup;
use crate::model::time::{Time, minutes};
use crate::ports::Answer;

/// A list of the groups serves a search that had begun by then for this long.
const LIST_KEPT_FOR: Duration = minutes(1);

/// The account's target groups.
pub struct Listing {
    pub began: Time,
    pub groups: Vec<TargetGroup>,
}

/// Lists the groups, unless this pass has done so, or an earlier one did at a time that `will_do`.
pub async fn groups(reader: &Reader<'_>, will_do: impl Fn(Time) -> bool, until: Time) -> Answer<Rc<Listing>> {
    let (Reader { env, calls, .. }, began) = (reader, reader.env.clock.now());
    let is_good = |time| time >= reader.began || began.since(time) < LIST_KEPT_FOR && will_do(time);
    if let Some(listing) = env.memory.listing.borrow().clone().filter(|listing| is_good(listing.began)) {
        return Ok(listing);
    }
    let page = async |token: Option<String>| {
        let read = async || env.cloud.target_groups(token.clone()).await;
        pace::call(*env, calls, Cost::Read, "list target groups", until, read).await
    };
    let listing = Rc::new(Listing { began, groups: all_pages(page).await? });
    env.memory.listing.replace(Some(Rc::clone(&listing)));
    Ok(listing)
}

/// Reads the group's deregistration delay, and remembers it.
pub async fn delay(Reader { env, calls, .. }: &Reader<'_>, group: &str, until: Time) -> Answer<Duration> {
    let read = async || env.cloud.deregistration_delay(group).await;
    let answer = pace::call(*env, calls, Cost::Read, "read a target group's delay", until, read).await;
    answer.inspect(|delay| env.memory.remember_delay(group, *delay, env.clock.now()))
}
