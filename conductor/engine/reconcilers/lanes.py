"""Bounding the patches in flight: a small change overtakes a fleet-wide one, and neither is a flood."""

import asyncio
import contextlib
from collections.abc import AsyncIterator

from conductor.engine.world import SMALL_CHANGE, World
from conductor.model.hosts import Host
from conductor.model.requests import Failure

_EXPRESS_WORKERS = 2  # kept free of a fleet-wide change, as are as many again for drains, tokens and reads
_LONGEST_HALT = 10.0  # seconds, since it may be only one Node that is refused


class Lanes:
    def __init__(self, world: World) -> None:
        self._bulk = asyncio.Semaphore(max(1, world.conf.kubernetes.workers - 2 * _EXPRESS_WORKERS))
        self._express = asyncio.Semaphore(_EXPRESS_WORKERS)
        self._world = world
        self._turn, self._repairs_this_turn = 0.0, 0
        self._halted_until = 0.0

    @contextlib.asynccontextmanager
    async def place(self, host: Host, *, failing: bool) -> AsyncIterator[None]:
        """A Node that has failed may hang next time, and must not take the express lane with it."""
        loop = self._world.loop
        async with self._bulk if failing else self._choose(host):
            if self._halted_until > loop.time():
                await asyncio.sleep(self._halted_until - loop.time())
            try:
                yield
            except Failure as failure:
                # A server that asks for a rest means all of our patches, not only this one.
                halt = min(failure.retry_after, _LONGEST_HALT)
                self._halted_until = max(self._halted_until, loop.time() + halt)
                raise

    def _choose(self, host: Host) -> asyncio.Semaphore:
        """Express is for the hosts of a small command, and for the first few repairs that a turn finds."""
        is_repair = host.revision <= host.delivered_revision
        urgent = host.id in self._world.hurried or (is_repair and self._count_repair() <= SMALL_CHANGE)
        return self._express if urgent and self._bulk.locked() else self._bulk

    def _count_repair(self) -> int:
        now = self._world.loop.time()
        self._repairs_this_turn = self._repairs_this_turn + 1 if self._turn == now else 1
        self._turn = now
        return self._repairs_this_turn
