"""Nodes that come and go under a rule: their start-up taint, and the hosts that they leave behind."""

import pytest

from conductor.model.hosts.commands import AddHost, AdoptHosts, ForgetHosts, UpdateHost
from conductor.model.kubernetes.entries import STARTUP_TAINT
from conductor.model.kubernetes.nodes import Taint
from conductor.model.labels.commands import AssignLabels, AssignTaints
from conductor.model.lifecycle.commands import DeleteHost, LockHost, PrepareJoin, UnlockHost
from conductor.model.lifecycle.drain import ListPods
from conductor.model.rules.commands import DeleteRule, SetRule
from conductor.model.status.commands import Pause, Resume
from conductor.store.reads import Reads
from tests.scenarios.rules.steps import GPU, concerns

UNCONFIGURED, THEIRS = Taint(STARTUP_TAINT.key, "NoSchedule"), Taint("cilium", "NoExecute")
LIFTING = SetRule("gpu", selector="gpu", adopt=True, labels={"accel": "a100"}, lift_startup_taint=True)


def register(rig, name="w1", taints=(), **labels):
    rig.cluster.add_node(name, labels=labels, taints=taints)
    rig.settle()


def taints(rig, name="w1"):
    return rig.cluster.nodes[name].taints


# Forgetting


def test_a_fleet_that_turns_over_leaves_nothing_behind(rig):
    rig.run(GPU)
    for number in range(30):
        register(rig, f"w{number}", gpu="true", taints=[UNCONFIGURED])
        rig.pass_time(200)
        rig.cluster.delete_node(f"w{number}")
        rig.settle()
        assert concerns(rig) == [] and not Reads(rig.database).availability().out
    rig.restart()
    rig.pass_time(601)
    assert rig.database.rows("SELECT count(*) FROM hosts UNION ALL SELECT count(*) FROM entries") == [
        (0,),
        (0,),
    ]
    stored = rig.database.rows("SELECT kind, name FROM objects ORDER BY kind")
    assert stored == [("availability", "latest"), ("rule", "gpu")]


def test_a_host_is_kept_if_its_node_comes_back_in_time(rig):
    rig.run(GPU)
    register(rig, gpu="true")
    uuid = rig.host("w1").uuid
    rig.cluster.delete_node("w1")
    rig.pass_time(590)
    register(rig, gpu="true")
    rig.pass_time(2_000)
    assert rig.host("w1").uuid == uuid and rig.host("w1").rules.forget_at is None


@pytest.mark.parametrize("while_missing", [False, True])
@pytest.mark.parametrize(
    "command",
    [
        AssignLabels(host="w1", labels={"rack": "r1"}),
        UpdateHost("w1", details={"serial": "1"}),
        LockHost("w1"),
        PrepareJoin("w1"),
    ],
    ids=lambda command: command.name(),
)
def test_a_host_that_someone_has_changed_or_locked_is_kept(rig, command, while_missing):
    rig.run(GPU)
    register(rig, gpu="true")
    if not while_missing:
        rig.run(command)
    rig.cluster.delete_node("w1")
    rig.pass_time(300)
    if while_missing:
        rig.run(command)
    rig.pass_time(2_000)
    assert rig.host("w1").rules.forget_at is None


def test_a_lock_that_has_ended_and_a_deleted_rule_do_not_keep_a_host(rig):
    rig.run(GPU)
    register(rig, gpu="true")
    for command in (LockHost("w1"), UnlockHost("w1"), DeleteRule("gpu")):
        rig.run(command)
    rig.pass_time(60)
    rig.cluster.delete_node("w1")
    rig.pass_time(601)
    assert rig.host("w1") is None


def test_a_host_that_a_person_adopted_or_that_runs_the_control_plane_is_kept(rig):
    register(rig, "w1", gpu="true")
    rig.run(AdoptHosts(all=True))
    rig.run(GPU)
    register(rig, "cp", gpu="true", **{"node-role.kubernetes.io/control-plane": ""})
    for name in ("w1", "cp"):
        rig.cluster.delete_node(name)
    rig.pass_time(2_000)
    assert rig.host("w1") and rig.host("cp")


def test_no_host_is_forgotten_during_a_pause(rig):
    rig.run(GPU)
    register(rig, gpu="true")
    rig.run(Pause())
    rig.cluster.delete_node("w1")
    rig.pass_time(2_000)
    assert rig.host("w1")
    rig.run(Resume())
    assert rig.host("w1") is None


