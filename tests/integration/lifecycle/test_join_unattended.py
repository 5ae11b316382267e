"""A machine joins while the conductor is down, in a cluster with the real scheduler."""

import json
import shlex

import pytest

from tests.testbed import wait_for

TAINT = {"taints": {"gpu:NoSchedule": "a100"}}
GPU = [{"key": "gpu", "value": "a100", "effect": "NoSchedule"}]


def printed_taints(fleet, name):
    line = fleet.system.ctl("host", "join-config", name).stdout
    return json.loads(shlex.split(line)[-1])["nodeRegistration"]["taints"]


def join_while_down(fleet, name, taints):
    """Register the Node, see the scheduler keep a pod off it, and start the conductor again."""
    fleet.system.stop()
    fleet.kubelets.start(name, taints=taints)
    fleet.create_owner("ReplicaSet", "web")
    wait_for(lambda: "untolerated taint" in str(fleet.cluster.list("/api/v1/pods")))
    fleet.system.start()


@pytest.fixture
def name(workload_fleet):
    name = workload_fleet.new_name()
    workload_fleet.http.post("hosts", {"hostname": name})
    return name


@pytest.mark.parametrize("given", ["before printing", "after printing", "by a rule"])
def test_no_pod_lands_before_the_hosts_taints(workload_fleet, name, given):
    fleet = workload_fleet
    if given == "before printing":
        fleet.http.post(f"hosts/{name}/taints", TAINT, wait=0)
    if given == "by a rule":
        fleet.http.post("rules", {"rule": "gpu", "selector": f"kubernetes.io/hostname={name}", **TAINT})
    taints = printed_taints(fleet, name)
    if given == "after printing":
        fleet.http.post(f"hosts/{name}/taints", TAINT, wait=0)

    join_while_down(fleet, name, taints)

    wait_for(lambda: fleet.cluster.taints(name) == GPU)
    patches = [each.json.get("spec", {}) for each in fleet.proxy.seen("PATCH", f"/nodes/{name}")]
    assert all(GPU[0] in spec["taints"] for spec in patches if "taints" in spec)
    assert not fleet.pods(name)


def test_no_pod_lands_on_a_locked_host(workload_fleet, name):
    fleet = workload_fleet
    fleet.ctl("host", "lock", name)
    join_while_down(fleet, name, printed_taints(fleet, name))

    wait_for(lambda: not fleet.cluster.taints(name))
    assert fleet.cordoned(name) and not fleet.pods(name)


def test_a_host_with_no_entries_gets_its_pods_once_the_conductor_is_back(workload_fleet, name):
    fleet = workload_fleet
    taints = printed_taints(fleet, name)
    join_while_down(fleet, name, taints)
    assert list(fleet.wait_for_pods("web", 1).values()) == [name]

    # A kubelet keeps the flag, and registers with the taint again if its Node is deleted.
    fleet.kubelets.stop(name)
    fleet.cluster.delete_node(name)
    fleet.kubelets.start(name, taints=taints)
    wait_for(lambda: not fleet.cluster.taints(name))
