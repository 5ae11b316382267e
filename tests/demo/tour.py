"""The scenes of the demo. Each one checks its claims against the cluster."""

import json
import shlex

from tests.testbed import wait_for

_NODES = "get nodes --label-columns rack,tier"
_BUDGET = "/apis/policy/v1/namespaces/default/poddisruptionbudgets/db-quorum"
_STOPS_AT_ONCE = {"terminationGracePeriodSeconds": 0}


def adopt(stage):
    stage.say("The API server is real, and so are its Nodes. No kubelet runs: the demo plays that part.")
    for name, rack in (("worker-0", "r1"), ("worker-1", "r1"), ("worker-2", "r2"), ("worker-3", "r2")):
        stage.cluster.add_node(name, labels={"rack": rack})
    stage.kubectl(_NODES)
    stage.ctl("host adopt worker-0 worker-1 worker-2 worker-3 --labels rack")
    stage.ctl("host list")


def assign(stage):
    stage.say("A label goes from the API, through the journal and RabbitMQ, to the conductor and the Nodes.")
    stage.ctl("label assign --selector rack=r1 tier=gold")
    stage.kubectl(_NODES)
    assert stage.cluster.labels("worker-1")["tier"] == "gold"


def repair(stage):
    stage.say("Someone changes it behind our back, and the conductor's watch repairs it.")
    stage.kubectl("label node worker-0 tier=tin --overwrite")
    wait_for(lambda: stage.cluster.labels("worker-0")["tier"] == "gold")
    stage.kubectl(_NODES)


def remove(stage):
    stage.say("A removed label stays removed. The audit goes through the same queue, so it cannot undo that.")
    stage.ctl("label remove worker-0 tier")
    stage.ctl("audit run")
    stage.kubectl(_NODES)
    assert "tier" not in stage.cluster.labels("worker-0")
    stage.ctl("history worker-0 --key tier")


def lock(stage):
    stage.say("A lock cordons and drains. A dry run names what would be in the way.")
    stage.cluster.add_pod("web", "worker-1", spec=_STOPS_AT_ONCE)
    stage.cluster.add_pod("db", "worker-1", owner="StatefulSet", labels={"app": "db"}, spec=_STOPS_AT_ONCE)
    stage.cluster.add_pod("log-shipper", "worker-1", owner="DaemonSet")
    stage.cluster.add_budget("db-quorum", {"app": "db"}, min_available=1)
    _wait_for_budget(stage, healthy=1)
    assert "db-quorum" in stage.ctl("host lock worker-1 --dry-run")
    stage.say("Once the database has a second replica, its budget allows the eviction.")
    stage.cluster.add_pod("db-2", "worker-2", owner="StatefulSet", labels={"app": "db"})
    _wait_for_budget(stage, healthy=2)
    stage.ctl("host lock worker-1")
    stage.kubectl("get pods --field-selector spec.nodeName=worker-1 --output name")
    assert [pod["metadata"]["name"] for pod in stage.cluster.pods("worker-1")] == ["log-shipper"]


def reinstall(stage):
    stage.say("A reinstall deletes the old Node, which would be in kubeadm's way, and keeps the labels.")
    stage.ctl("host reinstall worker-1 --yes")
    assert stage.cluster.node("worker-1") is None
    stage.ctl("host unlock worker-1", exits=3)
    printed = stage.ctl("host join-config worker-1")
    configuration = json.loads(shlex.split(printed.splitlines()[0])[-1])

    stage.say("The new machine signs in with that token and registers its Node. The labels come back.")
    joiner = stage.control_plane.client(token=configuration["discovery"]["bootstrapToken"]["token"])
    wait_for(lambda: joiner.send("GET", "/api/v1/nodes/worker-0").status == 200)
    joiner.close()
    stage.cluster.add_node("worker-1", taints=configuration["nodeRegistration"]["taints"])
    wait_for(lambda: stage.deployment.http.host("worker-1")["state"] == "unlocked")
    stage.kubectl(_NODES)
    assert stage.cluster.labels("worker-1") == {"rack": "r1", "tier": "gold"}
    assert not stage.cluster.taints("worker-1")


def delete(stage):
    stage.say("Each host has a Machine. Deleting it drains the host, then deletes the Node and the host.")
    # Asking kubectl also waits for the API server to list the new kind in its discovery.
    phases = ("get", "machines", "--output", "jsonpath={.items[*].status.phase}")
    wait_for(lambda: stage.control_plane.kubectl(*phases, check=False).stdout.split() == ["Unlocked"] * 4)
    stage.kubectl("get machines")
    stage.kubectl("delete machine worker-3")
    assert stage.cluster.node("worker-3") is None
    stage.ctl("history worker-3")
    stage.ctl("status")


def roll_out(stage):
    stage.say("A rollout takes each host out in turn. Its dry run finds the one whose pod could not leave.")
    _wait_for_budget(stage, healthy=1)
    plan = stage.ctl("rollout start patch --all --by rack --exec true --dry-run")
    assert "would block on worker-2" in plan
    stage.say("So we patch the other rack. A real command would ssh to $CONDUCTOR_HOST; this one sleeps.")
    stage.ctl("rollout start patch --selector rack=r1 --label patched=yes --exec 'sleep 1'")
    stage.kubectl("get nodes --label-columns rack,patched")
    for name in ("worker-0", "worker-1"):
        assert stage.cluster.labels(name)["patched"] == "yes"
        assert not stage.cluster.node(name)["spec"].get("unschedulable")


def _wait_for_budget(stage, healthy):
    """Wait until the disruption controller has counted the database's pods as they are now."""
    counted = {"expectedPods": healthy, "currentHealthy": healthy, "disruptionsAllowed": healthy - 1}
    wait_for(lambda: counted.items() <= stage.cluster.get(_BUDGET)["status"].items())


SCENES = (adopt, assign, repair, remove, lock, reinstall, delete, roll_out)
