//! The sweep finds what events missed. It has no rules of its own: it only makes subjects, and counts slots.

use std::collections::{BTreeMap, BTreeSet};

use super::Pass;
use super::calls::Service;
use crate::model::selector::Selector;
use crate::model::time::Time;
use crate::model::{Hook, InstanceId, Lifecycle, Node, Transition};
use crate::plan::facts::{Admission, Fact, Limit, Need};
use crate::plan::subject::{Place, Subject, spared};
use crate::ports::{Answer, Freshness, InstanceFilter, Page};
use crate::report::{Kind, Metric, Report};
use crate::settings::{Response, Settings};
use crate::stored::notice::{Cause, Notice};
use crate::stored::{Reason, Record};

/// How many more of each limited thing may begin.
#[derive(Default)]
pub struct Slots {
    free: BTreeMap<Limit, usize>,
    repairs_barred: Option<Admission>,
}

impl Slots {
    fn count(nodes: &[Node], settings: &Settings, now: Time) -> Self {
        let served: Vec<&Node> = nodes.iter().filter(|node| spared(node, settings).is_none()).collect();
        let (mut repairs, mut drains) = (0, 0);
        for record in served.iter().map(|node| Record::of(node).record) {
            repairs += usize::from(record.repair_run().is_some());
            // A drain that is past its timeout gives up its slot, or one stuck pod would keep all others from theirs.
            let is_admitted = record.departure.causes.get(&Reason::ScheduledMaintenance).is_some_and(|cause| {
                cause.response == Response::Drain && now < cause.at + settings.departure.timeout.0
            });
            drains += usize::from(is_admitted && record.departure.drain.is_none_or(|drain| drain.emptied.is_none()));
        }
        let left = |limit: u32, used: usize| usize::try_from(limit).unwrap_or(usize::MAX).saturating_sub(used);
        Self {
            free: BTreeMap::from([
                (Limit::Repair, left(settings.repair.max_at_once, repairs)),
                (Limit::Maintenance, left(settings.departure.maintenance_at_once, drains)),
                (Limit::NoExecute, left(settings.pool_taints.no_execute_per_sweep, 0)),
            ]),
            repairs_barred: outage(served.into_iter(), settings).or_else(|| outage(nodes.iter(), settings)),
        }
    }

    pub fn take(&mut self, limit: Limit) -> Admission {
        match (self.repairs_barred, self.free.get_mut(&limit)) {
            (Some(barred), _) if limit == Limit::Repair => barred,
            (_, Some(free @ 1..)) => {
                *free -= 1;
                Admission::Granted
            }
            _ => Admission::Later,
        }
    }
}

/// Whether so many of these Nodes are not Ready that the fault is unlikely to be theirs. Spared Nodes are evidence too.
fn outage<'a>(nodes: impl ExactSizeIterator<Item = &'a Node>, settings: &Settings) -> Option<Admission> {
    let (total, unhealthy) = (nodes.len(), nodes.filter(|node| !node.readiness.ready).count());
    let is_widespread = unhealthy > settings.repair.max_unhealthy.of(total).max(1);
    is_widespread.then_some(Admission::TooManyUnhealthy { unhealthy, total })
}

