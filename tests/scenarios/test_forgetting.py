"""Forgetting a host asks if something would be lost, and can be undone."""

import pytest

from conductor.model.history.undo import Undo
from conductor.model.hosts.commands import AddHost, AdoptHosts, ForgetHosts, UpdateHost
from conductor.model.kubernetes.entries import Kind
from conductor.model.labels.commands import AssignAnnotations, AssignLabels, AssignTaints
from conductor.model.lifecycle.commands import LockHost
from conductor.model.reasons import Reason
from conductor.model.rules.commands import SetRule
from conductor.model.status.commands import Pause, Resume

FORGET = ForgetHosts(hosts=("w1",))
DETAILS = {"bm_ip": "192.0.2.1", "mgmt_mac": "08:00:27:aa:bb:cc", "hostname": "a detail", "empty": ""}


@pytest.fixture(autouse=True)
def two_hosts(rig):
    for name in ("w1", "w2"):
        rig.cluster.add_node(name, labels={"zone": "theirs"})
    rig.run(AdoptHosts(all=True))


def fill(rig, name="w1"):
    rig.run(UpdateHost(name, details=DETAILS))
    rig.run(AssignLabels(host=name, labels={"tier": "gold", "bare": ""}))
    rig.run(AssignTaints(host=name, taints={"gpu:NoSchedule": "a"}))
    rig.run(AssignAnnotations(host=name, annotations={"note": "two\nlines"}))
    assert rig.host(name).details == DETAILS
    return contents(rig, name)


def contents(rig, name="w1"):
    host = rig.host(name)
    return host.hostname, host.node_name, host.details, {key: host.own_value(key) for key in host.entries}


@pytest.mark.parametrize(
    "command, lost",
    [
        (AssignLabels(host="w1", labels={"a": "b"}), "labels"),
        (AssignTaints(host="w1", taints={"a:NoSchedule": ""}), "taints"),
        (UpdateHost("w1", details={"location": "hall-2"}), "details"),
        (UpdateHost("w1", details={"bm_ip": "192.0.2.1"}), "BMC"),
        (LockHost("w1"), "lock"),
        (SetRule("new", all=True, labels={"a": "b"}), "rules' entries"),
    ],
)
def test_it_asks_only_if_something_would_be_lost(rig, command, lost):
    rig.cluster.edit_node("w1", labels={"had": "already"})
    rig.run(SetRule("all", all=True, labels={"had": "already"}))
    assert rig.run(FORGET, dry_run=True).outcome.caution is None
    rig.run(command)
    assert rig.run(FORGET, dry_run=True).outcome.caution == f"the inventory loses the {lost} of w1"


def test_undo_brings_the_host_back_and_its_entries_are_kept_up_again(rig):
    before = fill(rig)
    rig.run(FORGET)
    assert rig.host("w1") is None
    rig.restart()

    undone = rig.run(Undo(last=True))
    assert undone.synced and contents(rig) == before

    rig.cluster.edit_node("w1", labels={"tier": "tin"})
    rig.pass_time(60)
    assert rig.cluster.nodes["w1"].labels["tier"] == "gold"


@pytest.mark.parametrize("has_node", [True, False])
@pytest.mark.parametrize("hostname", ["w9", "Other", "12"])
def test_undo_keeps_the_names_of_a_host(rig, hostname, has_node):
    rig.run(AddHost(hostname=hostname, node_name="w9"))
    if has_node:
        rig.cluster.add_node("w9")
    before = fill(rig, hostname)
    rig.run(ForgetHosts(hosts=(hostname,)))
    assert rig.run(Undo(last=True)).synced and contents(rig, hostname) == before


def test_undo_brings_back_a_host_that_has_no_name(rig):
    (uuid,) = rig.run(AddHost(details=DETAILS)).outcome.hosts
    rig.run(ForgetHosts(hosts=(uuid,)))
    (again,) = rig.run(Undo(last=True)).outcome.hosts
    assert contents(rig, again) == (None, None, DETAILS, {})


def test_a_node_that_has_come_back_bare_gets_its_entries(rig):
    before = fill(rig)
    rig.cluster.delete_node("w1")
    rig.settle()
    rig.run(ForgetHosts(missing=True))
    rig.cluster.add_node("w1")
    rig.settle()
    assert rig.run(Undo(last=True)).synced and contents(rig) == before
    assert rig.cluster.nodes["w1"].labels["tier"] == "gold"


def test_undo_fills_a_host_that_a_rule_has_adopted_again(rig):
    before = fill(rig)
    rig.run(SetRule("all", all=True, adopt=True))
    forgotten = rig.run(FORGET)
    assert contents(rig) == ("w1", "w1", {}, {})
    assert rig.run(Undo(last=True)).synced and contents(rig) == before
    assert "is back already" in rig.run(Undo(command_id=forgotten.id)).error.detail


def test_what_has_changed_since_is_refused_by_name_unless_it_is_skipped(rig):
    fill(rig)
    forgotten = rig.run(FORGET)
    rig.cluster.edit_node("w1", labels={"tier": "tin"})
    rig.run(UpdateHost("w2", details={"mgmt_mac": DETAILS["mgmt_mac"]}))

    refusal = rig.run(Undo(command_id=forgotten.id)).error
    assert refusal.reason == Reason.CHANGED_SINCE and rig.host("w1") is None
    assert "label tier on w1 (it is now 'tin')" in refusal.detail and "taken, by host w2" in refusal.detail

    assert rig.run(Undo(command_id=forgotten.id, skip_changed=True)).synced
    host = rig.host("w1")
    assert [key.name for key in host.values(Kind.LABEL)] == ["bare"] and "mgmt_mac" not in host.details
    assert (rig.cluster.nodes["w1"].labels["tier"], host.details["bm_ip"]) == ("tin", "192.0.2.1")


def test_undo_is_refused_until_the_forget_has_finished(rig):
    before = fill(rig)
    rig.run(Pause())
    forgotten = rig.run(FORGET)
    assert rig.run(Undo(last=True)).error.reason == Reason.WRONG_STATE
    rig.run(Resume())
    assert rig.run(Undo(command_id=forgotten.id)).synced and contents(rig) == before


def test_undo_says_that_it_brings_back_no_lock(rig):
    rig.run(LockHost("w1"))
    rig.run(FORGET)
    assert "undo brings back no lock" in " ".join(rig.run(Undo(last=True)).outcome.notes)
