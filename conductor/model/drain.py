"""Choosing what to do with each pod of a Node that is being drained. Evicting them is the engine's job."""

from collections.abc import Iterable, Mapping
from datetime import datetime, timedelta

from msgspec import Struct

from conductor.model.hosts import Drain
from conductor.model.requests import Request
from conductor.model.selectors import Selector
from conductor.model.words import counted, listed

# How long past its grace period a pod may linger before a forced drain stops waiting for it.
OVERSTAY = timedelta(seconds=5)


class Pod(Struct, frozen=True):
    namespace: str
    name: str
    uid: str
    labels: Mapping[str, str] = {}
    controller: str | None = None  # its kind
    mirror: bool = False
    finished: bool = False
    running: bool = True  # a budget does not protect a pod that has not started
    ready: bool = True
    local_storage: bool = False
    finalizers: tuple[str, ...] = ()
    due_gone_at: datetime | None = None  # set once it is terminating

    def __str__(self) -> str:
        return f"pod {self.namespace}/{self.name}"


class Budget(Struct, frozen=True):
    namespace: str
    name: str
    selector: Selector
    allowed: int
    guards_unready: bool = True  # if not, a pod that is not Ready may go, and uses up nothing


class ListPods(Request[list[Pod]], frozen=True):
    node_name: str


class ListBudgets(Request[list[Budget]], frozen=True):
    namespace: str


class _PodWrite(Request[None], frozen=True):
    pod: Pod

    @property
    def writes(self) -> str:
        return f"pods/{self.pod.uid}"


class EvictPod(_PodWrite, frozen=True):
    """By uid. A pod that is already gone is success."""


class DeletePod(_PodWrite, frozen=True):
    """By uid, with its own grace period, and past any budget."""


class DrainPlan(Struct, frozen=True):
    evict: list[Pod]
    blockers: list[str]  # what only an operator can clear
    terminating: list[str]
    skipped: list[Pod]

    @property
    def done(self) -> bool:
        return not (self.evict or self.blockers or self.terminating)


def plan(pods: Iterable[Pod], drain: Drain, node_ready: bool, now: datetime) -> DrainPlan:
    result = DrainPlan([], [], [], [])
    for pod in pods:
        if pod.mirror or pod.controller == "DaemonSet":
            result.skipped.append(pod)
        elif pod.due_gone_at:
            overstayed = now > pod.due_gone_at + OVERSTAY
            impatient = drain.force or drain.powered_off or drain.again
            if not (impatient and (overstayed or not node_ready)):
                result.terminating.append(_why_lingering(pod, node_ready, overstayed))
        elif not drain.force and (loss := _loss(pod)):
            result.blockers.append(f"{pod} {loss}; only --force deletes it")
        else:
            result.evict.append(pod)
    return result


def budgets_of(pod: Pod, budgets: Iterable[Budget]) -> list[Budget]:
    return [each for each in budgets if each.namespace == pod.namespace and each.selector.matches(pod.labels)]


def held_by(pod: Pod, budgets: list[Budget]) -> str:
    names = listed([budget.name for budget in budgets])
    if len(budgets) > 1:
        return f"{pod} is under {len(budgets)} disruption budgets ({names}), so Kubernetes will not evict it"
    return f"{pod} is held by disruption budget {names}"


def worth_asking(pods: Iterable[Pod], budgets: list[Budget]) -> tuple[list[Pod], list[str]]:
    """The pods to evict, and why the rest stay. Of the Ready pods under a spent budget, one asks for all."""
    asked, reasons = [], []
    spent: set[tuple[str, str]] = set()
    for pod in pods:
        guards = budgets_of(pod, budgets) if pod.running and pod.ready else []
        refusing = {(guard.namespace, guard.name) for guard in guards if guard.allowed < 1}
        if refusing & spent:
            reasons.append(held_by(pod, guards))
        else:
            asked.append(pod)
        spent |= refusing
    return asked, reasons


def preview(result: DrainPlan, budgets: list[Budget], force: bool) -> list[str]:
    """What a drain would do now, a line for each pod."""
    lines = []
    left = {(budget.namespace, budget.name): budget.allowed for budget in budgets}
    for pod in result.evict:
        guards = budgets_of(pod, budgets) if pod.running else []
        if len(guards) == 1 and not (pod.ready or guards[0].guards_unready):
            guards = []
        if len(guards) > 1 or any(left[pod.namespace, guard.name] < 1 for guard in guards):
            lines.append(f"would {'delete' if force else 'block'}: {held_by(pod, guards)}")
            continue
        for guard in guards:
            left[pod.namespace, guard.name] -= 1
        loss = f", which {_loss(pod)}" if _loss(pod) else ""
        wait = f", then wait for finalizer {listed(pod.finalizers)}" if pod.finalizers else ""
        lines.append(f"would evict {pod}{loss}{wait}")
    lines += [f"would block: {blocker}" for blocker in result.blockers]
    lines += [f"would wait: {reason}" for reason in result.terminating]
    if result.skipped:
        lines.append(f"would leave {counted(len(result.skipped), 'DaemonSet or mirror pod')}")
    return lines


def _loss(pod: Pod) -> str | None:
    """What would be lost for good with this pod."""
    if pod.finished:
        return None
    losses = {"no controller to replace it": pod.controller is None, "local storage": pod.local_storage}
    found = " and ".join(loss for loss, applies in losses.items() if applies)
    return f"has {found}" if found else None


def _why_lingering(pod: Pod, node_ready: bool, overstayed: bool) -> str:
    if pod.finalizers:
        return f"{pod} is terminating, held by finalizer {listed(pod.finalizers)}"
    if not node_ready or overstayed:
        return f"{pod} is terminating, but the kubelet does not answer; --force does not wait for it"
    return f"{pod} is terminating"
