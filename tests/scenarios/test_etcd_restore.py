"""Nodes that go back to an older stamp, because Kubernetes' etcd has been restored from a snapshot."""

import pytest

from conductor.model import limits
from conductor.model.history.undo import Undo
from conductor.model.history.views import ListHistory
from conductor.model.hosts.commands import AddHost, AdoptHosts, ForgetHosts
from conductor.model.kubernetes.nodes import Taint
from conductor.model.labels.commands import (
    AssignLabels,
    AssignTaints,
    ReleaseLabels,
    RemoveLabels,
    RemoveTaints,
)
from conductor.model.labels.stamps import STAMP
from conductor.model.lifecycle.commands import LockHost, PrepareJoin, UnlockHost
from conductor.model.rules.commands import DeleteRule, SetRule
from conductor.store.reads import Reads

TAKE_OVER = AdoptHosts(names=("w1",), take_over=True)


@pytest.fixture(autouse=True)
def host(rig):
    rig.cluster.add_node("w1", labels={"pool": "web"}, taints=[Taint("theirs", "NoSchedule")])
    rig.run(AdoptHosts(all=True))


def snapshot(rig):
    """Return a function that puts the Nodes back as they are now."""
    nodes = dict(rig.cluster.nodes)

    def restore():
        rig.cluster.restore_nodes(nodes)
        rig.conductors[-1].nodes.expire()
        rig.pass_time(5)

    return restore


def assign(rig, **labels):
    assert rig.run(AssignLabels(host="w1", labels=labels, overwrite=True)).synced


def remove(rig, *keys):
    assert rig.run(RemoveLabels(host="w1", keys=keys)).synced


def labels(rig):
    return rig.cluster.nodes["w1"].labels


@pytest.mark.parametrize("restarts", [False, True])
def test_all_that_was_removed_since_the_snapshot_is_removed_again(rig, restarts):
    assign(rig, tier="gold", kept="1")
    rig.run(AssignTaints(host="w1", taints={"drain:NoExecute": ""}))
    rig.run(SetRule("web", selector="pool=web", labels={"ruled": "1"}))
    rig.cluster.edit_node("w1", ready=False)
    rig.run(LockHost("w1", powered_off=True, reason="dead"))
    assert len(rig.cluster.nodes["w1"].taints) == 3 and "ruled" in labels(rig)
    restore = snapshot(rig)

    rig.cluster.edit_node("w1", ready=True)
    remove(rig, "tier")
    for command in (RemoveTaints(host="w1", keys=("drain",)), DeleteRule("web"), UnlockHost("w1")):
        rig.run(command)
    rig.pass_time(5)
    before = rig.cluster.nodes["w1"]
    assert (before.labels, len(before.taints), before.cordoned) == ({"pool": "web", "kept": "1"}, 1, False)
    if restarts:
        rig.restart()
    restore()

    after = rig.cluster.nodes["w1"]
    for field in ("labels", "taints", "annotations", "cordoned"):
        assert getattr(after, field) == getattr(before, field)
    assert (rig.host("w1").sync, rig.host("w1").removals) == ("synced", [])
    repair = Reads(rig.database).history(ListHistory(key="tier")).items[0]
    assert (repair.action, repair.old, repair.note) == (
        "repair",
        "gold",
        "the Node had gone back to an older stamp",
    )


def test_a_key_that_someone_set_again_before_the_snapshot_stays(rig):
    assign(rig, tier="gold")
    remove(rig, "tier")
    rig.cluster.edit_node("w1", labels={"tier": "theirs"})
    restore = snapshot(rig)
    assign(rig, later="1")

    restore()

    assert labels(rig) == {"pool": "web", "tier": "theirs", "later": "1"}


def test_a_removed_key_that_was_set_again_and_released_stays(rig):
    assign(rig, tier="gold")
    restore = snapshot(rig)
    remove(rig, "tier")
    assign(rig, tier="gold")
    rig.run(ReleaseLabels(host="w1", keys=("tier",)))

    restore()

    assert (labels(rig), rig.host("w1").entries) == ({"pool": "web", "tier": "gold"}, {})


