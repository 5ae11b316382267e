"""A Node's changes of readiness in its host's history, and when the stored state counts as old."""

from datetime import timedelta

import pytest

from conductor.model.history.views import ListHistory
from conductor.model.hosts.commands import AdoptHosts
from conductor.model.watch_events import ClusterLost
from conductor.store.reads import Reads


@pytest.fixture
def rig(rig):
    rig.cluster.add_node("w1")
    rig.run(AdoptHosts(all=True))
    return rig


def events(rig):
    """Return the host's events since its adoption, oldest first."""
    return Reads(rig.database).history(ListHistory(host="w1")).items[-2::-1]


def flap(rig, times, seconds):
    for _ in range(times):
        rig.cluster.edit_node("w1", ready=not rig.cluster.nodes["w1"].ready)
        rig.pass_time(seconds)


def test_both_changes_are_recorded_with_their_times(rig):
    start = rig.now()
    flap(rig, 2, 45)
    assert [(event.action, event.at - start) for event in events(rig)] == [
        ("became NotReady", timedelta(0)),
        ("became Ready", timedelta(seconds=45)),
    ]


def test_a_flapping_node_is_summed_up_once_it_is_steady(rig):
    flap(rig, 101, 5)
    assert [event.action for event in events(rig)[5:]] == ["became Ready", "Node flapping"]
    rig.pass_time(600)
    assert events(rig)[-1].describe() == "w1: Node steady: it is NotReady, after 95 changes of readiness"
    rig.pass_time(3_000)
    flap(rig, 1, 1)
    assert [event.action for event in events(rig)[7:]] == ["Node steady", "became Ready"]


def test_a_change_while_no_conductor_ran_is_recorded_once_with_the_nodes_own_time(rig):
    rig.crash(rig.conductors[-1])
    rig.cluster.edit_node("w1", ready=False, not_ready_since=(failed_at := rig.now()))
    rig.clock.seconds += 300
    rig.settle()
    rig.restart()
    assert [event.describe() for event in events(rig)] == [
        f"w1: became NotReady: since {failed_at:%Y-%m-%dT%H:%M:%SZ}"
    ]


def test_the_stored_state_is_old_from_when_the_nodes_were_last_watched_until_they_are_again(rig):
    reads = Reads(rig.database)
    rig.pass_time(60)
    assert reads.staleness() is None

    lost_at = rig.now()
    rig.conductors[-1].inbox.append(ClusterLost("connection refused"))
    rig.pass_time(60)
    first = reads.staleness()
    assert str(first) == "the cluster cannot be reached: connection refused"
    assert timedelta(0) <= lost_at - first.since <= timedelta(seconds=2)

    rig.crash(rig.conductors[-1])
    rig.clock.seconds += 60
    assert (str(reads.staleness()), reads.staleness().since) == ("no conductor is active", first.since)

    rig.settle()
    assert reads.staleness() is None


def test_a_new_conductor_is_not_trusted_before_it_has_listed_the_nodes(rig):
    rig.crash(rig.conductors[-1])
    rig.start()
    assert str(Reads(rig.database).staleness()) == "the conductor has not yet listed the Nodes"
    rig.pass_time(2)
    assert Reads(rig.database).staleness() is None
