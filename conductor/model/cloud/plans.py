"""The plans that the cloud planners return, and what has become of their requests."""

from collections.abc import Collection, Iterable, Iterator
from datetime import datetime, timedelta
from typing import Any

from msgspec import Struct

from conductor.model.cloud.ledger import ManagedResource
from conductor.model.cloud.requests import AwaitStatus, CloudRequest, Write
from conductor.model.conditions import cloud as conditions
from conductor.model.conditions.condition import Condition, dated
from conductor.model.requests import Failure, FailureKind

TRIES = 3
STUCK_AFTER = timedelta(minutes=5)

# A chain's requests are sent in order, and it stops at the first one that fails.
Chain = tuple[Write | AwaitStatus, ...]


class CloudPlan(Struct, frozen=True):
    chains: tuple[Chain, ...] = ()  # They are independent, so that one that is stuck delays no other.
    conditions: tuple[Condition, ...] = ()

    def __add__(self, other: "CloudPlan") -> "CloudPlan":
        return CloudPlan(self.chains + other.chains, self.conditions + other.conditions)


DONE = CloudPlan()


def send(*requests: Write | AwaitStatus) -> CloudPlan:
    return CloudPlan((requests,)) if requests else DONE


def report(*causes: Condition) -> CloudPlan:
    return CloudPlan(conditions=causes)


def create(managed: ManagedResource, request: Write, now: datetime) -> CloudPlan:
    """Plan to create an absent part, unless an earlier create of it may still arrive."""
    return (
        send(request) if managed.overdue(request.part, now) else report(conditions.MAY_ARRIVE(request.part))
    )


class _Attempts(Struct):
    accepted: int = 0
    failed: int = 0  # How often in a row.
    failure: Failure | None = None


class Outcomes:
    """The outcomes of one step's requests, which show whether it is only slow, or blocked."""

    def __init__(self) -> None:
        self._attempts: dict[CloudRequest[Any], _Attempts] = {}
        self._waits: tuple[Condition, ...] = ()

    def failed(self, request: CloudRequest[Any], failure: Failure) -> None:
        tries = self._attempts.setdefault(request, _Attempts())
        tries.failed += 1
        tries.failure = failure

    def answered(self, request: CloudRequest[Any]) -> int:
        """Record a success, and return how often this write has been accepted.

        More than once means that an earlier one had no effect.
        """
        accepted = self._attempts.pop(request, _Attempts()).accepted
        if request.writes:
            self._attempts[request] = _Attempts(accepted := accepted + 1)
        return accepted

    def keep_only(self, requests: Collection[CloudRequest[Any]]) -> None:
        self._attempts = {request: tries for request, tries in self._attempts.items() if request in requests}

    def with_conditions(self, planned: Iterable[Condition], now: datetime) -> Iterator[Condition]:
        """Yield the conditions of the requests, and the planned ones. A wait of minutes counts as blocked."""
        for request, tries in self._attempts.items():
            if (failure := tries.failure) is None:
                if tries.accepted >= TRIES:
                    yield request.blocked(conditions.NO_EFFECT(request))
            elif failure.kind is FailureKind.MISCONFIGURED:
                yield conditions.MISCONFIGURED(request, conditions.KEEPS_FAILING(request, failure.condition))
            elif failure.denied or tries.failed >= TRIES:
                yield request.blocked(conditions.KEEPS_FAILING(request, failure.condition))
            else:
                yield conditions.NOT_YET(request, failure.condition)
        self._waits = dated(planned, self._waits, now)
        for each in self._waits:
            is_stuck = not each.needs_person and each.since and now - each.since >= STUCK_AFTER
            yield conditions.STUCK(each.subject, each) if is_stuck else each
