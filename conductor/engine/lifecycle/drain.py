"""Draining a Node: evicting its pods pass by pass, and then waiting for their volumes to be detached."""

import asyncio
from http import HTTPStatus

from msgspec.structs import replace

from conductor.engine.lifecycle.operation import Operation, eviction_slots
from conductor.model.kubernetes.nodes import Node
from conductor.model.lifecycle import drain
from conductor.model.lifecycle.drain import DrainPlan, Pod, PodDisruptionBudget
from conductor.model.lifecycle.locks import Drain
from conductor.model.lifecycle.states import State, Trigger
from conductor.model.lifecycle.steps import Step
from conductor.model.requests import Failure
from conductor.model.text import listed

_MIN_POLL, _MAX_POLL = 0.05, 3.0
# The polls slow down more gently while pods are only stopping, since each late poll lengthens the drain.
_BACKOFF, _STOPPING_BACKOFF = 1.5, 1.15
_VOLUME_POLL = 1.0  # Each poll lists the whole cluster's VolumeAttachments.
_UNANSWERED_EVICTIONS = 2  # A forced drain deletes a pod after this many, since a webhook may be hanging.


class Drainer:
    """One drain of one Node. It keeps nothing that a restarted drain could not find out again."""

    def __init__(self, operation: Operation, options: Drain) -> None:
        self.notes: tuple[str, ...] = ()  # These say what the finished drain left behind or could not check.
        self._operation = operation
        self._context = operation.context
        self._options = options
        self._poll_interval, self._remaining = _MIN_POLL, 0
        self._unanswered: dict[str, int] = {}  # The key is a pod's uid.
        # Only this many of one drain's evictions wait for the semaphore that all drains share, so other
        # drains make progress even while a webhook hangs.
        self._own_evictions = asyncio.Semaphore(eviction_slots(self._context))

    async def drain_once(self, node: Node) -> bool:
        """Make one pass, and return whether the Node is drained. If not, report why and sleep briefly."""
        if self._operation.host.step != Step.DETACH_VOLUMES:
            self._operation.begin(Step.DRAIN)
        pods = await self._context.send(drain.ListPods(node.name))
        plan = _plan(self._operation, pods, self._options, node)
        self._remember_abandoned(plan)
        if plan.done:
            return await self._volumes_are_detached(node, plan)
        reasons, retry_after = await self._evict(plan, pods)
        self._operation.report(Step.DRAIN, *reasons)
        only_stopping = len(reasons) == len(plan.terminating)
        await self._sleep(len(reasons), retry_after, _STOPPING_BACKOFF if only_stopping else _BACKOFF)
        return False

    async def _sleep(self, remaining: int, at_least: float, backoff: float = _BACKOFF) -> None:
        """Sleep until the next pass: briefly while pods are leaving, and longer each time that none has."""
        self._poll_interval = (
            _MIN_POLL if remaining != self._remaining else min(self._poll_interval * backoff, _MAX_POLL)
        )
        self._remaining = remaining
        await asyncio.sleep(max(self._poll_interval, at_least))

    def _remember_abandoned(self, plan: DrainPlan) -> None:
        uids = frozenset(pod.uid for pod in plan.abandoned)
        self._operation.update(drain_record=replace(self._operation.host.drain_record, abandoned_pods=uids))

    async def _evict(self, plan: DrainPlan, on_node: list[Pod]) -> tuple[list[str], float]:
        """Evict the pods that are due. Return why each pod is still there, and the longest Retry-After."""
        budgets: list[PodDisruptionBudget] = []
        for namespace in sorted({pod.namespace for pod in plan.evict}):
            budgets += await self._context.send(drain.ListDisruptionBudgets(namespace))
        to_try, held = (plan.evict, []) if self._options.force else drain.pods_to_try(plan.evict, budgets)
        answers = await asyncio.gather(*(self._evict_or_delete(pod, budgets, on_node) for pod in to_try))
        refusals = [answer for answer in answers if answer]
        leaving = [f"{pod} is terminating" for pod, answer in zip(to_try, answers, strict=True) if not answer]
        deferred = [f"{pod} is critical, and goes after the others" for pod in plan.deferred]
        reasons = [
            *plan.blockers,
            *(why for why, _ in refusals),
            *held,
            *plan.terminating,
            *leaving,
            *deferred,
        ]
        return reasons, max((retry_after for _, retry_after in refusals), default=0)

    async def _evict_or_delete(
        self, pod: Pod, budgets: list[PodDisruptionBudget], on_node: list[Pod]
    ) -> tuple[str, float] | None:
        """Evict a pod, or delete it if a forced drain is refused. Return why it stays, and when to retry."""
        if failure := await self._attempt(drain.EvictPod(pod)):
            by_budget = failure.status in (429, 500) and not failure.denied
            covering = drain.budgets_of(pod, budgets) if by_budget else []
            self._unanswered[pod.uid] = self._unanswered.get(pod.uid, 0) + (failure.status in (None, 504))
            is_lasting = covering or failure.denied or self._unanswered[pod.uid] >= _UNANSWERED_EVICTIONS
            if not (self._options.force and is_lasting):
                why = drain.held_by(pod, covering) if covering else f"{pod} was not evicted: {failure}"
                if not (covering or self._operation.host.waiting_for):
                    self._operation.report(Step.DRAIN, why)  # The pass may take minutes if a webhook hangs.
                return why, failure.retry_after
            if failure := await self._attempt(drain.DeletePod(pod)):
                return f"{pod} was not deleted: {failure}", failure.retry_after
        self._operation.update(
            drain_record=drain.record_eviction(self._operation.host.drain_record, pod, on_node)
        )
        return None

    async def _attempt(self, request: drain.EvictPod | drain.DeletePod) -> Failure | None:
        async with self._own_evictions, self._operation.evictions:
            try:
                await self._context.send(request)
            except Failure as failure:
                return failure
        return None

    async def _volumes_are_detached(self, node: Node, plan: DrainPlan) -> bool:
        """Return whether the evicted pods' volumes are detached. If not, report them and sleep briefly.

        A reboot before then would leave them attached to this Node.
        """
        notes = plan.notes()
        if not (self._options.force or self._options.powered_off):
            try:
                attached = await self._context.send(drain.volume_query(node, plan.staying))
            except Failure as failure:
                if failure.status != HTTPStatus.FORBIDDEN:
                    raise
                attached = []
                notes.append(self._operation.note_forbidden("its volumes were not waited for", failure))
            if attached:
                self._operation.report(
                    Step.DETACH_VOLUMES, *(f"volume {name} is still attached" for name in attached)
                )
                await self._sleep(len(attached), _VOLUME_POLL)
                return False
        self.notes = tuple(notes)
        return True


