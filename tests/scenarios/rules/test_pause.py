"""A paused rule neither gives nor takes anything."""

import pytest
from msgspec.structs import replace

from conductor.model.hosts.commands import AddHost, AdoptHosts
from conductor.model.kubernetes.entries import JOINING, STARTUP_TAINT
from conductor.model.kubernetes.nodes import Taint
from conductor.model.rules.commands import ConfirmRule, DeleteRule, PauseRule, ResumeRule, SetRule
from tests.scenarios.rules.steps import GPU, add_nodes, concerns, file_of, having, label, relabel


def test_a_paused_rule_changes_nothing_until_it_is_resumed(rig):
    add_nodes(rig, 3, gpu="true")
    rig.cluster.add_node("plain")
    rig.run(AdoptHosts(all=True))
    rig.run(GPU)
    rig.run(PauseRule("gpu", "driver upgrade"))
    sent = len(rig.writes)
    for name in ("w00", "w01"):
        relabel(rig, name, gpu=None)
    relabel(rig, "plain", gpu="true")
    rig.cluster.add_node("new", labels={"gpu": "true"})
    rig.restart()
    rig.settle()
    assert len(rig.writes) == sent and rig.database.rows("SELECT 1 FROM hosts WHERE hostname = 'new'") == []
    [concern] = concerns(rig)
    assert "driver upgrade" in concern and "'conductorctl rule resume gpu'" in concern

    assert "4 hosts" in rig.run(ResumeRule("gpu"), dry_run=True).outcome.caution
    assert rig.run(ResumeRule("gpu")).synced
    assert having(rig, "accel") == ["w02", "plain", "new"] and concerns(rig) == []


@pytest.mark.parametrize(("end", "taints"), [(ResumeRule, ["gpu"]), (DeleteRule, [])])
def test_a_node_that_joins_gets_no_pods_without_the_taint_of_a_paused_rule(rig, end, taints):
    rig.run(SetRule("gpu", selector="gpu=true", taints={"gpu:NoSchedule": ""}))
    rig.run(PauseRule("gpu"))
    rig.run(AddHost(hostname="new"))
    joining = Taint(STARTUP_TAINT.key, STARTUP_TAINT.effect, JOINING)
    rig.cluster.add_node("new", labels={"gpu": "true"}, taints=[joining])
    rig.pass_time(5)
    assert rig.cluster.nodes["new"].taints == (joining,)

    rig.run(end("gpu"))

    assert [taint.key for taint in rig.cluster.nodes["new"].taints] == taints


def test_a_resume_that_changes_nothing_does_not_ask(rig):
    add_nodes(rig, 2, gpu="true")
    rig.run(GPU)
    rig.run(PauseRule("gpu"))
    assert rig.run(ResumeRule("gpu")).outcome.caution is None


def test_what_a_paused_rule_has_given_is_still_repaired_and_goes_with_the_rule(rig):
    add_nodes(rig, 1, gpu="true")
    rig.run(GPU)
    rig.run(PauseRule("gpu"))
    relabel(rig, "w00", accel=None)
    assert label(rig, "w00", "accel") == "a100"
    assert "rule resume gpu" in rig.run(ConfirmRule("gpu")).error.detail
    rig.run(DeleteRule("gpu"))
    assert having(rig, "accel") == [] and concerns(rig) == []


def test_setting_a_paused_rule_leaves_it_paused(rig):
    add_nodes(rig, 1, gpu="true")
    rig.run(GPU)
    rig.run(PauseRule("gpu"))
    rig.cluster.add_node("new", labels={"gpu": "true"})
    assert "stays paused" in rig.run(replace(GPU, labels={"accel": "h100"})).outcome.notes[-1]
    rig.run(file_of(replace(GPU, labels={"accel": "b200"})))
    rig.run(SetRule("other", all=True, labels={"site": "ams"}))
    assert (label(rig, "w00", "accel"), having(rig, "site")) == ("a100", ["w00"])
    rig.run(ResumeRule("gpu"))
    assert label(rig, "w00", "accel") == label(rig, "new", "accel") == "b200"


def test_a_paused_rule_lifts_no_start_up_taint(rig):
    rig.run(SetRule("all", all=True, adopt=True, labels={"site": "ams"}))
    rig.run(replace(GPU, lift_startup_taint=True))
    rig.run(PauseRule("gpu"))
    rig.cluster.add_node(
        "new", labels={"gpu": "true"}, taints=[Taint(STARTUP_TAINT.key, STARTUP_TAINT.effect)]
    )
    rig.settle()
    assert rig.cluster.nodes["new"].value(STARTUP_TAINT) == ""
    rig.run(ResumeRule("gpu"))
    assert rig.cluster.nodes["new"].value(STARTUP_TAINT) is None
