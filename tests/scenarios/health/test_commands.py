"""Setting a health check, and what it costs."""

from unittest import mock

import pytest
from msgspec.structs import replace

from conductor.engine.health.reconciler import CheckRun
from conductor.model import limits
from conductor.model.errors import Invalid
from conductor.model.health.checks import UnhealthyCondition
from conductor.model.health.commands import DeleteHealthCheck, PauseHealthCheck, ResumeHealthCheck
from conductor.model.hosts.commands import UpdateHost
from conductor.model.labels.commands import AssignLabels
from conductor.model.watch_events import Changed
from tests.simulation.health.site import check


@pytest.mark.parametrize(
    ("remedies", "fields", "why"),
    [
        (["lock"], {"check": "Workers"}, "cannot name a health check"),
        (["lock"], {"selector": " "}, "the selector is empty"),
        (["lock"], {"when": ()}, "the number of conditions must be from 1"),
        (["lock"], {"when": (UnhealthyCondition("Ready", "True", 1),)}, "what a healthy Node reports"),
        (["lock"], {"when": (UnhealthyCondition("A", "True", 1),) * 2}, "A=True is given twice"),
        (["lock"], {"when": (UnhealthyCondition("A\n", "True", 1),)}, "cannot be a condition's type"),
        (["lock"], {"seconds": float("nan")}, "the duration of Ready=Unknown"),
        (["lock"], {"max_unhealthy": "0%"}, "would allow no repair"),
        (["lock"], {"max_unhealthy": "120%"}, "max_unhealthy must be a number of hosts"),
        (["lock"], {"timeout": 0}, "the timeout of lock"),
        ([], {}, "the number of repair steps"),
        (["fence", "reboot"], {}, "fence can only be the last step"),
        (["reboot", "lock"], {}, "lock can only be the first step"),
    ],
)
def test_a_check_that_makes_no_sense_is_refused_with_the_cause(remedies, fields, why):
    with pytest.raises(Invalid, match=why):
        check(*remedies, **fields)


def test_a_dry_run_says_what_the_check_would_cover_and_what_looks_mistyped(site, rig, w1):
    w1.deadlocked = True
    site.run(AssignLabels(host="w2", labels={"a": "b"}))
    site.wait(1)
    when = (UnhealthyCondition("KernelDeadlock", "True", 1), UnhealthyCondition("Redy", "False", 1))
    site.run(check("lock", check="other", selector="a=b"))
    receipt = rig.run(check("lock", "reboot", when=when), dry_run=True)
    assert receipt.outcome.notes == (
        "it covers 5 hosts, and holds off if over 2 are unhealthy",
        "KernelDeadlock=True now on w1",
        "none of their Nodes reports the condition Redy",
    )
    assert [(each.name, each.hosts) for each in site.reads.health.checks().items] == [("other", 1)]


def test_a_check_that_needs_the_power_names_the_hosts_that_have_no_bmc(site, w1):
    site.run(UpdateHost("w2", details={"bm_ip": None}))
    note = "it can only lock the hosts that have no BMC and no instance: w2"
    assert note in site.run(check("lock", "fence")).outcome.notes
    assert note not in site.run(check("lock")).outcome.notes


def test_setting_a_paused_check_again_changes_it_and_leaves_it_paused(site):
    site.run(check("lock"))
    site.run(PauseHealthCheck("workers", "switch upgrade"))
    site.run(check("reboot", selector="pool=none"))
    view = site.view()
    assert (view.state, view.pause.reason, view.repair[0].remedy, view.hosts) == (
        "paused",
        "switch upgrade",
        "reboot",
        0,
    )


@pytest.mark.parametrize("command", [PauseHealthCheck, ResumeHealthCheck, DeleteHealthCheck])
def test_a_check_that_does_not_exist_is_named(rig, command):
    assert rig.run(command("typo")).error.reason == "HealthCheckNotFound"


def test_the_number_of_checks_is_bounded(site, rig):
    with mock.patch.object(limits, "HEALTH_CHECKS", 1):
        site.run(check("lock"))
        site.run(check("reboot"))
        assert rig.run(check("lock", check="second")).error.reason == "LimitReached"


def test_a_heartbeat_or_a_label_gives_a_check_no_work(site, rig, w1):
    site.watch("lock")
    w1.deadlocked = True
    site.until("w1", "unhealthy")
    conductor = rig.conductors[-1]
    with mock.patch.object(CheckRun, "reconcile") as reconcile:
        site.run(AssignLabels(host="w2", labels={"a": "b"}))
        for node in rig.cluster.nodes.values():
            conductor.inbox.append(Changed(replace(node, version=node.version + 1_000)))
        assert rig.turn(conductor).topics is None
    reconcile.assert_not_called()
