"""Bounding the patches in flight, so that a small change overtakes a fleet-wide one."""

import asyncio

from conductor.engine.world import SMALL_CHANGE, World

_EXPRESS_WORKERS = 2  # kept free of a fleet-wide change, as are as many again for drains, tokens and reads


class Lanes:
    def __init__(self, world: World) -> None:
        self.bulk = asyncio.Semaphore(max(1, world.conf.kubernetes.workers - 2 * _EXPRESS_WORKERS))
        self._express = asyncio.Semaphore(_EXPRESS_WORKERS)
        self._world = world
        self._turn, self._queued_this_turn = 0.0, 0

    def choose(self, host_id: int) -> asyncio.Semaphore:
        """Express is for the hosts of a small command, and for the first few repairs that a turn finds."""
        now = self._world.loop.time()
        self._queued_this_turn = self._queued_this_turn + 1 if self._turn == now else 1
        self._turn = now
        urgent = host_id in self._world.hurried or self._queued_this_turn <= SMALL_CHANGE
        return self._express if urgent and self.bulk.locked() else self.bulk
