"""Reporting the Nodes that keep the start-up taint for too long."""

import asyncio
from datetime import datetime

from conductor.engine.runtime.context import Context
from conductor.model.kubernetes.entries import STARTUP_TAINT
from conductor.model.rules.rules import UnconfiguredNode


class UnconfiguredNodes:
    """Keeps an `UnconfiguredNode` for each such Node, whether or not it has a host."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._objects = context.inventory.objects
        self._timers: dict[str, asyncio.TimerHandle] = {}
        context.nodes.changed.subscribe(self.reconcile)
        # A Node may have gone while no conductor was watching, in which case no event names it.
        context.inventory.meta_changed.subscribe(self._check_stored)
        self._has_checked_stored = False

    def reconcile(self, name: str) -> None:
        context = self._context
        if context.cache_unsynced:
            return
        node = context.nodes.get(name)
        if node is None or node.value(STARTUP_TAINT) is None:
            self._objects.delete(UnconfiguredNode, name)
            if timer := self._timers.pop(name, None):
                timer.cancel()
        elif name not in self._timers and name not in self._objects.of(UnconfiguredNode):
            grace = context.conf.rules.startup_grace
            self._timers[name] = context.loop.call_later(grace, self._report, name, context.now())

    def _report(self, name: str, since: datetime) -> None:
        del self._timers[name]
        if not self._context.cache_unsynced:
            self._objects.put(UnconfiguredNode(name=name, since=since))

    def _check_stored(self, _: None) -> None:
        if not self._has_checked_stored and not self._context.cache_unsynced:
            self._has_checked_stored = True
            for name in list(self._objects.of(UnconfiguredNode)):
                self.reconcile(name)
