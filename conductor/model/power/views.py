"""The queries for a host's power, and the views that answer them."""

from datetime import datetime

from msgspec import Struct

from conductor.model.conditions.condition import Condition
from conductor.model.hosts.host import Host
from conductor.model.methods import Query
from conductor.model.power import drivers
from conductor.model.power.records import HostPower, Match, Phase, PowerAction
from conductor.model.power.requests import PowerState


class PowerRequestView(Struct, frozen=True, kw_only=True):
    action: PowerAction
    by: str
    at: datetime
    reason: str
    phase: Phase
    message: str
    conditions: tuple[Condition, ...] = ()


class PowerView(Struct, frozen=True, kw_only=True):
    host: str
    controlled_by: str | None  # The BMC or the instance, or None if the host has neither.
    state: PowerState = PowerState.UNKNOWN
    read_at: datetime | None = None
    identity: Match = Match.UNCONFIRMED
    identity_detail: str = ""
    request: PowerRequestView | None = None

    @classmethod
    def of(cls, host: Host, power: HostPower | None) -> "PowerView":
        target = drivers.target_of(host)
        reading = power.reading if power and power.reading and power.reading.target == target else None
        request = power.request if power else None
        return cls(
            host=host.name,
            controlled_by=str(target) if target else None,
            state=reading.state if reading else PowerState.UNKNOWN,
            read_at=reading.at if reading else None,
            identity=reading.identity.match if reading else Match.UNCONFIRMED,
            identity_detail=reading.identity.detail if reading else "",
            request=PowerRequestView(**{name: getattr(request, name) for name in _REQUEST_FIELDS})
            if request
            else None,
        )


_REQUEST_FIELDS = PowerRequestView.__struct_fields__


class GetPower(Query, frozen=True):
    """Show a host's power state as it was last read, and its last power request."""

    routes = ("GET /hosts/{host}/power",)
    positional = ("host",)
    since = "1.1"
    reply = PowerView

    host: str
