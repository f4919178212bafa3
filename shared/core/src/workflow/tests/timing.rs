//! The times that a drain is planned against.

use super::objects::*;
use super::scene::{Scene, scene};
use crate::model::time::seconds;
use crate::plan::Role;
use crate::stored::notice::Cause;
use crate::workflow::departure::Timing;

fn timing(scene: &Scene) -> Timing {
    Timing::of(&scene.plan().record.departure, &scene.settings, scene.now).unwrap()
}

#[test]
fn the_limits_follow_from_the_causes() {
    let maintained = |window| scene("").role(Role::Sweep).with(|it| it.maintenance = Some(time(window))).then();
    let short = "departure: {timeout: 40s}";
    // The columns are the end of the wait for load balancers, the latest deregistration, the timeout, and the end.
    for (rule, scene, expected) in [
        ("a drain by hand", scene("").told(Cause::Drain), [180, 900, 900, 900]),
        ("a spot warning", scene("").told(spot_warning(120)), [15, 900, 900, 120]),
        ("a hook", scene("").told(terminate_hook()), [180, 885, 900, 900]),
        ("a hook that is held", scene("departure: {on_timeout: hold}").told(terminate_hook()), [180, 900, 900, 900]),
        (
            "a later cause has the whole time",
            scene("").told(Cause::Drain).at(100).told(terminate_hook()),
            [180, 985, 1000, 1000],
        ),
        (
            "but does not prolong a hook",
            scene("").told(terminate_hook()).at(20).told(Cause::Drain),
            [180, 885, 920, 900],
        ),
        ("a short timeout leaves time to evict", scene(short).told(Cause::Drain), [20, 40, 40, 40]),
        (
            "so does one as long as the wait",
            scene("departure: {timeout: 180s}").told(Cause::Drain),
            [90, 180, 180, 180],
        ),
        ("a short hook is a deadline instead", scene(short).told(terminate_hook()), [180, 30, 40, 40]),
        ("a far window is no deadline", maintained(9000).at(5399), [180, 900, 900, 900]),
        ("a near one is, and restarts the timeout", maintained(9000).at(5400), [15, 6300, 6300, 9000]),
    ] {
        let it = timing(&scene);
        assert_eq!([it.balancer_wait, it.latest_deregistration, it.timeout, it.ends()].map(second), expected, "{rule}");
    }
}

#[test]
fn a_pod_is_evicted_in_time_for_its_grace_period() {
    let (warned, hooked) = (scene("").told(spot_warning(120)), scene("").told(terminate_hook()));
    // The third column is the time that the node's critical pods need.
    for (rule, scene, critical_time, pod, expected) in [
        ("there is no deadline", &scene("").told(Cause::Drain), 0, pod("a"), None),
        ("a spot warning", &warned, 35, pod("a"), Some(85)),
        ("a hook", &hooked, 0, pod("a"), Some(865)),
        ("its volume must detach, too", &hooked, 0, pod("a").claiming("data"), Some(850)),
        ("critical pods come after it", &hooked, 35, pod("a"), Some(830)),
        ("they are not early themselves", &hooked, 35, pod("a").critical(), Some(865)),
        ("they leave it a quarter of the time", &hooked, 800, pod("a"), Some(225)),
        ("the grace period only just fits", &hooked, 0, pod("a").grace(895), Some(0)),
        ("it does not fit", &hooked, 0, pod("a").grace(896), Some(225)),
        ("nor does a critical pod's", &hooked, 0, pod("a").grace(896).critical(), Some(450)),
    ] {
        assert_eq!(timing(scene).eviction_due(&pod, seconds(critical_time)).map(second), expected, "{rule}");
    }
}
