"""A rule that gives a protected label matches only on labels that a kubelet cannot give itself."""

import shlex

import pytest
from msgspec.structs import replace

from conductor.model.hosts.commands import AdoptHosts
from conductor.model.labels.commands import AssignLabels, ReleaseLabels, RemoveLabels
from conductor.model.rules.commands import DeleteRule, PauseRule, ResumeRule, SetRule
from tests.scenarios.rules.steps import add_nodes, concerns, file_of, having, relabel

PCI, ZONE = "node-restriction.kubernetes.io/pci", "node-restriction.kubernetes.io/zone"
RULE = SetRule("pci", selector="pool=pci", labels={PCI: "true"})


@pytest.fixture
def rig(rig):
    add_nodes(rig, 3)
    rig.run(AdoptHosts(all=True))
    rig.run(AssignLabels(host="w00", labels={"pool": "pci"}))
    return rig


def store_as_before_trust(rig, rule):
    """Have a rule give its entries on any label, and leave the records as an earlier release wrote them."""
    rig.run(replace(rule, trust_nodes=True))
    with rig.database.writing() as connection:
        connection.exec_driver_sql("UPDATE objects SET body = json_remove(body, '$.spec.trust_nodes')")
        connection.exec_driver_sql("UPDATE hosts SET rules = json_remove(rules, '$.trusted', '$.node_uid')")
    rig.restart()
    rig.settle()


@pytest.mark.parametrize("key", [PCI, "node-role.kubernetes.io/control-plane"])
def test_a_label_that_only_the_node_has_earns_nothing_until_the_host_adopts_it(rig, key):
    rig.run(replace(RULE, labels={key: ""}, taints={"pci:NoSchedule": ""}))
    relabel(rig, "w01", pool="pci")
    assert having(rig, key) == ["w00"] and not rig.cluster.nodes["w01"].taints
    [concern] = concerns(rig)
    assert "'conductorctl host adopt w01 --labels pool'" in concern
    rig.run(AdoptHosts(names=("w01",), labels=("pool",)))
    assert having(rig, key) == ["w00", "w01"] and concerns(rig) == []


def test_a_kubelet_cannot_match_by_changing_a_managed_label(rig):
    rig.run(AssignLabels(host="w01", labels={"pool": "web"}))
    rig.run(RULE)
    relabel(rig, "w01", pool="pci")
    assert having(rig, PCI) == ["w00"]


def test_setting_the_rule_says_whom_it_passes_over_and_it_can_trust_the_nodes(rig):
    relabel(rig, "w01", pool="pci")
    [note] = rig.run(RULE).outcome.notes
    assert shlex.split(note.rpartition(": ")[2]) == [
        *(
            "conductorctl",
            "rule",
            "set",
            "pci",
            "--selector",
            "pool=pci",
            "--label",
            f"{PCI}=true",
            "--trust-nodes",
        )
    ]
    rig.run(file_of(replace(RULE, trust_nodes=True)))
    assert having(rig, PCI) == ["w00", "w01"] and concerns(rig) == []
    rig.run(RULE)
    assert having(rig, PCI) == ["w00"]


@pytest.mark.parametrize(
    ("first", "is_trusted"),
    [
        ({"selector": "gpu"}, False),
        ({"selector": f"gpu,{ZONE}"}, False),
        ({"selector": "gpu", "trust_nodes": True}, True),
        ({"selector": ZONE}, True),
        ({"all": True}, True),
    ],
)
def test_the_label_of_a_rule_is_as_trusted_as_that_rules_selector(rig, first, is_trusted):
    rig.run(SetRule("first", labels={"step": "1"}, **first))
    rig.run(SetRule("second", selector="step", labels={"tier": "pci"}))
    rig.run(replace(RULE, selector="tier=pci"))
    relabel(rig, "w01", gpu="true", **{ZONE: "a"})
    assert "w01" in having(rig, "tier") and ("w01" in having(rig, PCI)) == is_trusted


def test_one_trusted_rule_is_enough_where_two_give_the_label(rig):
    relabel(rig, "w01", gpu="true", **{ZONE: "a"})
    rig.run(SetRule("a", selector="gpu", labels={"pool": "pci"}))
    rig.run(SetRule("b", selector=ZONE, labels={"pool": "pci"}))
    rig.run(RULE)
    assert having(rig, PCI) == ["w00", "w01"]
    rig.run(DeleteRule("b"))
    assert having(rig, PCI) == ["w00"]


@pytest.mark.parametrize("selector", ["pool!=dmz", "pool notin (dmz)"])
def test_a_kubelet_cannot_match_by_dropping_a_label(rig, selector):
    relabel(rig, "w01", pool="dmz")
    rig.run(replace(RULE, selector=selector))
    relabel(rig, "w01", pool=None)
    assert having(rig, PCI) == ["w00"]


def test_only_a_protected_label_can_be_required_to_be_absent(rig):
    assert "cannot select on !dmz" in rig.run(replace(RULE, selector="pool=pci,!dmz")).error.detail
    relabel(rig, "w01", **{ZONE: "dmz"})
    rig.run(replace(RULE, selector=f"!{ZONE}"))
    assert having(rig, PCI) == ["w00", "w02"]


@pytest.mark.parametrize("command", [RemoveLabels, ReleaseLabels])
@pytest.mark.parametrize("is_missing", [False, True])
def test_the_label_goes_with_the_trust(rig, command, is_missing):
    rig.run(RULE)
    if is_missing:
        rig.cluster.delete_node("w00")
    rig.run(command(host="w00", keys=("pool",)))
    if is_missing:
        rig.cluster.add_node("w00")
    relabel(rig, "w00", pool="pci")
    assert having(rig, PCI) == []


def test_a_stored_rule_keeps_what_it_has_given_and_gives_no_more(rig):
    relabel(rig, "w01", pool="pci")
    store_as_before_trust(rig, RULE)
    relabel(rig, "w02", pool="pci")
    for command in (PauseRule("pci"), ResumeRule("pci"), replace(RULE, labels={PCI: "true", ZONE: "a"})):
        rig.run(command)
    rig.run(SetRule("more", selector=PCI, labels={"node-role.kubernetes.io/pci": ""}))
    assert having(rig, PCI) == ["w00", "w01"]
    assert having(rig, ZONE) == having(rig, "node-role.kubernetes.io/pci") == ["w00"]
    assert "'conductorctl host adopt w01 w02 --labels pool'" in concerns(rig)[-1]

    relabel(rig, "w01", pool=None)
    relabel(rig, "w01", pool="pci")
    assert having(rig, PCI) == ["w00"]
