//! Tells whose answer a write got.
//!
//! Admission runs first, and a webhook chooses its own code, reason and details. The API server only puts fixed words
//! before its message. So those words are tested first, then the causes, and the code last.

use kube::core::Status;
use usher_core::ports::{Eviction, Refusal};

/// Gives the words of the webhook or policy that refused the write, if one did. They begin with its name.
pub fn by_admission(status: &Status) -> Option<&str> {
    if status.message.starts_with("admission webhook \"") && status.message.contains("\" denied the request") {
        return Some(&status.message);
    }
    let mut causes = status.details.as_ref()?.causes.iter().map(|cause| cause.message.as_str());
    causes.find(|message| message.starts_with("ValidatingAdmissionPolicy"))
}

/// Picks out the answers to an eviction that are about the pod, and not failures of the call.
pub fn of_eviction(status: &Status) -> Option<Eviction> {
    if let Some(words) = by_admission(status) {
        return Some(Eviction::Refused(Refusal::Admission(format!("{words:.500}"))));
    }
    let cause = |reason: &str| status.details.as_ref()?.causes.iter().find(|cause| cause.reason == reason);
    let by_budget = |words: &String| Eviction::Refused(Refusal::Budget(words.clone()));
    match status.code {
        404 if status.reason == "NotFound" => Some(Eviction::Gone),
        409 if status.message.contains("UID") => Some(Eviction::Gone),
        // Throttling is 429 too, and must not pass for a budget's refusal, which `force_at_deadline` acts on.
        429 if status.message.contains("disruption budget") => {
            Some(by_budget(cause("DisruptionBudget").map_or(&status.message, |cause| &cause.message)))
        }
        500 if status.reason.is_empty() && status.message.contains("more than one PodDisruptionBudget") => {
            Some(by_budget(&status.message))
        }
        // The namespace controller is deleting the pod already.
        403 if cause("NamespaceTerminating").is_some() => Some(Eviction::Begun),
        _ => None,
    }
}
