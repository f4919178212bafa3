//! The cluster port, on kube. It translates, and holds no policy.

mod cluster;
mod connection;
mod convert;
mod operator;

pub use connection::{Access, Kubernetes, Source};
pub use operator::Permission;
