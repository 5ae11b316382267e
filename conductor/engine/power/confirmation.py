"""Confirming that a host's own machine is off, before its volumes are taken from it."""

from conductor.engine.power import readings
from conductor.engine.runtime.change import Change
from conductor.model.errors import Refused, Unavailable
from conductor.model.hosts.host import Host
from conductor.model.power import planner, targets
from conductor.model.power.records import Match
from conductor.model.power.requests import PowerState
from conductor.model.reasons import Reason
from conductor.model.requests import Failure


def require_off(change: Change, host: Host) -> None:
    """Refuse the command unless a fresh reading shows that the Node's machine is off, and is to stay off."""
    context, refusal = change.context, f"cannot lock {host.name} as powered off"
    target = targets.require_target(host, "read the power of")
    try:
        reading = change.awaited(target.read_request(), lambda: readings.read(context, host, target))
    except Failure as failure:
        if failure.denied:
            raise Refused(f"{refusal}: {failure}", Reason.POWER_CONTROL_REFUSED) from None
        raise Unavailable(f"{refusal}, so nothing changed: {failure}") from None
    if why := planner.why_not_this_machine(reading.identity, require_match=True):
        is_mismatch = reading.identity.match is Match.MISMATCH
        raise Refused(
            f"{refusal}: {why}", Reason.MACHINE_MISMATCH if is_mismatch else Reason.MACHINE_UNCONFIRMED
        )
    if reading.state is not PowerState.OFF:
        raise Refused(f"{refusal}: {target} says that its power is {reading.state}", Reason.NOT_POWERED_OFF)
    power = planner.with_reading(readings.power_of(context, host), reading, readings.timeouts(context))
    if not power.confirmed_off_since(reading.at):
        raise Refused(f"{refusal}: it has been asked to power on", Reason.NOT_POWERED_OFF)
