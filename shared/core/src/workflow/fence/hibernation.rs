//! Tells a hibernated machine from one that is off. Its processes resume, and believe that they own their volumes.

use std::time::Duration;

use crate::model::time::minutes;
use crate::model::{Instance, InstanceState, names};
use crate::plan::{Draft, View};
use crate::settings::Response;

/// An instance that still runs this long after its warning is not going to hibernate.
const WARNING_LAPSES: Duration = minutes(15);

/// EC2 may describe a spot instance that it has hibernated just like one that it has stopped. Only the warning tells
/// them apart, so its time is kept, in a label that a kubelet cannot write to keep the fence off.
pub fn note_warning(view: &View, draft: &mut Draft) {
    let warnings = view.subject.notices.iter().filter(|notice| notice.announces_hibernation());
    let latest = warnings.map(|notice| notice.at).chain(draft.time_label(names::HIBERNATION)).max();
    let instance = view.instance_if_read();
    let is_over = |at| instance.is_some_and(|it| it.launched > at || it.is_running() && view.now > at + WARNING_LAPSES);
    draft.set_time_label(names::HIBERNATION, latest.filter(|at| !is_over(*at)));
}

/// Says why the instance may be hibernated, if it may.
pub fn suspicion(view: &View, draft: &Draft, instance: &Instance) -> Option<&'static str> {
    if instance.state != InstanceState::Stopped {
        None
    } else if instance.hibernated || draft.time_label(names::HIBERNATION).is_some() {
        Some("it is hibernated, and its pods will resume")
    } else if instance.reclaimed && view.settings.departure.responses.spot_interruption == Response::Ignore {
        Some("it may be hibernated, which only its spot warning would tell, and those are ignored")
    } else {
        None
    }
}