def test_a_new_node_keeps_a_removed_key_that_its_kubelet_sets(rig):
    assign(rig, tier="gold")
    remove(rig, "tier")

    rig.cluster.delete_node("w1")
    rig.cluster.add_node("w1", labels={"tier": "gold"})
    rig.pass_time(5)

    assert (labels(rig), rig.host("w1").sync) == ({"tier": "gold"}, "synced")


def test_a_deleted_node_that_comes_back_is_seen_at_once(rig):
    assign(rig, tier="gold")
    restore = snapshot(rig)
    remove(rig, "tier")
    rig.cluster.delete_node("w1")
    rig.settle()

    restore()

    assert (rig.host("w1").node, labels(rig)) == ("Ready", {"pool": "web"})


def test_a_revoked_join_token_is_deleted_again_for_as_long_as_it_could_work(rig):
    rig.run(AddHost(hostname="new"))
    rig.run(PrepareJoin("new"))
    (secret,) = rig.cluster.tokens.values()
    rig.run(ForgetHosts(hosts=("new",)))
    assert not rig.cluster.tokens

    rig.conductors[-1].nodes.lose()
    rig.cluster.add_token(secret.name, secret.owner, secret.expires_at)
    rig.conductors[-1].receive(rig.conductors[-1].nodes)
    rig.turn(rig.conductors[-1])
    rig.pass_time(5)

    assert not rig.cluster.tokens
    rig.pass_time(rig.conf.lifecycle.token_lifetime)
    assert rig.database.rows("SELECT name FROM objects WHERE kind = 'revoked token'") == []


def lose_the_stamp(rig):
    rig.cluster.edit_node("w1", labels={"tier": "gold"})
    restore = snapshot(rig)
    rig.run(AdoptHosts(names=("w1",), labels=("tier",)))
    remove(rig, "tier")
    return restore


def remove_too_many(rig):
    assign(rig, tier="gold")
    restore = snapshot(rig)
    remove(rig, "tier")
    assign(rig, **(many := {f"key{number}": "1" for number in range(limits.PAST_REMOVALS)}))
    remove(rig, *many)
    return restore


def forget_and_adopt(rig):
    assign(rig, tier="gold")
    restore = snapshot(rig)
    remove(rig, "tier")
    rig.run(ForgetHosts(hosts=("w1",)))
    rig.run(AdoptHosts(all=True))
    assign(rig, later="1")
    return restore


def forget_and_undo(rig):
    assign(rig, tier="gold")
    restore = snapshot(rig)
    remove(rig, "tier")
    rig.run(ForgetHosts(hosts=("w1",)))
    rig.run(Undo(last=True))
    return restore


def upgrade(rig):
    assign(rig, tier="gold")
    restore = snapshot(rig)
    remove(rig, "tier")
    with rig.database.writing() as connection:
        connection.exec_driver_sql("UPDATE hosts SET past_removals = NULL")
    rig.restart()
    return restore


@pytest.mark.parametrize(
    ("prepare", "why"),
    [
        (lose_the_stamp, "has what was removed from it: label tier"),
        (remove_too_many, "what was removed since is not known"),
        (forget_and_adopt, "what was removed since is not known"),
        (forget_and_undo, "what was removed since is not known"),
        (upgrade, "what was removed since is not known"),
    ],
)
def test_where_we_cannot_know_the_host_is_in_conflict_until_a_take_over(rig, prepare, why):
    restore = prepare(rig)
    writes = len(rig.writes)

    restore()
    assert (rig.host("w1").sync, len(rig.writes)) == ("conflict", writes)
    assert why in rig.host("w1").reason

    assert rig.run(TAKE_OVER).synced
    assert (labels(rig), rig.host("w1").sync) == ({"pool": "web", "tier": "gold"}, "synced")


def test_a_lost_stamp_alone_is_only_drift(rig):
    assign(rig, tier="gold")
    remove(rig, "tier")

    rig.cluster.edit_node("w1", annotations={STAMP: None})
    rig.settle()

    assert rig.host("w1").sync == "synced" and STAMP in rig.cluster.nodes["w1"].annotations
