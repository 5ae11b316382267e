"""Listing the pods of a rollout's next few hosts, and keeping only what their drains would need."""

import asyncio
from collections.abc import Iterable

from conductor.engine.runtime.context import Context
from conductor.model.lifecycle.drain import ListDisruptionBudgets, ListPods
from conductor.model.rollouts.evictions import Demand, PodBudgets
from conductor.model.rollouts.hosts import RolloutHost
from conductor.model.rollouts.rollout import RolloutSpec

_LISTS_AT_ONCE = 4  # Leaves most of the workers free for labels and drains.


class PodLists:
    """The PodDisruptionBudgets, and each listed host's demand on them.

    It only guides the choice of hosts. The API server still decides each eviction, so stale data is safe.
    """

    def __init__(self, context: Context, spec: RolloutSpec) -> None:
        self.pod_budgets = PodBudgets()
        self.demands: dict[int, Demand] = {}
        self._context = context
        self._spec = spec
        self._listed_at: dict[int, float] = {}
        self._lists = asyncio.Semaphore(_LISTS_AT_ONCE)

    def age(self, record: RolloutHost) -> float:
        """Return how many seconds ago the host's pods were listed."""
        return self._context.loop.time() - self._listed_at.get(record.host_id, float("-inf"))

    async def list_budgets(self) -> None:
        budgets = await self._context.send(ListDisruptionBudgets(None))
        self.pod_budgets = PodBudgets(budgets, cordon_blocked=self._spec.cordon_blocked)

    async def list_pods(self, records: Iterable[RolloutHost]) -> None:
        host_ids = dict.fromkeys(record.host_id for record in records)
        for result in await asyncio.gather(*map(self._list_pods, host_ids), return_exceptions=True):
            if result:
                raise result

    async def _list_pods(self, host_id: int) -> None:
        context = self._context
        async with self._lists:
            host = context.inventory.hosts.get(host_id)
            node_name = host.node_name if host else None
            pods = await context.send(ListPods(node_name, allow_stale=True)) if node_name else []
        self.demands[host_id] = self.pod_budgets.demand_of(pods, self._spec, context.now())
        self._listed_at[host_id] = context.loop.time()
