//! What node-usher decides, apart from how it reaches Kubernetes and AWS.
//!
//! An [`event`] becomes a [`notice`]. A [`pass`] reads facts through the [`ports`], lets each workflow edit a
//! [`draft`] of the Node, applies the result, and returns [`report`]s and the notices that are unfinished.

mod digest;
pub mod draft;
pub mod event;
mod facts;
pub mod message;
pub mod model;
pub mod names;
pub mod notice;
pub mod pass;
mod plan;
pub mod ports;
pub mod record;
pub mod report;
pub mod selector;
pub mod settings;
mod subject;
pub mod text;
pub mod time;
mod workflow;
pub mod write_history;

pub use subject::spared;
pub use workflow::{DEADLINE_MARGIN, FENCING_MINOR, describe_unlinked};
