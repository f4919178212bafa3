use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::{Display, EnumString};

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema, Display, EnumString,
)]
#[strum(parse_err_ty = String, parse_err_fn = not_an_effect)]
pub enum Effect {
    PreferNoSchedule,
    NoSchedule,
    NoExecute,
}

fn not_an_effect(text: &str) -> String {
    format!("`{text}` is not NoSchedule, PreferNoSchedule or NoExecute")
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Taint {
    pub key: String,
    pub value: String,
    pub effect: Effect,
    /// The taint's `timeAdded` is kept as it was read, since the list of taints is written whole.
    pub added: Option<String>,
}

impl Taint {
    pub fn new(key: &str, value: &str, effect: Effect) -> Self {
        Self { key: key.to_owned(), value: value.to_owned(), effect, added: None }
    }

    /// A Node has at most one taint for a key and an effect.
    pub fn is(&self, key: &str, effect: Effect) -> bool {
        self.key == key && self.effect == effect
    }
}

impl fmt::Display for Taint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let equals = if self.value.is_empty() { "" } else { "=" };
        write!(f, "{}{equals}{}:{}", self.key, self.value, self.effect)
    }
}

const NAME_RULE: &str = "at most 63 letters, digits, `-`, `_` or `.`, with a letter or digit at both ends";

fn is_word(text: &str, inner: impl Fn(char) -> bool) -> bool {
    let edge = |c: char| c.is_ascii_alphanumeric();
    text.starts_with(edge) && text.ends_with(edge) && text.chars().all(inner)
}

fn is_name(text: &str) -> bool {
    text.len() <= 63 && is_word(text, |c| c.is_ascii_alphanumeric() || "-_.".contains(c))
}

/// Applies Kubernetes' rule for the key of a taint or a label.
pub fn check_key(key: &str) -> Result<(), String> {
    let (prefix, name) = key.split_once('/').map_or((None, key), |(prefix, name)| (Some(prefix), name));
    let is_dns_label = |part| is_word(part, |c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-');
    if prefix.is_some_and(|prefix| prefix.len() > 253 || !prefix.split('.').all(is_dns_label)) {
        return Err(format!("`{key}` is not a valid key: the part before `/` must be a lower-case DNS name"));
    }
    if is_name(name) { Ok(()) } else { Err(format!("`{key}` is not a valid key: its name must be {NAME_RULE}")) }
}

/// Applies Kubernetes' rule for the value of a taint or a label.
pub fn check_value(value: &str) -> Result<(), String> {
    if value.is_empty() || is_name(value) {
        Ok(())
    } else {
        Err(format!("`{value}` is not a valid value: it must be empty, or {NAME_RULE}"))
    }
}
