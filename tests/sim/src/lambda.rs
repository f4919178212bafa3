//! Invocations: each runs the real passes, may be killed at any moment, and is retried as Lambda and SQS would.

use std::pin::pin;
use std::rc::Rc;
use std::time::Duration;

use futures::future::{Either, select};
use usher_core::event::Reader;
use usher_core::model::time::seconds;
use usher_core::pass::{self, Env, Memory, Start};
use usher_core::ports::Clock;
use usher_core::report::Report;
use usher_core::stored::message::Message;
use usher_core::stored::notice::Notice;

use crate::ports::Ports;
use crate::simulation::Violation;
use crate::world::Delivery;

const PASS_TIME: Duration = Duration::from_millis(12_300);
const AFTERWORK: Duration = seconds(2);
const VISIBILITY_TIMEOUT: Duration = seconds(20);
const ASYNC_RETRY: Duration = seconds(60);

pub enum Invocation {
    Event(Message),
    Batch(Vec<String>),
    Sweep,
}

pub async fn invoke(ports: Ports, invocation: Invocation) {
    let memory = ports.with(|world| match world.idle_processes.len() {
        0 => Rc::default(),
        count => world.idle_processes.swap_remove(world.dice.usize(..count)),
    });
    let life =
        ports.with(|world| if world.strikes(|faults| faults.passes_killed) { world.dice.u64(..1500) } else { 15_000 });
    let has_succeeded = match select(
        pin!(run(&ports, &memory, &invocation)),
        pin!(ports.clock.wait(Duration::from_millis(life))),
    )
    .await
    {
        Either::Left((has_succeeded, _)) => {
            // Only a process that was not killed serves another invocation.
            ports.with(|world| world.idle_processes.push(Rc::clone(&memory)));
            has_succeeded
        }
        Either::Right(_) => false,
    };
    ports.with(|world| match invocation {
        Invocation::Event(message) if !has_succeeded => world.post(ASYNC_RETRY, Delivery::Event(message)),
        Invocation::Batch(bodies) if !has_succeeded => {
            for body in bodies {
                world.post(VISIBILITY_TIMEOUT, Delivery::Queued(body));
            }
        }
        _ => {}
    });
}

/// Returns whether the invocation succeeded.
async fn run(ports: &Ports, memory: &Memory, invocation: &Invocation) -> bool {
    let (settings, clock) = (ports.with(|world| Rc::clone(&world.settings)), &*ports.clock);
    let (warnings_are_queued, deadline) = (ports.with(|world| world.warnings_are_queued), ports.began + PASS_TIME);
    let env = Env {
        settings: &settings,
        cluster: ports,
        cloud: ports,
        clock,
        memory,
        warnings_are_queued,
        is_deployed: true,
        deadline,
    };
    let start = match invocation {
        Invocation::Event(message) => {
            let notices = message.notices.iter().map(|notice| Notice { is_new: true, ..notice.clone() }).collect();
            Start::Event(Message { notices, ..message.clone() })
        }
        Invocation::Batch(bodies) => {
            let (reader, mut work) =
                (Reader { settings: &settings, now: clock.now(), region: None }, Message::default());
            for body in bodies {
                match reader.read_bytes(body.as_bytes()) {
                    Ok(reading) => work.extend(reading.work),
                    Err(error) => ports.with(|world| world.judge(Err(Violation::new(10, error.to_string())))),
                }
            }
            Start::FollowUp(work)
        }
        Invocation::Sweep => Start::Sweep,
    };
    let tell = |reports: Vec<Report>| {
        for Report { node, kind, message, .. } in reports {
            ports.with(|world| world.tell(|| format!("  {} {kind}: {message}", node.as_deref().unwrap_or("-"))));
        }
    };
    let end = deadline + AFTERWORK;
    let finish = pass::invoke(env, Some(ports), start, end, tell).await;
    ports.with(|world| {
        world.judge(Violation::unless(world.now <= end, 10, || "an invocation outlived its deadline".to_owned()));
    });
    finish.is_ok_and(|finish| finish.unfinished.is_empty())
}
