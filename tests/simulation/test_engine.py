"""Orders of events that the seeds have found, or that the design rests on, each played out by hand."""

import pytest

from conductor.model.commands.entries import AssignLabels, RemoveLabels
from conductor.model.commands.hosts import AdoptHosts
from conductor.model.commands.lifecycle import DeleteHost, LockHost
from conductor.model.stamps import STAMP
from conductor.model.sync import DeleteNode, GetNode, PatchNode


def adopted(rig, *names):
    for name in names:
        rig.cluster.add_node(name)
    rig.run(AdoptHosts(all=True))


def test_a_late_patch_cannot_bring_back_a_label_that_never_arrived(rig):
    adopted(rig, "w1")
    with rig.holding(PatchNode) as held:
        rig.run(AssignLabels(host="w1", labels={"a": "b"}))
        rig.time_out(late := held[0])
        rig.flights.remove(late)
        removal = rig.run(RemoveLabels(host="w1", keys=("a",)))
    rig.pass_time(1)
    assert rig.desk.receipt(removal.id).synced

    rig.land(late)
    assert late.result.status == 409
    assert rig.cluster.nodes["w1"].labels == {}


def test_a_removal_that_a_take_over_gave_up_is_never_reported_synced(rig):
    adopted(rig, "w1")
    delivered = rig.run(AssignLabels(host="w1", labels={"a": "b"}))
    rig.cluster.edit_node("w1", annotations={STAMP: "theirs:first:1"})
    removal = rig.run(RemoveLabels(host="w1", keys=("a",)))

    assert rig.run(AdoptHosts(names=("w1",), take_over=True)).synced

    assert rig.cluster.nodes["w1"].labels == {"a": "b"}
    progress = rig.desk.receipt(removal.id).progress
    assert (progress.finished, progress.failed) == (False, True)
    assert "undid this on 1 host" in progress.waiting_for[0]
    assert rig.desk.receipt(delivered.id).synced


@pytest.mark.parametrize("by_webhook", [True, False])
def test_a_removal_is_synced_only_if_the_patchs_own_reply_lacks_the_label(rig, by_webhook):
    adopted(rig, "w1")
    rig.run(AssignLabels(host="w1", labels={"a": "b"}))
    with rig.holding(PatchNode) as held:
        removal = rig.run(RemoveLabels(host="w1", keys=("a",)))
        rig.land(patch := held[0])
        rig.cluster.edit_node("w1", labels={"a": "b"})
        if by_webhook:
            patch.result = rig.cluster.nodes["w1"]
        rig.settle()  # The watch is ahead of the reply.
        assert not rig.desk.receipt(removal.id).synced
        rig.answer(patch)

    progress = rig.desk.receipt(removal.id).progress
    assert (progress.finished, progress.failed) == (not by_webhook, by_webhook)
    assert (rig.cluster.nodes["w1"].labels, rig.host("w1").entries) == ({"a": "b"}, {})
    assert rig.run(AssignLabels(host="w1", labels={"c": "d"})).synced


def test_a_repair_ends_quietly_when_its_host_is_deleted_in_the_same_turn(rig, caplog):
    adopted(rig, "w1")
    rig.run(LockHost("w1"))
    with rig.holding(DeleteNode):
        rig.run(DeleteHost("w1"))
        rig.cluster.edit_node("w1", cordoned=False)
        rig.settle()
        # With no word from the watch, the deletion and the repair each find out for themselves.
        while rig.flights:
            for flight in sorted(rig.flights, key=lambda each: not isinstance(each.request, GetNode)):
                rig.land(flight)
                rig.answer(flight)
            rig.turn(rig.newest)

    assert rig.host("w1") is None
    assert "internal error" not in caplog.text
