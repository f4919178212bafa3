//! Hands unfinished work to the queue.
//!
//! A send that gets no answer may have been delivered. To send it again starts a second chain of follow-ups, and if
//! that happens at every link, their number explodes. So a message gets two tries at most, and a slow send is awaited.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::pin::pin;
use std::time::Duration;

use futures::future::{Either, select};

use super::background::Background;
use super::calls::within;
use super::pending::Pending;
use crate::model::InstanceId;
use crate::model::text::list;
use crate::model::time::{Time, seconds};
use crate::ports::{Answer, CallError, Clock, Fault, Queue};
use crate::report::{Kind, Report};
use crate::stored::message::Message;

/// After this long without an answer, the work goes on in the process beside the send.
const PATIENCE: Duration = seconds(2);
/// The pause before the second try of a send that has failed.
const PAUSE: Duration = Duration::from_millis(100);

pub struct Outbox<'a> {
    queue: &'a dyn Queue,
    clock: &'a dyn Clock,
    /// When a send that is still silent gets its second try, and when both are given up.
    second_try_at: Time,
    deadline: Time,
    /// The instances of the events that this invocation was given. Their sender repeats them if it fails.
    fresh: BTreeSet<InstanceId>,
    sends: Background<'a, Sent>,
    state: RefCell<State>,
}

pub struct Sent {
    message: Message,
    answer: Answer<()>,
    /// The connection was cut before the answer, on both tries.
    was_cut_twice: bool,
}

#[derive(Default)]
struct State {
    /// The instances whose work may be in the queue already. `None` stands for the address changes.
    unconfirmed: BTreeSet<Option<InstanceId>>,
    queued: usize,
    refusal: Option<CallError>,
}

impl<'a> Outbox<'a> {
    pub fn new(
        queue: &'a dyn Queue,
        clock: &'a dyn Clock,
        second_try_at: Time,
        deadline: Time,
        fresh: BTreeSet<InstanceId>,
    ) -> Self {
        Self { queue, clock, second_try_at, deadline, fresh, sends: Background::default(), state: RefCell::default() }
    }

    pub fn background(&self) -> &Background<'a, Sent> {
        &self.sends
    }

    /// Says how many notices the queue has taken, and why it last failed to take one.
    pub fn finish(&self) -> (usize, Option<CallError>) {
        let State { queued, refusal, .. } = self.state.take();
        (queued, refusal)
    }

    /// Sends the pending work, except that of the instances which `stay`. What the queue takes is no longer pending.
    pub async fn offer(&self, pending: &mut Pending, stay: impl Fn(&InstanceId) -> bool) -> Vec<Report> {
        let now = self.clock.now();
        let is_wanted =
            |id: Option<&InstanceId>| !id.is_some_and(&stay) && !self.state.borrow().unconfirmed.contains(&id.cloned());
        let offered = pending.copy(now, is_wanted);
        let mut reports = Vec::new();
        if offered.is_empty() {
            return reports;
        }
        for (delay, mut message) in offered {
            message.notices.iter_mut().for_each(|notice| notice.progress.queued = Some(now));
            match message.split() {
                Ok(parts) => parts.into_iter().for_each(|(part, body)| self.send(part, body, delay)),
                Err(error) => reports.push(self.fail(CallError::new(Fault::Rejected, error.to_string()))),
            }
        }
        let all_answered = async {
            while !self.sends.is_idle() {
                self.sends.result_is_in().await;
                reports.extend(self.settle(pending));
            }
        };
        // With no time left for another pass, there is nothing better to do than to wait.
        let patience = if now + PATIENCE < self.second_try_at { PATIENCE } else { self.deadline.since(now) + PAUSE };
        if matches!(select(pin!(all_answered), self.clock.sleep(patience)).await, Either::Right(_)) {
            reports.push(self.fail(CallError::new(Fault::Timeout, "no answer yet, so the work goes on here")));
        }
        reports
    }

    /// Takes in the answers that have come.
    pub fn settle(&self, pending: &mut Pending) -> Vec<Report> {
        let mut reports: Vec<Report> = Vec::new();
        for Sent { message, answer, was_cut_twice } in self.sends.take_results() {
            if was_cut_twice {
                reports.extend(self.leave_to_sweep(pending, &message));
            } else if !may_be_delivered(&answer) {
                for about in subjects(&message) {
                    self.state.borrow_mut().unconfirmed.remove(&about);
                }
            }
            match answer {
                Ok(()) => {
                    self.state.borrow_mut().queued += message.len();
                    pending.remove(&message);
                }
                Err(error) => reports.push(self.fail(error)),
            }
        }
        reports
    }

    /// The queue is likely to have the message twice already, and to fail the invocation would make that three times.
    /// So only what the sweep could not find is kept.
    fn leave_to_sweep(&self, pending: &mut Pending, message: &Message) -> Option<Report> {
        let sent = subjects(message);
        let left = pending.take(|notice| {
            sent.contains(&Some(notice.instance.clone()))
                && !self.fresh.contains(&notice.instance)
                && notice.progress.record.is_none()
        });
        let instances = list(left.iter().map(|notice| &notice.instance));
        let words =
            format!("the queue has not confirmed the follow-up of {instances}: if it is lost, the sweep goes on");
        (!left.is_empty()).then(|| Report::new(Kind::Expired, words))
    }

    fn fail(&self, error: CallError) -> Report {
        let report = Report::new(Kind::CallFailed, format!("could not queue the follow-up: {error}"));
        self.state.borrow_mut().refusal = Some(error);
        report
    }

    fn send(&self, message: Message, body: String, delay: Duration) {
        let (queue, clock, second_try_at) = (self.queue, self.clock, self.second_try_at);
        let (until_second_try, limit) = (second_try_at.since(clock.now()), self.deadline.since(clock.now()));
        self.state.borrow_mut().unconfirmed.extend(subjects(&message));
        self.sends.start(async move {
            let mut was_cut_twice = false;
            let try_twice = async {
                let send = || queue.send(&body, delay);
                match select(send(), clock.sleep(until_second_try.max(PATIENCE))).await {
                    Either::Left((Err(error), _)) if !matches!(error.fault, Fault::Denied | Fault::Rejected) => {
                        clock.sleep(PAUSE).await;
                        let second = send().await;
                        was_cut_twice = error.fault == Fault::Timeout && may_be_delivered(&second);
                        second
                    }
                    Either::Left((answer, _)) => answer,
                    Either::Right(((), first)) => select(first, send()).await.factor_first().0,
                }
            };
            let answer = within(clock, limit, try_twice).await;
            Sent { message, answer, was_cut_twice }
        });
    }
}

fn may_be_delivered(answer: &Answer<()>) -> bool {
    answer.as_ref().is_err_and(|error| error.fault == Fault::Timeout)
}

fn subjects(message: &Message) -> BTreeSet<Option<InstanceId>> {
    let instances = message.notices.iter().map(|notice| Some(notice.instance.clone()));
    instances.chain(message.address_changes.iter().map(|_| None)).collect()
}
