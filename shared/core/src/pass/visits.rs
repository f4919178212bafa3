//! The calls of one load-balancer step, in their order: the likely groups, the unlikely ones, and then the targets that
//! are draining. [`Search`] says which groups those are.

use std::cell::RefCell;
use std::time::Duration;

use futures::StreamExt;

use super::calls::together;
use super::read::{Reader, TAGS_AT_ONCE};
use super::write::Writer;
use super::{pace, scan};
use crate::model::time::Time;
use crate::model::{InstanceId, TargetHealth};
use crate::plan::{Fact, Need};
use crate::ports::{Answer, Fault, Freshness};
use crate::workflow::departure::search::{Groups, Search, Visit};

/// So many calls are in flight at once, which fills ELB's limit if each takes up to 400 ms.
const WIDTH: usize = 4;
/// EC2 is asked about so many instances of each unlikely group, to learn whether the cluster uses it.
const SAMPLE: usize = 3;
/// The pods of so many Nodes are listed before it is checked whether there is time for more.
const NODES_AT_ONCE: usize = 100;
/// A step writes to each Node that it serves. The more there are, the longer it stays with the unlikely groups.
const WAIT_PER_NODE: Duration = Duration::from_millis(8);
/// The reads of unlikely groups that need not wait get this long. The Lease is held meanwhile.
const UNLIKELY_SLICE: Duration = Duration::from_millis(1500);

/// How long a step may take.
#[derive(Clone, Copy)]
pub struct Slice {
    pub ends: Time,
    /// A plan of this pass has something else to do by then, which no unlikely group may hold up.
    pub next_duty: Time,
    /// Another step can follow in this pass.
    pub has_sequel: bool,
}

pub struct Visits<'s, 'e> {
    reader: &'s mut Reader<'e>,
    writer: &'s dyn Writer,
    search: RefCell<&'s mut Search>,
    groups: RefCell<Groups<'e>>,
    slice: Slice,
}

/// Returns whether all is done that could not wait.
pub async fn run(reader: &mut Reader<'_>, writer: &dyn Writer, search: &mut Search, slice: Slice) -> bool {
    let env = reader.env;
    let groups = Groups::new(env.settings, env.memory.shared.borrow().groups.clone(), env.clock.now());
    search.learn_addresses(&reader.facts);
    let mut visits = Visits { reader, writer, search: RefCell::new(search), groups: RefCell::new(groups), slice };
    let has_list = visits.list_groups().await;
    let is_complete = visits.visit_likely_groups().await;
    if has_list {
        visits.finish();
        visits.visit_unlikely_groups().await;
        visits.finish();
    }
    visits.watch().await;
    env.memory.shared.borrow_mut().groups = visits.groups.into_inner().into_known();
    is_complete && (has_list || !search.needs_list_of_groups())
}

/// Whether a call failed only for want of a turn, so that it may well work in the next step.
fn was_put_off<T>(answer: &Answer<T>) -> bool {
    answer.as_ref().is_err_and(|error| matches!(error.fault, Fault::Throttled | Fault::NotTried))
}

async fn each<F: Future>(calls: impl IntoIterator<Item = F>) -> Vec<F::Output> {
    futures::stream::iter(calls).buffer_unordered(WIDTH).collect().await
}

impl Visits<'_, '_> {
    fn now(&self) -> Time {
        self.reader.env.clock.now()
    }

    /// Returns whether all groups have been listed.
    async fn list_groups(&mut self) -> bool {
        let (search, groups, settings) = (self.search.get_mut(), self.groups.get_mut(), self.reader.env.settings);
        if !search.needs_list_of_groups() {
            return false;
        }
        let listing = scan::groups(self.reader, |time| search.can_use_list_from(time), self.slice.ends).await;
        let is_new = listing.is_whole && listing.began >= self.reader.began;
        search.take_list(groups, &listing.groups, is_new);
        if groups.wants_hints() && settings.reads_scaling_groups() {
            let names = search.scaling_groups();
            let unread = names.iter().filter(|name| !self.reader.facts.groups.contains_key(*name));
            self.reader.read(unread.cloned().map(Need::Group).collect()).await;
            let found =
                names.iter().filter_map(|name| self.reader.facts.groups.get(name).and_then(Fact::known)?.as_ref());
            found.flat_map(|it| &it.target_groups).for_each(|group| groups.learn_of_use(group));
        }
        listing.is_whole
    }

