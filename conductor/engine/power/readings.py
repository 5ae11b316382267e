"""Reading a machine's power, and comparing the machine with the host's Node."""

import asyncio
from typing import TypeVar

from conductor.engine.runtime.change import Change
from conductor.engine.runtime.context import Context
from conductor.model.errors import Refused, Unavailable
from conductor.model.hosts.host import Host
from conductor.model.power import drivers, planner
from conductor.model.power.drivers import Target
from conductor.model.power.planner import Timeouts
from conductor.model.power.records import HostPower, Match, Reading
from conductor.model.power.requests import PowerState
from conductor.model.reasons import Reason
from conductor.model.records import replace
from conductor.model.requests import Failure, Request

T = TypeVar("T")


def timeouts(context: Context) -> Timeouts:
    return Timeouts(context.conf.power.shutdown_timeout, context.conf.power.change_timeout)


def power_of(context: Context, host: Host) -> HostPower:
    """Return a host's record, or a blank one, with what its Node reports now."""
    name = str(host.id)
    power = context.inventory.objects.of(HostPower).get(name) or HostPower(name=name)
    if context.cache_unsynced or (node := context.node_of(host)) is None:
        return power
    return replace(power, system_uuid=node.system_uuid, provider_id=node.provider_id)


async def read(context: Context, host: Host, target: Target) -> Reading:
    await context.first_list_done.wait()
    asked_at = context.now()
    found = await send(context, target.read_request())
    host = context.inventory.hosts.get(host.id, host)
    others = (node for node in context.nodes.items.values() if node.name != host.node_name)
    return Reading(
        target=target,
        state=found.state,
        machine_id=found.machine_id,
        identity=planner.compare(target, found.machine_id, power_of(context, host), others),
        at=asked_at,
        boot_id=host.boot_id,
    )


async def send(context: Context, request: Request[T]) -> T:
    """Send a request. A socket's timeout would not end a reply that trickles in, so there is a limit here."""
    limit = context.conf.power.change_timeout
    try:
        async with asyncio.timeout(limit):
            return await context.send(request)
    except TimeoutError:
        raise Failure(f"there was no answer within {limit:g} s") from None


def require_off(change: Change, host: Host) -> None:
    """Refuse the command unless a fresh reading shows that the Node's machine is off, and is to stay off."""
    context, refusal = change.context, f"cannot lock {host.name} as powered off"
    target = drivers.require_target(host, "read the power of")
    try:
        reading = change.awaited(target.read_request(), lambda: read(context, host, target))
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
    power = planner.with_reading(power_of(context, host), reading, timeouts(context))
    if not power.confirmed_off_since(reading.at):
        raise Refused(f"{refusal}: it has been asked to power on", Reason.NOT_POWERED_OFF)
