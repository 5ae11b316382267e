"""The state table."""

import pytest

from conductor.model.errors import Refused
from conductor.model.hosts import states
from conductor.model.hosts.states import CORDONED, TRANSITIONS, State, Trigger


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
        assert {states.after("w1", state, Trigger.UNLOCK) for state in states.DRAINING_STATES} == {
            State.UNLOCKING
        }

    def test_a_host_that_was_only_added_is_not_cordoned(self):
        assert not {State.ADDED, states.after("w1", State.ADDED, Trigger.NODE_REGISTERED)} & CORDONED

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
            states.after("w1", state, trigger)
