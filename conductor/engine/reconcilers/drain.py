"""One pass of a drain. It never waits for a pod: it says what is left, and why."""

import asyncio

from msgspec import Struct

from conductor.engine.reconcilers.operation import Operation
from conductor.model import drain
from conductor.model.drain import Budget, Pod
from conductor.model.hosts import Drain
from conductor.model.nodes import Node
from conductor.model.requests import Failure


class Remains(Struct, frozen=True):
    reasons: list[str]
    retry_after: float = 0


async def drain_once(operation: Operation, node: Node, terms: Drain) -> Remains:
    world = operation.world
    plan = drain.plan(await world.send(drain.ListPods(node.name)), terms, node.ready, world.now())
    budgets: list[Budget] = []
    for namespace in sorted({pod.namespace for pod in plan.evict}):
        budgets += await world.send(drain.ListBudgets(namespace))
    asked, not_asked = (plan.evict, []) if terms.force else drain.worth_asking(plan.evict, budgets)

    answers = await asyncio.gather(*(_attempt(operation, drain.EvictPod(pod)) for pod in asked))
    refused = [(pod, failure) for pod, failure in zip(asked, answers, strict=True) if failure]
    leaving = [f"{pod} is terminating" for pod, failure in zip(asked, answers, strict=True) if not failure]
    held = await asyncio.gather(
        *(_insist(operation, terms, pod, failure, budgets) for pod, failure in refused)
    )
    retry_after = max((failure.retry_after for _, failure in refused), default=0)
    return Remains([*plan.blockers, *held, *not_asked, *plan.terminating, *leaving], retry_after)


async def _insist(
    operation: Operation, terms: Drain, pod: Pod, failure: Failure, budgets: list[Budget]
) -> str:
    """Delete a pod that eviction has refused, if the drain is forced. Returns why it is still there."""
    guards = drain.budgets_of(pod, budgets) if failure.status in (429, 500) else []
    denied = bool(guards) or failure.status in (400, 403, 422)  # as by a webhook; anything else may pass
    if not (terms.force and denied):
        return drain.held_by(pod, guards) if guards else f"{pod} was not evicted: {failure}"
    again = await _attempt(operation, drain.DeletePod(pod))
    return f"{pod} was not deleted: {again}" if again else f"{pod} is terminating"


async def _attempt(operation: Operation, request: drain.EvictPod | drain.DeletePod) -> Failure | None:
    async with operation.evictions:
        try:
            await operation.world.send(request)
        except Failure as failure:
            return failure
    return None
