"""Starting the operation that each host's state calls for, and cancelling any other."""

import asyncio
import functools
from collections.abc import Awaitable, Callable

from msgspec.structs import replace

from conductor.engine.labels.handlers import remove_entries
from conductor.engine.lifecycle import steps
from conductor.engine.lifecycle.operation import Operation, eviction_slots
from conductor.engine.runtime.change import Change
from conductor.engine.runtime.context import Context
from conductor.engine.runtime.jobs import Jobs
from conductor.model.history.actions import Action
from conductor.model.hosts.host import Host
from conductor.model.kubernetes.nodes import Node
from conductor.model.labels import sync
from conductor.model.labels.entries import OUT_OF_SERVICE
from conductor.model.lifecycle import join
from conductor.model.lifecycle.locks import Drain, DrainRecord
from conductor.model.lifecycle.states import BEING_REMOVED, CORDONED, DRAINING_STATES, State, Trigger

Steps = Callable[[Operation], Awaitable[None]]

_STEPS: dict[State, Steps] = {
    State.DRAINING: steps.lock,
    State.BLOCKED: steps.lock,
    State.UNLOCKING: steps.unlock,
    State.REINSTALLING: steps.reinstall,
    State.DELETING: steps.delete,
    State.FORGETTING: steps.forget,
}


class LifecycleReconciler:
    """Runs one job for each host that is being locked, unlocked, reinstalled, deleted or forgotten."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._jobs: Jobs[int] = Jobs(context, context.enqueue)
        self._operations: dict[int, Operation] = {}
        self._evictions = asyncio.Semaphore(eviction_slots(context))
        context.inventory.host_changed.subscribe(self.reconcile)

    def reconcile(self, host_id: int) -> None:
        context = self._context
        host = context.inventory.hosts.get(host_id)
        if host is None:
            self._stop(host_id)
            return
        host = self._apply_transitions(host)
        chosen = self._steps_for(host)
        obstacle = context.writes_blocked or (host.conflict if host.state is not State.FORGETTING else None)
        if chosen is None:
            self._stop(host_id)
            if (host.step or host.waiting_for) and not host.queued:
                context.inventory.update(host_id, step="", waiting_for=())
        elif obstacle:
            self._stop(host_id)
            context.inventory.update(host_id, waiting_for=(obstacle,))
        else:
            self._run(host, chosen)

    def _apply_transitions(self, host: Host) -> Host:
        """Make the changes of state that follow from the cache and the clock alone, and return the host."""
        context = self._context
        node = None if context.cache_unsynced else context.node_of(host)
        if host.state is State.ADDED and node:
            with Change(context) as change:
                return change.move(host, Trigger.NODE_REGISTERED)
        if node and host.state in CORDONED and not host.conflict:
            host = self._drain_again_if_needed(host, node)
        if (
            host.wiped
            and host.control_plane
            and host.state is not State.REINSTALLING
            and not context.cache_unsynced
            and not node
        ):
            # `wiped` is normally cleared when a join token is made, but a control-plane host gets no token.
            # Clear it now, or the host's next Node would be taken for the old one.
            context.inventory.put(host := replace(host, wiped=False))
        if node and host.drain and sync.came_back_on(host, node):
            with Change(context) as change:
                change.log(Action.NOT_POWERED_OFF, host, note="its Node is Ready again")
                host = replace(host, drain=replace(host.drain, powered_off=False))
                host = remove_entries(change, host, [OUT_OF_SERVICE])
        if host.state is State.DRAINING and host.drain:
            if (left := (host.drain.deadline - context.now()).total_seconds()) > 0:
                context.enqueue_after(host.id, left)
                return host
            with Change(context) as change:
                return change.put(
                    change.move(host, Trigger.DEADLINE_PASSED), step=host.step, waiting_for=host.waiting_for
                )
        return host

    def _drain_again_if_needed(self, host: Host, node: Node) -> Host:
        """Start a locked host's drain over if pods may have been scheduled to its Node since."""
        context = self._context
        if not node.cordoned:
            context.inventory.put(host := replace(host, drain_record=host.drain_record.after_uncordon()))
        is_new = node.uid != host.drained_uid
        if host.state is not State.LOCKED or join.is_old_node(host, node) or (node.cordoned and not is_new):
            return host
        why = "its Node is a new one" if is_new else "someone lifted its cordon"
        options = Drain.starting(context.now(), context.conf.lifecycle.drain_deadline)
        with Change(context) as change:
            record = DrainRecord() if is_new else host.drain_record
            return change.move(host, Trigger.LOCK, why, drain=options, drain_record=record)

    def _steps_for(self, host: Host) -> Steps | None:
        if host.state not in BEING_REMOVED | DRAINING_STATES and join.is_old_node(
            host, self._context.node_of(host)
        ):
            return steps.reinstall
        return _STEPS.get(host.state)

    def _run(self, host: Host, chosen: Steps) -> None:
        if host.id not in self._operations:
            recovered = functools.partial(self._jobs.recovered, host.id)
            self._operations[host.id] = Operation(self._context, host.id, self._evictions, recovered)
        operation = self._operations[host.id]
        operation.reconciled.set()
        title = f"the {chosen.__name__} of {host.name}"
        # A list of pods that was taken before the cordon was lifted proves nothing, so the drain starts over.
        node = operation.node if host.state in DRAINING_STATES else None
        # A reinstall goes on after an unlock, but drains in another way, so it starts over too.
        intent = (chosen, host.drain, node and (node.uid, node.cordoned), host.state is State.UNLOCKING)
        self._jobs.run(host.id, title, functools.partial(chosen, operation), intent)
        if failure := self._jobs.failure(host.id):
            self._context.inventory.update(host.id, waiting_for=(str(failure),))

    def _stop(self, host_id: int) -> None:
        self._jobs.cancel(host_id)
        self._operations.pop(host_id, None)
