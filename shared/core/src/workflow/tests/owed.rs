//! The copies of owed targets, which outlive a Node.

use super::objects::*;
use super::scene::{Scene, draining, scene};
use super::search::{search, warned};
use super::table::check;
use crate::model::{InstanceState, names};
use crate::plan::{Place, Role};
use crate::stored::TargetState::{Gone, Registered};
use crate::stored::notice::Cause;
use crate::stored::{Entry, LeaseRecord, Owed, OwedTargets};
use crate::workflow::departure::owed::{Review, review};

fn drained() -> Scene {
    draining("", Cause::Drain).targets([entry(WEB, Gone)]).then()
}

fn copies(scene: &Scene) -> OwedTargets {
    let mut copies = OwedTargets::default();
    search(scene, true).copy_owed(&scene.subject, &mut copies, scene.now);
    copies
}

fn made_again(scene: Scene) -> Scene {
    scene.node(|it| it.uid = "new".to_owned()).with(|it| it.group_tags = pairs(&[("KubernetesCluster", "prod")]))
}

/// Reviews the copy that was made of [`drained`] at 10.
fn reviewed(scene: &Scene) -> Review {
    scene.in_round(|round| review(round, &id(), &copies(&drained()).0[&id()], Some(&scene.subject)))
}

#[test]
fn only_what_a_return_would_register_is_copied() {
    for (rule, scene, expected) in [
        ("it has been deregistered", drained(), 1),
        ("it is about to be", drained().targets([entry(WEB, Registered)]), 1),
        ("it may not go yet", drained().targets([entry(WEB, Registered)]).drain(|it| it.may_deregister = false), 0),
        ("someone else took it out", drained().targets([Entry { foreign: true, ..entry(WEB, Gone) }]), 0),
        ("it is a pod's", drained().targets([pod_entry(Gone)]), 0),
        ("the instance never comes back", warned().targets([entry(WEB, Gone)]), 0),
    ] {
        assert_eq!(copies(&scene).0.len(), expected, "{rule}");
    }
}

#[test]
fn a_copy_is_kept_for_as_long_as_it_could_be_of_use() {
    let later = || scene("").at(60);
    for (rule, scene, expected) in [
        ("the Node has its drain", drained().at(60), Review::Keep),
        ("the Node has come back", later(), Review::Forget),
        ("the copy may be newer than the list of Nodes", later().with(|it| it.pass_age = 50), Review::Keep),
        ("there is no Node", later().place(Place::Absent), Review::Keep),
        ("nor can EC2 be read", later().place(Place::Absent).ec2_failing(), Review::Keep),
        ("the instance is terminated", drained().at(60).state(InstanceState::Terminated), Review::Forget),
        ("EC2 has forgotten it", later().place(Place::Absent).ec2_unaware(), Review::Forget),
        ("the new Node is spared", made_again(later()).annotation(names::IGNORE, "true"), Review::Keep),
    ] {
        assert_eq!(reviewed(&scene), expected, "{rule}");
    }
}

#[test]
fn a_node_that_was_made_again_is_handed_the_targets() {
    let handed = |scene: Scene| {
        let scene = made_again(scene).role(Role::Sweep);
        let Review::HandOver(record) = reviewed(&scene) else { panic!("nothing was handed over") };
        scene.with(|it| it.subject.carried = Some(*record))
    };
    let leaving = || handed(scene("").at(30).told(Cause::Drain).then().at(60));
    let restored = leaving().then().with(|it| it.subject.carried = None).told(Cause::Restore);
    check(&[
        ("it is not departing", handed(scene("").at(60)), "register again with web; drain on record"),
        ("it has a drain of its own", leaving(), "no register"),
        ("which is called off", restored, "register again with web"),
    ]);
    assert!(!leaving().plan().record.departure.drain.unwrap().may_deregister);
}

#[test]
fn the_copies_fit_into_an_annotation_and_a_long_one_crowds_out_no_other() {
    let owed = |groups: usize| {
        let targets = (0..groups).map(|number| (format!("{WEB}{number}"), Some(80))).collect();
        Owed { targets, ..copies(&drained()).0[&id()].clone() }
    };
    let kept = |count: usize| {
        let pool = (0..count).map(|number| (format!("i-{number:017x}").parse().unwrap(), owed(50)));
        let record =
            LeaseRecord { owed: OwedTargets(pool.chain([(id(), owed(2000))]).collect()), ..Default::default() };
        let text = record.encode().unwrap();
        assert!(text.len() <= 128 * 1024, "{}", text.len());
        LeaseRecord::decode(&text).owed.0.len()
    };
    assert_eq!(kept(1700), 1700);
    assert!((1700..2000).contains(&kept(5000)));
}
