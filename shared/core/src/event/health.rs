//! AWS Health. Its events are updated and closed out of order, so they only say which instances to ask EC2 about.

use serde::Deserialize;
use serde_json::Value;

use super::{Event, EventError, Reading, fields};
use crate::model::InstanceId;
use crate::settings::Response;
use crate::stored::notice::Cause;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Detail {
    service: String,
    event_type_category: String,
    event_region: Option<String>,
    affected_entities: Option<Vec<Entity>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Entity {
    entity_value: String,
}

pub fn event(event: &Event<'_>, detail: &Value) -> Result<Reading, EventError> {
    let detail: Detail = fields(detail, "detail")?;
    let instances: Vec<InstanceId> =
        detail.affected_entities.iter().flatten().filter_map(|entity| entity.entity_value.parse().ok()).collect();
    let is_elsewhere = detail.event_region.as_deref().zip(event.reader.region).is_some_and(|(its, ours)| its != ours);
    Ok(if detail.service != "EC2" || detail.event_type_category != "scheduledChange" {
        Reading::ignored("the Health event is not a change that EC2 has scheduled")
    } else if is_elsewhere {
        Reading::ignored("the Health event is about another Region")
    } else if instances.is_empty() {
        Reading::ignored("the Health event names no instance")
    } else if event.reader.settings.departure.responses.scheduled_maintenance == Response::Ignore {
        Reading::ignored("departure.responses.scheduled_maintenance is ignore")
    } else {
        event.notices(instances, &Cause::Maintenance)
    })
}
