"""Start-up taints, with the real scheduler, and in a join configuration."""

import yaml

from tests.integration.rules.test_rules import CILIUM, GPU, UNCONFIGURED
from tests.testbed import wait_for

OPTIONS = {"lifecycle.startup_taints": "kube-conductor.dev/unconfigured:NoSchedule"}


def test_no_pod_lands_on_a_new_node_before_its_entries(workload_fleet):
    fleet, name = workload_fleet, workload_fleet.new_name()
    rule = {
        "selector": "nvidia.com/gpu.present",
        "taints": {"gpu:NoSchedule": ""},
        "lift_startup_taint": True,
    }
    fleet.http.post("rules", {"rule": "gpu", "adopt": True, **rule})
    fleet.create_owner("ReplicaSet", "web")
    fleet.create_owner("ReplicaSet", "training", spec={"tolerations": [{"key": "gpu", "operator": "Exists"}]})

    def scheduler_says(owner):
        pods = fleet.cluster.list("/api/v1/pods", labelSelector=f"owner={owner}")
        return str([pod["status"].get("conditions") for pod in pods])

    with fleet.proxy.hold("PATCH", f"/nodes/{name}") as hold:
        fleet.kubelets.start(name, labels=GPU, taints=[UNCONFIGURED])
        hold.wait()
        fleet.create_owner("ReplicaSet", "probe")
        wait_for(lambda: "untolerated taint" in scheduler_says("probe"))
        assert not fleet.pods(name)

    assert list(fleet.wait_for_pods("training", 1).values()) == [name]
    assert len(fleet.pods(name)) == 1
    fleet.http.delete("rules/gpu")


def test_a_start_up_taint_in_a_join_configuration_is_not_put_back(workload_fleet):
    fleet, name = workload_fleet, workload_fleet.new_name()
    fleet.http.post("hosts", {"hostname": name})
    fleet.http.post(f"hosts/{name}/taints", {"taints": {"dedicated:NoSchedule": "db"}}, wait=0)

    flag = ("--startup-taint", "node.cilium.io/agent-not-ready=true:NoExecute")
    printed = fleet.system.ctl("host", "join-config", name, "-f", "join-configuration", *flag)
    taints = yaml.safe_load(printed.stdout)["nodeRegistration"]["taints"]
    dedicated = {"key": "dedicated", "value": "db", "effect": "NoSchedule"}
    assert taints == [dedicated, UNCONFIGURED, CILIUM]

    fleet.kubelets.start(name, taints=taints)
    wait_for(lambda: UNCONFIGURED not in fleet.cluster.taints(name))
    assert CILIUM in fleet.cluster.taints(name)
    fleet.cluster.patch_node(name, {"spec": {"taints": []}})
    assert wait_for(lambda: fleet.cluster.taints(name)) == [dedicated]
