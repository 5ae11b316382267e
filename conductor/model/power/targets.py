"""What controls a host's power: its BMC, or else the Nova instance that it is bound to."""

from msgspec import Struct

from conductor.model.cloud.owner_tags import CloudScope, System
from conductor.model.errors import Invalid, Refused
from conductor.model.hosts.host import Host
from conductor.model.power import addresses
from conductor.model.power.addresses import BmcAddress
from conductor.model.power.requests import (
    GetBmcPower,
    GetServerPower,
    MachinePower,
    SetBmcPower,
    SetServerPower,
    Signal,
)
from conductor.model.reasons import Reason
from conductor.model.requests import Request


class Bmc(Struct, frozen=True, tag="redfish", tag_field="driver"):
    address: BmcAddress

    def __str__(self) -> str:
        return f"BMC {self.address}"

    def read_request(self) -> Request[MachinePower]:
        return GetBmcPower(self.address)

    def signal_request(self, signal: Signal, machine_id: str) -> Request[None]:
        return SetBmcPower(self.address, machine_id, signal)


class Server(Struct, frozen=True, tag="nova", tag_field="driver"):
    scope: CloudScope
    id: str

    def __str__(self) -> str:
        return f"instance {self.id}"

    def read_request(self) -> Request[MachinePower]:
        return GetServerPower(self.scope, self.id)

    def signal_request(self, signal: Signal, machine_id: str) -> Request[None]:
        return SetServerPower(self.scope, machine_id, signal)


Target = Bmc | Server


def target_of(host: Host) -> Target | None:
    """Return what controls the host's power, or None if we have no way to."""
    found = _find(host)
    return None if isinstance(found, str) else found


def require_target(host: Host, verb: str) -> Target:
    if isinstance(found := _find(host), str):
        raise Refused(f"cannot {verb} {host.name}: {found}", Reason.NO_POWER_CONTROL)
    return found


def _find(host: Host) -> Target | str:
    """Return the host's target, or why it has none."""
    why = "it has no BMC and no Nova instance; give it one with 'host update --bmc' or '--instance'"
    try:
        if address := addresses.from_details(host.details):
            return Bmc(address)
    except Invalid as error:
        why = str(error)
    if host.instance and host.instance.scope.system is System.OPENSTACK:
        return Server(host.instance.scope, host.instance.id)
    return why