def default_options(operation: Operation) -> Drain:
    context = operation.context
    return Drain.starting(context.now(), context.conf.lifecycle.drain_deadline)


async def is_drained(operation: Operation, node: Node) -> bool:
    """Return whether a fresh list shows no pod to drain."""
    pods = await operation.context.send(drain.ListPods(node.name))
    return _plan(operation, pods, default_options(operation), node).done


async def require_drained(operation: Operation, node: Node) -> None:
    """Return only if a fresh list shows no pod to drain. Call it just before deleting a Node or an instance.

    Otherwise the host goes back to draining, which cancels the caller. Its operation starts again afterwards.
    """
    context = operation.context
    pods = await context.send(drain.ListPods(node.name))
    host = operation.host
    options = default_options(operation).adding_to(host.drain)
    plan = _plan(operation, pods, options, node)
    if plan.done:
        return
    staying = {pod.uid for pod in plan.staying}
    found = listed([f"{pod.namespace}/{pod.name}" for pod in pods if pod.uid not in staying])
    then = replace(
        options, then_delete=host.state is State.DELETING, then_reinstall=host.state is State.REINSTALLING
    )
    operation.advance(Trigger.PODS_FOUND, found, drain=then)
    await context.loop.create_future()  # This waits until the change of state cancels the job.


def _plan(operation: Operation, pods: list[Pod], options: Drain, node: Node) -> DrainPlan:
    return drain.plan(pods, options, node.ready, operation.context.now(), operation.host.drain_record)
