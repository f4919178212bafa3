//! The cluster port, on kube. It translates, and holds no policy.

mod cluster;
mod connection;
mod convert;
mod kubeconfig;
mod operator;

pub use connection::{Kubernetes, Source};
pub use kubeconfig::Access;
pub use operator::Permission;
