//! `usher-sim COUNT [FIRST_SEED]` runs that many histories. With a count of 1, a failure comes with its whole story.

use std::process::ExitCode;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Instant;

use usher_sim::Simulation;
use usher_sim::search::try_seed;

/// More would mostly be the same fault again.
const FAILURES_LIMIT: u64 = 10;

fn main() -> ExitCode {
    let arguments: Result<Vec<u64>, _> = std::env::args().skip(1).map(|argument| argument.parse()).collect();
    let (count, first) = match arguments.as_deref() {
        Ok(&[count]) => (count, 0),
        Ok(&[count, first]) => (count, first),
        _ => {
            eprintln!("usage: usher-sim COUNT [FIRST_SEED]");
            return ExitCode::from(2);
        }
    };
    let (began, next, passed, failed) = (Instant::now(), AtomicU64::new(0), AtomicU64::new(0), AtomicU64::new(0));
    let work = || {
        let indexes = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
        for seed in indexes.take_while(|index| *index < count && failed.load(Ordering::Relaxed) < FAILURES_LIMIT) {
            let seed = first.wrapping_add(seed);
            let Err(failure) = try_seed(seed) else {
                passed.fetch_add(1, Ordering::Relaxed);
                continue;
            };
            failed.fetch_add(1, Ordering::Relaxed);
            if count == 1 {
                println!("{}", Simulation::story(&failure.smallest).join("\n"));
            }
            println!(
                "seed {seed}: {}\n  shrunk to {:?}\n  for its story: usher-sim 1 {seed}",
                failure.reason, failure.smallest
            );
        }
    };
    std::thread::scope(|scope| {
        for _ in 0..std::thread::available_parallelism().map_or(1, usize::from) {
            scope.spawn(work);
        }
    });
    let (passed, failed) = (passed.into_inner(), failed.into_inner());
    println!("simulated in {:.1} s\nhistories: {passed} passed, {failed} failed", began.elapsed().as_secs_f64());
    if failed == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
