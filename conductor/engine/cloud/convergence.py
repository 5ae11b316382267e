"""The step that all cloud work is, with or without a conductor: observe, plan, send, and observe again."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Awaitable
from datetime import datetime, timedelta
from typing import Any, Protocol, TypeVar

from conductor.model.cloud.plans import DONE, CloudPlan, Outcomes
from conductor.model.cloud.requests import AwaitStatus, CloudRequest, Write
from conductor.model.conditions.condition import Condition
from conductor.model.operations import Operation
from conductor.model.requests import Failure, Request

T = TypeVar("T")

# A plan that has waited this long for a resource to settle is stale, and is made again.
_PLAN_LIFETIME = timedelta(seconds=30)


class CloudContext(Protocol):
    def now(self) -> datetime: ...

    def send(self, request: Request[T]) -> Awaitable[T]: ...


class CloudRun(Protocol):
    """As much of a `Run` as cloud work uses. The offline purge has no conductor, and brings its own."""

    @property
    def context(self) -> CloudContext: ...

    @property
    def operation(self) -> Operation: ...

    def report(self, *conditions: Condition) -> None: ...

    async def poll(self, *conditions: Condition, at_least: float, at_most: float) -> None: ...


class Convergence(ABC):
    """A subclass says what to read, and what to plan from it.

    A request that fails becomes a condition, and does not end the step, so that other chains can go on.
    """

    def __init__(self, run: CloudRun) -> None:
        self.run = run
        self._outcomes = Outcomes()
        self._plan = DONE
        self._pending: dict[str, Condition] = {}  # What each resource that has not settled is doing, by id.
        self._accepted: set[CloudRequest[Any]] = set()

    @abstractmethod
    def read_request(self) -> CloudRequest[Any]: ...

    @abstractmethod
    def plan(self, observed: Any) -> CloudPlan: ...

    @abstractmethod
    def log_write(self, request: Write) -> None:
        """Record a write that was accepted. A repeat is left out, or it could fill the history."""

    async def send(self, request: CloudRequest[T]) -> T:
        result = await self.run.context.send(request)
        if isinstance(request, Write) and request not in self._accepted:
            self._accepted.add(request)
            self.log_write(request)
        return result

    def conditions(self) -> list[Condition]:
        planned = (*self._plan.conditions, *self._pending.values())
        return list(self._outcomes.with_conditions(planned, self.run.context.now()))

    async def finish(self) -> None:
        """Return once a fresh read finds nothing to do."""
        while True:
            request, progressed = self.read_request(), False
            try:
                observed = await self.send(request)
            except Failure as failure:
                self._outcomes.failed(request, failure)
            else:
                self._outcomes.answered(request)
                self._plan = self.plan(observed)
                if self._plan == DONE:
                    return
                progressed = await self._execute(self._plan)
            self.run.report(*self.conditions())
            if not progressed:
                await self._poll(usually=(0.3, 10), blocked=(20, 60))

    async def _execute(self, plan: CloudPlan) -> bool:
        """Advance the plan's chains side by side, and return whether to observe again at once."""
        requests = [request for chain in plan.chains for request in chain]
        awaited = {each.id for each in requests if isinstance(each, AwaitStatus)}
        self._pending = {key: why for key, why in self._pending.items() if key in awaited}
        # A plan omits a write while the cloud is working on it, so the write's attempts are kept until then.
        if not self._pending and all(each.needs_person for each in plan.conditions):
            self._outcomes.keep_only(requests)

        began, accepted = self.run.context.now(), list[int]()
        chains = [deque(chain) for chain in plan.chains]
        while True:
            for chain in chains:
                await self._advance(chain, accepted)
            if not any(chains):
                return max(accepted, default=2) <= 1
            if self.run.context.now() - began > _PLAN_LIFETIME:
                return False
            # Each retry of blocked work is pending for a moment. That must not hasten the next retry.
            if not self.is_blocked:
                self.run.report(*self.conditions())
            await self._poll(usually=(0.1, 0.3), blocked=(0.1, 2))

    async def _advance(self, chain: deque[Write | AwaitStatus], accepted: list[int]) -> None:
        """Send a chain's requests until one has to wait. A request that fails ends the chain."""
        while chain:
            request = chain[0]
            try:
                result: Any = await self.send(request)
            except Failure as failure:
                self._outcomes.failed(request, failure)
                chain.clear()
                return
            times = self._outcomes.answered(request)
            if isinstance(request, AwaitStatus) and (pending := request.pending(result)):
                self._pending[request.id] = pending
                return
            accepted.append(times)
            chain.popleft()
            if isinstance(request, AwaitStatus):
                self._pending.pop(request.id, None)
                if result != request.expected:
                    chain.clear()

    @property
    def is_blocked(self) -> bool:
        return any(each.needs_person for each in self.run.operation.conditions)

    async def _poll(self, usually: tuple[float, float], blocked: tuple[float, float]) -> None:
        at_least, at_most = blocked if self.is_blocked else usually
        await self.run.poll(*self.run.operation.conditions, at_least=at_least, at_most=at_most)
