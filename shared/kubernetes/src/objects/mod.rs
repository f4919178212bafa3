//! The API's objects, as far as we read them, and their conversion to ours.
//!
//! Only the fields that decisions depend on are decoded. So a large object costs no memory, and an odd value in any
//! other field cannot fail a list.

mod node;
mod pod;

use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use k8s_openapi::apimachinery::pkg::apis::meta::v1 as meta;
pub use node::{LabelledObject, NodeObject, merge_patch};
pub use pod::PodObject;
use serde::Deserialize;
use usher_core::model::selector::{Requirement, Selector};
use usher_core::model::time::Time;
use usher_core::model::{Attachment, Budget};

/// The API server takes times up to the end of the year 9999, which is a day later than ours can be.
#[derive(Clone, Copy, Deserialize)]
#[serde(from = "String")]
struct ApiTime(Time);

impl From<String> for ApiTime {
    fn from(text: String) -> Self {
        Self(text.parse::<jiff::Timestamp>().map_or(Time::NEVER, Time::from))
    }
}

fn time(time: Option<ApiTime>) -> Option<Time> {
    time.map(|time| time.0)
}

#[derive(Deserialize)]
pub struct LeaseObject {
    #[serde(default)]
    spec: LeaseSpec,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct LeaseSpec {
    renew_time: Option<ApiTime>,
}

impl LeaseObject {
    pub fn renewed(self) -> Option<Time> {
        time(self.spec.renew_time)
    }
}

#[derive(Deserialize)]
pub struct AttachmentObject {
    metadata: Named,
    spec: AttachmentSpec,
}

#[derive(Deserialize)]
struct Named {
    name: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct AttachmentSpec {
    node_name: String,
    source: AttachmentSource,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct AttachmentSource {
    persistent_volume_name: Option<String>,
}

impl From<AttachmentObject> for Attachment {
    fn from(AttachmentObject { metadata, spec }: AttachmentObject) -> Self {
        Self { name: metadata.name, node: spec.node_name, volume: spec.source.persistent_volume_name }
    }
}

pub fn budget(budget: PodDisruptionBudget) -> Budget {
    let selector = |selector: meta::LabelSelector| {
        let equals = selector.match_labels.into_iter().flatten();
        let equals = equals.map(|(key, value)| Requirement { key, values: vec![value], negated: false });
        let expressions = selector.match_expressions.into_iter().flatten().map(|it| Requirement {
            negated: matches!(it.operator.as_str(), "NotIn" | "DoesNotExist"),
            key: it.key,
            values: it.values.unwrap_or_default(),
        });
        Selector(equals.chain(expressions).collect())
    };
    Budget {
        name: budget.metadata.name.unwrap_or_default(),
        selector: budget.spec.and_then(|spec| spec.selector).map(selector),
        allowed: budget.status.map(|status| status.disruptions_allowed).unwrap_or_default(),
    }
}
