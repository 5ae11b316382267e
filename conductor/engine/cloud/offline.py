"""Purges an inventory's cloud resources by their owner tags alone, with no conductor and no database."""

import contextlib
from collections.abc import Callable
from datetime import datetime
from typing import Any, NamedTuple

from conductor.clock import Clock, now
from conductor.engine.cloud.convergence import Convergence
from conductor.model.cloud import snapshots, teardown
from conductor.model.cloud.ledger import SweepSpec
from conductor.model.cloud.plans import CloudPlan
from conductor.model.cloud.requests import CloudRequest, Write
from conductor.model.cloud.resources import Snapshot
from conductor.model.conditions.cloud import PENDING
from conductor.model.conditions.condition import Condition, dated
from conductor.model.operations import Operation
from conductor.model.owner_tags import CloudScope
from conductor.model.records import replace
from conductor.model.requests import Request

_POLL = 2.0


class PurgeEnvironment(NamedTuple):
    """Sends each request at once, and sleeps, on the caller's thread."""

    perform: Callable[[Request[Any]], Any]
    clock: Clock
    sleep: Callable[[float], None]
    say: Callable[[str], None]

    def now(self) -> datetime:
        return now(self.clock)

    async def send(self, request: Request[Any]) -> Any:
        return self.perform(request)


class OfflinePurge:
    """A sweep whose operation is kept only in memory."""

    def __init__(self, environment: PurgeEnvironment, scope: CloudScope, inventory: str, force: bool) -> None:
        self.context, self.scope, self.inventory = environment, scope, inventory
        self.spec = SweepSpec(everything=True, force=force)
        self.operation = Operation.of(environment.now(), "delete")
        self._deadline: float | None = None

    def finish(self, timeout: float | None) -> list[Condition] | None:
        """Run the purge. Return None once nothing is left, or else what blocked it when it gave up.

        Without a timeout, it gives up as soon as everything that is left is blocked.
        """
        self._deadline = None if timeout is None else self.context.clock.monotonic() + timeout
        try:
            # Nothing suspends, so no event loop is needed. `asyncio.run` would hold back the first Ctrl-C.
            with contextlib.suppress(StopIteration):
                _Sweep(self).finish().send(None)
        except TimeoutError:
            return [each for each in self.operation.conditions if each.needs_person]
        return None

    def report(self, *conditions: Condition) -> None:
        conditions = dated(conditions, self.operation.conditions, self.context.now())
        for each in conditions:
            if not each.needs_person and each not in self.operation.conditions:
                self.context.say(f"waiting: {each}")
        self.operation = replace(self.operation, conditions=conditions)

    async def poll(self, *conditions: Condition, at_least: float, at_most: float) -> None:
        seconds = max(at_least, min(_POLL, at_most))
        if self._deadline is not None:
            seconds = min(seconds, self._deadline - self.context.clock.monotonic())
        elif any(each.needs_person for each in conditions) and not PENDING.find(conditions):
            raise TimeoutError
        if seconds <= 0:
            raise TimeoutError
        self.context.sleep(max(0.001, seconds))


class _Sweep(Convergence):
    run: OfflinePurge

    def read_request(self) -> CloudRequest[Snapshot]:
        return snapshots.list_request(self.run.scope.system, self.run.scope)

    def plan(self, observed: Snapshot) -> CloudPlan:
        to_delete = teardown.sweep_targets(self.run.spec, observed, self.run.inventory)
        return teardown.plan_sweep(self.run.spec, to_delete, observed)

    def log_write(self, request: Write) -> None:
        self.run.context.say(f"sent: {request}")
