"""One host's run through a rollout, as its steps and actions see it."""

import asyncio
import contextlib
from collections.abc import Callable

from msgspec.structs import replace

from conductor.engine.runtime import dispatch
from conductor.engine.runtime.change import Change
from conductor.engine.runtime.context import Context
from conductor.model import limits
from conductor.model.commands.base import Command
from conductor.model.history.actions import Action
from conductor.model.hosts.host import Host
from conductor.model.kubernetes.nodes import Node
from conductor.model.lifecycle.states import State
from conductor.model.masking import mask
from conductor.model.rollouts.hosts import HostStep, RolloutHost
from conductor.model.rollouts.rollout import Rollout
from conductor.model.text import printable

_REASONS_SHOWN = 3
_LOGGED_STEPS = {
    HostStep.DONE: Action.ROLLOUT_HOST_DONE,
    HostStep.FAILED: Action.ROLLOUT_HOST_FAILED,
    HostStep.SKIPPED: Action.ROLLOUT_HOST_SKIPPED,
    HostStep.PASSED_OVER: Action.ROLLOUT_HOST_PASSED_OVER,
}


class HostFailed(Exception):
    """A step or an action has failed for good. The host stays locked, with this message as the cause."""


class HostRun:
    """The means by which a host's steps and actions read, wait, record and issue commands.

    A step may be cancelled at any await, and run again from its top. What it records between two awaits is
    committed together, and before any request that it sends next.
    """

    def __init__(self, context: Context, name: str, recovered: Callable[[], None]) -> None:
        self.context = context
        self.changed = asyncio.Event()  # This is set when the record, the host or its Node changes.
        self._name = name
        self._recovered = recovered

    @property
    def record(self) -> RolloutHost:
        return self.context.inventory.objects.of(RolloutHost)[self._name]

    @property
    def rollout(self) -> Rollout:
        return self.context.inventory.objects.of(Rollout)[self.record.rollout]

    @property
    def host(self) -> Host:
        return self.context.inventory.hosts[self.record.host_id]

    @property
    def node(self) -> Node | None:
        return self.context.node_of(self.host)

    def put(self, record: RolloutHost) -> None:
        with Change(self.context, self.rollout.actor) as change:
            put_record(change, record)

    def update(self, **fields: object) -> None:
        self.context.inventory.objects.put(replace(self.record, **fields))

    def keep_output(self, output: str) -> None:
        self.update(output=end_of(output))

    async def wait(self, *waiting_for: str, at_most: float | None = None) -> None:
        """Say what the host waits for, and sleep until something changes or some seconds have passed."""
        self._recovered()
        self.update(waiting_for=tuple(filter(None, waiting_for))[:_REASONS_SHOWN])
        self.changed.clear()
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(at_most):
                await self.changed.wait()

    async def issue(self, command: Command) -> None:
        """Apply a command in the rollout's name. A refusal fails the host, unless the caller catches it."""
        await dispatch.issue(self.context, self.rollout.actor, command)

    async def until_drained(self) -> None:
        """Return once the host is locked and drained. Someone may have lifted its cordon since its drain."""
        while why := why_not_drained(self.rollout, self.host):
            if not self.rollout.holds(self.host):
                raise HostFailed(why)
            await self.wait(*self.host.waiting_for or (why,))

    def begin_action(self) -> None:
        """Record that the current action may have an effect from now on, so that it is never repeated."""
        with Change(self.context, self.rollout.actor) as change:
            begin_action(change, self.record)


def why_not_drained(rollout: Rollout, host: Host) -> str | None:
    if not rollout.holds(host):
        return "someone else has unlocked it, or taken over its lock"
    if host.conflict:
        return f"it is in conflict, because {host.conflict}"
    return None if host.state is State.LOCKED else f"it is {host.state}"


def begin_action(change: Change, record: RolloutHost) -> RolloutHost:
    host = change.inventory.hosts[record.host_id]
    node = change.context.node_of(host)
    log(change, Action.ROLLOUT_HOST_ACTION, record, record.action or "")
    return change.put_object(record.beginning_action(node.boot_id if node else "", change.now))


def put_record(change: Change, record: RolloutHost) -> None:
    """Stage a host's record, with a line in the history if the host has just reached an end."""
    before = change.inventory.objects.of(RolloutHost)[record.name]
    change.put_object(record)
    if record.step is not before.step and record.step in _LOGGED_STEPS:
        log(change, _LOGGED_STEPS[record.step], record, record.message)


def log(change: Change, action: Action, about: Rollout | RolloutHost, note: str = "") -> None:
    """Stage a history event whose key is the rollout's name."""
    change.log(action, note=note)
    if isinstance(about, Rollout):
        change.events[-1] = replace(change.events[-1], key=about.name)
    else:
        change.events[-1] = replace(
            change.events[-1], key=about.rollout, host_id=about.host_id, host=about.host
        )


def end_of(output: str) -> str:
    """Return the end of a command's output, with secrets masked and control characters escaped."""
    lines = mask(output)[-limits.KEPT_OUTPUT :].expandtabs().splitlines()
    return "\n".join(map(printable, lines))[-limits.KEPT_OUTPUT :]
