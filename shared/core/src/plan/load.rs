//! Everything that changes under load. `docs/architecture.md` lists the same rules under "Storms".

use std::collections::VecDeque;
use std::time::Duration;

use super::{Plan, Role, Subject, Want};
use crate::model::time::{Time, minutes, seconds};
use crate::report::{Kind, Report};
use crate::stored::Drain;
use crate::stored::message::Message;
use crate::stored::notice::Notice;

/// So many new warnings in a batch of ten messages are part of a storm.
const STORM_WARNINGS: usize = 5;
/// A batch about so many instances means that the queue has had a backlog.
const BACKLOG_INSTANCES: usize = 10;
/// So many lookups by label within [`LOOKUP_WINDOW`] cost the API server about as much as one list of all names.
const STORM_LOOKUPS: usize = 16;
const LOOKUP_WINDOW: Duration = seconds(10);
/// The longest time between looks at something that is only being watched, during a backlog.
pub const LONGEST_WATCH: Duration = seconds(10);
/// The longest time after its mark for which a backlog keeps an empty node from being recorded as drained.
const LONGEST_DEFERRAL: Duration = minutes(1);

/// How loaded a pass is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Load {
    Normal,
    Backlog,
}

impl Load {
    pub fn of(role: Role, instances: usize) -> Self {
        if role == Role::FollowUp && instances >= BACKLOG_INSTANCES { Self::Backlog } else { Self::Normal }
    }

    /// One scan of the labels costs the API server less than many reads by name.
    pub fn finds_nodes_by_label_first(self) -> bool {
        self == Self::Backlog
    }

    /// Where no group holds instances, there is no search to share, and no pass need wait for the Lease. Finding that
    /// out costs a call, which pays only in a backlog.
    pub fn lists_groups_before_lease(self) -> bool {
        self == Self::Backlog
    }

    /// The consistent list that proves a node empty, and the patch that records it, wait for the load-balancer step,
    /// which writes to the same Nodes.
    pub fn defers_proof_of_emptiness(self, drain: &Drain, now: Time) -> bool {
        self == Self::Backlog && drain.owes_deregistration() && now < drain.marked + LONGEST_DEFERRAL
    }

    /// Looks that hold nothing up are put off, since they would take the API server's time from evictions. A pass that
    /// has had the Lease goes on with the load balancers at the usual pace.
    pub fn next_look(self, subject: &Subject, plan: &Plan, has_had_lease: bool) -> Option<Time> {
        let leads_search = has_had_lease && matches!(plan.balancers, Want::Search | Want::Deregistration);
        let may_wait = self == Self::Backlog && !leads_search && subject.has_only_warnings();
        Some(plan.again?.max(plan.latest.filter(|_| may_wait).unwrap_or_default()))
    }
}

/// Takes a storm's new warnings out of a batch. They only get their marks, and the rest goes to the back of the queue.
///
/// More warnings are likely to be waiting. A pod that is evicted before all their Nodes are cordoned may land on one of
/// them, and a target group that is read before then must be read again.
pub fn take_storm(batch: &mut Message) -> Option<Message> {
    let is_new_warning = |notice: &Notice| notice.is_new && notice.cause.is_interruption();
    let is_storm = batch.notices.iter().filter(|notice| is_new_warning(notice)).count() >= STORM_WARNINGS;
    is_storm.then(|| Message::of(batch.notices.extract_if(.., |notice| is_new_warning(notice)).collect()))
}

/// How long a pass waits out EC2's throttling. While follow-ups wait their queue fills, so many small chains meet in a
/// batch and go on as one call.
pub fn ec2_patience(role: Role) -> Duration {
    seconds(u64::from(role == Role::FollowUp))
}

/// An Event costs the API server half as much as a patch, so in a storm `marked` stands for `excluded` too.
pub fn worth_an_event<'a>(news: &[&'a Report]) -> Vec<&'a Report> {
    let marked: Vec<_> = news.iter().filter(|it| it.kind == Kind::Marked).map(|it| &it.node).collect();
    let is_implied = |it: &Report| it.kind == Kind::Excluded && marked.contains(&&it.node);
    news.iter().copied().filter(|it| marked.len() < STORM_WARNINGS || !is_implied(it)).collect()
}

/// When a process last looked Nodes up by label. The API server has no index of labels, so each scans every Node.
#[derive(Default)]
pub struct Lookups(VecDeque<Time>);

impl Lookups {
    /// Counts a lookup, and returns whether there have been so many that a list of all names would pay.
    pub fn count(&mut self, now: Time) -> bool {
        self.0.push_back(now);
        self.0.len() == STORM_LOOKUPS && self.0.pop_front().is_some_and(|first| now < first + LOOKUP_WINDOW)
    }
}
