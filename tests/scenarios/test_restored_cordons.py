"""A cordon that was patched on its own, because a label was refused, and that a restored backup lacks."""

import pytest

from conductor.model.hosts.commands import AdoptHosts
from conductor.model.labels.commands import AssignLabels
from conductor.model.labels.stamps import CORDON_STAMP, STAMP
from conductor.model.lifecycle.commands import LockHost, UnlockHost
from conductor.model.requests import Failure
from conductor.model.status.commands import Resume
from tests.scenarios.test_locks import refuse
from tests.simulation.checked import CheckedRig

TAKE_OVER = AdoptHosts(names=("w1",), take_over=True)
REFUSED_LABEL = AssignLabels(host="w1", labels={"bad": "1"})


@pytest.fixture
def rig(monkeypatch):
    with CheckedRig() as rig:
        rig.cluster.add_node("w1")
        refuse(monkeypatch, rig.cluster, "PatchNode", Failure("denied", 422), lambda it: "bad" in it.labels)
        run(rig, AdoptHosts(all=True))
        yield rig


def run(rig, *commands):
    for command in commands:
        rig.submit(rig.order(command))
        rig.pass_time(5)


def label(key):
    return AssignLabels(host="w1", labels={key: "1"})


@pytest.mark.parametrize(
    ("before", "after", "newer"),
    [
        ([], [], "its cordon's stamp"),
        ([label("rack")], [], "its cordon's stamp"),
        ([label("rack")], [label("tier")], "its stamp"),
    ],
    ids=["no stamp", "a stamp that the backup knows", "a stamp that is newer too"],
)
def test_it_is_a_conflict_and_a_take_over_makes_it_a_lock_again(rig, before, after, newer):
    run(rig, *before)
    rig.back_up()
    run(rig, *after, REFUSED_LABEL, LockHost("w1"))
    locked = rig.cluster.nodes["w1"]
    assert locked.cordoned and CORDON_STAMP in locked.annotations

    rig.restore()
    run(rig, Resume())
    assert f"{newer} has revision" in rig.host("w1").reason
    assert (rig.host("w1").sync, rig.cluster.nodes["w1"]) == ("conflict", locked)

    run(rig, TAKE_OVER)
    assert (rig.host("w1").sync, rig.host("w1").state) == ("synced", "locked")
    run(rig, UnlockHost("w1"))
    node = rig.cluster.nodes["w1"]
    assert not node.cordoned and list(node.annotations) == [STAMP]


def test_a_lost_unlock_is_a_conflict_and_the_node_is_not_cordoned_again(rig):
    run(rig, label("rack"), REFUSED_LABEL, LockHost("w1"))
    rig.back_up()
    run(rig, UnlockHost("w1"))
    rig.restore()
    run(rig, Resume())
    assert (rig.host("w1").sync, rig.cluster.nodes["w1"].cordoned) == ("conflict", False)

    run(rig, TAKE_OVER)
    assert (rig.host("w1").state, rig.cluster.nodes["w1"].cordoned) == ("unlocked", False)


def test_a_take_over_holds_while_the_patch_that_would_replace_both_stamps_is_refused(rig):
    rig.back_up()
    run(rig, label("rack"), REFUSED_LABEL, LockHost("w1"))
    rig.restore()
    run(rig, TAKE_OVER, REFUSED_LABEL, Resume(), UnlockHost("w1"))
    assert (rig.host("w1").sync, rig.host("w1").state) == ("failing", "unlocked")
    assert not rig.cluster.nodes["w1"].cordoned


def test_one_that_the_backup_knows_is_no_conflict(rig):
    run(rig, label("rack"), REFUSED_LABEL, LockHost("w1"))
    rig.back_up()
    rig.restore()
    run(rig, Resume())
    assert (rig.host("w1").sync, rig.host("w1").state) == ("failing", "locked")
