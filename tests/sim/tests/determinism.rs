use usher_sim::Simulation;
use usher_sim::history::{Faults, History, Step};

fn stormy(dice: u64) -> History {
    let faults = Faults { calls_failed: 20, passes_killed: 20, reads_stale: 20, ..Faults::default() };
    let steps = vec![(5, 0, Step::SpotWarning { terminates: false }), (9, 1, Step::TerminateHook { warm: false })];
    History { dice, faults, steps, running: 3, pool_size: 3, ..History::default() }
}

#[test]
fn a_history_always_runs_the_same_way_and_its_dice_matter() {
    let story = Simulation::story(&stormy(1));
    assert!(story.iter().any(|line| line.contains("fenced")));
    assert_eq!(story, Simulation::story(&stormy(1)));
    assert_ne!(story, Simulation::story(&stormy(2)));
}
