"""What a host is doing, and what a health check has decided, in plain words."""

from conductor.model.health.repairs import RepairPhase
from conductor.model.health.views import DecisionView
from conductor.model.hosts.steps import LifecycleStep
from conductor.model.hosts.views import HostView

_ACTIVITIES: dict[str, str] = {
    LifecycleStep.CORDON: "cordoning its Node",
    LifecycleStep.DELETE_INSTANCE: "deleting its instance",
    LifecycleStep.DELETE_INSTANCE_BLOCKED: "its instance cannot be deleted",
    LifecycleStep.DELETE_NODE: "deleting its Node",
    LifecycleStep.DETACH_VOLUMES: "waiting for volumes to be detached",
    LifecycleStep.DRAIN: "evicting its pods",
    LifecycleStep.JOIN: "waiting for its machine to join",
    LifecycleStep.LEAVE_POOL: "leaving its load balancer",
    LifecycleStep.QUEUED: "its lock waits for room in a budget",
    LifecycleStep.REMOVE_STAMP: "removing the stamp from its Node",
    LifecycleStep.RESTORE: "putting back its labels and taints",
    LifecycleStep.REVOKE_TOKENS: "revoking its join tokens",
    LifecycleStep.WAIT_FOR_KUBELET: "waiting to hear from its kubelet",
    LifecycleStep.WAIT_FOR_READY: "waiting for its Node to be Ready",
}
_DECISIONS = {
    RepairPhase.HELD: "declined to act",
    RepairPhase.OBSERVED: "would repair",
    RepairPhase.NEEDS_OPERATOR: "needs an operator",
}


def activity(host: HostView) -> str:
    """Return the step of the host's operation as a phrase, or nothing if it is in none."""
    return _ACTIVITIES.get(host.step, host.step)


def decision(view: DecisionView) -> str:
    return _DECISIONS.get(view.phase, view.phase)


def sentence(text: str) -> str:
    """Return the text with a capital first letter, and the rest as it was."""
    return text[:1].upper() + text[1:]
