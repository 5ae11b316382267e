"""Starting a running rollout's hosts, as the planner chooses them."""

import asyncio
import contextlib
from collections.abc import Callable, Mapping
from datetime import datetime, timedelta

from msgspec.structs import replace

from conductor.engine.lifecycle.locks import count_capacity
from conductor.engine.rollouts.host_run import put_record
from conductor.engine.rollouts.survey import Survey
from conductor.engine.runtime import dispatch
from conductor.engine.runtime.change import Change
from conductor.engine.runtime.context import Context
from conductor.model.errors import ConductorError
from conductor.model.lifecycle.commands import LockHosts
from conductor.model.rollouts import planner
from conductor.model.rollouts.hosts import HostStep, RolloutHost
from conductor.model.rollouts.planner import Observed, Plan
from conductor.model.rollouts.rollout import Rollout
from conductor.model.rollouts.roster import Roster
from conductor.model.rollouts.window import Window
from conductor.model.text import timestamp

# PodDisruptionBudgets are not watched, so a rollout that waits for one asks again at growing intervals.
_MIN_POLL, _MAX_POLL = 0.1, 10.0
_MAX_SLEEP = 30.0
_SURVEY_IS_VALID_FOR, _CHOICE_IS_VALID_FOR = 30.0, 1.0
_HOSTS_PER_SURVEY = 20
_REFUSED_RETRY = timedelta(minutes=1)


class Starter:
    """The job of a running rollout. It keeps nothing that it could not find out again."""

    def __init__(
        self, context: Context, name: str, rosters: Mapping[str, Roster], recovered: Callable[[], None]
    ) -> None:
        self.changed = asyncio.Event()  # This is set when a host changes its step, or a budget its room.
        self._context = context
        self._name = name
        self._rosters = rosters
        self._recovered = recovered
        self._survey = Survey(context, self._rollout.spec)
        self._poll = _MIN_POLL

    @property
    def _rollout(self) -> Rollout:
        return self._context.inventory.objects.of(Rollout)[self._name]

    async def run(self) -> None:
        while True:
            self.changed.clear()
            seconds = await self._start_what_can_start()
            self._recovered()
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(seconds):
                    await self.changed.wait()
                    self._poll = _MIN_POLL

    async def _start_what_can_start(self) -> float:
        """Make one plan and carry it out. Return the longest time to sleep before the next."""
        if seconds := self._wait_for_window():
            return seconds
        if not self._is_worth_planning():
            self._report(Plan())
            return _MAX_SLEEP
        plan = self._plan()
        if plan.unknown or plan.candidates or plan.blocked:
            await self._update_survey(plan)
            plan = self._plan()
        # Pods may have come to the chosen hosts since they were listed, from the drains of earlier ones.
        if unsure := [record for record in plan.start if self._survey.age(record) > _CHOICE_IS_VALID_FOR]:
            await self._survey.list_pods(unsure)
            plan = self._plan()
        if seconds := self._wait_for_window():
            return seconds
        await self._carry_out(plan)
        await self._context.reconciled()  # The roster must see the hosts that have just started.
        self._report(plan)
        if not (plan.blocked or plan.unknown):
            return _MAX_SLEEP
        self._poll = min(self._poll * 1.25, _MAX_POLL)
        return self._poll

    def _wait_for_window(self) -> float | None:
        """If the window is closed, record that, and return how long to sleep."""
        now, window = self._context.now(), self._rollout.spec.window
        if not (opening := Window.parse(window).next_opening(now) if window else None):
            return None
        self._report(Plan(waiting_for=[f"its window opens at {timestamp(opening)}"]), opening)
        return min((opening - now).total_seconds(), _MAX_SLEEP)

    def _is_worth_planning(self) -> bool:
        roster = self._rosters[self._name]
        has_slots = planner.free_slots(self._rollout, roster, self._context.inventory.hosts)
        return bool(roster.at(HostStep.PENDING) and (has_slots or not roster.in_flight))

    def _plan(self) -> Plan:
        context = self._context
        capacity, members = count_capacity(Change(context))
        others = {
            record.host_id: name
            for name, roster in self._rosters.items()
            if name != self._name
            for record in roster.in_flight
        }
        survey = self._survey
        observed = Observed(
            context.inventory.hosts,
            members,
            capacity,
            others,
            survey.pod_budgets,
            survey.demands,
            context.node_of,
        )
        return planner.plan(self._rollout, self._rosters[self._name], observed, context.now())

    async def _update_survey(self, plan: Plan) -> None:
        survey = self._survey
        stale = [
            each for each in (*plan.candidates, *plan.blocked) if survey.age(each) > _SURVEY_IS_VALID_FOR
        ]
        await survey.list_budgets()
        await survey.list_pods(
            dict.fromkeys((*plan.unknown, *plan.start, *sorted(stale, key=survey.age)[-_HOSTS_PER_SURVEY:]))
        )

    async def _carry_out(self, plan: Plan) -> None:
        rollout, to_lock = self._rollout, []
        with Change(self._context, rollout.actor) as change:
            for record, why in plan.pass_over:
                put_record(change, record.ended(HostStep.PASSED_OVER, change.now, why))
            for record in plan.start:
                if rollout.spec.check and not planner.has_passed_check(record, change.now):
                    change.put_object(self._renamed(record).reset(step=HostStep.CHECKING))
                else:
                    to_lock.append(record)
        if to_lock:
            await self._lock(to_lock)

    async def _lock(self, records: list[RolloutHost]) -> None:
        """Lock hosts with one command. If that is refused, find out which host is the cause."""
        context, rollout = self._context, self._rollout
        spec, objects, now = rollout.spec, context.inventory.objects, context.now()
        hosts = context.inventory.hosts
        command = LockHosts(
            hosts=tuple(hosts[record.host_id].uuid for record in records),
            reason=rollout.lock_reason,
            force=spec.force,
            unsafe=spec.unsafe,
            delete_emptydir_data=spec.delete_emptydir_data,
            delete_bare_pods=spec.delete_bare_pods,
        )

        def are_unchanged(_: Change) -> bool:
            """Return whether the plan still holds. The lock may have had to wait for a read."""
            return all(
                objects.of(RolloutHost)[each.name] == each
                and not planner.why_not_ours(hosts.get(each.host_id))
                for each in records
            )

        try:
            if not await dispatch.issue(context, rollout.actor, command, are_unchanged):
                return
        except ConductorError as error:
            if len(records) == 1:
                objects.put(records[0].reset(message=str(error), not_before=now + _REFUSED_RETRY))
                self.changed.set()
                return
            for record in records:
                await self._lock([record])
        else:
            for record in records:
                objects.put(self._renamed(record).next_attempt(now, spec.host_timeout))

    def _renamed(self, record: RolloutHost) -> RolloutHost:
        """Return the record with the names that its host has now, which a runner will be given."""
        host = self._context.inventory.hosts[record.host_id]
        return replace(record, host=host.name, node_name=host.node_name)

    def _report(self, plan: Plan, opens_at: datetime | None = None) -> None:
        waiting_for = tuple(plan.waiting_for)
        rollout = replace(self._rollout, waiting_for=waiting_for, stalled=plan.stalled, opens_at=opens_at)
        if plan.start or plan.pass_over or opens_at or self._rosters[self._name].in_flight:
            rollout = replace(rollout, idle_since=None, stuck=False)
        else:
            rollout = rollout.idle(self._context.now())
        self._context.inventory.objects.put(rollout)
