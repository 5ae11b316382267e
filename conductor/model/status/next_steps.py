"""What a person can do next with something that need not be at fault: an outage or a rollout."""

from collections.abc import Iterable, Iterator

from conductor.model.budgets.budgets import Cause, Outage
from conductor.model.conditions import status as conditions
from conductor.model.conditions.condition import Condition
from conductor.model.health import checks
from conductor.model.hosts.views import HostView
from conductor.model.rollouts.hosts import HostStep, Task
from conductor.model.rollouts.rollout import ACTOR_PREFIX, RolloutState
from conductor.model.rollouts.views import RolloutView
from conductor.model.status import attention


def for_outage(outage: Outage, host: HostView | None) -> str:
    if host and host.drain_advice:
        return host.drain_advice[0]
    if host and (concern := attention.of_host(host)):
        return concern.next_step
    node_name, holder = host.node_name if host else outage.name, outage.by or ""
    match outage.cause:
        case Cause.CORDONED:
            return conditions.OUT_CORDONED(node_name).advice()
        case Cause.NOT_READY:
            return conditions.OUT_NOT_READY(node_name).advice()
        case Cause.LOCKED if holder.startswith(ACTOR_PREFIX):
            return conditions.OUT_FOR_ROLLOUT(holder.removeprefix(ACTOR_PREFIX)).advice()
        case Cause.LOCKED if holder.startswith(checks.ACTOR_PREFIX):
            return conditions.OUT_FOR_REPAIR(holder.removeprefix(checks.ACTOR_PREFIX)).advice()
        case Cause.LOCKED:
            return conditions.OUT_LOCKED(outage.name).advice()
    return ""


def for_rollout(rollout: RolloutView) -> Iterator[Condition]:
    if rollout.ended_at or rollout.state is RolloutState.ABORTING:
        return
    if failed := next((host.host for host in rollout.hosts if host.step is HostStep.FAILED), None):
        yield conditions.CAN_RETRY(rollout.name)
        yield conditions.CAN_SKIP(rollout.name, host=failed)
    if any(host.offered for host in rollout.hosts):
        yield conditions.CAN_RUN(rollout.name)
    if rollout.state is RolloutState.RUNNING:
        yield conditions.CAN_PAUSE(rollout.name)
    else:
        yield from (conditions.CAN_RESUME(rollout.name), conditions.CAN_ABORT(rollout.name))


def after_detaching(rollout: RolloutView, tasks: Iterable[Task]) -> Iterator[Condition]:
    """Yield what can be done about a rollout that has not done every host, and needs a runner for `tasks`."""
    name, flags = rollout.name, "".join(f" --{task} COMMAND" for task in tasks)
    if rollout.state in (RolloutState.ABORTING, RolloutState.ABORTED):
        if rollout.count(HostStep.FAILED):
            yield conditions.LEFT_LOCKED(name)
    elif rollout.state is RolloutState.STOPPED:
        yield from (conditions.LEFT_FAILED(name), conditions.LEFT_STOPPED(name, flags=flags))
    elif rollout.state is RolloutState.PAUSED:
        yield conditions.LEFT_PAUSED(name, flags=flags)
    elif rollout.state is RolloutState.RUNNING:
        yield conditions.LEFT_RUNNING(name, flags=flags)
        if rollout.spec.exec:
            yield conditions.LEFT_WAITING(name)
    elif rollout.count(HostStep.FAILED, HostStep.PASSED_OVER):
        yield conditions.LEFT_UNDONE(name)
