//! A plan, and the context in which planners make one. Nothing here has an effect.

pub(crate) mod draft;
pub(crate) mod facts;
pub mod subject;

use std::collections::BTreeSet;
use std::time::Duration;

use crate::model::digest;
use crate::model::time::{Time, seconds};
use crate::model::{
    Address, Attachment, Budget, Group, Hook, HookResult, HookSpec, Instance, Lifecycle, Node, NodePatch, Pairs, Pod,
};
use crate::plan::facts::{Admission, Fact, Facts, Limit, Need, Tried};
use crate::plan::subject::Subject;
use crate::ports::{Freshness, Power};
use crate::report::{Kind, Report};
use crate::settings::Settings;
use crate::stored::Record;
use crate::stored::notice::{Cause, Notice};

/// Between looks at something that may change at any moment. A gate must open within 3 s.
pub const POLL: Duration = seconds(2);
/// Between looks at something that takes minutes.
pub const SLOW_POLL: Duration = seconds(5);
/// Between looks at something that is only being watched, while the queue has a backlog.
const CROWDED_POLL: Duration = seconds(10);
/// An instance's state that is older than this is read again before a fence or a power action rests on it.
const FRESH: Duration = seconds(5);

#[derive(Clone, Debug)]
pub enum Action {
    Evict(Pod),
    /// With a grace period of 0.
    EvictAtOnce(Pod),
    Delete(Pod),
    Associate {
        address: Address,
        interface: String,
    },
    Register {
        group: String,
        ports: Vec<Option<u16>>,
    },
    Heartbeat(Hook),
    Complete {
        hook: Hook,
        result: HookResult,
        why: String,
    },
    Power(Power),
}

impl Action {
    pub fn key(&self) -> String {
        match self {
            Self::Evict(pod) => format!("evict {}", pod.uid),
            Self::EvictAtOnce(pod) => format!("evict at once {}", pod.uid),
            Self::Delete(pod) => format!("delete {}", pod.uid),
            Self::Associate { address, .. } => format!("associate {}", address.allocation),
            Self::Register { group, .. } => format!("register {group}"),
            Self::Heartbeat(hook) => format!("heartbeat {} {:?}", hook.name, hook.token),
            Self::Complete { hook, .. } => format!("complete {} {:?}", hook.name, hook.token),
            Self::Power(power) => format!("{power:?}"),
        }
    }

    /// It is safe only if the plan's patch was applied.
    pub fn rests_on_patch(&self) -> bool {
        matches!(self, Self::Associate { .. } | Self::Register { .. } | Self::Power(_))
    }

    /// The patch notes its time, so no later plan would take it up again without another patch.
    pub fn is_recorded_first(&self) -> bool {
        matches!(self, Self::Power(_))
    }
}

/// What a plan asks of the load-balancer step.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Want {
    #[default]
    Nothing,
    Look,
    Deregistration,
}

#[derive(Default)]
#[expect(clippy::struct_excessive_bools, reason = "they are independent requests to the pass")]
pub struct Plan {
    /// Until these are read the plan is not applied, unless it is urgent.
    pub needs: BTreeSet<Need>,
    pub urgent: bool,
    pub patch: NodePatch,
    pub record: Record,
    /// Whatever comes of the patch, EC2 is to be read again.
    pub doubts_instance: bool,
    pub actions: Vec<Action>,
    pub balancers: Want,
    /// True once the patch is applied.
    pub steps: Vec<Report>,
    /// True now.
    pub notes: Vec<Report>,
    /// The subject's notices, as the next pass should get them.
    pub notices: Vec<Notice>,
    pub again: Option<Time>,
    /// How far that look may be put off without holding up a pod or a target.
    pub latest: Option<Time>,
    /// A read or an action failed.
    pub retry: bool,
    /// It keeps a hook alive that was held before a dry run began, so its heartbeats are really sent.
    pub outlasts_dry_run: bool,
}

impl Plan {
    /// Whether a step is a condition, which is true even if the patch is never applied.
    pub fn is_noted(&self, step: &Report) -> bool {
        self.notes.iter().any(|note| note.message == step.message)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// Does the step that cannot wait, and leaves scans and lists to the follow-up.
    Event,
    FollowUp,
    /// Also admits what is limited across the cluster.
    Sweep,
}

/// What is the same for all plans of a round.
#[derive(Clone, Copy)]
pub struct Round<'a> {
    pub settings: &'a Settings,
    pub facts: &'a Facts,
    pub role: Role,
    pub now: Time,
    /// No fact is older than this.
    pub began: Time,
    /// The load-balancer step is still to come in this pass.
    pub balancers_ahead: bool,
    pub is_crowded: bool,
    /// The pass is a deployed function's, and not a person's rehearsal.
    pub is_deployed: bool,
}

