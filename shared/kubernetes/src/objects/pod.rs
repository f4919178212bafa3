//! A pod as the API server sends it.

use std::time::Duration;

use serde::Deserialize;
use serde::de::IgnoredAny;
use usher_core::model::names;
use usher_core::model::time::{Time, seconds};
use usher_core::model::{Pairs, Pod, PodOwner, Toleration};

use super::{ApiTime, time};

/// This is the priority of the class `system-cluster-critical`.
const CRITICAL_PRIORITY: i32 = 2_000_000_000;
const DEFAULT_GRACE: u64 = 30;

#[derive(Deserialize)]
pub struct PodObject {
    metadata: Metadata,
    #[serde(default)]
    spec: Spec,
    #[serde(default)]
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Metadata {
    namespace: String,
    name: String,
    uid: String,
    creation_timestamp: Option<ApiTime>,
    deletion_timestamp: Option<ApiTime>,
    deletion_grace_period_seconds: Option<i64>,
    labels: Pairs,
    annotations: Pairs,
    owner_references: Vec<Owner>,
    managed_fields: Vec<ManagedFields>,
}

#[derive(Deserialize)]
struct Owner {
    kind: String,
    name: String,
}

/// The fields that one writer has set. The scheduler binds a pod by a call that leaves no entry here.
#[derive(Deserialize)]
struct ManagedFields {
    #[serde(default, rename = "fieldsV1")]
    fields: ManagedPod,
}

#[derive(Default, Deserialize)]
struct ManagedPod {
    #[serde(default, rename = "f:spec")]
    spec: ManagedSpec,
}

#[derive(Default, Deserialize)]
struct ManagedSpec {
    #[serde(rename = "f:nodeName")]
    node_name: Option<IgnoredAny>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    node_name: String,
    termination_grace_period_seconds: Option<i64>,
    priority: Option<i32>,
    tolerations: Vec<TolerationObject>,
    volumes: Vec<Volume>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct TolerationObject {
    key: String,
    operator: String,
    value: String,
    effect: String,
    toleration_seconds: Option<i64>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Volume {
    name: String,
    persistent_volume_claim: Option<Claim>,
    ephemeral: Option<IgnoredAny>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Claim {
    claim_name: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    phase: String,
    #[serde(rename = "podIP")]
    pod_ip: String,
    start_time: Option<ApiTime>,
    conditions: Vec<Condition>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Condition {
    r#type: String,
    status: String,
}

impl From<PodObject> for Pod {
    fn from(PodObject { metadata, spec, status }: PodObject) -> Self {
        let Metadata { name, labels, annotations, owner_references: owners, managed_fields, .. } = metadata;
        let claim = |volume: Volume| match (volume.persistent_volume_claim, volume.ephemeral) {
            (Some(claim), _) => Some(claim.claim_name),
            (None, ephemeral) => ephemeral.map(|_| format!("{name}-{}", volume.name)),
        };
        let grace = spec.termination_grace_period_seconds.and_then(|grace| u64::try_from(grace).ok());
        let forbids_eviction =
            |pairs: &Pairs| pairs.get(names::EVICT).is_some_and(|it| it.eq_ignore_ascii_case("false"));
        Self {
            namespace: metadata.namespace,
            uid: metadata.uid,
            created: time(metadata.creation_timestamp).unwrap_or_default(),
            node: spec.node_name,
            address: status.pod_ip.parse().ok(),
            is_pinned: !owners.is_empty() && managed_fields.iter().any(|it| it.fields.spec.node_name.is_some()),
            owner: match owners.into_iter().find(|owner| owner.kind == "DaemonSet") {
                _ if annotations.contains_key("kubernetes.io/config.mirror") => PodOwner::Mirror,
                Some(owner) => PodOwner::DaemonSet(owner.name),
                None => PodOwner::Workload,
            },
            grace: seconds(grace.unwrap_or(DEFAULT_GRACE)),
            deletion: time(metadata.deletion_timestamp),
            has_no_grace_left: metadata.deletion_grace_period_seconds == Some(0),
            ready: status.conditions.iter().any(|it| it.r#type == "Ready" && it.status == "True"),
            finished: matches!(status.phase.as_str(), "Succeeded" | "Failed"),
            critical: spec.priority.is_some_and(|priority| priority >= CRITICAL_PRIORITY),
            asks_to_stay: forbids_eviction(&annotations) || forbids_eviction(&labels),
            protected_until: protected_until(&annotations, time(status.start_time)),
            tolerations: spec.tolerations.into_iter().map(toleration).collect(),
            claims: spec.volumes.into_iter().filter_map(claim).collect(),
            labels,
            name,
        }
    }
}

/// Reads Karpenter's annotation in both its spellings, and cluster-autoscaler's.
fn protected_until(annotations: &Pairs, started: Option<Time>) -> Option<Time> {
    let value = |key| annotations.get(key).map(String::as_str);
    let karpenters = value("karpenter.sh/do-not-disrupt");
    if karpenters == Some("true")
        || value("karpenter.sh/do-not-evict") == Some("true")
        || value("cluster-autoscaler.kubernetes.io/safe-to-evict") == Some("false")
    {
        return Some(Time::NEVER);
    }
    // As for Karpenter, a duration counts from the pod's start, and any other value protects nothing.
    let duration = Duration::try_from(karpenters?.parse::<jiff::SignedDuration>().ok()?).ok()?;
    (!duration.is_zero()).then(|| started.map_or(Time::NEVER, |started| started + duration))
}

fn toleration(toleration: TolerationObject) -> Toleration {
    Toleration {
        key: Some(toleration.key).filter(|key| !key.is_empty()),
        value: (toleration.operator != "Exists").then_some(toleration.value),
        effect: toleration.effect.parse().ok(),
        lapses: toleration.toleration_seconds.is_some(),
    }
}
