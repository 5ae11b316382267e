"""The planner that gives each host a Machine."""

import pytest
from msgspec.structs import replace

from conductor.model import machines
from conductor.model.hosts.host import MachineDeletion
from conductor.model.hosts.states import State
from conductor.model.hosts.steps import DELETE, LOCK
from conductor.model.machines import (
    FINALIZER,
    CreateMachine,
    DeleteMachine,
    Machine,
    MachineView,
    PatchMachine,
)
from conductor.model.operations import Operation
from tests.unit.model import samples
from tests.unit.model.samples import META, NOW

HOST = samples.host()
VIEW = MachineView("uuid-1", "w1", "Unlocked", "unknown", "")
MACHINE = Machine("w1", "uid", 1, "ours:second:20", VIEW, ("theirs", FINALIZER))
DELETED = replace(MACHINE, terminating=True)
RELEASE = PatchMachine(replace(DELETED, finalizers=("theirs",)))


def plan(host, machine):
    return machines.plan(host, "w1", machine, META)


def test_one_is_made_once_and_follows_its_host():
    assert plan(HOST, None) == CreateMachine("w1", "ours:second:20", VIEW)
    assert plan(HOST, MACHINE) is None
    assert plan(replace(HOST, revision=7), MACHINE) is None
    assert plan(replace(HOST, state=State.LOCKED), MACHINE).machine.view == replace(VIEW, phase="Locked")


def test_a_finalizer_that_was_stripped_is_put_back():
    assert plan(HOST, replace(MACHINE, finalizers=("theirs",))) == PatchMachine(MACHINE)


def test_one_without_a_host_is_released_and_then_deleted():
    released = replace(MACHINE, finalizers=("theirs",))
    assert plan(None, MACHINE) == PatchMachine(released)
    assert plan(None, released) == DeleteMachine(released)
    assert plan(None, DELETED) == RELEASE
    assert plan(None, RELEASE.machine) is None
    assert plan(None, None) is None


def test_one_that_is_newer_than_the_database_is_not_deleted():
    assert plan(None, replace(MACHINE, stamp="ours:second:21")) is None


@pytest.mark.parametrize("stamp", ["", "theirs:second:1"])
@pytest.mark.parametrize("host", [None, replace(HOST, state=State.LOCKED)])
def test_a_foreign_one_is_left_alone(host, stamp):
    assert plan(host, replace(MACHINE, stamp=stamp)) is None
    assert plan(host, replace(DELETED, stamp=stamp)) is None


@pytest.mark.parametrize(
    "leaving",
    [{"state": State.DELETING}, {"state": State.DRAINING, "operation": Operation.of(NOW, *LOCK, *DELETE)}],
)
def test_the_finalizer_is_held_only_while_its_own_host_is_being_deleted(leaving):
    host = replace(HOST, **leaving)
    assert FINALIZER in plan(host, DELETED).machine.finalizers
    assert FINALIZER not in plan(host, RELEASE.machine).machine.finalizers
    assert plan(replace(host, uuid="namesake"), DELETED) == RELEASE
    assert plan(HOST, DELETED) == RELEASE


def test_our_own_deletion_is_no_request_to_delete_a_restored_host():
    assert not machines.undecided(HOST, RELEASE.machine)


def test_a_deletion_is_decided_once_for_each_uid():
    decided = replace(HOST, machine_deletion=MachineDeletion("uid", "too many are locked"))
    assert machines.undecided(HOST, DELETED)
    assert not machines.undecided(HOST, MACHINE)
    assert not machines.undecided(decided, DELETED)
    assert machines.undecided(decided, replace(DELETED, uid="next"))
    assert not machines.undecided(replace(HOST, uuid="namesake"), DELETED)


@pytest.mark.parametrize(
    ("fields", "name"),
    [
        ({"hostname": "rack-1"}, "rack-1"),
        ({"hostname": "Rack_1"}, "w1"),
        ({"hostname": None, "node_name": None}, None),
        ({"state": State.FORGETTING}, None),
    ],
)
def test_its_name_is_one_that_kubernetes_takes(fields, name):
    assert machines.name_of(replace(HOST, **fields)) == name
