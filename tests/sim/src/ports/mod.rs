//! The ports of one invocation. Each call takes time, and may fail before or after it takes effect.

mod cloud;
mod cluster;

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;

use async_trait::async_trait;
use usher_core::model::time::{Time, seconds};
use usher_core::ports::{Answer, CallError, Clock, Fault, Page, Queue};

use crate::executor::VirtualClock;
use crate::simulation::Violation;
use crate::world::{Delivery, Snapshot, World};

#[derive(Clone)]
pub struct Ports {
    pub world: Rc<RefCell<World>>,
    pub clock: Rc<VirtualClock>,
    /// What the pass knows, it has read since then.
    pub began: Time,
}

impl Ports {
    pub fn with<T>(&self, act: impl FnOnce(&mut World) -> T) -> T {
        let mut world = self.world.borrow_mut();
        world.now = self.clock.now();
        act(&mut world)
    }

    async fn call<T>(&self, name: &str, effect: impl FnOnce(&mut World) -> Answer<T>) -> Answer<T> {
        let (fate, there, back) = self.with(|world| {
            let fate = if world.strikes(|faults| faults.calls_failed) { world.dice.u8(1..=10) } else { 0 };
            (fate, world.dice.u64(1..60), world.dice.u64(1..60))
        });
        self.clock.wait(Duration::from_millis(there)).await;
        let answer = match fate {
            1..=3 => Err(CallError::new(Fault::Unavailable, "failed before it took effect")),
            4..=5 => Err(CallError::new(Fault::Throttled, "throttled")),
            _ => self.with(effect),
        };
        self.with(|world| {
            let error = answer.as_ref().err().map(ToString::to_string).unwrap_or_default();
            let began = self.began.since(world.start).as_secs_f64();
            world.tell(|| format!("  [{began:.1}] {name} {error}{}", if fate > 5 { " (answer lost)" } else { "" }));
        });
        self.clock.wait(if fate == 10 { seconds(600) } else { Duration::from_millis(back) }).await;
        let lost = if name == "queue" { Fault::Timeout } else { Fault::Unavailable };
        if fate > 5 { Err(CallError::new(lost, "the answer was lost")) } else { answer }
    }

    /// A write that passes admission first. If its caller leaves meanwhile, it is never made.
    async fn write<T>(&self, name: &str, effect: impl FnOnce(&mut World) -> Answer<T>) -> Answer<T> {
        let delay = self.with(|world| world.strikes(|faults| faults.writes_delayed).then(|| world.dice.u64(..14_000)));
        if let Some(delay) = delay {
            self.clock.wait(Duration::from_millis(delay)).await;
        }
        self.call(name, effect).await
    }

    /// A read that may be served from a few seconds ago.
    async fn stale<T>(&self, name: &str, view: impl FnOnce(&Snapshot) -> T) -> Answer<T> {
        self.call(name, |world| {
            let age = world.strikes(|faults| faults.reads_stale).then(|| world.dice.usize(..crate::world::STALENESS));
            Ok(match age.and_then(|age| world.snapshots.get(age)) {
                Some(old) => view(old),
                None => view(&world.snapshot()),
            })
        })
        .await
    }
}

fn page<T>(items: Vec<T>) -> Page<T> {
    Page { items, next: None }
}

fn missing<T>() -> Answer<T> {
    Err(CallError::new(Fault::Missing, "not found"))
}

/// A feature that is off has no permission.
fn require_feature(world: &mut World, is_on: bool, call: &str) {
    world.judge(Violation::unless(is_on, 11, || format!("{call} was called for a feature that is off")));
}

#[async_trait(?Send)]
impl Queue for Ports {
    async fn send(&self, body: &str, delay: Duration) -> Answer<()> {
        self.call("queue", |world| {
            for _ in 0..=u8::from(world.strikes(|faults| faults.events_disturbed / 20)) {
                world.post(delay, Delivery::Queued(body.to_owned()));
            }
            Ok(())
        })
        .await
    }
}
