"""What needs a person's attention, and what that person should do next."""

from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta
from enum import StrEnum

from msgspec import Struct

from conductor.model.health.repairs import RepairPhase
from conductor.model.health.views import HealthCheckView
from conductor.model.hosts.host import NodeState, Sync
from conductor.model.hosts.views import HostView
from conductor.model.lifecycle.states import STABLE, State
from conductor.model.lifecycle.steps import Step
from conductor.model.rollouts.hosts import HostStep
from conductor.model.rollouts.rollout import RolloutState
from conductor.model.rollouts.views import RolloutView
from conductor.model.rules import attention as rule_attention
from conductor.model.status.views import Status
from conductor.model.text import counted

_JOIN_TIME = timedelta(hours=1)


class Concern(Struct, frozen=True):
    """A problem that needs a person, and what that person should do next."""

    subject: str
    problem: str
    next_step: str
    critical: bool = False  # If true, no change can reach any Node.


class Condition(StrEnum):
    """A short summary of how a host is doing."""

    SERVING = "in service"
    CHANGING = "changing"
    RESTING = "out of service"
    ATTENTION = "needs attention"


def condition(host: HostView) -> Condition:
    if of_host(host):
        return Condition.ATTENTION
    if (
        host.queued
        or host.forget_at
        or host.state not in STABLE
        or (host.sync is Sync.PENDING and host.node is not NodeState.MISSING)
    ):
        return Condition.CHANGING
    return Condition.SERVING if host.state is State.UNLOCKED and not host.cordon else Condition.RESTING


def concerns(status: Status, hosts: Iterable[HostView]) -> list[Concern]:
    """Return every concern, the most serious first. Work in progress and deliberate locks are left out."""
    return [
        *_of_service(status),
        *filter(None, map(_of_rollout, status.rollouts)),
        *filter(None, map(of_host, hosts)),
    ]


def never_joined(hosts: Iterable[HostView], now: datetime) -> list[HostView]:
    """Return the hosts that were added long ago and have never had a Node, as after a mistyped name.

    They are no concern, since a machine may well be entered weeks before it is installed.
    """
    return [
        host
        for host in hosts
        if host.node is NodeState.MISSING and not host.joined and now - host.created_at >= _JOIN_TIME
    ]


def _of_service(status: Status) -> Iterator[Concern]:
    if status.conductor is None:
        yield Concern(
            "conductor", "none is active", "start conductor-service, or read its log", critical=True
        )
    if status.cluster_error:
        yield Concern("cluster", status.cluster_error, "run 'conductor-manage check'", critical=True)
    if status.broker_error:
        problem = f"commands are slow and RPC does not work, because {status.broker_error}"
        yield Concern("broker", problem, "run 'conductor-manage check'")
    if pause := status.pause:
        problem = f"paused by {pause.by} at {pause.at:%Y-%m-%dT%H:%M:%SZ}: {pause.reason}".removesuffix(": ")
        yield Concern("conductor", problem, "run 'conductorctl resume --dry-run', and then resume")
    if status.last_audit and status.last_audit.error and not status.cluster_error:
        yield Concern("audit", status.last_audit.describe(), "run 'conductorctl audit run'")
    for key in status.failing:
        yield Concern(key.name, f"failing: {key.condition}", key.condition.advice())
    for check in status.health_checks:
        yield from _of_check(check)
    for row, reason in status.blocked_in_cloud.items():
        yield Concern(row, f"blocked: {reason}", "clear that; 'conductorctl cloud list' shows what is left")
    yield from (Concern(*problem) for problem in rule_attention.problems(status))
    yield from (Concern(each.subject, each.problem, each.next_step) for each in status.untrusted_matches)


def _of_check(check: HealthCheckView) -> Iterator[Concern]:
    for hold in check.conditions:
        if hold.needs_person and not check.observe:
            problem = f"it repairs nothing, because {hold}"
            yield Concern(f"health check {check.name}", problem, hold.advice(check=check.name))
    for decision in check.decisions:
        if (next_step := decision.advice()) and not (check.observe and decision.phase is RepairPhase.HELD):
            problem = f"{decision.phase} (health check {check.name}): {decision.message}"
            yield Concern(f"host {decision.host}", problem, next_step)


def _of_rollout(rollout: RolloutView) -> Concern | None:
    subject, why = f"rollout {rollout.name}", "; ".join(rollout.waiting_for[:3])
    show = f"run 'conductorctl rollout show {rollout.name}'"
    if rollout.state is RolloutState.STOPPED:
        return Concern(subject, f"stopped: {why}", f"{show}, and then retry, skip, resume or abort")
    if rollout.state is RolloutState.PAUSED:
        return Concern(subject, why, f"run 'conductorctl rollout resume {rollout.name}'")
    if rollout.stuck:
        return Concern(subject, f"no host can start: {why}", f"{show}, and clear the cause or skip the host")
    if rollout.count(HostStep.FAILED):
        return Concern(subject, f"{counted(rollout.count(HostStep.FAILED), 'host')} failed", show)
    return None


def of_host(host: HostView) -> Concern | None:
    """Return the host's most serious concern, or None if it needs no attention."""

    def concern(problem: str, next_step: str) -> Concern:
        return Concern(f"host {host.name}", problem, next_step)

    def run(verb: str, flags: str = "") -> str:
        return f"run 'conductorctl host {verb} {host.name}{flags}'"

    in_service = host.state in (State.UNLOCKED, State.UNLOCKING)
    if host.forget_at:
        return None  # A rule adopted it, and its Node has gone as an autoscaler's Nodes do.
    if host.sync is Sync.CONFLICT:
        return concern(f"in conflict: {host.reason}", run("adopt", " --take-over"))
    if host.sync is Sync.FAILING:
        return concern(f"failing: {host.reason}", "remove the cause; the conductor keeps trying")
    if host.state is State.BLOCKED:
        problem = f"its drain is blocked: {'; '.join(host.waiting_for[:3])}"
        if len(host.waiting_for) > 3:
            problem += f"; and more, which 'conductorctl host show {host.name}' lists"
        return concern(problem, "; ".join(host.drain_advice))
    if host.step == Step.DELETE_INSTANCE_BLOCKED:
        problem = f"its instance cannot be deleted: {'; '.join(host.waiting_for[:1])}"
        return concern(problem, f"clear that, or {run('delete', ' --keep-instance')}")
    if in_service and host.node is NodeState.MISSING:
        if host.state is State.UNLOCKING:
            return concern("it waits for its machine to join", run("join-config"))
        return concern("its Node is missing", f"to rejoin it, {run('join-config')}; if it is gone, forget it")
    if in_service and host.node is NodeState.NOT_READY:
        return concern("its Node is NotReady", f"look at its kubelet, or {run('lock')}")
    return None
