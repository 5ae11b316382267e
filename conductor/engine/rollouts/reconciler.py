"""Running one job for each running rollout, and one for each host in flight."""

import asyncio
import functools
import operator
from collections import defaultdict
from collections.abc import Iterable, Mapping
from datetime import datetime

from conductor.engine.rollouts import steps
from conductor.engine.rollouts.run import RolloutRun, log
from conductor.engine.rollouts.starter import Starter
from conductor.engine.runtime.change import Change
from conductor.engine.runtime.context import Context
from conductor.engine.runtime.operations import Operations
from conductor.engine.runtime.work_queue import WorkQueue
from conductor.model.conditions.condition import dated
from conductor.model.conditions.lifecycle import WRITES_BLOCKED
from conductor.model.history.actions import Action
from conductor.model.hosts.host import Host
from conductor.model.hosts.states import State
from conductor.model.records import replace
from conductor.model.rollouts import interruptions
from conductor.model.rollouts.hosts import HostStep, RolloutHost, record_name
from conductor.model.rollouts.rollout import Rollout, RolloutState
from conductor.model.rollouts.roster import Roster, summarised

_LOGGED_STATES = {
    RolloutState.STOPPED: Action.ROLLOUT_STOPPED,
    RolloutState.FINISHED: Action.ROLLOUT_END,
    RolloutState.ABORTED: Action.ROLLOUT_END,
}
_affects_plan = operator.attrgetter("step", "acknowledged", "not_before")


class RolloutReconciler:
    """Keeps each rollout's summary up to date, and starts and cancels the jobs that do its work."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._objects = objects = context.inventory.objects
        self._rosters: dict[str, Roster] = defaultdict(Roster)
        self._starters: dict[str, Starter] = {}
        self._alarms: dict[str, asyncio.TimerHandle] = {}
        self._last_states: dict[str, object] = {}  # Of each rollout, the fields that can interrupt a host.
        self._rollout_jobs = Operations[str](context, functools.partial(objects.enqueue, Rollout))
        self._host_jobs = Operations[str](context, functools.partial(objects.enqueue, RolloutHost))
        self._working_since: datetime | None = None  # None while writes are blocked.
        objects.subscribe(RolloutHost, self._reconcile_record)
        objects.subscribe(Rollout, self._reconcile_rollout)
        self._steering = Steering(context, self._rosters)
        context.inventory.host_changed.subscribe(self._reconcile_host)
        context.availability_changed.subscribe(self._reconcile_availability)

    def _reconcile_host(self, host_id: int) -> None:
        for name, roster in self._rosters.items():
            if (record := roster.records.get(host_id)) and record.in_flight:
                self._objects.enqueue(RolloutHost, record_name(name, host_id))

    def _reconcile_availability(self, _: None) -> None:
        """React to a change in the budgets' room, or in whether writes are blocked."""
        if bool(self._context.writes_blocked) == bool(self._working_since):
            self._working_since = None if self._context.writes_blocked else self._context.now()
            for name in self._objects.of(Rollout):
                self._objects.enqueue(Rollout, name)
                self._enqueue_in_flight(name)
        self._wake_starters()

    def _reconcile_record(self, name: str) -> None:
        rollout_name, _, host_id = name.partition("/")
        roster, record = self._rosters[rollout_name], self._objects.of(RolloutHost).get(name)
        before = roster.records.get(int(host_id))
        if record:
            roster.put(record)
        else:
            roster.drop(int(host_id))
        if not (before and record) or _affects_plan(before) != _affects_plan(record):
            self._objects.enqueue(Rollout, rollout_name)
            self._steering.reconcile_host(int(host_id))
            self._wake_starters()
        if alarm := self._alarms.pop(name, None):
            alarm.cancel()
        if record and record.in_flight and self._working_since and not self._context.writes_blocked:
            self._run_step(record, self._working_since)
        else:
            self._host_jobs.cancel(name)

    def _run_step(self, record: RolloutHost, working_since: datetime) -> None:
        context, name, now = self._context, record.name, self._context.now()
        run = RolloutRun(context, record, steps.STEPS)
        host = context.inventory.hosts.get(record.host_id)
        title = f"{record.host} in {run.rollout.lock_reason}"
        instead = interruptions.interruption(run.rollout, record, host, now, working_since)
        node = context.node_of(host) if host else None
        if instead := instead or interruptions.scope_interruption(run.rollout, record, host, node, now):
            self._host_jobs.run(name, title, functools.partial(steps.interrupt, run, instead), instead)
            return
        self._host_jobs.resume(name, title, run)
        if due := min(filter(None, interruptions.limits(run.rollout, record, working_since)), default=None):
            seconds = max((due - now).total_seconds(), 0.001)
            self._alarms[name] = context.loop.call_later(seconds, self._objects.enqueue, RolloutHost, name)

    def _reconcile_rollout(self, name: str) -> None:
        context, before = self._context, self._objects.of(Rollout).get(name)
        if before is None:
            self._stop_starter(name)
            self._rosters.pop(name, None)
            self._last_states.pop(name, None)
            return
        rollout = summarised(before, self._rosters[name], context.now())
        if rollout.state is not RolloutState.RUNNING:
            self._stop_starter(name)
        elif why := context.writes_blocked:
            self._stop_starter(name)
            waits = dated([WRITES_BLOCKED(why=why)], rollout.waits, context.now())
            rollout = replace(rollout, waits=waits, idle_since=None, stuck=False)
        elif self._rollout_jobs.failure(name):
            rollout = rollout.idle(context.now())
        self._objects.put(rollout)
        if rollout.state is RolloutState.RUNNING and not context.writes_blocked:
            if name not in self._starters:
                self._starters[name] = Starter(context, name, self._rosters)
            self._rollout_jobs.resume(name, f"rollout {name}", self._starters[name])
        if rollout.state is not before.state and rollout.state in _LOGGED_STATES:
            counts = ", ".join(f"{count:,} {step}" for step, count in rollout.counts.items())
            note = "; ".join((*map(str, rollout.waits), counts))
            with Change(context, rollout.actor) as change:
                log(change, _LOGGED_STATES[rollout.state], rollout, note)
        # The counts change with every step of every host, which must not reconcile all the others.
        if self._last_states.get(name) != (state := (rollout.state, rollout.aborted, rollout.opens_at)):
            self._last_states[name] = state
            self._enqueue_in_flight(name)

    def _stop_starter(self, name: str) -> None:
        self._starters.pop(name, None)
        self._rollout_jobs.cancel(name)

    def _wake_starters(self) -> None:
        for starter in self._starters.values():
            starter.changed.set()

    def _enqueue_in_flight(self, name: str) -> None:
        for record in self._rosters[name].in_flight:
            self._objects.enqueue(RolloutHost, record.name)


