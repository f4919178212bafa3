use super::InstanceId;

/// An instance may be in one group on several ports.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Target {
    pub instance: InstanceId,
    pub port: Option<u16>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Health {
    Healthy,
    /// Registered, in any other state: `initial`, `unhealthy`, `unhealthy.draining`, `unavailable`, `unused`.
    Other,
    /// Deregistered, and within the group's delay.
    Draining,
}

#[derive(Clone, Debug)]
pub struct TargetHealth {
    pub target: Target,
    pub health: Health,
}
