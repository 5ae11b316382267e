"""The life of a worker that has a real kubelet and containerd."""

import shlex

import pytest

from tests.guest.guest import TIMEOUT
from tests.guest.image import CONTAINER_IMAGE
from tests.testbed import wait_for

NAME = "worker-0"
POD = {
    "hostNetwork": True,
    # Only a Node that has been given the host's label can run the pod.
    "nodeSelector": {"tier": "gold"},
    "containers": [
        {
            "name": "main",
            "image": CONTAINER_IMAGE,
            "command": ["sh", "-c", "trap exit TERM; sleep 86400 & wait"],
        }
    ],
}


def run_to_the_end(fleet, operation, *flags):
    fleet.system.ctl("host", operation, NAME, *flags, "--timeout", TIMEOUT, timeout=TIMEOUT + 60)


def join_config(fleet, *arguments):
    return fleet.system.ctl("host", "join-config", NAME, *arguments).stdout


def wait_for_container(fleet, machine):
    machine.wait_until(lambda: fleet.running_pods("web"), "did not run the pod")
    (pod,) = fleet.cluster.pods(NAME)
    assert pod["status"]["containerStatuses"][0]["containerID"].startswith("containerd://")


def boot_id(fleet):
    return fleet.cluster.node(NAME)["status"]["nodeInfo"]["bootID"]


@pytest.mark.timeout(1200)
def test_a_worker_joins_runs_a_pod_and_comes_back_from_a_reinstall(workload_fleet, install_machine):
    fleet = workload_fleet
    fleet.ctl("host", "add", NAME)
    fleet.http.assign(NAME, {"tier": "gold"})
    fleet.create_owner("ReplicaSet", "web", spec=POD)

    line = f"{join_config(fleet).strip()} --ignore-preflight-errors=Swap"
    with fleet.proxy.answer("PATCH", f"/nodes/{NAME}", 503):
        old_machine = install_machine(NAME, line)
        old_machine.wait_until(lambda: fleet.cluster.node(NAME), "did not register")
        assert {"key": "kube-conductor.dev/unconfigured", "value": "joining", "effect": "NoSchedule"} in (
            fleet.cluster.taints(NAME)
        )
    run_to_the_end(fleet, "unlock")
    wait_for_container(fleet, old_machine)
    old_boot = boot_id(fleet)

    run_to_the_end(fleet, "lock")
    assert fleet.cordoned(NAME) and not fleet.pods(NAME)

    run_to_the_end(fleet, "reinstall", "--yes")
    assert fleet.cluster.node(NAME) is None
    old_machine.power_off()

    configuration = shlex.quote(join_config(fleet, "-f", "join-configuration"))
    new_machine = install_machine(NAME, f"echo {configuration} >/join.yaml; kubeadm join --config /join.yaml")
    new_machine.wait_until(lambda: not fleet.tokens(NAME), "joined, but its token was not revoked")
    assert boot_id(fleet) != old_boot
    fleet.reaches(NAME, "locked")
    wait_for(lambda: fleet.cordoned(NAME))
    assert not fleet.pods(NAME)

    run_to_the_end(fleet, "unlock")
    assert not fleet.cordoned(NAME)
    wait_for_container(fleet, new_machine)
