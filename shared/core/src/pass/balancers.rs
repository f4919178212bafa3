//! The load-balancer step. It serves every marked Node at once, and not only its own batch. [`scan`] reads the groups,
//! [`Search`] decides from what they hold, and the writer carries out its actions and patches.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::time::Duration;

use futures::StreamExt;

use super::calls::{Service, together};
use super::read::Reader;
use super::rounds::{Case, Pass};
use super::scan;
use super::write::{self, Claim, Saved, Writer};
use crate::model::selector::Selector;
use crate::model::time::{Time, seconds};
use crate::model::{InstanceId, names};
use crate::plan::{Fact, Need, Role, Subject, Want};
use crate::ports::{Fault, Freshness};
use crate::report::Report;
use crate::workflow::departure::search::{self, Search};

/// The most time that one step spends on ELB. What is left goes on in the next, from the Nodes' records.
const SLICE: Duration = seconds(8);
/// The time that a step gets even when a pod's eviction is due, so that its targets still have a chance to go first.
const SHORTEST_SLICE: Duration = seconds(2);
/// This much of the pass's time is kept back, to record the result and to evict.
const RESERVE: Duration = seconds(2);
const RESERVE_PER_NODE: Duration = Duration::from_millis(4);
/// So many groups are in hand at once. More would only be throttled.
const WIDTH: usize = 4;
const SAVE_ATTEMPTS: usize = 4;

/// Returns whether all that was to be done is done.
pub async fn step(pass: &mut Pass<'_>, cases: &mut [Case]) -> bool {
    let (env, writer) = (pass.reader.env, write::choose(&pass.live, None));
    env.memory.expire(env.clock.now());
    let searches = |case: &Case| case.plan.record.departure.drain.as_ref().is_some_and(|it| !it.targets.is_searched);
    let mut listed = None;
    if pass.load.lists_groups_before_lease() && cases.iter().any(searches) && !env.memory.has_seen_groups.get() {
        listed = scan::groups(&pass.reader, env.clock.now() + SHORTEST_SLICE).await.ok();
    }
    // The sweep has every Node already, so a mere look has nothing to share. It may come every minute for a day.
    let is_lone_look = pass.role == Role::Sweep && cases.iter().all(|case| case.plan.balancers < Want::Deregistration);
    let is_shared = !is_lone_look && listed.as_ref().is_none_or(|groups| !groups.is_empty());
    let lease_ends = env.deadline.min(env.clock.now() + SLICE + RESERVE * 2);
    let claim = if is_shared { writer.claim_lease(lease_ends).await } else { Claim::Unavailable };
    if matches!(claim, Claim::Taken) {
        return false;
    }
    pass.has_had_lease = true;
    pass.reader.facts.registered.clear();
    let mut others = if is_shared { other_marked_nodes(&pass.reader, cases).await } else { Vec::new() };
    let own = cases.iter().filter(|case| search::may_return(&case.plan.record)).map(|case| &case.subject);
    let is_old = |id: &&InstanceId| !pass.reader.facts.is_fresh(id, env.clock.now() - search::FRESH);
    let old = own.chain(&others).map(|subject| &subject.instance).filter(is_old).cloned().map(Need::Instance).collect();
    pass.reader.read(old).await;

    let mut search = Search::default();
    let own = cases.iter().map(|case| (&case.subject, case.plan.balancers != Want::Nothing));
    for (subject, is_watched) in own.chain(others.iter().map(|other| (other, false))) {
        search.add(pass.round(true), subject, is_watched);
    }
    let until = end_of_slice(&pass.reader, cases, search.instances());
    let is_complete = search_groups(&pass.reader, writer, &mut search, listed, until).await;
    pass.reader
        .facts
        .targets
        .extend(search.take_targets_left().into_iter().map(|(group, it)| (group, Fact::Known(it))));

    let own = cases.iter_mut().filter(|case| search.serves(&case.subject)).map(|case| {
        case.is_settled = false;
        &mut case.subject
    });
    let all = own.chain(others.iter_mut().filter(|other| search.serves(other)));
    let reports = together(all.map(|subject| record(&pass.reader, writer, &search, subject))).await;
    for report in reports.into_iter().flatten() {
        match cases.iter_mut().find(|case| Some(&case.subject.instance) == report.instance.as_ref()) {
            Some(case) => case.reports.push(report),
            None => pass.outcome.reports.push(report),
        }
    }
    claim.end(&pass.live).await;
    is_complete
}

