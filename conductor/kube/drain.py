"""Listing a Node's pods and their disruption budgets, and removing the pods."""

from msgspec import Raw

from conductor.kube import wire
from conductor.kube.transport import Transport
from conductor.kube.wire import Wire
from conductor.model.drain import Budget, DeletePod, EvictPod, ListBudgets, ListPods, Pod
from conductor.model.selectors import Requirement, Selector

_MIRROR = "kubernetes.io/config.mirror"
_FINISHED = ("Succeeded", "Failed")
_OPERATORS = {"In": "in", "NotIn": "notin", "Exists": "", "DoesNotExist": "!"}


class _Owner(Wire):
    kind: str = ""
    controller: bool | None = None


class _PodMetadata(wire.Metadata):
    owner_references: list[_Owner] | None = None


class _Pod(wire.Object):
    metadata: _PodMetadata


class _Volume(Wire):
    empty_dir: dict[str, Raw] | None = None


class _PodSpec(Wire):
    volumes: list[_Volume] | None = None


class _Condition(Wire):
    type: str = ""
    status: str = ""


class _PodStatus(Wire):
    phase: str = ""
    conditions: list[_Condition] | None = None


class _Expression(Wire):
    key: str
    operator: str
    values: tuple[str, ...] | None = None


class _Selector(Wire):
    match_labels: dict[str, str] | None = None
    match_expressions: list[_Expression] | None = None


class _BudgetSpec(Wire):
    selector: _Selector | None = None
    unhealthy_pod_eviction_policy: str | None = None


class _BudgetStatus(Wire):
    disruptions_allowed: int = 0
    current_healthy: int = 0
    desired_healthy: int = 0


def list_pods(transport: Transport, request: ListPods) -> list[Pod]:
    items = transport.items("/api/v1/pods", fieldSelector=f"spec.nodeName={request.node_name}")
    return [_pod(wire.decode(item, _Pod)) for item in items]


def list_budgets(transport: Transport, request: ListBudgets) -> list[Budget]:
    items = transport.items(f"/apis/policy/v1/namespaces/{request.namespace}/poddisruptionbudgets")
    return [budget for item in items if (budget := _budget(wire.decode(item, wire.Object)))]


def evict(transport: Transport, request: EvictPod) -> None:
    pod = request.pod
    eviction = {
        "apiVersion": "policy/v1",
        "kind": "Eviction",
        "metadata": {"namespace": pod.namespace, "name": pod.name},
        "deleteOptions": {"preconditions": {"uid": pod.uid}},
    }
    with transport.unless_gone(_path(pod), pod.uid):
        transport.send("POST", f"{_path(pod)}/eviction", eviction)


def delete(transport: Transport, request: DeletePod) -> None:
    transport.delete(_path(request.pod), request.pod.uid)


def _path(pod: Pod) -> str:
    return f"/api/v1/namespaces/{pod.namespace}/pods/{pod.name}"


def _pod(pod: _Pod) -> Pod:
    """One whose spec or status cannot be read counts as running, and is evicted like any other."""
    metadata = pod.metadata
    status = wire.decode_or_empty(pod.status, _PodStatus)
    volumes = wire.decode_or_empty(pod.spec, _PodSpec).volumes or ()
    return Pod(
        metadata.namespace,
        metadata.name,
        metadata.uid,
        labels=metadata.labels or {},
        controller=next((owner.kind for owner in metadata.owner_references or () if owner.controller), None),
        mirror=_MIRROR in (metadata.annotations or ()),
        finished=status.phase in _FINISHED,
        running=status.phase not in ("Pending", *_FINISHED),
        ready=any((each.type, each.status) == ("Ready", "True") for each in status.conditions or ()),
        local_storage=any(volume.empty_dir is not None for volume in volumes),
        finalizers=metadata.finalizers or (),
        due_gone_at=metadata.deletion_timestamp,
    )


def _budget(budget: wire.Object) -> Budget | None:
    """As in Kubernetes, an empty selector covers every pod, and a missing or invalid one covers none."""
    spec = wire.decode_or_empty(budget.spec, _BudgetSpec)
    if (selector := spec.selector) is None:
        return None
    expressions = selector.match_expressions or ()
    if any(each.operator not in _OPERATORS for each in expressions):
        return None
    requirements = (
        *(Requirement(key, "=", (value,)) for key, value in (selector.match_labels or {}).items()),
        *(Requirement(each.key, _OPERATORS[each.operator], each.values or ()) for each in expressions),
    )
    status = wire.decode_or_empty(budget.status, _BudgetStatus)
    healthy = status.current_healthy >= status.desired_healthy > 0
    return Budget(
        budget.metadata.namespace,
        budget.metadata.name,
        Selector(requirements),
        status.disruptions_allowed,
        guards_unready=not healthy and spec.unhealthy_pod_eviction_policy != "AlwaysAllow",
    )
