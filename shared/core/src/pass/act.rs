//! Carries out actions, or in a dry run pretends to, and files what came of each.

use std::collections::{BTreeMap, BTreeSet};

use super::calls::{Service, together};
use super::{Case, Pass};
use crate::model::text::list;
use crate::model::{InstanceId, Target};
use crate::plan::Action;
use crate::plan::facts::{Fact, Tried};
use crate::ports::Fault;
use crate::report::{Kind, Report};
use crate::stored::group_name;

impl Pass<'_> {
    /// Each action comes with the index of its case.
    pub(super) async fn act(&mut self, cases: &mut [Case], mut actions: Vec<(usize, Action)>) {
        // Of several instances that chose one address, one goes ahead. The others choose again in the next round.
        let mut chosen = BTreeSet::new();
        actions.retain(|(_, action)| !matches!(action, Action::Associate { .. }) || chosen.insert(action.key()));
        // A hook is completed only after the evictions of its round, and kept alive ahead of them.
        actions.sort_by_key(|(_, action)| !matches!(action, Action::Heartbeat(_)));
        let (last, first): (Vec<_>, Vec<_>) =
            actions.into_iter().partition(|(_, it)| matches!(it, Action::Complete { .. }));

        let mut evicted: BTreeMap<usize, Vec<String>> = BTreeMap::new();
        for batch in [first, last] {
            let attempts = batch.into_iter().filter_map(|(index, action)| Some((index, cases.get(index)?, action)));
            let attempts =
                attempts.map(async |(index, case, action)| (index, self.attempt(case, &action).await, action));
            for (index, tried, action) in together(attempts).await {
                let Some(case) = cases.get_mut(index) else { continue };
                match &action {
                    _ if case.plan.outlasts_dry_run || tried != Tried::Done && !self.env.settings.dry_run => {}
                    Action::Evict(pod) => evicted.entry(index).or_default().push(pod.to_string()),
                    _ => case.reports.extend(self.report(&action)),
                }
                self.file(case.subject.instance.clone(), &action, tried);
            }
        }
        for (index, pods) in evicted {
            let report = if self.env.settings.dry_run {
                Report::new(Kind::WouldWrite, format!("would evict {}", pods.join(", ")))
            } else {
                Report::new(Kind::Evicted, format!("evicted {}", list(pods))).news()
            };
            if let Some(case) = cases.get_mut(index) {
                case.reports.push(report);
            }
        }
    }

    async fn attempt(&self, Case { subject, plan, .. }: &Case, action: &Action) -> Tried {
        if self.env.settings.dry_run && !plan.outlasts_dry_run {
            let removes = matches!(action, Action::Evict(_) | Action::EvictAtOnce(_) | Action::Delete(_));
            return if removes { Tried::Gone } else { Tried::Done };
        }
        let (calls, cloud, id) = (&self.calls, self.env.cloud, &subject.instance);
        let answer = match action {
            Action::Evict(pod) | Action::EvictAtOnce(pod) | Action::Delete(pod) => {
                return self.remove(subject, action, pod).await;
            }
            Action::Associate { address, interface } => {
                calls
                    .one(Service::Ec2Writes, "associate an address", cloud.associate(&address.allocation, interface))
                    .await
            }
            Action::Register { group, ports } => {
                let targets: Vec<_> = ports.iter().map(|&port| Target { instance: id.clone(), port }).collect();
                calls.one(Service::Balancers, "register targets", cloud.register(group, &targets)).await
            }
            Action::Heartbeat(hook) => calls.one(Service::Scaling, "send a heartbeat", cloud.heartbeat(id, hook)).await,
            Action::Complete { hook, result, .. } => {
                calls.one(Service::Scaling, "complete a lifecycle hook", cloud.complete(id, hook, *result)).await
            }
            Action::Power(power) => {
                calls.one(Service::Ec2Writes, &format!("ask EC2 to {power:?} {id}"), cloud.power(id, *power)).await
            }
        };
        match answer {
            Ok(()) => Tried::Done,
            Err(error) if error.fault == Fault::Missing => Tried::Gone,
            Err(error) => Tried::Failed(error.fault),
        }
    }

    pub(super) fn report(&self, action: &Action) -> Option<Report> {
        let (kind, verb, past, object) = match action {
            Action::Evict(pod) => (Some(Kind::Evicted), "evict", "evicted", pod.to_string()),
            Action::EvictAtOnce(pod) => {
                (Some(Kind::Evicted), "evict", "evicted", format!("{pod} at once, since its machine is terminated"))
            }
            Action::Delete(pod) => {
                (Some(Kind::PodDeleted), "delete", "deleted", format!("pod {pod} past its budget, at the deadline"))
            }
            Action::Associate { address, .. } => {
                (Some(Kind::AddressAssociated), "associate", "associated", format!("address {}", address.ip))
            }
            Action::Register { group, .. } => {
                (Some(Kind::Registered), "register", "registered", format!("again with {}", group_name(group)))
            }
            Action::Complete { hook, result, why } => (
                Some(Kind::HookCompleted),
                "complete",
                "completed",
                format!("hook {} with {}: {why}", hook.name, result.as_str()),
            ),
            Action::Heartbeat(hook) => (None, "send", "sent", format!("a heartbeat to hook {}", hook.name)),
            Action::Power(power) => (None, "ask", "asked", format!("EC2 to {power:?} the instance")),
        };
        if self.env.settings.dry_run {
            return Some(Report::new(Kind::WouldWrite, format!("would {verb} {object}")));
        }
        Some(Report::new(kind?, format!("{past} {object}")).news())
    }

    fn file(&mut self, id: InstanceId, action: &Action, tried: Tried) {
        match (action, &tried, &mut self.facts.addresses) {
            (Action::Associate { address, interface }, Tried::Done, Some(Fact::Known(all))) => {
                for taken in all.iter_mut().filter(|other| other.allocation == address.allocation) {
                    (taken.instance, taken.interface) = (Some(id.clone()), Some(interface.clone()));
                }
            }
            // Who has it now matters: it may be this very instance, by another pass.
            (Action::Associate { .. }, Tried::Failed(Fault::Conflict) | Tried::Gone, addresses) => *addresses = None,
            (Action::Register { .. }, _, _) => self.facts.registered.push(id.clone()),
            _ => {}
        }
        self.facts.tried.insert((id, action.key()), tried);
    }
}
