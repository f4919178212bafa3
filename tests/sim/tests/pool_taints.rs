//! For any sequence of declarations and foreign edits: foreign taints survive, ours converge, and a second sweep
//! writes nothing. `Simulation::finish` checks all three.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;
use usher_sim::Simulation;
use usher_sim::history::{Edit, Faults, History, MACHINES, STEPS_END, Step};

proptest! {
    #![proptest_config(ProptestConfig { cases: 200, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Default::default() })]

    #[test]
    fn declarations_converge_among_foreign_edits(
        dice: u64,
        calls_failed in 0..30_u8,
        steps in vec((0..STEPS_END, select(vec![1_usize, 3]), prop_oneof![
            prop::option::of(0..3_u8).prop_map(Step::Declare),
            select(vec![Edit::AddTaint(0), Edit::AddTaint(1), Edit::AddPoolTaint, Edit::RemovePoolTaint]).prop_map(Step::Foreign),
        ]), 1..20),
    ) {
        let faults = Faults { races: 40, calls_failed, ..Faults::default() };
        let history = History { dice, faults, steps, running: MACHINES, pool_size: MACHINES, ..History::default() };
        Simulation::new(&history).finish().map_err(|violation| TestCaseError::fail(violation.to_string()))?;
    }
}