impl Pass<'_> {
    pub(super) async fn survey(&mut self) -> Answer<Vec<Subject>> {
        let (settings, everything) = (self.env.settings, Selector::default());
        let nodes = async |token| self.env.cluster.nodes(&everything, Freshness::Consistent, token).await;
        let instances = async |token| {
            let Page { mut items, next } =
                self.env.cloud.instances(InstanceFilter::Cluster(&settings.cluster), token).await?;
            items.retain(|instance| instance.belongs_to(&settings.cluster));
            Ok(Page { items, next })
        };
        let (nodes, instances) = futures::join!(
            self.calls.list(Service::Cluster, "list Nodes", nodes),
            self.calls.list(Service::Ec2, "list the cluster's instances", instances)
        );
        let mut nodes = nodes?;
        self.slots = Slots::count(&nodes, settings, self.now());
        let node_count = nodes.len();
        let unlinked: Vec<Node> = nodes.extract_if(.., |node| node.instance.is_none()).collect();
        let mut claims = Node::by_instance(nodes);
        match instances {
            Ok(instances) => {
                self.outcome.reports.push(Report::new(
                    Kind::Swept,
                    format!("swept {node_count} Nodes and {} instances", instances.len()),
                ));
                for instance in instances {
                    if instance.state.is_up() {
                        claims.entry(instance.id.clone()).or_default();
                    }
                    self.facts.instances_read.insert(instance.id.clone(), self.began);
                    self.facts.instances.insert(instance.id.clone(), Fact::Known(Some(instance)));
                }
            }
            // To ask again by id would be dozens of calls to a service that is failing or throttling.
            Err(_) => self.facts.instances.extend(claims.keys().map(|id| (id.clone(), Fact::Failed))),
        }
        self.count_free_addresses().await;
        let mut hooks = self.open_hooks().await;

        let now = self.now();
        let subjects = claims.into_iter().flat_map(|(id, nodes)| {
            let causes = hooks.remove(&id).unwrap_or_else(|| vec![Cause::Check]);
            let notices = causes.into_iter().map(|cause| Notice::until_next_sweep(id.clone(), cause, now)).collect();
            let subject = Subject { place: Place::Absent, searched: true, ..Subject::new(id, notices) };
            if nodes.is_empty() { vec![subject] } else { subject.at(nodes) }
        });
        let mut subjects: Vec<Subject> = subjects.collect();
        self.match_unlinked(&mut subjects, &unlinked);
        Ok(subjects)
    }

    async fn count_free_addresses(&mut self) {
        let pools = &self.env.settings.arrival.address_pools;
        if pools.is_empty() {
            return;
        }
        self.read([Need::Addresses].into()).await;
        let Some(Fact::Known(addresses)) = &self.facts.addresses else { return };
        for (index, pool) in pools.iter().enumerate() {
            let free = addresses.iter().filter(|address| pool.has(address) && address.is_free()).count();
            let mut report = Report::new(Kind::FreeAddresses, format!("free addresses in pool {pool}: {free}"));
            report.count(Metric::FreeAddresses(index), free);
            self.outcome.reports.push(report);
        }
    }

    /// The lifecycle actions that may hold each instance. AWS says only that an instance waits, not for which hook.
    async fn open_hooks(&mut self) -> BTreeMap<InstanceId, Vec<Cause>> {
        if self.env.settings.lifecycle_hooks.is_empty() {
            return BTreeMap::new();
        }
        let instances =
            self.facts.instances.keys().filter_map(|id| self.facts.instance(id)).filter(|it| it.state.is_up());
        let members: Vec<(InstanceId, String)> =
            instances.filter_map(|it| Some((it.id.clone(), it.group()?.to_owned()))).collect();
        self.read(members.iter().map(|(_, group)| Need::Group(group.clone())).collect()).await;
        let mut unlisted = BTreeSet::new();
        for (id, group) in &members {
            let Some(Fact::Known(Some(group))) = self.facts.groups.get(group) else { continue };
            match group.members.get(id) {
                Some(state) => _ = self.facts.lifecycles.insert(id.clone(), Fact::Known(Some(*state))),
                None => _ = unlisted.insert(Need::Lifecycle(id.clone())),
            }
        }
        self.read(unlisted).await;

        let waiting = members.into_iter().filter_map(|(id, group)| match self.facts.lifecycles.get(&id)?.known()? {
            Some(state @ (Lifecycle::LaunchWait | Lifecycle::WarmWait | Lifecycle::TerminateWait)) => {
                Some((id, group, *state))
            }
            _ => None,
        });
        let waiting: Vec<_> = waiting.collect();
        self.read(waiting.iter().map(|(_, group, _)| Need::Hooks(group.clone())).collect()).await;
        let mut open: BTreeMap<InstanceId, Vec<Cause>> = BTreeMap::new();
        for (id, group, state) in waiting {
            for spec in self.facts.hooks.get(&group).and_then(Fact::known).into_iter().flatten() {
                let hook = Hook {
                    group: group.clone(),
                    name: spec.name.clone(),
                    token: None,
                    warm: state == Lifecycle::WarmWait,
                };
                let cause = match (spec.transition, state == Lifecycle::TerminateWait) {
                    (Transition::Terminate, true) => Cause::TerminateHook { hook },
                    (Transition::Launch, false) => Cause::LaunchHook { hook },
                    _ => continue,
                };
                open.entry(id.clone()).or_default().push(cause);
            }
        }
        open
    }
}
