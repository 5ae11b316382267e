"""The instance that a host runs on: naming it, and deleting it."""

import re

from msgspec import Struct

from conductor.model.cloud import aws, openstack
from conductor.model.cloud.marks import Part, Scope, System
from conductor.model.cloud.plans import DONE, Plan, send, wait
from conductor.model.cloud.requests import CloudRequest, Machine
from conductor.model.errors import Invalid
from conductor.model.words import quoted

_FORMS = {
    System.OPENSTACK: re.compile(
        r"(?:openstack://[^/]*/)?([0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})", re.I
    ),
    System.AWS: re.compile(r"(?:aws://(?:/[-a-z0-9]*)?/)?(i-[0-9a-f]{8,17})"),
}


class InstanceId(Struct, frozen=True):
    system: System
    id: str

    @classmethod
    def within(cls, text: str) -> "InstanceId | None":
        """Reads a providerID, or a bare id."""
        for system, form in _FORMS.items():
            if found := form.fullmatch(text):
                return cls(system, found[1].lower())
        return None

    @classmethod
    def parse(cls, text: str) -> "InstanceId":
        if found := cls.within(text):
            return found
        raise Invalid(
            f"{quoted(text)} does not name an instance: give a server's uuid, an EC2 id such as i-0abc1234, "
            "or a providerID that starts with openstack:// or aws://"
        )


class Instance(Struct, frozen=True):
    """A host's binding."""

    scope: Scope
    id: str
    provider_id: str = ""  # the Node's when it was bound, if that names no instance (as k3s:// does not)

    def __str__(self) -> str:
        return f"{Part.INSTANCE} {self.id}"

    def contradicted_by(self, provider_id: str) -> bool:
        same = InstanceId.within(provider_id) == InstanceId(self.scope.system, self.id)
        return not same and provider_id not in ("", self.provider_id)


def look(system: System, scope: Scope | None, instance_id: str) -> CloudRequest[Machine | None]:
    if system is System.OPENSTACK:
        return openstack.GetServer(scope, instance_id)
    return aws.GetInstance(scope, instance_id)


def plan_deletion(instance_id: str, machine: Machine | None) -> Plan:
    if machine is None:
        return DONE
    if machine.deleting:
        return wait(f"{Part.INSTANCE} {instance_id} is being deleted")
    delete = openstack.DeleteServer if machine.scope.system is System.OPENSTACK else aws.TerminateInstance
    return send(delete(machine.scope, Part.INSTANCE, instance_id))
