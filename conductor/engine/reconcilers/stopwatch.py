"""Timing each change from the inventory to its Node."""

from conductor.engine import metrics
from conductor.engine.world import World
from conductor.model.hosts import NodeState


class Stopwatch:
    def __init__(self, world: World) -> None:
        self._world = world
        self._running: dict[int, tuple[int, float]] = {}  # each host's oldest unsynced revision and its time
        world.inventory.host_changed.subscribe(self._review)

    def _review(self, host_id: int) -> None:
        host, now = self._world.inventory.hosts.get(host_id), self._world.loop.time()
        # These wait for a machine or a person, which says nothing of our speed.
        if (
            host is None
            or host.conflict
            or host.node is NodeState.MISSING
            or self._world.inventory.header.pause
        ):
            self._running.pop(host_id, None)
            return
        if (running := self._running.get(host_id)) and host.delivered_revision >= running[0]:
            metrics.SYNC_SECONDS.observe(now - self._running.pop(host_id)[1])
        if host.delivered_revision < host.revision:
            self._running.setdefault(host_id, (host.revision, now))