async fn other_marked_nodes(Reader { env, calls, .. }: &Reader<'_>, cases: &[Case]) -> Vec<Subject> {
    let selector = Selector::one(names::DEREGISTERING, Vec::new(), false);
    let page = async |token| env.cluster.nodes(&selector, Freshness::Consistent, token).await;
    let marked = calls.list(Service::Cluster, "list the marked Nodes", page).await.unwrap_or_default();
    let mut seen: BTreeSet<InstanceId> = cases.iter().map(|case| case.subject.instance.clone()).collect();
    let unseen =
        marked.into_iter().filter_map(|it| Some((it.instance.clone().filter(|id| seen.insert(id.clone()))?, it)));
    unseen.flat_map(|(id, node)| Subject::new(id, Vec::new()).at(vec![node])).collect()
}

/// Evictions follow the step, so a throttled ELB must not keep it going past the time at which one is due.
fn end_of_slice(Reader { env, facts, .. }: &Reader, cases: &[Case], instances: usize) -> Time {
    let (now, reserve) = (env.clock.now(), RESERVE + RESERVE_PER_NODE * u32::try_from(instances).unwrap_or(0));
    // However many Nodes there are to write, half of the time is ELB's.
    let left = env.deadline.since(now);
    let end = now + SLICE.min(left.saturating_sub(reserve).max(left / 2));
    let evictions = cases.iter().filter_map(|case| {
        search::first_eviction_due(&case.plan.record.departure, facts.pods_on(&case.subject.node()?.name)?.known()?)
    });
    evictions.map(|due| due.max(now + SHORTEST_SLICE)).fold(end, Time::min)
}

/// Works until `until`. Returns whether all that was to be done is done.
async fn search_groups(
    reader: &Reader<'_>,
    writer: &dyn Writer,
    search: &mut Search,
    listed: Option<Vec<String>>,
    until: Time,
) -> bool {
    let (env, needs_list) = (reader.env, search.needs_list_of_groups());
    let listed = match listed {
        None if needs_list => scan::groups(reader, until).await.ok(),
        listed => listed.filter(|_| needs_list),
    };
    listed.as_ref().inspect(|listed| search.keep_only(listed));
    let held = |group: &str, id: &InstanceId| env.memory.members.read(group, |it| it.contains(id)) == Some(true);
    let groups = search.groups_to_read(listed.as_deref().unwrap_or_default(), held, env.clock.now());

    let shared = RefCell::new(&mut *search);
    let visit = async |group: &String| {
        let Ok(seen) = scan::targets(reader, group, until).await else { return false };
        let mut actions = Vec::from_iter(shared.borrow_mut().observe(group, &seen, env.clock.now(), until));
        let mut is_complete = true;
        while let Some(action) = actions.pop() {
            let tried = writer.perform(&action, None).await;
            let next = shared.borrow_mut().note(action, &tried, env.clock.now());
            is_complete &= next.is_some();
            actions.extend(next.into_iter().flatten());
        }
        is_complete
    };
    let visits = groups.iter().map(async |group| env.clock.now() < until && visit(group).await);
    let visited: Vec<bool> = futures::stream::iter(visits).buffer_unordered(WIDTH).collect().await;

    listed.as_ref().inspect(|listed| search.finish(listed));
    for group in search.untimed_groups() {
        match scan::delay(reader, &group, until).await {
            Some(Err(error)) if error.fault == Fault::Throttled => break,
            // A group whose delay cannot be read is polled.
            Some(delay) => search.learn_delay(&group, delay.unwrap_or_default()),
            None => {}
        }
    }
    !visited.contains(&false) && needs_list == listed.is_some()
}

/// Writes to the subject's Node what the step has found and done for it.
async fn record(reader: &Reader<'_>, writer: &dyn Writer, search: &Search, subject: &mut Subject) -> Option<Report> {
    for _ in 0..SAVE_ATTEMPTS {
        let Some(plan) = search.record(subject, reader.env.clock.now()) else { break };
        if writer.save(subject, &plan, &mut Vec::new()).await != Saved::Conflict {
            break;
        }
        // A Node that could not be read again must not pass for one whose departure was called off.
        if subject.node().is_none() {
            subject.carried = Some(plan.record);
            break;
        }
    }
    search.report(subject).map(|report| subject.sign(report))
}