    /// Tags are read a few calls at a time, so that a group of the cluster's is visited as soon as it is known for one.
    async fn visit_likely_groups(&mut self) -> bool {
        let (until, mut is_complete, mut is_first_round) = (self.slice.ends, true, true);
        loop {
            let visits = self.search.get_mut().urgent_visits(self.groups.get_mut());
            is_complete &= each(visits.iter().map(|visit| self.visit(visit, until))).await.iter().all(Option::is_some);
            let unknown = self.search.get_mut().groups_to_classify(self.groups.get_mut(), WIDTH * TAGS_AT_ONCE);
            // Targets that were found at once must not wait for all other groups' tags. They go in the next step.
            if is_first_round && self.slice.has_sequel && self.search.get_mut().awaits_record() {
                return is_complete;
            }
            is_first_round = false;
            if self.find_addresses().await {
                continue;
            }
            if unknown.is_empty() {
                return is_complete;
            }
            if self.now() >= until || !self.classify(&unknown).await {
                return false;
            }
        }
    }

    /// Lists the pods of the Nodes that need it. Returns whether there are new addresses to look for.
    async fn find_addresses(&mut self) -> bool {
        let nodes = self.search.get_mut().nodes_to_list(self.groups.get_mut(), &self.reader.facts);
        for some in nodes.chunks(NODES_AT_ONCE) {
            if self.now() < self.slice.ends {
                self.reader.read(some.iter().map(|node| Need::Pods(node.clone(), Freshness::Cached)).collect()).await;
            }
        }
        self.search.get_mut().learn_addresses(&self.reader.facts)
    }

    /// Reads the groups' tags. Returns false if some had no turn.
    async fn classify(&mut self, unknown: &[String]) -> bool {
        let reads = unknown.chunks(TAGS_AT_ONCE).map(|some| self.reader.target_group_tags(some, self.slice.ends));
        let mut had_turns = true;
        for (group, answer) in each(reads).await.into_iter().flatten() {
            match &answer {
                Ok(tags) => self.groups.get_mut().learn_tags(&group, tags.as_ref()),
                Err(_) if was_put_off(&answer) => had_turns = false,
                Err(_) => self.groups.get_mut().go_without_tags(&group),
            }
        }
        had_turns
    }

    async fn visit_unlikely_groups(&mut self) {
        let (env, now, search) = (self.reader.env, self.now(), self.search.get_mut());
        if !pace::has_room_for_unlikely_groups(env) {
            return;
        }
        let visits = search.unlikely_visits(self.groups.get_mut(), env.settings, now);
        // A person's dry run has no later step.
        let (last_turn, until) = if env.settings.dry_run && !env.is_deployed {
            (self.slice.ends, self.slice.ends)
        } else {
            let last_turn = now + WAIT_PER_NODE * u32::try_from(search.instances()).unwrap_or(0);
            let until = last_turn.max(now + UNLIKELY_SLICE).min(self.slice.ends).min(self.slice.next_duty);
            (last_turn.min(until), until)
        };
        let sample = async |visit: &Visit| {
            let has_turn = self.now() < until && pace::await_unlikely_turn(env, last_turn).await;
            let seen = if has_turn { self.visit(visit, until).await } else { None };
            let members = seen.into_iter().flatten().take(SAMPLE);
            members.filter_map(|it| Some((visit.group.clone(), it.target.id.instance()?.clone()))).collect::<Vec<_>>()
        };
        let members: Vec<(String, InstanceId)> = each(visits.iter().map(sample)).await.concat();
        let unread = members.iter().map(|(_, id)| id).filter(|id| !self.reader.facts.instances.contains_key(id));
        self.reader.read(unread.cloned().map(Need::Instance).collect()).await;
        for (group, id) in &members {
            if self.reader.facts.instance(id).is_some_and(|it| it.belongs_to(&env.settings.cluster)) {
                self.groups.get_mut().learn_of_use(group);
            }
        }
    }

