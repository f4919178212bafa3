//! Every call to ELB waits for its turn. The rate limits are the whole account's, so a call of ours that is throttled
//! has most likely cost a load balancer controller one too.

use std::time::Duration;

use super::Env;
use super::calls::{CALL_LIMIT, Calls, Service};
use crate::model::classic_name;
use crate::model::time::{Time, seconds};
use crate::ports::{Answer, CallError, Fault};
use crate::stored::Bucket;

/// ELB allows an account 40 calls at once and then 10 a second, and of those 20 and 4 that register or deregister.
/// Our bursts are a tenth smaller, since calls do not arrive as evenly as they are sent.
const ALL: Bucket = Bucket { name: "all", burst: 36, interval: Duration::from_millis(100) };
const REGISTRATION: Bucket = Bucket { name: "registration", burst: 18, interval: Duration::from_millis(250) };
/// Classic Load Balancers have limits of their own, of the same size.
const CLASSIC_ALL: Bucket = Bucket { name: "classic-all", ..ALL };
const CLASSIC_REGISTRATION: Bucket = Bucket { name: "classic-registration", ..REGISTRATION };
/// Groups that are unlikely to hold a departing instance get half of the limit. Their reads count against all of it too.
const UNLIKELY: Bucket = Bucket { name: "unlikely", burst: 20, interval: Duration::from_millis(200) };
/// Others are using the limit when ELB throttles us, and they get this long to themselves.
const PAUSE: Duration = Duration::from_millis(300);
/// A call outside the load-balancer step waits at most this long for its turn.
pub const PATIENCE: Duration = seconds(1);

/// Which service a call goes to, and which of its limits it counts against.
#[derive(Clone, Copy)]
pub struct Cost(Service, &'static [Bucket]);

impl Cost {
    pub const READ: Self = Self(Service::Balancers, &[ALL]);
    pub const CLASSIC_READ: Self = Self(Service::ClassicBalancers, &[CLASSIC_ALL]);

    pub fn of_read(group: &str) -> Self {
        if classic_name(group).is_some() { Self::CLASSIC_READ } else { Self::READ }
    }

    pub fn of_registration(group: &str) -> Self {
        match classic_name(group) {
            Some(_) => Self(Service::ClassicBalancers, &[CLASSIC_ALL, CLASSIC_REGISTRATION]),
            None => Self(Service::Balancers, &[ALL, REGISTRATION]),
        }
    }
}

/// Makes the call if its turn comes by `until`, and waits out throttling for as long. `what` completes "could not ...".
pub async fn call<T>(
    env: Env<'_>,
    calls: &Calls<'_>,
    Cost(service, buckets): Cost,
    what: &str,
    until: Time,
    call: impl AsyncFn() -> Answer<T>,
) -> Answer<T> {
    let mut answer = Err(CallError::new(Fault::NotTried, "ELB's rate limit left no time"));
    while await_turn(env, buckets, until).await {
        answer = calls.quietly(service, CALL_LIMIT, call()).await;
        if !answer.as_ref().is_err_and(|error| error.fault == Fault::Throttled) {
            break;
        }
        env.memory.shared.borrow_mut().pace.empty_until(buckets, env.clock.now() + PAUSE);
    }
    answer.inspect_err(|error| calls.report(what, error))
}

/// Whether enough unlikely groups may be read now to be worth a step, which writes to every Node that it serves.
pub fn has_room_for_unlikely_groups(env: Env) -> bool {
    env.memory.shared.borrow().pace.is_half_full(&UNLIKELY, env.clock.now())
}

/// Waits until one more unlikely group may be read, and returns false at once if that is after `until`.
pub async fn await_unlikely_turn(env: Env<'_>, until: Time) -> bool {
    await_turn(env, &[UNLIKELY], until).await
}

async fn await_turn(Env { clock, memory, .. }: Env<'_>, buckets: &[Bucket], until: Time) -> bool {
    let Some(turn) = memory.shared.borrow_mut().pace.reserve(buckets, clock.now(), until) else { return false };
    if turn > clock.now() {
        clock.sleep(turn.since(clock.now())).await;
    }
    true
}
