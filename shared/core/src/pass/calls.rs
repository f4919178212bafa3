//! Every call has a time limit, and a service that stops answering is not asked again in the same pass.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::pin::pin;
use std::time::Duration;

use futures::StreamExt;
use futures::future::{Either, select};

use crate::ports::{Answer, CallError, Clock, Fault, Page};
use crate::report::{Kind, Report};
use crate::time::{Time, seconds};

/// A spot warning that meets a silent server must be tried again within 5 s.
const CALL_LIMIT: Duration = seconds(3);
/// For a page of hundreds of Nodes or instances.
const PAGE_LIMIT: Duration = seconds(10);
/// Before each further try of a page.
const PAGE_PAUSES: [Duration; 2] = [Duration::from_millis(200), Duration::from_millis(800)];
/// Calls in flight at once. Ten passes run side by side, and more would queue in the API server until they time out.
const WIDTH: usize = 16;
/// Distinct failures that one pass reports.
const FAILURES_LIMIT: usize = 20;

/// Calls that fail together.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Lane {
    Cluster,
    /// Apart from the rest, since an admission webhook can hang them alone.
    Evictions,
    Ec2,
    /// EC2's mutating calls, which have a small rate limit of their own.
    Ec2Writes,
    Balancers,
    Scaling,
}

pub struct Calls<'a> {
    clock: &'a dyn Clock,
    deadline: Time,
    closed: RefCell<BTreeSet<Lane>>,
    failures: RefCell<BTreeSet<String>>,
}

/// Gives up on a call after `limit`.
pub async fn within<T>(clock: &dyn Clock, limit: Duration, call: impl Future<Output = Answer<T>>) -> Answer<T> {
    if limit.is_zero() {
        return Err(CallError::new(Fault::NotTried, "no time was left"));
    }
    match select(pin!(call), clock.sleep(limit)).await {
        Either::Left((answer, _)) => answer,
        Either::Right(_) => Err(CallError::new(Fault::Timeout, format!("no answer in {:.1} s", limit.as_secs_f64()))),
    }
}

/// Follows a list to its end.
pub async fn all_pages<T>(mut page: impl AsyncFnMut(Option<String>) -> Answer<Page<T>>) -> Answer<Vec<T>> {
    let (mut all, mut token) = (Vec::new(), None);
    loop {
        let Page { items, next } = page(token).await?;
        all.extend(items);
        token = next.filter(|next| !next.is_empty());
        if token.is_none() {
            return Ok(all);
        }
    }
}

/// Follows a list of Kubernetes objects to its end. The AWS SDK tries a failed page again by itself, and kube does not.
pub async fn all_pages_with_retries<T>(
    clock: &dyn Clock,
    deadline: Time,
    page: impl AsyncFn(Option<String>) -> Answer<Page<T>>,
) -> Answer<Vec<T>> {
    let with_retries = async |token: Option<String>| {
        for pause in PAGE_PAUSES {
            match page(token.clone()).await {
                Err(CallError { fault: Fault::Throttled | Fault::Unavailable, .. })
                    if clock.now() + pause < deadline =>
                {
                    clock.sleep(pause).await;
                }
                answer => return answer,
            }
        }
        page(token).await
    };
    match all_pages(&with_retries).await {
        Err(error) if error.fault == Fault::Outdated => all_pages(&with_retries).await,
        answer => answer,
    }
}

/// Runs calls side by side, and gives their results in the order in which they end.
pub async fn together<F: Future>(calls: impl IntoIterator<Item = F>) -> Vec<F::Output> {
    futures::stream::iter(calls).buffer_unordered(WIDTH).collect().await
}

impl<'a> Calls<'a> {
    pub fn new(clock: &'a dyn Clock, deadline: Time) -> Self {
        Self { clock, deadline, closed: RefCell::default(), failures: RefCell::default() }
    }

    /// `what` completes "could not ...".
    pub async fn one<T>(&self, lane: Lane, what: &str, call: impl Future<Output = Answer<T>>) -> Answer<T> {
        let answer = self.quietly(lane, CALL_LIMIT, call).await;
        answer.inspect_err(|error| self.report(what, error))
    }

    pub async fn list<T>(
        &self,
        lane: Lane,
        what: &str,
        page: impl AsyncFn(Option<String>) -> Answer<Page<T>>,
    ) -> Answer<Vec<T>> {
        let page = async |token| self.quietly(lane, PAGE_LIMIT, page(token)).await;
        let answer = match lane {
            Lane::Cluster => all_pages_with_retries(self.clock, self.deadline, page).await,
            _ => all_pages(page).await,
        };
        answer.inspect_err(|error| self.report(what, error))
    }

    /// Waits out AWS's throttling, until `until`. The limits are shared by the account, so they are met in normal running.
    pub async fn paced<T>(&self, lane: Lane, what: &str, until: Time, call: impl AsyncFn() -> Answer<T>) -> Answer<T> {
        const PAUSE: Duration = Duration::from_millis(300);
        loop {
            match self.quietly(lane, CALL_LIMIT, call()).await {
                Err(error) if error.fault == Fault::Throttled && self.clock.now() + PAUSE < until => {
                    self.clock.sleep(PAUSE).await;
                }
                answer => return answer.inspect_err(|error| self.report(what, error)),
            }
        }
    }

    async fn quietly<T>(&self, lane: Lane, limit: Duration, call: impl Future<Output = Answer<T>>) -> Answer<T> {
        if self.closed.borrow().contains(&lane) {
            return Err(CallError::new(Fault::NotTried, "an earlier call got no answer"));
        }
        let answer = within(self.clock, limit.min(self.deadline.since(self.clock.now())), call).await;
        if let Err(CallError { fault, .. }) = &answer
            && (*fault == Fault::Timeout || *fault == Fault::Throttled && lane == Lane::Ec2Writes)
        {
            self.closed.borrow_mut().insert(lane);
        }
        answer
    }

    fn report(&self, what: &str, error: &CallError) {
        let mut failures = self.failures.borrow_mut();
        if !matches!(error.fault, Fault::Conflict | Fault::Missing | Fault::NotTried) && failures.len() < FAILURES_LIMIT
        {
            failures.insert(format!("could not {what}: {error}"));
        }
    }

    pub fn failures(&self) -> Vec<Report> {
        self.failures.take().into_iter().map(|message| Report::new(Kind::CallFailed, message)).collect()
    }
}
