//! A pass: a few bounded rounds of plan, act and read for a batch of notices.
//!
//! It spawns nothing, reads no system time, and never sleeps for a pod, a volume or a load balancer. It may be
//! repeated, overlapped or killed at any point.

mod act;
mod agenda;
mod background;
mod balancers;
mod calls;
mod chains;
mod directory;
mod invocation;
mod locate;
mod memory;
mod outbox;
mod read;
mod remove;
mod requeue;
mod save;
mod settle;
mod sweep;
mod turn;
mod wake;
mod writes;

use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

pub use background::Background;
pub use calls::{all_pages, all_pages_with_retries, within};
pub use invocation::{Finish, Start, invoke};
pub use memory::Memory;
pub use writes::WRITE_LIMIT;

use crate::model::time::Time;
use crate::plan::facts::Facts;
use crate::plan::subject::Subject;
use crate::plan::{Plan, Role, Want};
use crate::ports::{Answer, Clock, Cloud, Cluster};
use crate::report::Report;
use crate::settings::Settings;
use crate::stored::message::Message;
use crate::stored::notice::Notice;
use calls::Calls;
use writes::Writes;

/// So many new warnings in a batch of ten messages are part of a storm.
pub const RUSH: usize = 5;
/// A batch of so many Nodes means that the queue has had a backlog.
const CROWD: usize = 10;

/// What a pass runs on.
#[derive(Clone, Copy)]
pub struct Env<'a> {
    pub settings: &'a Settings,
    pub cluster: &'a dyn Cluster,
    pub cloud: &'a dyn Cloud,
    pub clock: &'a dyn Clock,
    pub memory: &'a Memory,
    /// Whatever sends a spot warning to its function also sends it to the queue.
    pub warnings_are_queued: bool,
    /// The passes are a deployed function's, and not a person's.
    pub is_deployed: bool,
    /// No call outlives this.
    pub deadline: Time,
}

#[derive(Debug, Default)]
struct Outcome {
    reports: Vec<Report>,
    /// What is unfinished, by how long it should wait.
    later: BTreeMap<Duration, Message>,
    /// More is unfinished, and the queue has its event already.
    is_left_to_copy: bool,
}

/// The reports of one dry pass, for a person to read. Fails only if a sweep cannot list the Nodes.
pub async fn rehearse(env: Env<'_>, start: Start) -> Answer<Vec<Report>> {
    let settings = Settings { dry_run: true, ..env.settings.clone() };
    let env = Env { settings: &settings, is_deployed: false, ..env };
    let writes = Rc::new(Writes::new(env.clock, env.deadline));
    Ok(first_pass(env, &writes, start).await?.reports)
}

async fn first_pass<'a>(env: Env<'a>, writes: &Rc<Writes<'a>>, start: Start) -> Answer<Outcome> {
    let pass = |role| Pass::new(env, writes, role);
    Ok(match start {
        Start::Event(work) => on_event(pass(Role::Event), work).await,
        Start::FollowUp(work) => follow_up(pass(Role::FollowUp), work).await,
        Start::Sweep => sweep(pass(Role::Sweep)).await?,
    })
}

async fn on_event(mut pass: Pass<'_>, work: Message) -> Outcome {
    let is_warned = work.notices.iter().any(|notice| notice.cause.is_interruption());
    pass.has_copy = pass.env.warnings_are_queued;
    let cases = pass.serve(work).await;
    if is_warned {
        pass.keep_directory().await;
    }
    pass.conclude(cases)
}

async fn follow_up(mut pass: Pass<'_>, mut work: Message) -> Outcome {
    let is_new_warning = |notice: &Notice| notice.is_new && notice.cause.is_interruption();
    if work.notices.iter().filter(|notice| is_new_warning(notice)).count() < RUSH {
        let cases = pass.serve(work).await;
        return pass.conclude(cases);
    }
    // More warnings are likely to be waiting. These only get their marks, and all else goes to the back of the queue:
    // a pod that is evicted before all doomed Nodes are cordoned may land on one of them, and a target group that is
    // read before then must be read again.
    let warnings = Message::of(work.notices.extract_if(.., |notice| is_new_warning(notice)).collect());
    pass.role = Role::Event;
    let cases = pass.serve(warnings).await;
    let mut outcome = pass.conclude(cases);
    outcome.later.entry(Duration::ZERO).or_default().extend(work);
    outcome
}

/// Hands every Node and every instance of the cluster to the planners. Fails if the Nodes cannot be listed.
async fn sweep(mut pass: Pass<'_>) -> Answer<Outcome> {
    let subjects = pass.survey().await?;
    let cases = pass.run(subjects).await;
    Ok(pass.conclude(cases))
}

struct Pass<'a> {
    env: Env<'a>,
    role: Role,
    began: Time,
    calls: Calls<'a>,
    writes: Rc<Writes<'a>>,
    facts: Facts,
    slots: sweep::Slots,
    /// It is a follow-up for at least [`CROWD`] instances.
    is_crowded: bool,
    /// It has worked at the load balancers, so what is left there is its own to go on with.
    has_had_turn: bool,
    /// The queue has been sent its warnings too.
    has_copy: bool,
    outcome: Outcome,
}

/// A subject, and where it stands in this pass.
struct Case {
    subject: Subject,
    plan: Plan,
    reports: Vec<Report>,
    /// Its last plan asked for nothing more.
    is_settled: bool,
}

impl<'a> Pass<'a> {
    fn new(env: Env<'a>, writes: &Rc<Writes<'a>>, role: Role) -> Self {
        let (began, calls) = (env.clock.now(), Calls::new(env.clock, env.deadline));
        Self {
            env,
            role,
            began,
            calls,
            writes: Rc::clone(writes),
            facts: Facts::default(),
            slots: sweep::Slots::default(),
            is_crowded: false,
            has_had_turn: false,
            has_copy: false,
            outcome: Outcome::default(),
        }
    }

    fn now(&self) -> Time {
        self.env.clock.now()
    }

    async fn serve(&mut self, mut work: Message) -> Vec<Case> {
        work.notices.extend(self.wake(work.address_changes).await);
        let subjects = requeue::by_instance(work.notices);
        self.is_crowded = self.role == Role::FollowUp && subjects.len() >= CROWD;
        let subjects = self.locate(subjects).await;
        self.run(subjects).await
    }

    async fn run(&mut self, subjects: Vec<Subject>) -> Vec<Case> {
        let case = |subject| Case { subject, plan: Plan::default(), reports: Vec::new(), is_settled: false };
        let mut cases: Vec<Case> = subjects.into_iter().map(case).collect();
        self.settle(&mut cases, true).await;
        self.writes.end_first_round();
        // Targets are recorded in one step and deregistered in the next, with the Node labelled in between.
        for least in [Want::Look, Want::Deregistration] {
            if cases.iter().all(|case| case.plan.balancers < least) {
                break;
            }
            let is_complete = self.serve_balancers(&mut cases).await;
            if !is_complete {
                break;
            }
            self.settle(&mut cases, true).await;
        }
        for case in cases.iter_mut().filter(|case| case.plan.balancers != Want::Nothing) {
            case.is_settled = false;
        }
        self.settle(&mut cases, false).await;
        cases
    }
}
