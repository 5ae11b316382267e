"""Purges an inventory's cloud resources by their owner tags alone, with no conductor and no database."""

import math
from collections.abc import Callable
from datetime import datetime
from typing import Any, cast

from conductor.clock import Clock, now
from conductor.engine.cloud.convergence import Convergence
from conductor.engine.runtime.context import Context
from conductor.engine.runtime.loop import Loop
from conductor.engine.runtime.operations import Run
from conductor.model.cloud import snapshots, teardown
from conductor.model.cloud.ledger import SweepSpec
from conductor.model.cloud.plans import CloudPlan
from conductor.model.cloud.requests import CloudRequest, Write
from conductor.model.cloud.resources import Snapshot
from conductor.model.conditions.cloud import PENDING
from conductor.model.conditions.condition import Condition
from conductor.model.operations import Operation, Step
from conductor.model.owner_tags import CloudScope
from conductor.model.requests import Request


class PurgeEnvironment:
    """As much of a `Context` as cloud work uses. It sends each request at once, on the caller's thread."""

    def __init__(
        self,
        perform: Callable[[Request[Any]], Any],
        clock: Clock,
        sleep: Callable[[float], None],
        say: Callable[[str], None],
    ) -> None:
        self.perform, self.clock, self.sleep, self.say = perform, clock, sleep, say
        self.loop = Loop(0)

    def now(self) -> datetime:
        return now(self.clock)

    async def send(self, request: Request[Any]) -> Any:
        return self.perform(request)


class OfflinePurge(Run):
    """A sweep whose operation is kept only in memory. It uses up its environment."""

    def __init__(self, environment: PurgeEnvironment, scope: CloudScope, inventory: str, force: bool) -> None:
        super().__init__(cast(Context, environment))
        self.environment, self.scope, self.inventory = environment, scope, inventory
        self.spec = SweepSpec(everything=True, force=force)
        self._operation = Operation.of(environment.now(), "delete")

    def load(self) -> Operation:
        return self._operation

    def store(self, operation: Operation) -> None:
        for each in operation.conditions:
            if not each.needs_person and each not in self._operation.conditions:
                self.environment.say(f"waiting: {each}")
        self._operation = operation

    async def perform(self, step: Step) -> None:
        await _Sweep(self).finish()

    def finish(self, timeout: float | None) -> list[Condition] | None:
        """Run the purge. Return None once nothing is left, or else what blocked it when it gave up.

        Without a timeout, it gives up as soon as everything that is left is blocked.
        """
        loop, clock = self.environment.loop, self.environment.clock
        began, end = clock.monotonic(), math.inf if timeout is None else timeout
        task = loop.create_task(self.take_step())
        try:
            while True:
                loop.now = clock.monotonic() - began
                rest = loop.run_until_idle()
                if task.done():
                    return task.result()
                blocked = [each for each in self._operation.conditions if each.needs_person]
                is_stuck = timeout is None and blocked and not PENDING.find(self._operation.conditions)
                if is_stuck or loop.now >= end:
                    return blocked
                self.environment.sleep(max(0.001, min(rest, end - loop.now)))
        finally:
            loop.abandon()


class _Sweep(Convergence):
    run: OfflinePurge

    def read_request(self) -> CloudRequest[Snapshot]:
        return snapshots.list_request(self.run.scope.system, self.run.scope)

    def plan(self, observed: Snapshot) -> CloudPlan:
        to_delete = teardown.sweep_targets(self.run.spec, observed, self.run.inventory)
        return teardown.plan_sweep(self.run.spec, to_delete, observed)

    def log_write(self, request: Write) -> None:
        self.run.environment.say(f"sent: {request}")
