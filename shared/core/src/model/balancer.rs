use std::collections::BTreeSet;
use std::fmt;
use std::net::IpAddr;

use super::{InstanceId, Pairs, names_cluster};

/// The AWS Load Balancer Controller puts this tag on its groups.
const CONTROLLER_TAG: &str = "elbv2.k8s.aws/cluster";

/// A Classic Load Balancer goes by the last part of its ARN, which is this and its name.
const CLASSIC: &str = "loadbalancer/";

/// A target group as ELB lists it. A Classic Load Balancer counts as one, whose targets have no ports.
#[derive(Clone, Debug)]
pub struct TargetGroup {
    /// The group's ARN, or the [`classic_id`].
    pub id: String,
    pub vpc: Option<String>,
    pub kind: GroupKind,
}

impl TargetGroup {
    /// Whether ELB's list itself names a wanted instance as a member, which it does only for a Classic Load Balancer.
    pub fn lists_any(&self, is_wanted: impl Fn(&InstanceId) -> bool) -> bool {
        matches!(&self.kind, GroupKind::Classic(members) if members.iter().any(is_wanted))
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum GroupKind {
    Instances,
    /// The targets are IP addresses, such as those of pods.
    Addresses,
    /// The list names the instances that are registered.
    Classic(BTreeSet<InstanceId>),
}

/// The place of an instance or an address in a target group. Either may be in one group on several ports.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Target {
    pub id: TargetId,
    pub port: Option<u16>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum TargetId {
    Instance(InstanceId),
    Address(IpAddr),
}

impl TargetId {
    /// Reads the id that ELB gives a target. A Lambda function or a load balancer has neither kind.
    pub fn parse(id: &str) -> Option<Self> {
        id.parse().map(Self::Address).or_else(|_| id.parse().map(Self::Instance)).ok()
    }

    pub fn instance(&self) -> Option<&InstanceId> {
        if let Self::Instance(id) = self { Some(id) } else { None }
    }

    pub fn address(&self) -> Option<IpAddr> {
        if let Self::Address(address) = self { Some(*address) } else { None }
    }
}

impl fmt::Display for TargetId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Instance(id) => id.fmt(f),
            Self::Address(address) => address.fmt(f),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Health {
    Healthy,
    /// The target is registered, and in any other state, such as `initial`, `unhealthy` or `unused`.
    Other,
    /// The target is deregistered, and the group's delay has not run out.
    Draining,
}

#[derive(Clone, Debug)]
pub struct TargetHealth {
    pub target: Target,
    pub health: Health,
}

impl TargetHealth {
    pub fn is_registered(&self) -> bool {
        self.health != Health::Draining
    }
}

pub fn classic_id(name: &str) -> String {
    format!("{CLASSIC}{name}")
}

/// Gives the name of a Classic Load Balancer, and `None` for a target group.
pub fn classic_name(id: &str) -> Option<&str> {
    id.strip_prefix(CLASSIC)
}

/// Whether a target group with these tags is the cluster's.
pub fn is_group_of(tags: &Pairs, cluster: &str) -> bool {
    names_cluster(tags, cluster) || tags.get(CONTROLLER_TAG).is_some_and(|name| name == cluster)
}

/// Takes the name out of an ARN that ends in `targetgroup/NAME/ID`, or out of a [`classic_id`].
pub fn group_name(arn: &str) -> &str {
    arn.split('/').nth(1).unwrap_or(arn)
}

/// Names a target by its group and port, as in `web:443`, or for an IP target `web:443 (10.0.0.7)`.
pub fn target_label(group: &str, address: Option<IpAddr>, port: Option<u16>) -> String {
    let port = port.map(|port| format!(":{port}")).unwrap_or_default();
    let address = address.map(|address| format!(" ({address})")).unwrap_or_default();
    format!("{}{port}{address}", group_name(group))
}
