//! `AssociateAddress` and `DisassociateAddress`. Neither names the instance that lost an address, so both are wake-ups.

use serde::Deserialize;
use serde_json::Value;

use super::{Event, EventError, Reading, fields};
use crate::model::InstanceId;
use crate::stored::message::AddressChange;
use crate::stored::notice::{Cause, SWEEP_PERIOD};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Call {
    event_name: String,
    error_code: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Parameters {
    instance_id: Option<InstanceId>,
    network_interface_id: Option<String>,
}

pub fn call(event: &Event<'_>, detail: &Value) -> Result<Reading, EventError> {
    let Call { event_name, error_code } = fields(detail, "detail")?;
    if !matches!(event_name.as_str(), "AssociateAddress" | "DisassociateAddress") {
        return Ok(Reading::ignored(format!("{event_name:.100} moves no address")));
    }
    if let Some(code) = error_code {
        return Ok(Reading::ignored(format!("{event_name} failed with {code:.100}")));
    }
    if !event.reader.settings.arrival.uses_addresses() {
        return Ok(Reading::ignored("no gate or pool depends on an address"));
    }
    let parameters: Option<Parameters> =
        fields(detail.get("requestParameters").unwrap_or(&Value::Null), "detail.requestParameters")?;
    let Parameters { instance_id, network_interface_id: interface } = parameters.unwrap_or_default();
    let mut reading = event.notices(instance_id, &Cause::Check);
    reading.work.address_changes.push(AddressChange { interface, expires: event.reader.now + SWEEP_PERIOD });
    Ok(reading)
}
