"""What controls a host's power: its BMC, or else the instance that it is bound to."""

from conductor.model.conditions import power
from conductor.model.errors import Invalid, Refused
from conductor.model.hosts.host import Host
from conductor.model.power import addresses, drivers
from conductor.model.power.drivers import Bmc, Target
from conductor.model.reasons import Reason


def target_of(host: Host) -> Target | None:
    """Return what controls the host's power, or None if we have no way to."""
    try:
        if address := addresses.from_details(host.details):
            return Bmc(address)
    except Invalid:
        pass  # sysinv's hosts may bring along a BMC that we cannot use.
    return drivers.of_instance(host.instance) if host.instance else None


def require_target(host: Host, verb: str) -> Target:
    if target := target_of(host):
        return target
    try:
        addresses.from_details(host.details)
    except Invalid as error:
        raise Refused(f"cannot {verb} {host.name}: {error}", Reason.NO_POWER_CONTROL) from None
    raise Refused(power.refusal(verb, host.name, power.NO_DRIVER(host.name)), Reason.NO_POWER_CONTROL)
