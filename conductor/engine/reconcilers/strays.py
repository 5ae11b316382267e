"""Nodes that no host claims: they are counted, and lose any stamp of ours that they still carry."""

import asyncio
import functools

from conductor.engine.jobs import Jobs
from conductor.engine.world import World
from conductor.model import sync
from conductor.model.requests import Failure
from conductor.model.sync import PatchNode


class Strays:
    def __init__(self, world: World) -> None:
        self._world = world
        self._jobs: Jobs[str] = Jobs(world, world.nodes.changed.add)
        self._gate = asyncio.Semaphore(2)
        self._strays: set[str] = set()
        self._claims: dict[int, str | None] = {}
        world.nodes.changed.subscribe(self.review)
        world.inventory.host_changed.subscribe(self._review_claim)

    def review(self, name: str) -> None:
        world = self._world
        if name in world.nodes.items and not world.inventory.lookup("node_name", name):
            self._strays.add(name)
        else:
            self._strays.discard(name)
        if not world.blind and len(self._strays) != world.inventory.header.unadopted:
            world.inventory.update_header(unadopted=len(self._strays))
        if self._plan(name):
            self._jobs.run(name, f"taking our stamp off Node {name}", functools.partial(self._unstamp, name))
        else:
            self._jobs.cancel(name)

    def _review_claim(self, host_id: int) -> None:
        host = self._world.inventory.hosts.get(host_id)
        old, new = self._claims.pop(host_id, None), host.node_name if host else None
        if host:
            self._claims[host_id] = new
        for name in filter(None, (old, new) if old != new else ()):
            self.review(name)

    def _plan(self, name: str) -> PatchNode | None:
        if name not in self._strays or self._world.brake:
            return None
        node = self._world.nodes.get(name)
        return sync.plan_unstamp(node, self._world.inventory.header) if node else None

    async def _unstamp(self, name: str) -> None:
        async with self._gate:
            if (patch := self._plan(name)) is None:
                return
            try:
                self._world.nodes.put(await self._world.send(patch))
            except Failure as failure:
                if not failure.stale or await self._world.read_node(name) == patch.node:
                    raise
                return
            if self._plan(name):
                raise Failure("the stamp is still there")
