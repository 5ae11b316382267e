"""A pursuit on the conductor's thread."""

import asyncio
import contextlib
from datetime import datetime
from typing import TypeVar

from conductor.engine.change import Change
from conductor.engine.cloud.pursuit import Pursuit, Seen
from conductor.engine.world import World
from conductor.model.cloud.requests import CloudRequest
from conductor.model.hosts import Host

T = TypeVar("T")


class ConductedPursuit(Pursuit[Seen]):
    def __init__(self, world: World, stirred: asyncio.Event) -> None:
        """`stirred` is set whenever the answer of `still_wanted` may have changed."""
        super().__init__()
        self.world = world
        self._stirred = stirred
        self._logged: set[CloudRequest[object]] = set()

    async def send_for(self, owner: str | Host, request: CloudRequest[T]) -> T:
        result = await self.world.send(request)
        # Once, or a deletion that keeps failing would fill the history.
        if request.writes and request not in self._logged:
            self._logged.add(request)
            with Change(self.world) as change:
                if isinstance(owner, Host):
                    change.log("cloud", owner, note=str(request))
                else:
                    change.log("cloud", note=f"{owner}: {request}")
        return result

    async def rest(self, seconds: float) -> None:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(seconds * self.world.random.uniform(0.8, 1)):
                while self.still_wanted():
                    self._stirred.clear()
                    await self._stirred.wait()

    def now(self) -> datetime:
        return self.world.now()
