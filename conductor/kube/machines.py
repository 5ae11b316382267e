"""Reads and writes Machines, whose CRD is etc/kubernetes/machine-crd.yaml."""

from datetime import UTC, datetime
from http import HTTPStatus
from typing import Any

from msgspec import Raw

from conductor.kube import wire
from conductor.kube.transport import METADATA, Transport
from conductor.kube.wire import Wire
from conductor.model import machines
from conductor.model.kubernetes.entries import OUR_DOMAIN
from conductor.model.labels.stamps import STAMP
from conductor.model.requests import Failure

DEFINITION = f"machines.{OUR_DOMAIN}"
_API_VERSION = f"{OUR_DOMAIN}/v1alpha1"
_KIND = {"apiVersion": _API_VERSION, "kind": "Machine"}
MACHINES = f"/apis/{_API_VERSION}/machines"
_DEFINITION_PATH = f"/apis/apiextensions.k8s.io/v1/customresourcedefinitions/{DEFINITION}"
# While a CRD has been established for less than this many seconds, the API server delays each create by
# as many again.
_NEW_DEFINITION = 2.0


class _Spec(Wire):
    hostUUID: str = ""
    node_name: str = ""


class _Status(Wire):
    phase: str = ""
    node: str = ""
    step: str = ""


class _Condition(Wire):
    type: str
    last_transition_time: datetime | None = None


class _DefinitionStatus(Wire):
    conditions: list[_Condition] | None = None


class _Definition(Wire):
    status: _DefinitionStatus


def decode(data: bytes | Raw) -> machines.Machine:
    machine = wire.decode(data, wire.Object)
    metadata = machine.metadata
    spec, status = wire.decode_or_empty(machine.spec, _Spec), wire.decode_or_empty(machine.status, _Status)
    return machines.Machine(
        metadata.name,
        metadata.uid,
        metadata.version,
        stamp=(metadata.annotations or {}).get(STAMP, ""),
        view=machines.MachineView(spec.hostUUID, spec.node_name, status.phase, status.node, status.step),
        finalizers=metadata.finalizers or (),
        terminating=metadata.deletion_timestamp is not None,
    )


def get(transport: Transport, request: machines.GetMachine) -> machines.Machine | None:
    data = transport.find(f"{MACHINES}/{request.name}", Raw)
    return None if data is None else decode(data)


def is_served(transport: Transport, request: machines.IsMachineKindServed) -> bool:
    definition = transport.find(_DEFINITION_PATH, wire.Object, accept=METADATA)
    return definition is not None and definition.metadata.deletion_timestamp is None


def seconds_until_creatable(transport: Transport) -> float:
    """Return how long to wait until the API server creates a Machine without delay."""
    definition = transport.find(_DEFINITION_PATH, _Definition)
    for condition in (definition and definition.status.conditions) or ():
        if condition.type == "Established" and condition.last_transition_time:
            age = (datetime.now(UTC) - condition.last_transition_time).total_seconds()
            return max(0, _NEW_DEFINITION - max(0, age))  # The age is negative if our clock is behind.
    return 0


def create(transport: Transport, request: machines.CreateMachine) -> machines.Machine:
    metadata = {
        "name": request.name,
        "annotations": {STAMP: request.stamp},
        "finalizers": [machines.FINALIZER],
    }
    return decode(transport.send("POST", MACHINES, {**_KIND, "metadata": metadata, **_body(request.view)}))


def patch(transport: Transport, request: machines.PatchMachine) -> machines.Machine:
    machine = request.machine
    changes = {"metadata": {"finalizers": machine.finalizers}, **_body(machine.view)}
    return decode(transport.patch(f"{MACHINES}/{machine.name}", machine.uid, machine.version, changes))


def delete(transport: Transport, request: machines.DeleteMachine) -> None:
    machine = request.machine
    transport.delete(f"{MACHINES}/{machine.name}", machine.uid, machine.version)


def record_refusal(transport: Transport, request: machines.RecordRefusal) -> None:
    machine, now = request.machine, datetime.now(UTC).replace(microsecond=0)
    event = {
        "metadata": {"name": f"deletion-refused.{machine.uid}"},
        "involvedObject": {**_KIND, "name": machine.name, "uid": machine.uid},
        "type": "Warning",
        "reason": "DeletionRefused",
        "message": request.reason,
        "source": {"component": "kube-conductor"},
        "firstTimestamp": now,
        "lastTimestamp": now,
        "count": 1,
    }
    try:
        # Kubernetes keeps the Events of a cluster-scoped object in the default namespace.
        transport.send("POST", "/api/v1/namespaces/default/events", event)
    except Failure as failure:
        if failure.status != HTTPStatus.CONFLICT:
            raise


def _body(view: machines.MachineView) -> dict[str, Any]:
    return {
        "spec": _Spec(view.host_uuid, view.node_name),
        "status": _Status(view.phase, view.node, view.step),
    }