    /// Gives what it has read, or `None` if a call has failed. The read must have its turn by `until`.
    async fn visit(&self, Visit { group, must_read }: &Visit, until: Time) -> Option<Vec<TargetHealth>> {
        let mut seen = Vec::new();
        if self.now() >= until {
            return None;
        }
        if *must_read {
            seen = scan::targets(self.reader, group, || self.search.borrow().expected_in(group), until).await.ok()?;
            if self.search.borrow_mut().observe(group, &seen, self.now()) {
                self.groups.borrow_mut().learn_of_use(group);
            }
        }
        let mut is_complete = self.confirm_addresses(group).await;
        let mut actions = Vec::from_iter(self.search.borrow_mut().deregistration(group, self.slice.ends));
        while let Some(action) = actions.pop() {
            let tried = self.writer.perform(&action, None).await;
            let next = self.search.borrow_mut().note(action, &tried, self.now());
            is_complete &= next.is_some();
            actions.extend(next.into_iter().flatten());
        }
        is_complete.then_some(seen)
    }

    /// Finds out whose the addresses are that are about to leave the group. Returns false if that is not known of all.
    async fn confirm_addresses(&self, group: &str) -> bool {
        let addresses = self.search.borrow().addresses_to_confirm(group);
        if addresses.is_empty() {
            return true;
        }
        if self.groups.borrow().allows_addresses(group).is_none() {
            for (group, answer) in self.reader.target_group_tags(&[group.to_owned()], self.slice.ends).await {
                _ = answer.map(|tags| self.groups.borrow_mut().learn_tags(&group, tags.as_ref()));
            }
        }
        let Some(is_allowed) = self.groups.borrow().allows_addresses(group) else { return false };
        // Some of the slice is kept for the deregistration of those that have been confirmed.
        let until = self.now() + self.slice.ends.since(self.now()) / 2;
        let confirm = async |address| {
            let pods = if is_allowed { scan::pods_at(self.reader, address).await.ok()? } else { Vec::new() };
            self.search.borrow_mut().confirm(group, address, &pods);
            Some(())
        };
        let in_time =
            addresses.into_iter().map(async |address| self.now() <= until && confirm(address).await.is_some());
        together(in_time).await.into_iter().all(|is_known| is_known)
    }

    fn finish(&mut self) {
        self.search.get_mut().finish(self.groups.get_mut());
    }

    async fn watch(&mut self) {
        let (env, search) = (self.reader.env, self.search.get_mut());
        for group in search.untimed_groups() {
            env.memory.delay(&group).inspect(|delay| search.learn_delay(&group, *delay));
        }
        loop {
            let visits = self.search.get_mut().groups_to_watch(env.clock.now());
            if visits.is_empty() {
                return;
            }
            let look = async |visit: &Visit| {
                if !self.look(visit).await {
                    self.search.borrow_mut().give_up_watching(&visit.group);
                }
            };
            each(visits.iter().map(look)).await;
        }
    }

    /// Finds out whether the group's targets still drain, and until when. Returns whether it could.
    async fn look(&self, visit: &Visit) -> bool {
        if visit.must_read && self.visit(visit, self.slice.ends).await.is_none() || self.now() >= self.slice.ends {
            return false;
        }
        if self.search.borrow().untimed_groups().contains(&visit.group) {
            let delay = scan::delay(self.reader, &visit.group, self.slice.ends).await;
            if was_put_off(&delay) {
                return false;
            }
            // A group whose delay cannot be read is polled.
            self.search.borrow_mut().learn_delay(&visit.group, delay.unwrap_or_default());
        }
        true
    }
}
