//! The reads of the load-balancer step. Each waits out ELB's throttling until the time that it is given.

use std::time::Duration;

use super::calls::all_pages;
use super::pace::{self, Cost};
use super::read::{Reader, TAGS_AT_ONCE};
use crate::model::time::Time;
use crate::model::{TargetHealth, has_all};
use crate::ports::Answer;

/// Lists the groups that hold instances, and have the tags that the settings ask for.
pub async fn groups(reader: &Reader<'_>, until: Time) -> Answer<Vec<String>> {
    let Reader { env, calls, .. } = reader;
    let page = async |token: Option<String>| {
        let read = async || env.cloud.target_groups(token.clone()).await;
        pace::call(*env, calls, Cost::Read, "list target groups", until, read).await
    };
    let (mut groups, wanted, known) = (all_pages(page).await?, &env.settings.load_balancers.tags, &env.memory.tags);
    if !wanted.is_empty() {
        let unknown: Vec<String> = groups.iter().filter(|group| known.read(group, |_| ()).is_none()).cloned().collect();
        for some in unknown.chunks(TAGS_AT_ONCE) {
            for (group, tags) in reader.target_group_tags(some, until).await {
                known.write(&group, env.clock.now(), tags?.unwrap_or_default());
            }
        }
        groups.retain(|group| known.read(group, |tags| has_all(tags, wanted)) == Some(true));
    }
    env.memory.has_seen_groups.set(!groups.is_empty());
    Ok(groups)
}

/// Reads a group, and remembers which instances it holds.
pub async fn targets(reader: &Reader<'_>, group: &str, until: Time) -> Answer<Vec<TargetHealth>> {
    let (env, seen) = (reader.env, reader.targets(group, until).await?);
    env.memory.members.write(group, env.clock.now(), seen.iter().map(|it| it.target.instance.clone()).collect());
    Ok(seen)
}

/// Gives the group's deregistration delay, or `None` if it is not remembered and there is no time left to read it.
pub async fn delay(Reader { env, calls, .. }: &Reader<'_>, group: &str, until: Time) -> Option<Answer<Duration>> {
    let known = env.memory.delays.read(group, |delay| Ok(*delay));
    if known.is_some() || env.clock.now() >= until {
        return known;
    }
    let read = async || env.cloud.deregistration_delay(group).await;
    let answer = pace::call(*env, calls, Cost::Read, "read a target group's delay", until, read).await;
    Some(answer.inspect(|delay| env.memory.delays.write(group, env.clock.now(), *delay)))
}
