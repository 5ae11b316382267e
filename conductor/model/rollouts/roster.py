"""An index of one rollout's hosts, and the rollout's state and estimate as they follow from it."""

import itertools
import math
from collections import Counter
from collections.abc import Collection, Iterable
from datetime import datetime

from conductor.model.conditions import rollouts as conditions
from conductor.model.conditions.condition import Condition, dated
from conductor.model.records import replace
from conductor.model.rollouts.hosts import IN_FLIGHT, HostStep, RolloutHost
from conductor.model.rollouts.rollout import ENDED, Rollout, RolloutState
from conductor.model.text import counted, listed

_TROUBLED_HOSTS_SHOWN = 50


class Roster:
    """A rollout's hosts by step. It is kept up to date host by host, so a large rollout costs no more."""

    def __init__(self, records: Iterable[RolloutHost] = ()) -> None:
        self.records: dict[int, RolloutHost] = {}
        self._by_step: dict[HostStep, dict[int, RolloutHost]] = {step: {} for step in HostStep}
        self._left_by_group: Counter[str | None] = Counter()
        self._seconds_of_done = 0.0
        for record in records:
            self.put(record)

    def put(self, record: RolloutHost) -> None:
        self.drop(record.host_id)
        self.records[record.host_id] = self._by_step[record.step][record.host_id] = record
        self._add_to_totals(record, 1)

    def drop(self, host_id: int) -> None:
        if record := self.records.pop(host_id, None):
            del self._by_step[record.step][host_id]
            self._add_to_totals(record, -1)

    def at(self, step: HostStep) -> Collection[RolloutHost]:
        return self._by_step[step].values()

    @property
    def in_flight(self) -> list[RolloutHost]:
        return [record for step in IN_FLIGHT for record in self.at(step)]

    @property
    def seconds_per_host(self) -> float | None:
        """The mean time from lock to done, or None if no host is done yet."""
        done = len(self.at(HostStep.DONE))
        return round(self._seconds_of_done / done, 1) if done else None

    def rounds_left(self, at_once: int) -> int:
        """Return how many rounds the unfinished hosts need, if this many of one group go in each."""
        return sum(math.ceil(left / max(1, at_once)) for left in self._left_by_group.values())

    def _add_to_totals(self, record: RolloutHost, sign: int) -> None:
        if record.step is HostStep.PENDING or record.in_flight:
            self._left_by_group[record.group] += sign
        elif record.step is HostStep.DONE and record.started_at and record.ended_at:
            self._seconds_of_done += sign * (record.ended_at - record.started_at).total_seconds()


def summarised(rollout: Rollout, roster: Roster, now: datetime) -> Rollout:
    """Return the rollout with the state, the counts and the estimate that follow from its hosts."""
    in_flight = roster.in_flight
    state, why = _state(rollout, roster)
    troubled = itertools.chain(roster.at(HostStep.FAILED), roster.at(HostStep.PASSED_OVER))
    shown = (*in_flight, *itertools.islice(troubled, _TROUBLED_HOSTS_SHOWN))
    most_in_flight = max(rollout.most_in_flight, len(in_flight))
    seconds = roster.seconds_per_host
    is_past_canaries = len(roster.at(HostStep.DONE)) >= rollout.spec.canary
    has_estimate = seconds is not None and is_past_canaries and state not in ENDED and not rollout.aborted
    if state is not RolloutState.RUNNING or state is not rollout.state:
        waits = dated([why] if why else [], rollout.waits, now)
        rollout = replace(rollout, waits=waits, idle_since=None, stuck=False, opens_at=None)
    return replace(
        rollout,
        state=state,
        counts={step: len(roster.at(step)) for step in HostStep if roster.at(step)},
        shown=tuple(sorted(record.host_id for record in shown)),
        most_in_flight=most_in_flight,
        seconds_per_host=seconds,
        seconds_left=round(roster.rounds_left(most_in_flight) * (seconds or 0), 1) if has_estimate else None,
        ended_at=(rollout.ended_at or now) if state in ENDED else None,
    )


def _state(rollout: Rollout, roster: Roster) -> tuple[RolloutState, Condition | None]:
    """Return the rollout's state, and the reason for it if the rollout is held up."""
    if rollout.aborted:
        return RolloutState.ABORTING if roster.in_flight else RolloutState.ABORTED, rollout.aborted
    is_over = not (roster.in_flight or roster.at(HostStep.PENDING))
    if failed := [record.host for record in roster.at(HostStep.FAILED) if not record.acknowledged]:
        failures = conditions.HOSTS_FAILED(hosts=counted(len(failed), "host"), names=listed(failed))
        if len(failed) >= rollout.spec.max_failures or is_over:
            return RolloutState.STOPPED, failures
        if len(roster.at(HostStep.DONE)) < rollout.spec.canary:
            return RolloutState.STOPPED, conditions.CANARIES_FAILED("", failures)
        if rollout.failures_leave_no_room:
            return RolloutState.STOPPED, conditions.FAILURES_LEAVE_NO_ROOM("", failures)
    if is_over:
        return RolloutState.FINISHED, None
    return RolloutState.PAUSED if rollout.paused else RolloutState.RUNNING, rollout.paused
