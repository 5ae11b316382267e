"""Requests that read or change a machine's power, through Redfish or Nova."""

from enum import StrEnum

from msgspec import Struct

from conductor.model.cloud.owner_tags import Part, System
from conductor.model.cloud.requests import CloudRequest
from conductor.model.power.addresses import BmcAddress
from conductor.model.requests import Request

REDFISH = "redfish"
# This is our own status for a request that failed before it could change anything, and is worth a retry.
NOT_SENT = 497


class PowerState(StrEnum):
    ON = "on"
    OFF = "off"
    UNKNOWN = "unknown"  # The machine is between the two, or in another state, such as paused.


class Signal(StrEnum):
    """What a machine can be told to do. Each names a state, so a repeat changes nothing more."""

    SHUT_DOWN = "shut down"
    FORCE_OFF = "cut the power"
    ON = "power on"

    @property
    def result(self) -> PowerState:
        return PowerState.ON if self is Signal.ON else PowerState.OFF


class MachinePower(Struct, frozen=True):
    state: PowerState
    machine_id: str


class GetBmcPower(Request[MachinePower], frozen=True):
    system = REDFISH

    address: BmcAddress


class SetBmcPower(Request[None], frozen=True):
    """Send one signal. It fails with 412, and is not sent, unless the system still has this UUID."""

    system = REDFISH

    address: BmcAddress
    machine_id: str
    signal: Signal

    @property
    def writes(self) -> str:
        return f"{REDFISH}/{self.address}"

    @property
    def fails_if_object_busy(self) -> bool:
        return True


class GetServerPower(CloudRequest[MachinePower], frozen=True):
    system = System.OPENSTACK

    id: str


class SetServerPower(CloudRequest[None], frozen=True):
    """Start or stop a server. Nova has one way to stop: a clean shutdown, after which it cuts the power."""

    system = System.OPENSTACK

    id: str
    signal: Signal

    @property
    def writes(self) -> str:
        return f"{self.system}/{Part.INSTANCE}/{self.id}"

    @property
    def fails_if_object_busy(self) -> bool:
        return True
