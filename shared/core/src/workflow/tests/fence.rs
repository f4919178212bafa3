//! When a Node is fenced, when the fence is lifted, and how a terminated instance's volumes are freed.

use super::objects::*;
use super::scene::{Scene, scene};
use super::table::check;
use crate::model::InstanceState::{Pending, Running, ShuttingDown, Stopped, Stopping, Terminated};
use crate::plan::{Fact, Role, Tried};
use crate::ports::Refusal;
use crate::stored::notice::Cause;

const FENCE: &str = "add taint node.kubernetes.io/out-of-service=nodeshutdown:NoExecute";
const NO_FENCE: &str = "no add taint node.kubernetes.io/out-of-service";

/// Load balancers are turned off, so that every look is one that the fence asks for.
fn quiet(settings: &str) -> Scene {
    scene(&format!("load_balancers: {{enabled: false}}, {settings}"))
}

#[test]
fn only_a_machine_that_is_proven_off_is_fenced() {
    let off = || quiet("").state(Stopped);
    let announced = |heartbeat| off().at(-5).told(Cause::Off).at(0).heartbeat(heartbeat);
    let on_version = |edit| off().facts(edit);
    check(&[
        ("it is stopped", off(), FENCE),
        ("it is terminated", quiet("").state(Terminated), "fenced"),
        ("it is only not Ready", quiet("").not_ready_since(-900), NO_FENCE),
        ("fencing is turned off", quiet("fencing: {enabled: false}").state(Stopped), NO_FENCE),
        ("someone else has fenced it", off().taint("node.kubernetes.io/out-of-service=theirs:NoExecute"), "no fenced"),
        ("someone has taken our fence off", off().then().untainted(), "fenced"),
        ("EC2's answer is old", off().with(|it| it.pass_age = 30), "no fenced; read Instance"),
        ("the kubelet's Lease is unread", off().facts(|it| it.heartbeats.clear()), "no fenced; read Heartbeat"),
        (
            "the kubelet has just been heard",
            off().heartbeat(-14),
            "no fenced; waiting: waiting for the kubelet to be silent; look in 2s",
        ),
        ("its Node's status counts as well", off().node(|it| it.readiness.heartbeat = Some(time(-14))), "no fenced"),
        ("it has missed a renewal", off().heartbeat(-15), "fenced"),
        ("a time far in the future is no sign", off().heartbeat(61), "fenced"),
        ("it was last heard before the event", announced(-5), "fenced"),
        ("it was heard after the event", announced(-4), "no fenced"),
        ("the event is of an earlier run", announced(-5).launched(-4), "no fenced"),
        (
            "the kubelet stays alive",
            off().heartbeat(0).then().at(901).heartbeat(901),
            "fence-refused: not fenced: EC2 says off; no look",
        ),
        (
            "which is believed only after the timeout",
            off().heartbeat(0).then().at(900).heartbeat(900),
            "no fence-refused",
        ),
        (
            "Kubernetes is too old",
            on_version(|it| it.version = Some(Fact::Known(27))),
            "fence-refused: not fenced: that needs Kubernetes 1.28; no fenced",
        ),
        ("it is just new enough", on_version(|it| it.version = Some(Fact::Known(28))), "fenced"),
        (
            "EC2 does not know a node that is down",
            quiet("").ec2_unaware().not_ready_since(-60),
            "fence-refused: not fenced: it is not Ready",
        ),
        ("a new one may be ahead of EC2", quiet("").ec2_unaware().not_ready_since(-59), "no fence-refused"),
        ("a failed read is no such news", quiet("").ec2_failing().not_ready_since(-60), "no fence-refused"),
    ]);
}