class Steering:
    """Steers evicted pods towards finished hosts, by a PreferNoSchedule taint on those that are pending.

    It keeps each host's `rollout_pending` up to date.
    """

    def __init__(self, context: Context, rosters: Mapping[str, Roster]) -> None:
        self._context = context
        self._rosters = rosters
        self._steering: set[str] = set()  # The names of the rollouts that steer now.
        self._hosts: set[int] = set()
        # The queue comes last, so that the hosts of a turn are changed together, from complete rosters.
        self._due = context.add_queue(WorkQueue[None]("steering of pods"))
        self._due.subscribe(self._reconcile)
        context.inventory.objects.subscribe(Rollout, self._reconcile_rollout)
        context.inventory.host_changed.subscribe(self.reconcile_host)

    def reconcile_host(self, host_id: int) -> None:
        host = self._context.inventory.hosts.get(host_id)
        if host and (self._steering or host.rollout_pending):
            self._enqueue([host_id])

    def _reconcile_rollout(self, name: str) -> None:
        rollout = self._context.inventory.objects.of(Rollout).get(name)
        if bool(rollout and rollout.steers) != (name in self._steering):
            self._steering ^= {name}
            self._enqueue(self._context.inventory.hosts)

    def _enqueue(self, host_ids: Iterable[int]) -> None:
        self._hosts.update(host_ids)
        self._due.add(None)

    def _reconcile(self, _: None) -> None:
        context = self._context
        host_ids, self._hosts = sorted(self._hosts), set()
        if context.writes_blocked:
            return  # Every host is reconciled again when that ends.
        hosts = filter(None, map(context.inventory.hosts.get, host_ids))
        if changed := [
            each for each in hosts if not each.conflict and each.rollout_pending != self._wants(each)
        ]:
            with Change(context) as change:
                for host in changed:
                    change.restamp(replace(host, rollout_pending=not host.rollout_pending))

    def _wants(self, host: Host) -> bool:
        return host.state is State.UNLOCKED and any(self._is_pending(name, host) for name in self._steering)

    def _is_pending(self, name: str, host: Host) -> bool:
        record = self._rosters[name].records.get(host.id)
        if record is None or record.step not in (HostStep.PENDING, HostStep.CHECKING):
            return False
        rollout = self._context.inventory.objects.of(Rollout)[name]
        return not rollout.why_out_of_scope(host, self._context.node_of(host))
