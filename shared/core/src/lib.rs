//! What node-usher decides, apart from how it reaches Kubernetes and AWS.
//!
//! The modules are layers. Each may use only those that are declared above it, and `tests/layers.rs` checks that.

pub mod model;

pub mod settings;

pub mod stored;

pub mod report;

pub mod ports;

pub mod event;

pub mod plan;

pub mod workflow;

pub mod pass;