#[test]
fn a_machine_that_is_going_off_is_watched() {
    let confirm = "waiting: waiting for EC2 to confirm";
    check(&[
        ("EC2's reads lag behind the event", quiet("").told(Cause::Off).at(29), confirm),
        ("but not for long", quiet("").told(Cause::Off).at(30), "no waiting"),
        ("the event is of an earlier run", quiet("").told(Cause::Off).at(5).launched(1), "no waiting"),
        (
            "it is stopping",
            quiet("").state(Stopping).then().at(899),
            "waiting: waiting for the machine to be off; look in 5s",
        ),
        ("after the timeout, the sweep watches", quiet("").state(Stopping).then().at(900), "no look"),
    ]);
}

#[test]
fn a_machine_that_may_be_hibernated_is_not_fenced() {
    let warning = Cause::Interruption { deadline: time(0), terminates: false };
    let warned = || quiet("").told(warning.clone()).then().without_notices();
    let reclaimed = |settings| quiet(settings).state(Stopped).instance(|it| it.reclaimed = true);
    let ignoring = "departure: {responses: {spot_interruption: ignore}}";
    let forgets = "remove label node-restriction.kubernetes.io/node-usher-hibernation";
    check(&[
        (
            "EC2 says so",
            quiet("").state(Stopped).instance(|it| it.hibernated = true),
            "fence-refused: not fenced: it is hibernated; no fenced",
        ),
        ("its warning said so", warned().state(Stopped).at(9000), "fence-refused; no fenced"),
        ("it has been terminated since", warned().state(Terminated), "fenced"),
        ("it was reclaimed with no such warning", reclaimed(""), "fenced"),
        ("but warnings are ignored", reclaimed(ignoring), "fence-refused: not fenced: it may be hibernated"),
        ("a person has stopped it", quiet(ignoring).state(Stopped), "fenced"),
        ("it has resumed", warned().at(60).launched(1), forgets),
        ("it may yet hibernate", warned().at(900).launched(0), "no remove label node-restriction"),
        ("it has not", warned().at(901), forgets),
    ]);
}

#[test]
fn the_fence_is_lifted_when_the_machine_runs_again_and_its_old_pods_are_gone() {
    let fenced = || quiet("").state(Stopped).then().at(100);
    let restarted = || fenced().state(Running).launched(90);
    let old = || pod("db").ending(30);
    check(&[
        ("it is still off", fenced(), "no fence-lifted; no look"),
        ("it is starting", fenced().state(Pending).launched(90), "no fence-lifted; look in 2s"),
        ("it runs again", restarted(), "fence-lifted; remove taint node.kubernetes.io/out-of-service"),
        ("a stale read says `running`", fenced().state(Running).heartbeat(0), "no fence-lifted"),
        ("the kubelet has been heard since", fenced().state(Running).heartbeat(1), "fence-lifted"),
        ("an event leaves it to the follow-up", restarted().role(Role::Event), "no fence-lifted; look in 0s"),
        (
            "an old pod is left",
            restarted().pods([old()]).at(689),
            "no fence-lifted; waiting: waiting for these to go, to lift the fence: pod shop/db; look in 2s",
        ),
        ("it is left for too long", restarted().pods([old()]).at(690), "fence-stuck; no look"),
        ("that pod tolerates the fence", restarted().pods([old().tolerating_all()]), "fence-lifted"),
        ("an old volume is left", restarted().volume("data"), "no fence-lifted"),
    ]);
}

