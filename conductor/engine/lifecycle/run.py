"""What the steps of a lock, unlock, reinstall, delete or forget work with."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from http import HTTPStatus
from typing import TypeVar

from conductor.engine.runtime.change import Change
from conductor.engine.runtime.context import Context
from conductor.engine.runtime.operations import Run
from conductor.model.conditions.condition import Condition
from conductor.model.conditions.lifecycle import MISSING_RIGHT
from conductor.model.history.actions import Action
from conductor.model.hosts import steps
from conductor.model.hosts.host import Host
from conductor.model.hosts.states import Trigger
from conductor.model.operations import Operation, Step
from conductor.model.records import replace
from conductor.model.requests import Failure, Request

T = TypeVar("T")
Steps = Mapping[str, Callable[["HostRun"], Awaitable[None]]]


class HostRun(Run):
    """A run of the operation that is stored on a host."""

    def __init__(
        self, context: Context, host_id: int, step_table: Steps, evictions: asyncio.Semaphore
    ) -> None:
        super().__init__(context, host_id)
        self.evictions = evictions  # Shared by all drains.
        self._owner = host_id
        self._steps = step_table
        self._logged: set[tuple[str, str]] = set()

    def load(self) -> Operation | None:
        host = self.context.inventory.hosts.get(self._owner)
        return host.operation if host else None

    def store(self, operation: Operation) -> None:
        self.update(replace(self.context.inventory.hosts[self._owner], operation=operation))

    async def perform(self, step: Step) -> None:
        await self._steps[step.name](self)

    def show(self, *conditions: Condition) -> None:
        names = {"host": self.host.name, "node": self.host.node_name or ""}
        super().show(*(replace(each, arguments={**names, **each.arguments}) for each in conditions))

    async def go_to(self, step: str) -> None:
        """Return if the operation is at this step, or has no such step. Otherwise, start over from there."""
        names = steps.names(self.operation)
        if step in names and names.index(step) != self.operation.position:
            self.store(self.operation.at(names.index(step), self.context.now()))
            await self.cancelled()

    async def wait_in(self, step: str, *conditions: Condition | None) -> None:
        await self.go_to(step)
        await self.wait(*conditions)

    async def cancelled(self) -> None:
        """Wait for the reconciler to end this run, whose operation has just changed course."""
        await self.context.loop.create_future()

    async def read(self, request: Request[T], right: str) -> T:
        """Send a request on which a safety wait depends, and name the right that a 403 finds missing."""
        try:
            return await self.context.send(request)
        except Failure as failure:
            if failure.status == HTTPStatus.FORBIDDEN:
                raise Failure(MISSING_RIGHT(right, error=failure), failure.status) from None
            raise

    def log(self, action: Action, note: str) -> None:
        """Record an event in the history. It is not recorded again when the step is retried."""
        if (action, note) not in self._logged:
            self._logged.add((action, note))
            with Change(self.context) as change:
                change.log(action, self.host, note=note)

    def advance(self, trigger: Trigger, note: str = "") -> None:
        """Move the host to the state that the trigger leads to."""
        with Change(self.context) as change:
            change.move(self.host, trigger, note)

    def update(self, host: Host) -> None:
        self.context.inventory.put(host)