pub struct Context<'a> {
    pub round: Round<'a>,
    pub settings: &'a Settings,
    pub now: Time,
    pub subject: &'a Subject,
    pub plan: Plan,
    /// Conditions that are announced once, by digest.
    pub conditions: Vec<(String, Report)>,
}

/// Each reader gives `None` while its fact is unread or failed, and sees to it that it is read.
impl<'a> Context<'a> {
    pub fn new(round: Round<'a>, subject: &'a Subject) -> Self {
        let plan = Plan { notices: subject.notices.clone(), ..Plan::default() };
        Self { round, settings: round.settings, now: round.now, subject, plan, conditions: Vec::new() }
    }

    fn ask<T>(&mut self, fact: Option<&'a Fact<T>>, need: impl FnOnce() -> Need) -> Option<&'a T> {
        match fact {
            None => _ = self.plan.needs.insert(need()),
            Some(Fact::Failed) => self.plan.retry = true,
            Some(Fact::Known(_)) => {}
        }
        fact?.known()
    }

    pub fn node(&self) -> Option<&'a Node> {
        self.subject.node()
    }

    /// Also `None` if EC2 does not know the instance.
    pub fn instance(&mut self) -> Option<&'a Instance> {
        let id = &self.subject.instance;
        self.ask(self.round.facts.instances.get(id), || Need::Instance(id.clone()))?.as_ref()
    }

    pub fn fresh_instance(&mut self) -> Option<&'a Instance> {
        let id = &self.subject.instance;
        let instance = self.instance()?;
        self.plan.doubts_instance = true;
        if self.round.facts.instances_read.get(id).is_none_or(|read| self.now.since(*read) > FRESH) {
            self.plan.needs.insert(Need::Instance(id.clone()));
            return None;
        }
        Some(instance)
    }

    pub fn instance_is_unread(&self) -> bool {
        !self.round.facts.instances.contains_key(&self.subject.instance)
    }

    pub fn instance_is_unknown_to_ec2(&self) -> bool {
        matches!(self.round.facts.instances.get(&self.subject.instance), Some(Fact::Known(None)))
    }

    /// Whether we may write to AWS about the instance. If not, says what is left undone.
    pub fn may_touch(&mut self, instance: &Instance, undone: &str) -> bool {
        let is_ours = instance.belongs_to(&self.settings.cluster);
        if !is_ours {
            let message = format!("the instance has no tag of cluster {}, so {undone}", self.settings.cluster);
            self.condition(Kind::Untagged, undone, message);
        }
        is_ours && self.subject.speaks_for_instance()
    }

    pub fn status_checks_pass(&mut self) -> Option<bool> {
        let id = &self.subject.instance;
        self.ask(self.round.facts.status_checks.get(id), || Need::StatusChecks(id.clone())).map(|ok| *ok == Some(true))
    }

    pub fn lifecycle(&mut self) -> Option<&'a Option<Lifecycle>> {
        let id = &self.subject.instance;
        self.ask(self.round.facts.lifecycles.get(id), || Need::Lifecycle(id.clone()))
    }

    pub fn group(&mut self, name: &str) -> Option<&'a Option<Group>> {
        self.ask(self.round.facts.groups.get(name), || Need::Group(name.to_owned()))
    }

    pub fn hooks(&mut self, group: &str) -> Option<&'a Vec<HookSpec>> {
        self.ask(self.round.facts.hooks.get(group), || Need::Hooks(group.to_owned()))
    }

    pub fn addresses(&mut self) -> Option<&'a Vec<Address>> {
        self.ask(self.round.facts.addresses.as_ref(), || Need::Addresses)
    }

    pub fn maintenance_windows(&mut self) -> Option<&'a std::collections::BTreeMap<crate::model::InstanceId, Time>> {
        self.ask(self.round.facts.maintenance.as_ref(), || Need::Maintenance)
    }

    pub fn target_group_tags(&mut self, group: &str) -> Option<&'a Option<Pairs>> {
        self.ask(self.round.facts.target_group_tags.get(group), || Need::TargetGroupTags(group.to_owned()))
    }

    pub fn pods(&mut self) -> Option<&'a Vec<Pod>> {
        let name = &self.node()?.name;
        let key = (name.clone(), Freshness::Consistent);
        self.ask(self.round.facts.pods.get(&key), || Need::Pods(key.0, key.1))
    }

    /// Good for finding pods to evict, and no proof that there are no others.
    pub fn cached_pods(&mut self) -> Option<&'a Vec<Pod>> {
        let name = &self.node()?.name;
        self.ask(self.round.facts.pods_on(name), || Need::Pods(name.clone(), Freshness::Cached))
    }

    /// The kubelet's latest sign of life, or the epoch if there is none. A time in the future is no sign.
    pub fn last_sign_of_life(&mut self) -> Option<Time> {
        let node = self.node()?;
        let lease = self.ask(self.round.facts.heartbeats.get(&node.name), || Need::Heartbeat(node.name.clone()))?;
        let signs = lease.iter().chain(&node.readiness.heartbeat).copied();
        Some(signs.filter(|sign| *sign <= self.now + seconds(60)).max().unwrap_or_default())
    }

    pub fn budgets(&mut self, namespace: &str) -> Option<&'a Vec<Budget>> {
        self.ask(self.round.facts.budgets.get(namespace), || Need::Budgets(namespace.to_owned()))
    }

    /// The Node's attachments, except those that the given pods use. A pod that has finished uses none.
    pub fn attachments_except(&mut self, pods: impl Iterator<Item = &'a Pod>) -> Option<Vec<&'a Attachment>> {
        let (node, facts) = (self.node()?, self.round.facts);
        let Some(attachments) = self.ask(facts.attachments.as_ref(), || Need::Attachments)?.get(&node.name) else {
            return Some(Vec::new());
        };
        let claims = pods
            .filter(|pod| !pod.finished)
            .flat_map(|pod| pod.claims.iter().map(|claim| (pod.namespace.clone(), claim.clone())));
        let volumes: Vec<_> =
            claims.map(|key| self.ask(facts.claims.get(&key), || Need::Claim(key.0, key.1))).collect();
        let volumes: Vec<&Option<String>> = volumes.into_iter().collect::<Option<_>>()?;
        Some(attachments.iter().filter(|found| found.volume.is_none() || !volumes.contains(&&found.volume)).collect())
    }

    pub fn minor_version(&mut self) -> Option<u32> {
        self.ask(self.round.facts.version.as_ref(), || Need::Version).copied()
    }

    pub fn admission(&mut self, limit: Limit) -> Admission {
        if self.round.role != Role::Sweep {
            return Admission::Later;
        }
        let key = (limit, self.subject.instance.clone());
        let admission = self.ask(self.round.facts.admissions.get(&key), || Need::Admission(key.0, key.1));
        admission.copied().unwrap_or(Admission::Later)
    }

    pub fn outcome(&self, action: &Action) -> Tried {
        self.round.facts.tried.get(&(self.subject.instance.clone(), action.key())).cloned().unwrap_or(Tried::NotYet)
    }

    /// Plans the action, unless this pass has tried it: then says what came of it.
    pub fn act(&mut self, action: Action) -> Tried {
        let tried = self.outcome(&action);
        match tried {
            Tried::NotYet | Tried::Recorded => self.plan.actions.push(action),
            Tried::UnderWay | Tried::Failed(_) => self.plan.retry = true,
            Tried::Done | Tried::Gone | Tried::Refused(_) => {}
        }
        tried
    }

    pub fn notice(&self, is_wanted: impl Fn(&Cause) -> bool) -> Option<&'a Notice> {
        self.subject.notices.iter().filter(|notice| is_wanted(&notice.cause)).max_by_key(|notice| notice.at)
    }

    pub fn again_at(&mut self, time: Time) {
        self.again_between(time, time);
    }

    /// Asks for a look at `soonest`, which a busy system may put off until `latest`.
    pub fn again_between(&mut self, soonest: Time, latest: Time) {
        self.plan.again = Some(self.plan.again.map_or(soonest, |known| known.min(soonest)));
        self.plan.latest = Some(self.plan.latest.map_or(latest, |known| known.min(latest)));
    }

    /// Asks for a look at something that is only being watched to its end.
    pub fn watch(&mut self) {
        self.again_between(self.now + POLL, self.now + CROWDED_POLL);
    }

    pub fn again_in(&mut self, delay: Duration) {
        self.again_at(self.now + delay);
    }

    /// Reports what the patch does.
    pub fn step(&mut self, report: Report) {
        if self.node().is_some() {
            self.plan.steps.push(report.news());
        }
    }

    pub fn note(&mut self, kind: Kind, message: impl Into<String>) {
        self.plan.notes.push(Report::new(kind, message));
    }

    pub fn waiting(&mut self, what: impl std::fmt::Display) {
        self.note(Kind::Waiting, format!("waiting for {what}"));
    }

    /// Reports something that lasts. It is news once for each `kind` and `key`.
    pub fn condition(&mut self, kind: Kind, key: &str, message: impl Into<String>) {
        self.measured_condition(key, Report::new(kind, message));
    }

    pub fn measured_condition(&mut self, key: &str, report: Report) {
        self.conditions.push((digest::short(&[&report.kind.to_string(), key]), report));
    }
}
