"""Every event is lost, and the sweep alone brings each workflow to its end."""

from bed import GATE, OUT_OF_SERVICE, wait

POOL, MEMBER = {"pool": "egress"}, {"role": "egress"}


def test_the_sweep_alone_reaches_every_end_state(bed, sweep_until):
    bed.configure(
        arrival={
            "gates": [{"taint": GATE, "until": ["elastic-ip"]}],
            "address_pools": [{"address_tags": POOL, "instance_tags": MEMBER}],
        }
    )
    group = bed.group()
    hook = group.hook("terminate")
    dead, returning, leaving, spare = bed.node(), bed.node(), bed.node(group=group), bed.node()
    robbed, bereft = (bed.node(taints=[GATE], tags=tags, new=True) for tags in (MEMBER, {}))
    taken, lost = bed.address(on=robbed, tags=POOL), bed.address(on=bereft)
    targets = bed.target_group(dead, returning, leaving, spare)
    database, pod = bed.stateful_set(dead, volumes=[bed.volume()]), bed.pod(leaving)
    returning.lose_contact(seconds_ago=60)
    returning.instance.stop()
    sweep_until(lambda: returning.tainted(OUT_OF_SERVICE) and not targets.serves(returning))
    wait(lambda: not robbed.tainted(GATE) and not bereft.tainted(GATE))
    bed.settle()

    gated = bed.node(taints=[GATE], new=True)
    bed.address(on=gated)
    replacement = bed.address(tags=POOL)
    taken.associate(bed.instance(cluster=None))
    lost.disassociate()
    dead.instance.stop()
    returning.instance.start()
    action = hook.begin(leaving)

    sweep_until(lambda: any(each.running and each.node_name != dead.name for each in database.pods))

    assert dead.tainted(OUT_OF_SERVICE)
    assert not dead.volumes
    assert not targets.serves(dead)
    wait(lambda: not gated.tainted(GATE))
    wait(lambda: replacement.holder is robbed.instance and not robbed.taints)
    wait(lambda: bereft.tainted(GATE))
    wait(lambda: not returning.taints and targets.serves(returning))
    assert not returning.cordoned
    assert not returning.excluded
    wait(lambda: action.completed == "CONTINUE")
    assert bed.when("pod-gone", pod) < bed.when("hook-completed", action)
    assert {each.function for each in bed.functions.invocations} == {"sweep", "follow-up"}