#[test]
fn the_pods_of_a_terminated_machine_lose_their_grace_periods() {
    let fenced = |state| quiet("").state(state).then().pods([pod("db").ending(30)]);
    let at_once = "evict shop/db at once";
    let refused = Tried::Refused(Refusal::Admission("no".to_owned()));
    check(&[
        ("it is terminated", fenced(Terminated).at(9), "evict shop/db at once; waiting names shop/db; look in 1s"),
        ("later looks are slower", fenced(Terminated).at(10), "look in 2s"),
        ("and end after two minutes", fenced(Terminated).at(120), "evict; no look"),
        ("a stopped machine may run again", fenced(Stopped), "no evict"),
        ("another taint is no fence", fenced(Terminated).untainted().taint("a:NoSchedule"), "no evict"),
        ("the fence is not written yet", fenced(Terminated).untainted(), "no evict"),
        ("fencing is turned off", fenced(Terminated).with(|it| it.settings.fencing.enabled = false), "no evict"),
        ("an event leaves it to the follow-up", fenced(Terminated).role(Role::Event), "no evict; look in 0s"),
        ("EC2's answer is old", fenced(Terminated).with(|it| it.pass_age = 30), "no evict; read Instance; look"),
        ("the eviction has worked", fenced(Terminated).tried(&Tried::Done), "no look"),
        ("it is refused", fenced(Terminated).tried(&refused), "pod-blocked names shop/db; look"),
        (
            "the pod has no grace left",
            fenced(Terminated).pods([pod("db").ending(0).with(|it| it.has_no_grace_left = true)]),
            "no evict; no look",
        ),
        ("the fence has yet to end the pod", fenced(Terminated).pods([pod("db")]), "no evict; look in 1s"),
        ("the pod tolerates the fence", fenced(Terminated).pods([pod("db").tolerating_all()]), "no look"),
        ("another pod is terminating", fenced(Terminated).pods([pod("a").finished(), pod("db").ending(30)]), at_once),
    ]);
}

#[test]
fn a_finalizer_keeps_the_node_of_a_terminating_instance_until_its_volumes_are_detached() {
    let going = |settings| quiet(settings).volume("data").state(ShuttingDown);
    let clearing = || going("").then().at(30).state(Terminated).then();
    let detached = |scene: Scene| scene.with(|it| it.volumes.clear());
    let deleted = |scene: Scene| scene.node(|it| it.is_being_deleted = true);
    let (kept, released) = ("no remove finalizer", "remove finalizer");
    check(&[
        ("it is shutting down", going(""), "add finalizer"),
        (
            "it is terminated already",
            going("").state(Terminated),
            "add finalizer; waiting: waiting for its volumes to be detached",
        ),
        ("it is only stopping", going("").state(Stopping), "no add finalizer"),
        ("it has no volume", quiet("").state(ShuttingDown), "no add finalizer"),
        ("the settings turn that off", going("fencing: {hold_node: false}"), "no add finalizer"),
        ("or all fencing", going("fencing: {enabled: false}"), "no add finalizer"),
        ("the Node's deletion has begun", deleted(going("")), "no add finalizer"),
        ("which is what the finalizer is for", deleted(going("").then()).at(599), kept),
        ("the shutdown takes too long", going("").then().at(600), released),
        (
            "a forged term is cut short",
            going("").then().record(|it| it.finalizer.as_mut().unwrap().until = time(9000)).then().at(600),
            released,
        ),
        ("its volumes went during the shutdown", going("").then().node(|it| it.has_volumes = false), released),
        ("the instance runs after all", going("").then().state(Running), released),
        ("EC2 cannot be read", going("").then().ec2_failing(), kept),
        ("a volume is still attached", clearing().at(149), "no remove finalizer; look in 2s"),
        ("only the Node's status has dropped it", clearing().node(|it| it.has_volumes = false), kept),
        ("a stale read does not end the last term", clearing().state(Running).at(149), kept),
        ("it is detached", detached(clearing()), released),
        (
            "an event does not check that",
            detached(clearing()).node(|it| it.has_volumes = false).role(Role::Event),
            kept,
        ),
        ("a pod that stays uses it", clearing().pods([pod("agent").tolerating_all().claiming("data")]), released),
        ("a pod that is going uses it", clearing().pods([pod("db").claiming("data")]), kept),
        ("it stays attached for too long", clearing().at(150), released),
        ("a term that has ended does not begin again", clearing().at(150).then().at(160), "no add finalizer"),
        ("a person lets the Node go", clearing().told(Cause::Restore), released),
    ]);
}
