"""Timing each change from the inventory to its Node."""

from conductor.engine.runtime import metrics
from conductor.engine.runtime.context import Context
from conductor.engine.runtime.work_queue import Phase
from conductor.model.hosts.host import NodeState


class SyncTimer:
    """Measures, for the sync_seconds metric, how long each change takes to reach its Node."""

    def __init__(self, context: Context) -> None:
        self._context = context
        # By host id: the oldest unsynced revision, and when that was first seen.
        self._running: dict[int, tuple[int, float]] = {}
        context.inventory.host_changed.subscribe(self._reconcile, Phase.REPORT)

    def _reconcile(self, host_id: int) -> None:
        host, now = self._context.inventory.hosts.get(host_id), self._context.loop.time()
        # Time spent waiting for a machine or a person is not measured, since it says nothing of our speed.
        if (
            host is None
            or host.conflict
            or host.node is NodeState.MISSING
            or self._context.inventory.meta.pause
        ):
            self._running.pop(host_id, None)
            return
        if (running := self._running.get(host_id)) and host.delivered_revision >= running[0]:
            metrics.SYNC_SECONDS.observe(now - self._running.pop(host_id)[1])
        if host.delivered_revision < host.revision:
            self._running.setdefault(host_id, (host.revision, now))
