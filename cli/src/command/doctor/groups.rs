//! The checks of Auto Scaling groups: their hooks, and the addresses that they can use up.

use std::collections::BTreeSet;

use usher_core::model::text::list;
use usher_core::model::time::human;
use usher_core::model::{Address, Group, HookSpec, Instance, Transition, has_all, names_cluster};
use usher_core::pass::all_pages;
use usher_core::ports::Cloud;
use usher_core::settings::{AddressPool, Arrival, Settings};
use usher_core::stored::notice::SWEEP_PERIOD;

use super::{Checked, Finding, Read, Verdict};
use crate::session::Session;

/// AWS ends a lifecycle action after this many heartbeat timeouts, whatever heartbeats it gets.
const HEARTBEATS_LIMIT: u32 = 100;

/// Gives the groups that have the cluster's tag, or an instance that has it. An empty group may grow at any time.
pub async fn ours(session: &Session, members: &Read<Instance>) -> Read<Group> {
    let used: BTreeSet<&str> = members.as_ref()?.iter().filter_map(Instance::group).collect();
    let all = all_pages(async |token| session.call(session.engine.aws.groups(&[], token)).await).await;
    let mut all = all.map_err(|error| format!("could not describe Auto Scaling groups: {error}"))?;
    all.retain(|group| used.contains(group.name.as_str()) || names_cluster(&group.tags, &session.settings().cluster));
    Ok(all)
}

pub async fn hooks(session: &Session, groups: &Read<Group>) -> Checked {
    let settings = session.settings();
    if settings.lifecycle_hooks.is_empty() {
        return Ok(Verdict::NotNeeded("lifecycle_hooks is empty"));
    }
    let (mut count, mut findings) = (0, Vec::new());
    for Group { name, .. } in groups.as_ref()? {
        let hooks = session.call(session.engine.aws.hooks(name)).await;
        let hooks = hooks.map_err(|error| format!("could not describe the hooks of {name}: {error}"))?;
        for hook in hooks.iter().filter(|hook| settings.owns_hook(&hook.name)) {
            count += 1;
            findings.extend(too_short(hook, name, settings));
        }
    }
    if count == 0 {
        return Ok(Verdict::NotNeeded(
            "no group has a hook that lifecycle_hooks names, so no scale-in waits for a drain",
        ));
    }
    Ok(Verdict::Checked(format!("all {count} hooks of ours last long enough"), findings))
}

fn too_short(hook: &HookSpec, group: &str, settings: &Settings) -> Option<Finding> {
    let (key, timeout) = match hook.transition {
        Transition::Launch => ("arrival.timeout", settings.arrival.timeout.0),
        Transition::Terminate => ("departure.timeout", settings.departure.timeout.0),
    };
    let (for_sweep, for_workflow) = (SWEEP_PERIOD * 2, timeout / HEARTBEATS_LIMIT);
    let consequence = if hook.heartbeat_timeout < for_workflow {
        format!("AWS ends it before {key}")
    } else if hook.heartbeat_timeout < for_sweep {
        "if its event is lost, it can expire before a sweep finds it".to_owned()
    } else {
        return None;
    };
    let (name, least) = (&hook.name, for_sweep.max(for_workflow).as_secs_f64().ceil());
    Some(Finding {
        problem: format!("hook {name} of {group} times out in {}: {consequence}", human(hook.heartbeat_timeout)),
        mend: format!("raise its heartbeat timeout to {least} s or more"),
    })
}

pub async fn pools(session: &Session, groups: &Read<Group>, members: &Read<Instance>) -> Checked {
    let arrival = &session.settings().arrival;
    if arrival.address_pools.is_empty() {
        return Ok(Verdict::NotNeeded("arrival.address_pools is empty"));
    }
    let (groups, members) = (groups.as_ref()?, members.as_ref()?);
    let addresses = session.call(session.engine.aws.addresses()).await;
    let addresses = addresses.map_err(|error| format!("could not describe addresses: {error}"))?;
    let findings =
        arrival.address_pools.iter().filter_map(|pool| too_small(pool, arrival, groups, members, &addresses));
    Ok(Verdict::Checked("each pool covers its groups' maximum size and surge".to_owned(), findings.collect()))
}

fn too_small(
    pool: &AddressPool,
    arrival: &Arrival,
    groups: &[Group],
    instances: &[Instance],
    addresses: &[Address],
) -> Option<Finding> {
    let members: Vec<&Instance> = instances.iter().filter(|it| arrival.pool_of(it) == Some(pool)).collect();
    let draws_on_it = |group: &&Group| {
        members.iter().any(|member| member.group() == Some(&group.name))
            || arrival.address_pools.iter().find(|it| has_all(&group.tags, &it.instance_tags)) == Some(pool)
    };
    let mut needs: Vec<(usize, String)> = Vec::new();
    for Group { name, max_size, .. } in groups.iter().filter(draws_on_it).filter(|group| group.max_size > 0) {
        // To rebalance its zones, a group may exceed its maximum by a tenth, or by one.
        let surge = max_size.div_ceil(10);
        needs.push((*max_size as usize + surge as usize, format!("{max_size} and a surge of {surge} for {name}")));
    }
    let loose = members.iter().filter(|member| member.group().is_none()).count();
    needs.extend((loose > 0).then(|| (loose, format!("{loose} for instances in no group"))));

    let is_usable =
        |it: &&Address| it.is_free() || members.iter().any(|member| it.instance.as_ref() == Some(&member.id));
    let usable = addresses.iter().filter(|address| pool.has(address)).filter(is_usable).count();
    let needed = needs.iter().map(|(count, _)| count).sum::<usize>().max(1);
    let reasons = if needs.is_empty() { "for its first member".to_owned() } else { list(needs.iter().map(|it| &it.1)) };
    (usable < needed).then(|| Finding {
        problem: format!("pool {pool} has {usable} of the {needed} addresses that it needs: {reasons}"),
        mend: format!("allocate {} more with the pool's tags, or lower the groups' maximum size", needed - usable),
    })
}
