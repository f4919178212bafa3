//! The operations on Classic Load Balancers, which have an API of their own.

use std::collections::BTreeMap;

use aws_sdk_elasticloadbalancing::types::{Instance, InstanceState, LoadBalancerDescription, Tag};
use usher_core::model::{
    GroupKind, Health, InstanceId, Pairs, Target, TargetGroup, TargetHealth, TargetId, classic_id,
};
use usher_core::ports::{Answer, Page};

use crate::error::failed;
use crate::{Aws, convert};

fn instances<'a>(ids: impl IntoIterator<Item = &'a InstanceId>) -> Vec<Instance> {
    ids.into_iter().map(|id| Instance::builder().instance_id(id.as_str()).build()).collect()
}

fn instances_of(targets: &[Target]) -> Vec<Instance> {
    instances(targets.iter().filter_map(|it| it.id.instance()))
}

fn balancer(described: &LoadBalancerDescription) -> Option<TargetGroup> {
    let members = described.instances().iter().filter_map(|it| it.instance_id()?.parse().ok());
    Some(TargetGroup {
        id: classic_id(described.load_balancer_name()?),
        vpc: described.vpc_id.clone(),
        kind: GroupKind::Classic(members.collect()),
    })
}

/// An instance that drains is still `InService`, and one that has left is `OutOfService` like one that is unhealthy.
/// Only the description tells them apart.
fn target_health(state: &InstanceState) -> Option<TargetHealth> {
    let health = match state.description().unwrap_or_default() {
        words if words.contains("not currently registered") => return None,
        words if words.contains("deregistration currently in progress") => Health::Draining,
        _ if state.state() == Some("InService") => Health::Healthy,
        _ => Health::Other,
    };
    Some(TargetHealth { target: Target { id: TargetId::parse(state.instance_id()?)?, port: None }, health })
}

pub async fn list(aws: &Aws, page: Option<String>) -> Answer<Page<TargetGroup>> {
    let call = aws.classic().await.describe_load_balancers().page_size(400).set_marker(page);
    let answer = call.send().await.map_err(failed)?;
    let items = answer.load_balancer_descriptions().iter().filter_map(balancer).collect();
    Ok(Page { items, next: answer.next_marker })
}

pub async fn tags(aws: &Aws, names: Vec<String>) -> Answer<BTreeMap<String, Pairs>> {
    let answer =
        aws.classic().await.describe_tags().set_load_balancer_names(Some(names)).send().await.map_err(failed)?;
    let tags = answer.tag_descriptions().iter().filter_map(|it| {
        Some((classic_id(it.load_balancer_name()?), convert::tags(it.tags(), |tag| Some(tag.key()), Tag::value)))
    });
    Ok(tags.collect())
}

/// If no instances are `named`, this describes those that are registered.
pub async fn targets(aws: &Aws, name: &str, named: Option<&[InstanceId]>) -> Answer<Vec<TargetHealth>> {
    let call = aws.classic().await.describe_instance_health().load_balancer_name(name);
    let answer = call.set_instances(named.map(instances)).send().await.map_err(failed)?;
    Ok(answer.instance_states().iter().filter_map(target_health).collect())
}

pub async fn deregister(aws: &Aws, name: &str, targets: &[Target]) -> Answer<()> {
    let call = aws.classic().await.deregister_instances_from_load_balancer().load_balancer_name(name);
    call.set_instances(Some(instances_of(targets))).send().await.map(drop).map_err(failed)
}

pub async fn register(aws: &Aws, name: &str, targets: &[Target]) -> Answer<()> {
    let call = aws.classic().await.register_instances_with_load_balancer().load_balancer_name(name);
    call.set_instances(Some(instances_of(targets))).send().await.map(drop).map_err(failed)
}
