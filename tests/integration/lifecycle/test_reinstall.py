"""Reinstall: the old Node goes, and the host's labels return with the new one."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.integration.support.fleet import CONTROL_PLANE
from tests.testbed import wait_for


def uid(node):
    return node["metadata"]["uid"]


def reinstalled(fleet):
    name = fleet.locked_worker()
    fleet.reinstall(name)
    fleet.reaches(name, "locked")
    return name


def test_the_old_node_is_deleted_by_uid_and_the_labels_return_with_the_new_one(fleet):
    name = fleet.locked_worker(labels={"foreign": "lost"})
    fleet.http.assign(name, {"tier": "gold"})
    old = fleet.cluster.node(name)

    assert "add --yes" in fleet.ctl("host", "reinstall", name, status=1)
    assert fleet.cluster.node(name)
    assert f"'conductorctl host join-config {name}'" in fleet.ctl("host", "reinstall", name, "--yes")
    assert fleet.cluster.node(name) is None
    assert [each.json for each in fleet.proxy.seen("DELETE")] == [{"preconditions": {"uid": uid(old)}}]
    fleet.ctl("host", "show", name)

    fleet.unlock(name)
    fleet.waits_for(name, "its token is ready")
    fleet.cluster.add_node(name)
    fleet.reaches(name, "unlocked")
    assert fleet.cluster.labels(name) == {"tier": "gold"} and not fleet.cordoned(name)


def test_it_needs_a_finished_drain_or_an_absent_node(fleet):
    name = fleet.worker()
    fleet.guarded_pod(name)
    assert "it is unlocked; lock it first" in fleet.refusal(fleet.reinstall, name)
    fleet.lock(name)
    assert "it is draining; wait for the drain" in fleet.refusal(fleet.reinstall, name)

    with fleet.proxy.buffer_watches("/nodes"):
        fleet.cluster.delete_node(name)
        fleet.reinstall(name)
        assert fleet.reaches(name, "locked")["awaiting_install"]


@pytest.mark.parametrize("status", [404, 500])
def test_a_read_that_fails_does_not_show_the_node_to_be_absent(fleet, status):
    name = fleet.worker()
    fleet.guarded_pod(name)
    fleet.lock(name)
    fleet.waits_for(name, "is held by")
    with fleet.proxy.answer("GET", f"/nodes/{name}", status, body=b"<html>no route</html>"):
        assert str(status) in fleet.refusal(fleet.reinstall, name, status=503)
    assert fleet.host(name)["state"] == "draining"


def test_a_node_that_replaced_the_drained_one_unseen_is_drained_and_not_deleted(fleet):
    name = fleet.locked_worker()
    with fleet.proxy.buffer_watches("/nodes"):
        fleet.cluster.delete_node(name)
        fleet.cluster.add_node(name)
        fleet.guarded_pod(name)
        assert "it is draining" in fleet.refusal(fleet.reinstall, name)
    fleet.waits_for(name, "is held by")
    assert not fleet.proxy.seen("DELETE")


def test_the_old_kubelets_node_is_deleted_again_until_a_token_has_been_made(fleet):
    name = reinstalled(fleet)
    fleet.cluster.add_node(name)
    wait_for(lambda: fleet.cluster.node(name) is None)
    wait_for(lambda: fleet.actions(name).count("delete Node") == 2)

    fleet.join_config(name)
    new = fleet.cluster.add_node(name)
    wait_for(lambda: fleet.actions(name).count("drained") == 2)
    assert uid(fleet.cluster.node(name)) == uid(new)
    assert fleet.host(name)["state"] == "locked" and fleet.cordoned(name)


def test_no_token_is_handed_out_while_an_unseen_old_node_is_in_the_way(fleet):
    name = reinstalled(fleet)
    with fleet.proxy.buffer_watches("/nodes"):
        fleet.unlock(name)
        fleet.waits_for(name, "its token is ready")
        fleet.lock(name)
        fleet.reinstall(name)
        fleet.reaches(name, "locked")
        fleet.cluster.add_node(name)
        fleet.unlock(name)
        fleet.waits_for(name, "its token is ready")
        assert fleet.cluster.node(name) is None


def test_a_node_held_by_a_finalizer_holds_back_the_token(fleet):
    name = fleet.locked_worker()
    fleet.cluster.patch_node(name, finalizers=["example.com/hold"])
    fleet.reinstall(name)
    fleet.waits_for(name, "held by a finalizer")
    fleet.unlock(name)
    fleet.waits_for(name, "held by a finalizer")
    assert not fleet.tokens(name)

    fleet.cluster.patch_node(name, finalizers=None)
    fleet.waits_for(name, "its token is ready")


def test_a_slow_reinstall_does_not_delete_the_node_that_joins_with_an_early_token(fleet):
    name = fleet.locked_worker()
    with (
        ThreadPoolExecutor(1) as thread,
        fleet.proxy.hold("DELETE", f"/nodes/{name}", at="response") as deletion,
    ):
        fleet.reinstall(name)
        deletion.wait()
        fleet.until(name, lambda host: host["node"] == "missing")
        early = thread.submit(fleet.join_config, name)
        wait_for(lambda: "join-config" in fleet.actions(name))
        fleet.settle()
    assert list(fleet.tokens(name)) == [early.result()["token"]]
    new = fleet.cluster.add_node(name)
    wait_for(lambda: "joined" in fleet.actions(name))
    fleet.settle()
    assert uid(fleet.cluster.node(name)) == uid(new)


def test_a_control_plane_host_needs_unsafe_and_is_told_about_etcd(fleet):
    name = fleet.locked_worker(labels=CONTROL_PLANE)
    refusal = fleet.refusal(fleet.reinstall, name)
    assert "--unsafe" in refusal and "etcd member must be removed" in refusal
    assert "etcd member must be removed" in fleet.reinstall(name, unsafe=True)["outcome"]["notes"][0]
    fleet.reaches(name, "locked")
    assert fleet.cluster.node(name) is None


def test_a_control_plane_host_that_is_unlocked_during_its_reinstall_can_join(fleet):
    name = fleet.locked_worker(labels=CONTROL_PLANE)
    with fleet.proxy.hold("DELETE", f"/nodes/{name}") as deletion:
        fleet.reinstall(name, unsafe=True)
        deletion.wait()
        receipt = fleet.unlock(name)
    fleet.waits_for(name, "kubeadm join --control-plane")
    assert fleet.http.get(f"commands/{receipt['id']}")["progress"]["stalled"]

    fleet.cluster.add_node(name, labels=CONTROL_PLANE)
    fleet.reaches(name, "unlocked")
