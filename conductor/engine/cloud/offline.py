"""Purges an inventory's cloud resources by their owner tags alone, with no conductor and no database."""

import asyncio
import math
from collections.abc import Callable
from datetime import datetime
from typing import Any, NamedTuple, TypeVar

from conductor.clock import Clock, now
from conductor.engine.cloud.reconciler import CloudReconciler
from conductor.model.cloud import snapshots, teardown
from conductor.model.cloud.failures import WorkStatus
from conductor.model.cloud.ledger import SweepSpec
from conductor.model.cloud.owner_tags import CloudScope
from conductor.model.cloud.plans import Plan
from conductor.model.cloud.requests import CloudRequest
from conductor.model.cloud.resources import Snapshot
from conductor.model.requests import Request

T = TypeVar("T")


class PurgeEnvironment(NamedTuple):
    perform: Callable[[Request[Any]], Any]
    clock: Clock
    sleep: Callable[[float], None]
    say: Callable[[str], None]


class OfflinePurge(CloudReconciler[Snapshot]):
    def __init__(self, environment: PurgeEnvironment, scope: CloudScope, inventory: str, force: bool) -> None:
        super().__init__()
        self._environment = environment
        self._scope = scope
        self._inventory = inventory
        self._spec = SweepSpec(everything=True, force=force)
        self._last_status = WorkStatus()
        self._wait_while_blocked = False
        self._end = math.inf

    def finish(self, timeout: float | None) -> WorkStatus | None:
        """Run the purge. Return None once nothing is left, or else the status at which it gave up.

        Without a timeout, it gives up as soon as everything that is left is blocked.
        """
        self._wait_while_blocked = timeout is not None
        self._end = math.inf if timeout is None else self._environment.clock.monotonic() + timeout
        return None if asyncio.run(self.run()) else self._last_status

    def read_request(self) -> CloudRequest[Snapshot]:
        return snapshots.list_request(self._scope.system, self._scope)

    def plan(self, observed: Snapshot) -> Plan:
        return teardown.plan_sweep(
            self._spec, teardown.sweep_targets(self._spec, observed, self._inventory), observed
        )

    async def send(self, request: CloudRequest[T]) -> T:
        result: T = self._environment.perform(request)
        if request.writes:
            self._environment.say(f"sent: {request}")
        return result

    async def sleep(self, seconds: float) -> None:
        if self.stuck and not self._wait_while_blocked:
            self._end = -math.inf
        self._environment.sleep(max(0, min(seconds, self._end - self._environment.clock.monotonic())))

    def now(self) -> datetime:
        return now(self._environment.clock)

    def report_status(self, status: WorkStatus) -> None:
        for reason in status.waiting_for:
            if reason not in self._last_status.waiting_for:
                self._environment.say(f"waiting: {reason}")
        self._last_status = status

    def still_wanted(self) -> bool:
        return self._environment.clock.monotonic() < self._end