def test_forgetting_a_host_by_hand_warns_that_the_rule_adopts_it_again(rig):
    rig.run(GPU)
    register(rig, gpu="true")
    first = rig.host("w1").uuid
    assert "rule gpu will adopt" in rig.run(ForgetHosts(hosts=("w1",))).outcome.notes[0]
    assert rig.host("w1").uuid != first and rig.host("w1").sync == "synced"


# The start-up taint


def test_the_taint_goes_in_the_patch_that_brings_the_rules_entries(rig):
    rig.run(LIFTING)
    rig.run(SetRule("base", all=True, adopt=True, labels={"site": "ams"}))
    register(rig, taints=[UNCONFIGURED, THEIRS])
    assert taints(rig) == (UNCONFIGURED, THEIRS)

    rig.cluster.edit_node("w1", labels={"gpu": "true"})
    rig.settle()
    assert (rig.writes[-1].labels, rig.writes[-1].taints) == ({"accel": "a100"}, (THEIRS,))


def test_the_taint_goes_in_the_patch_that_brings_a_hosts_own_entries(rig):
    rig.run(AddHost(hostname="w1"))
    rig.run(AssignLabels(host="w1", labels={"rack": "r1"}))
    for _ in range(2):
        register(rig, taints=[UNCONFIGURED])
        rig.cluster.delete_node("w1")
    assert [(patch.labels, patch.taints) for patch in rig.writes] == [({"rack": "r1"}, ())] * 2


def test_a_new_node_is_not_lifted_for_what_the_old_one_matched(rig):
    rig.run(LIFTING)
    register(rig, gpu="true")
    rig.cluster.delete_node("w1")
    register(rig, taints=[UNCONFIGURED])
    assert taints(rig) == (UNCONFIGURED,)


def test_a_host_that_is_being_deleted_does_not_lift_the_taint_of_a_new_node(rig):
    rig.run(LIFTING)
    register(rig, gpu="true")
    rig.run(LockHost("w1"))
    with rig.holding(ListPods):
        rig.run(DeleteHost("w1"))
        rig.cluster.delete_node("w1")
        register(rig, taints=[UNCONFIGURED])
    assert rig.host("w1") is None and taints(rig) == (UNCONFIGURED,)


@pytest.mark.parametrize("rule_first", [False, True])
def test_a_rule_without_entries_can_lift_the_taint(rig, rule_first):
    rule = SetRule("lift", all=True, adopt=True, lift_startup_taint=True)
    if rule_first:
        rig.run(rule)
    register(rig, taints=[UNCONFIGURED])
    if not rule_first:
        assert rig.run(rule).synced
    assert taints(rig) == ()


def test_the_taint_stays_while_the_rules_entries_cannot_come(rig):
    rig.run(LIFTING)
    register(rig, "conflict", taints=[UNCONFIGURED], gpu="true", accel="theirs")
    rig.cluster.refused_label = "accel"
    register(rig, "refused", taints=[UNCONFIGURED], gpu="true")
    rig.pass_time(5)
    assert taints(rig, "conflict") == taints(rig, "refused") == (UNCONFIGURED,)


def test_a_host_that_manages_the_taint_keeps_it(rig):
    register(rig)
    rig.run(AdoptHosts(all=True))
    assert rig.run(AssignTaints(host="w1", taints={STARTUP_TAINT.name: ""})).synced
    assert taints(rig) == (UNCONFIGURED,)


def test_a_controller_that_keeps_putting_the_taint_back_is_not_fought_at_full_speed(rig):
    rig.run(LIFTING)
    register(rig, gpu="true")
    for _ in range(30):
        rig.cluster.edit_node("w1", taints=(UNCONFIGURED,))
        rig.settle()
    assert len(rig.writes) < 10 and "another controller" in rig.host("w1").reason


def test_a_node_that_stays_tainted_shows_in_status_until_it_is_lifted_or_gone(rig):
    for name in ("w1", "w2"):
        register(rig, name, taints=[UNCONFIGURED])
    assert concerns(rig) == []
    rig.pass_time(121)
    assert "Nodes w1, w2: still tainted kube-conductor.dev/unconfigured:NoSchedule" in concerns(rig)[0]

    rig.crash(rig.conductors[-1])
    rig.cluster.delete_node("w2")
    rig.settle()
    assert "Node w1: still tainted" in concerns(rig)[0]

    rig.run(SetRule("lift", all=True, adopt=True, lift_startup_taint=True))
    assert concerns(rig) == []


def test_a_managed_taint_cannot_be_for_start_up_only(rig):
    rig.run(GPU)
    register(rig, gpu="true")
    error = rig.run(PrepareJoin("w1", startup_taints={"gpu:NoSchedule": ""})).error
    assert "would be put back" in error.detail and "rule gpu" in error.detail
