//! Durations and shares, as people write them.

use std::borrow::Cow;
use std::time::Duration;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

use crate::model::time::minutes;

const LONGEST: Duration = minutes(366 * 24 * 60);

/// `90s`, `1m30s`, or `90` for seconds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Span(pub Duration);

impl TryFrom<String> for Span {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let text = text.trim();
        let duration = match text.parse::<f64>() {
            Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
            // humantime reads `M` as months, which nobody means here.
            Err(_) => humantime::parse_duration(&text.to_lowercase()).ok(),
        };
        match duration {
            Some(duration) if duration <= LONGEST => Ok(Self(duration)),
            Some(_) => Err(format!("`{text}` is longer than a year")),
            None => Err(format!("`{text}` is not a duration: write 90s, 1m30s, 24h, or 90 for seconds")),
        }
    }
}

impl From<Span> for String {
    fn from(span: Span) -> Self {
        humantime::format_duration(span.0).to_string()
    }
}

impl JsonSchema for Span {
    fn schema_name() -> Cow<'static, str> {
        "Duration".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": ["string", "number"], "minimum": 0, "examples": ["90s", "1m30s", 90]})
    }
}

/// `20%` of the nodes, or a number of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub enum Share {
    Percent(u8),
    Count(usize),
}

impl Share {
    pub fn of(self, total: usize) -> usize {
        match self {
            Self::Percent(percent) => total * usize::from(percent) / 100,
            Self::Count(count) => count,
        }
    }
}

impl TryFrom<String> for Share {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        match text.trim().strip_suffix('%') {
            Some(percent) => percent.trim().parse().ok().filter(|percent| *percent <= 100).map(Self::Percent),
            None => text.trim().parse().ok().map(Self::Count),
        }
        .ok_or_else(|| format!("`{text}` is neither a whole percentage up to 100%, as in 20%, nor a number of nodes"))
    }
}

impl From<Share> for String {
    fn from(share: Share) -> Self {
        match share {
            Share::Percent(percent) => format!("{percent}%"),
            Share::Count(count) => count.to_string(),
        }
    }
}

impl JsonSchema for Share {
    fn schema_name() -> Cow<'static, str> {
        "Share".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": ["string", "integer"], "pattern": "^[0-9]+%?$", "minimum": 0})
    }
}
