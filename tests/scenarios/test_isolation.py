"""An exception for one key of any work queue stops nothing else, and shows until it has ended."""

from unittest import mock

import pytest

from conductor.engine.lifecycle.queue import BudgetReconciler
from conductor.engine.rollouts import reconciler as rollouts
from conductor.model.hosts.commands import AdoptHosts
from conductor.model.labels.commands import AssignLabels
from conductor.model.lifecycle.commands import LockHost
from conductor.model.rollouts.commands import StartRollout
from conductor.store.reads import Reads


@pytest.fixture(autouse=True)
def hosts(rig):
    for name in ("w1", "w2"):
        rig.cluster.add_node(name)
    rig.run(AdoptHosts(all=True))


def failing(rig):
    return {key.name: key.condition.reason for key in Reads(rig.database).status().failing}


def test_one_bad_rollout_stops_no_label_even_after_a_restart(rig):
    with mock.patch.object(rollouts, "summarised", side_effect=ZeroDivisionError):
        rig.run(StartRollout("kernel", hosts=("w1",), labels={"kernel": "new"}))
        rig.restart()

        assert rig.run(AssignLabels(host="w2", labels={"a": "1"})).synced
        assert failing(rig) == {"rollout kernel": "InternalError"}

    rig.pass_time(30)
    assert (failing(rig), rig.cluster.nodes["w1"].labels) == ({}, {"kernel": "new"})


def test_nothing_is_cordoned_while_the_budgets_cannot_be_checked(rig):
    with mock.patch.object(BudgetReconciler, "_publish", side_effect=ZeroDivisionError):
        rig.run(LockHost("w1"))

        assert rig.run(AssignLabels(host="w2", labels={"a": "1"})).synced
        assert (failing(rig), rig.cluster.nodes["w1"].cordoned) == ({"budgets": "InternalError"}, False)

    rig.pass_time(60)
    assert (failing(rig), rig.host("w1").state) == ({}, "locked")
