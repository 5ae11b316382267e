"""The state table, and the guard on locks."""

import pytest

from conductor.model import availability, lifecycle
from conductor.model.errors import Refused
from conductor.model.hosts import NodeState
from conductor.model.lifecycle import CORDONED, TRANSITIONS, State, Trigger
from tests.unit.model import samples


def reachable(start):
    found, frontier = set(), {start}
    while frontier:
        found |= frontier
        frontier = {after for state in frontier for after in TRANSITIONS.get(state, {}).values()} - found
    return found


class TestTable:
    def test_every_state_can_be_reached_and_left(self):
        assert reachable(State.ADDED) == set(State)
        assert all(State.GONE in reachable(state) for state in State)

    def test_every_trigger_is_used(self):
        assert {trigger for row in TRANSITIONS.values() for trigger in row} == set(Trigger)

    def test_a_node_is_deleted_only_after_a_finished_drain(self):
        destructive = {State.REINSTALLING, State.DELETING}
        sources = {state for state, row in TRANSITIONS.items() if destructive & set(row.values())}
        assert sources - destructive == {State.LOCKED}

    def test_a_drain_can_always_be_cancelled(self):
        assert {lifecycle.after("w1", state, Trigger.UNLOCK) for state in lifecycle.DRAINS} == {
            State.UNLOCKING
        }

    def test_a_host_that_was_only_added_is_not_cordoned(self):
        assert not {State.ADDED, lifecycle.after("w1", State.ADDED, Trigger.NODE_REGISTERED)} & CORDONED

    @pytest.mark.parametrize(
        ("state", "trigger", "message"),
        [
            (State.UNLOCKED, Trigger.DELETE, "cannot delete w1: it is unlocked; lock it first"),
            (State.DRAINING, Trigger.REINSTALL, "cannot reinstall w1: it is draining; wait for the drain"),
            (State.DELETING, Trigger.UNLOCK, "cannot unlock w1: it is deleting; wait until it is gone"),
        ],
    )
    def test_a_refusal_names_the_state_and_the_way_forward(self, state, trigger, message):
        with pytest.raises(Refused, match=message):
            lifecycle.after("w1", state, trigger)


def member(number, **fields):
    return samples.host(number, **{"node": NodeState.READY, "node_uid": f"uid-{number}"} | fields)


def refusal(host, others, limit):
    try:
        return availability.check_lock(host, [host, *others], limit)
    except Refused as error:
        return str(error)


class TestGuard:
    @pytest.mark.parametrize(
        ("limit", "hosts", "allowed"),
        [("10%", 3, 1), ("10%", 29, 2), ("100%", 7, 7), ("0", 9, 1), ("4", 2, 4)],
    )
    def test_the_allowance_rounds_down_but_not_below_one(self, limit, hosts, allowed):
        assert availability.allowance(limit, hosts) == allowed

    @pytest.mark.parametrize(
        "out",
        [
            {"state": State.LOCKED},
            {"state": State.UNLOCKING},
            {"node": NodeState.NOT_READY},
            {"node": NodeState.MISSING},
        ],
    )
    def test_a_host_that_is_not_serving_uses_up_the_allowance(self, out):
        others = [member(2, **out), member(3)]
        assert "2 hosts locked or NotReady (w1, w2)" in refusal(member(1), others, "1")
        assert refusal(member(1), others, "2") is None

    def test_hosts_that_never_joined_do_not_count(self):
        waiting = [samples.host(number, state=State.ADDED) for number in range(3, 30)]
        assert refusal(member(1), waiting, "10%") is None
        assert "allows 1" in refusal(member(1), [member(2, state=State.LOCKED), *waiting], "10%")
        assert refusal(waiting[0], [member(2, state=State.LOCKED)], "1") is None

    def test_a_host_that_is_being_forgotten_counts_as_gone_already(self):
        assert refusal(member(1), [member(2, state=State.FORGETTING)], "1") is None

    def test_a_lock_that_takes_nothing_more_away_is_allowed(self):
        assert refusal(member(1, node=NodeState.NOT_READY), [member(2)], "1") is None
        assert refusal(member(1, state=State.BLOCKED), [member(2, state=State.LOCKED)], "1") is None

    @pytest.mark.parametrize(
        ("serving", "locked", "allowed"),
        [(1, 0, False), (2, 0, False), (3, 0, True), (2, 1, False), (4, 1, True)],
    )
    def test_the_control_plane_keeps_its_majority(self, serving, locked, allowed):
        states = [State.UNLOCKED] * serving + [State.LOCKED] * locked
        first, *others = (member(n, state=state, node_control_plane=True) for n, state in enumerate(states))
        message = refusal(first, others, "100%")
        assert message is None if allowed else "no majority" in message
