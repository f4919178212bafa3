//! From a seed to a history, and from a failure to the smallest history that still fails.

use proptest::strategy::Strategy;
use proptest::test_runner::{Config, RngSeed, TestCaseError, TestError, TestRunner};

use crate::Simulation;
use crate::history::{History, histories};

pub struct Failure {
    pub reason: String,
    pub smallest: History,
}

/// Runs the history of one seed.
pub fn try_seed(seed: u64) -> Result<(), Box<Failure>> {
    let config = Config {
        cases: 1,
        rng_seed: RngSeed::Fixed(seed),
        failure_persistence: None,
        max_shrink_iters: 400,
        ..Config::default()
    };
    let run = |history: History| {
        Simulation::new(&history).finish().map_err(|violation| TestCaseError::fail(violation.to_string()))
    };
    TestRunner::new(config).run(&histories().boxed(), run).map_err(|error| {
        Box::new(match error {
            TestError::Fail(reason, smallest) => Failure { reason: reason.to_string(), smallest },
            TestError::Abort(reason) => Failure { reason: reason.to_string(), smallest: History::default() },
        })
    })
}
