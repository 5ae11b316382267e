"""What a kubelet can do to its own Node, under the real NodeRestriction admission plugin."""

import shlex

import pytest

from conductor.model.labels import trust
from tests.testbed import wait_for
from tests.testbed.kube_client import MERGE_PATCH

PCI = "node-restriction.kubernetes.io/pci"
KEYS = (
    *("pool", "kubernetes.io", "example.com/pool", "notkubernetes.io/a", "kubernetes.io.example.com/a"),
    *(PCI, "team.node-restriction.kubernetes.io/a", "node-role.kubernetes.io/control-plane"),
    *("kubernetes.io/role", "kubernetes.io/hostname", "kubernetes.io/os", "kubernetes.io/arch"),
    *("k8s.io/a", "x.k8s.io/a", "cluster.x-k8s.io/a", "node.k8s.io/a", "mynode.kubernetes.io/a"),
    *(
        "node.kubernetes.io/a",
        "feature.node.kubernetes.io/a",
        "kubelet.kubernetes.io/a",
        "x.kubelet.kubernetes.io/a",
    ),
    *(f"beta.kubernetes.io/{name}" for name in ("os", "arch", "instance-type", "other")),
    *(
        f"{domain}.kubernetes.io/{name}"
        for domain in ("topology", "failure-domain.beta")
        for name in ("region", "zone", "rack")
    ),
)


@pytest.fixture
def site(site):
    yield site
    for rule in site.http.list("rules"):
        site.http.delete(f"rules/{rule['name']}")


def label_as_kubelet(cluster, name, labels):
    """Return the status with which Kubernetes answers a kubelet that labels its own Node."""
    kubelet = {"Impersonate-User": f"system:node:{name}", "Impersonate-Group": "system:nodes"}
    headers, body = {**kubelet, "Content-Type": MERGE_PATCH}, {"metadata": {"labels": labels}}
    return cluster.send("PATCH", f"/api/v1/nodes/{name}", body, headers=headers).status


def test_the_protected_labels_are_those_that_kubernetes_forbids_a_kubelet(site):
    site.cluster.add_node("bare")
    site.cluster.add_node("labelled", labels=dict.fromkeys(KEYS, "a"))
    expected = {key: 403 if trust.is_protected(key) else 200 for key in KEYS}
    assert {key: label_as_kubelet(site.cluster, "bare", {key: "a"}) for key in KEYS} == expected
    assert {key: label_as_kubelet(site.cluster, "labelled", {key: None}) for key in KEYS} == expected


def test_a_kubelet_gets_no_protected_label_through_a_rule_until_an_admin_agrees(site):
    site.add_hosts("vetted", "rogue", "other")
    site.ctl("label", "assign", "vetted", "pool=pci")
    site.ctl("rule", "set", "pci", "-l", "pool=pci", "--label", f"{PCI}=true")
    assert site.cluster.labels("vetted")[PCI] == "true"

    assert label_as_kubelet(site.cluster, "rogue", {PCI: "true"}) == 403
    assert label_as_kubelet(site.cluster, "rogue", {"pool": "pci"}) == 200
    wait_for(lambda: site.http.get("status")["untrusted_matches"])
    site.audit()
    assert site.cluster.labels("rogue") == {"pool": "pci"}
    status = site.ctl("status", check=False)
    assert status.returncode == 3 and "'conductorctl host adopt rogue --labels pool'" in status.stdout

    site.ctl("host", "adopt", "rogue", "--labels", "pool")
    site.await_labels("rogue", {"pool": "pci", PCI: "true"})

    assert label_as_kubelet(site.cluster, "other", {"pool": "pci"}) == 200
    [match] = wait_for(lambda: site.http.get("status")["untrusted_matches"])
    site.ctl(*shlex.split(match["other_remedy"].partition("conductorctl ")[2]), "--yes")
    assert site.cluster.labels("other")[PCI] == "true" and site.ctl("status").returncode == 0
