"""The steps of each operation on a host."""

from datetime import datetime
from enum import StrEnum

from conductor.model.hosts.states import DRAINING_STATES, State
from conductor.model.operations import Operation
from conductor.model.records import replace


class LifecycleStep(StrEnum):
    """What `host show` and the API report as a host's `step`."""

    CORDON = "cordon"
    DELETE_INSTANCE = "delete instance"
    DELETE_INSTANCE_BLOCKED = "delete instance (blocked)"  # Only shown, while that step needs a person.
    DELETE_NODE = "delete Node"
    DETACH_VOLUMES = "detach volumes"
    DRAIN = "drain"
    JOIN = "join"
    LEAVE_POOL = "leave pool"
    QUEUED = "queued"
    REMOVE_STAMP = "remove stamp"
    RESTORE = "restore"
    REVOKE_TOKENS = "revoke tokens"
    WAIT_FOR_KUBELET = "wait for kubelet"
    WAIT_FOR_READY = "wait for Ready"


S = LifecycleStep

LOCK = (S.CORDON, S.LEAVE_POOL, S.DRAIN, S.DETACH_VOLUMES)
UNLOCK = (S.JOIN, S.WAIT_FOR_KUBELET, S.RESTORE, S.WAIT_FOR_READY)
REINSTALL = (S.REVOKE_TOKENS, S.DELETE_NODE)
DELETE = (S.REVOKE_TOKENS, S.DELETE_INSTANCE, S.DELETE_NODE)
FORGET = (S.REVOKE_TOKENS, S.REMOVE_STAMP)

OF_STATE: dict[State, tuple[str, ...]] = {
    State.DRAINING: LOCK,
    State.BLOCKED: LOCK,
    State.UNLOCKING: UNLOCK,
    State.REINSTALLING: REINSTALL,
    State.DELETING: DELETE,
    State.FORGETTING: FORGET,
}


def names(operation: Operation | None) -> tuple[str, ...]:
    return tuple(step.name for step in operation.steps) if operation else ()


def after_drain(operation: Operation | None) -> tuple[str, ...]:
    """Return the steps that follow an operation's drain: REINSTALL, DELETE or none."""
    every = names(operation)
    return every[every.index(LOCK[-1]) + 1 :] if LOCK[-1] in every else ()


def ending_with_drain(operation: Operation | None) -> Operation | None:
    """Return the operation without the deletion or reinstall that was to follow its drain."""
    if operation and (dropped := after_drain(operation)):
        return replace(operation, steps=operation.steps[: -len(dropped)])
    return operation


def start(state: State, earlier: Operation | None, now: datetime) -> Operation | None:
    """Return the operation that a state calls for. A drain that starts over keeps what was to follow it."""
    then = after_drain(earlier) if state in DRAINING_STATES else ()
    return Operation.of(now, *OF_STATE[state], *then) if state in OF_STATE else None


def queued(earlier: Operation | None, now: datetime) -> Operation:
    """Return the operation of a lock that waits for room."""
    if earlier and earlier.includes(S.QUEUED):
        return earlier
    return Operation.of(now, S.QUEUED, *LOCK, *after_drain(earlier))
