"""Machines: one Kubernetes object for each host, so that `kubectl delete machine` deletes the host."""

from msgspec import Struct

from conductor.model.hosts.host import Host
from conductor.model.hosts.states import State
from conductor.model.kubernetes import syntax
from conductor.model.kubernetes.entries import OUR_DOMAIN
from conductor.model.labels import stamps
from conductor.model.meta import InventoryMeta
from conductor.model.records import replace
from conductor.model.requests import Request

FINALIZER = f"{OUR_DOMAIN}/host"


class MachineView(Struct, frozen=True):
    """What a Machine says about its host. Labels are left out, so that changing one costs no write here."""

    host_uuid: str = ""
    node_name: str = ""
    phase: str = ""
    node: str = ""
    step: str = ""


class Machine(Struct, frozen=True):
    name: str
    uid: str
    version: int
    stamp: str  # The inventory's stamp when the Machine was created.
    view: MachineView
    finalizers: tuple[str, ...] = ()
    terminating: bool = False


class GetMachine(Request[Machine | None], frozen=True):
    name: str


class IsMachineKindServed(Request[bool], frozen=True):
    """Check that the Machine CRD is installed and is not being deleted."""


class CreateMachine(Request[Machine], frozen=True):
    name: str
    stamp: str
    view: MachineView

    @property
    def writes(self) -> str:
        return f"machines/{self.name}"


class PatchMachine(Request[Machine], frozen=True):
    """Patch a Machine to match `machine`. It succeeds only if the uid and resourceVersion still match."""

    machine: Machine

    @property
    def writes(self) -> str:
        return f"machines/{self.machine.name}"


class DeleteMachine(Request[None], frozen=True):
    """Delete a Machine, if its uid and resourceVersion still match. It succeeds if it is already gone."""

    machine: Machine

    @property
    def writes(self) -> str:
        return f"machines/{self.machine.name}"


class RecordRefusal(Request[None], frozen=True):
    """Create an Event that says why a deletion was refused. A repeat has the same name, so adds nothing."""

    machine: Machine
    reason: str

    @property
    def writes(self) -> str:
        return f"events/{self.machine.uid}"


def name_of(host: Host) -> str | None:
    """Return the name of a host's Machine: its hostname if that is valid, or else its Node's name."""
    if host.state is State.FORGETTING:
        return None
    return host.hostname if host.hostname and syntax.is_subdomain(host.hostname) else host.node_name


def ours(machine: Machine, meta: InventoryMeta) -> bool:
    """Return whether this inventory created the Machine."""
    found = stamps.Stamp.parse(machine.stamp)
    return found is not None and found.inventory == meta.id


def released(machine: Machine) -> PatchMachine | None:
    """Return the patch that removes our finalizer, or None if the Machine does not have it."""
    if FINALIZER not in machine.finalizers:
        return None
    others = tuple(name for name in machine.finalizers if name != FINALIZER)
    return PatchMachine(replace(machine, finalizers=others))


def plan(
    host: Host | None, name: str, machine: Machine | None, meta: InventoryMeta
) -> CreateMachine | PatchMachine | DeleteMachine | None:
    """Return the next write for the Machine of this name, or None if it needs none.

    The caller must first accept or refuse any deletion of the Machine.
    """
    if machine is None:
        return CreateMachine(name, stamps.stamp(meta, meta.revision), _view(host)) if host else None
    if not ours(machine, meta):
        return None
    if machine.terminating and not (host and is_being_deleted(host, machine)):
        return released(machine)
    # A Machine is never reused for a new host of the same name. Our own delayed deletion of it would look
    # like a request to delete that host.
    if host is None or machine.view.host_uuid != host.uuid:
        # A Machine that is newer than this database, as after a restore, may belong to a live host.
        if stamps.conflict_reason(machine.stamp, meta):
            return None
        # Our finalizer goes first, so that a restored host cannot take this deletion for a person's.
        return released(machine) or DeleteMachine(machine)
    keep_finalizers = FINALIZER in machine.finalizers or machine.terminating
    finalizers = machine.finalizers if keep_finalizers else (*machine.finalizers, FINALIZER)
    wanted = replace(machine, view=_view(host), finalizers=finalizers)
    return None if wanted == machine else PatchMachine(wanted)


def undecided(host: Host, machine: Machine) -> bool:
    """Return whether someone has deleted the host's Machine, and we have yet to accept or refuse that."""
    decided = host.machine_deletion is not None and host.machine_deletion.uid == machine.uid
    awaits_us = machine.terminating and FINALIZER in machine.finalizers
    return awaits_us and machine.view.host_uuid == host.uuid and not decided


def is_being_deleted(host: Host, machine: Machine) -> bool:
    leaving = host.state is State.DELETING or host.delete_after_drain
    return leaving and machine.view.host_uuid == host.uuid


def _view(host: Host) -> MachineView:
    return MachineView(host.uuid, host.node_name or "", host.state.capitalize(), host.node.value, host.step)
