//! An in-memory Kubernetes and AWS that drives the real pass on a virtual clock.
//!
//! A [`history::History`] says what happens and how badly everything misbehaves. The same history always runs the same
//! way. Invariants are checked at every write, and the end state once the faults are over.

mod check;
mod executor;
pub mod history;
mod lambda;
mod ports;
pub mod search;
mod simulation;
mod world;

pub use simulation::{Simulation, Violation};
