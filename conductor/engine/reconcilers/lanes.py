"""Bounding the patches in flight, so that a small change overtakes a fleet-wide one."""

import asyncio

from conductor.engine.world import SMALL_CHANGE, World
from conductor.model.hosts import Host

_EXPRESS_WORKERS = 2  # kept free of a fleet-wide change, as are as many again for drains, tokens and reads


class Lanes:
    def __init__(self, world: World) -> None:
        self.bulk = asyncio.Semaphore(max(1, world.conf.kubernetes.workers - 2 * _EXPRESS_WORKERS))
        self._express = asyncio.Semaphore(_EXPRESS_WORKERS)
        self._world = world
        self._turn, self._repairs_this_turn = 0.0, 0

    def choose(self, host: Host) -> asyncio.Semaphore:
        """Express is for the hosts of a small command, and for the first few repairs that a turn finds."""
        is_repair = host.revision <= host.delivered_revision
        urgent = host.id in self._world.hurried or (is_repair and self._count_repair() <= SMALL_CHANGE)
        return self._express if urgent and self.bulk.locked() else self.bulk

    def _count_repair(self) -> int:
        now = self._world.loop.time()
        self._repairs_this_turn = self._repairs_this_turn + 1 if self._turn == now else 1
        self._turn = now
        return self._repairs_this_turn
