//! The histories must really reach what changes under load, or their passing would say nothing about it.
#![cfg(test)]

use usher_sim::Simulation;
use usher_sim::history::{Faults, History, Load, MACHINES, Step};

/// Runs a history in which 24 machines are reclaimed at once. It must pass, and its story is returned.
fn reclaimed(load: Load, faults: Faults, warnings_are_queued: bool) -> Vec<String> {
    let (load, steps) = (Load { extra_machines: 24, ..load }, vec![(70, 0, Step::ReclaimExtras)]);
    let mut history = History { load, faults, steps, running: MACHINES, pool_size: MACHINES, ..History::default() };
    history.features.warnings_are_queued = warnings_are_queued;
    Simulation::new(&history).finish().unwrap();
    Simulation::story(&history)
}

/// Gives the largest number that the story has just before these words.
fn most(story: &[String], words: &str) -> usize {
    let number = |line: &String| line.split_once(words)?.0.rsplit(' ').next()?.parse().ok();
    story.iter().filter_map(number).max().unwrap()
}

fn tells(story: &[String], words: &str) -> bool {
    story.iter().any(|line| line.contains(words))
}

#[test]
fn a_queue_with_a_backlog_fills_its_batches() {
    let story = reclaimed(Load { concurrency: Some(1), ..Load::default() }, Faults::default(), true);
    assert_eq!(most(&story, " new warnings"), 10);
    assert!(most(&story, " instances,") >= 20);
}

#[test]
fn a_process_that_gets_one_warning_after_another_lists_the_names() {
    let with = |concurrency| reclaimed(Load { concurrency, ..Load::default() }, Faults::default(), false);
    assert!(tells(&with(Some(1)), "list names"));
    assert!(!tells(&with(None), "list names"));
}

#[test]
fn lists_come_in_pages_whose_tokens_can_expire() {
    let faults = Faults { calls_failed: 20, ..Faults::default() };
    let story = reclaimed(Load { page_size: Some(1), ..Load::default() }, faults, false);
    for words in ["goes on after ip-", "goes on after i-", "goes on after arn:", "token has expired"] {
        assert!(tells(&story, words), "{words}");
    }
}

#[test]
fn calls_are_throttled_and_slow() {
    let faults = Faults { calls_slow: 30, ..Faults::default() };
    let story = reclaimed(Load { rate_limit: Some(3), ..Load::default() }, faults, false);
    assert!(story.iter().any(|line| line.contains("describe instances") && line.contains("over the rate limit")));
    assert!(most(&story, " ms") > 3000);
}
