"""The loop that all cloud work runs, with or without a conductor: observe, plan, send, and observe again."""

from abc import ABC, abstractmethod
from collections import deque
from datetime import datetime, timedelta
from typing import Any, Generic, TypeVar

from conductor.model.cloud.failures import FailureTracker, WorkStatus
from conductor.model.cloud.openstack import AwaitBalancer
from conductor.model.cloud.owner_tags import Part
from conductor.model.cloud.plans import DONE, Plan
from conductor.model.cloud.requests import CloudRequest, Write
from conductor.model.cloud.resources import is_pending
from conductor.model.requests import Failure

Observed = TypeVar("Observed")
T = TypeVar("T")

# A plan that has waited this long for a load balancer is stale, and is made again.
_PLAN_LIFETIME = timedelta(seconds=30)


class CloudReconciler(ABC, Generic[Observed]):
    def __init__(self) -> None:
        self._failures = FailureTracker()
        self._plan = DONE
        self._pending: dict[str, str] = {}  # This holds the status of each pending load balancer, by id.
        self._status = WorkStatus()

    @abstractmethod
    def read_request(self) -> CloudRequest[Observed]: ...

    @abstractmethod
    def plan(self, observed: Observed) -> Plan: ...

    @abstractmethod
    async def send(self, request: CloudRequest[T]) -> T: ...

    @abstractmethod
    async def sleep(self, seconds: float) -> None: ...

    @abstractmethod
    def now(self) -> datetime: ...

    @abstractmethod
    def report_status(self, status: WorkStatus) -> None: ...

    @abstractmethod
    def still_wanted(self) -> bool:
        """Return whether the work should go on. This is checked before each request."""

    @property
    def stuck(self) -> bool:
        """Whether the work is blocked, with no pending load balancer that is worth waiting for."""
        at_work = any(reason in self._status.waiting_for for reason in self._pending.values())
        return bool(self._status.blocked) and not at_work

    async def run(self) -> bool:
        """Reconcile until a fresh read finds nothing to do. Return False if the work is no longer wanted."""
        idle = 0
        while self.still_wanted():
            request, progressed = self.read_request(), False
            try:
                observed = await self.send(request)
            except Failure as failure:
                self._failures.failed(request, failure)
            else:
                self._failures.answered(request)
                if not self.still_wanted():
                    break
                self._plan = self.plan(observed)
                if self._plan.done:
                    return True
                progressed = await self._execute(self._plan)
            self._update_status()
            idle = 0 if progressed else min(idle + 1, 20)
            if idle:
                await self.sleep(min(0.2 * 1.5**idle, 60 if self._status.blocked else 10))
        return False

    async def _execute(self, plan: Plan) -> bool:
        """Advance the plan's chains side by side, and return whether to observe again at once."""
        steps = [step for chain in plan.chains for step in chain]
        awaited = {step.id for step in steps if isinstance(step, AwaitBalancer)}
        self._pending = {key: why for key, why in self._pending.items() if key in awaited}
        # A plan omits a write while the cloud is working on it, so the write's attempts are kept until then.
        if not self._pending and not plan.waiting_for:
            self._failures.keep_only(steps)

        began, accepted = self.now(), list[int]()
        chains = [deque(chain) for chain in plan.chains]
        while True:
            for chain in chains:
                await self._advance(chain, accepted)
            if not any(chains) or not self.still_wanted():
                return max(accepted, default=2) <= 1
            self._update_status()
            if (waited := self.now() - began) > _PLAN_LIFETIME:
                return False
            await self.sleep(max(0.1, waited.total_seconds() / 20))

    async def _advance(self, chain: deque[Write | AwaitBalancer], accepted: list[int]) -> None:
        """Send a chain's steps until one has to wait. A step that fails ends the chain."""
        while chain and self.still_wanted():
            step = chain[0]
            try:
                result: Any = await self.send(step)
            except Failure as failure:
                self._failures.failed(step, failure)
                chain.clear()
                return
            times = self._failures.answered(step)
            if isinstance(step, AwaitBalancer):
                if is_pending(result):
                    self._pending[step.id] = f"{Part.BALANCER} {step.id} is {result}"
                    return
                self._pending.pop(step.id, None)
                if result != step.expected:
                    chain.clear()
            accepted.append(times)
            if chain:
                chain.popleft()

    def _update_status(self) -> None:
        self._status = self._failures.status(self._plan, self._pending.values(), self.now())
        self.report_status(self._status)
