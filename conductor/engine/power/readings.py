"""Reading a machine's power, and comparing the machine with the host's Node."""

import asyncio
from typing import TypeVar

from msgspec.structs import replace

from conductor.engine.runtime.context import Context
from conductor.model.hosts.host import Host
from conductor.model.power import identity
from conductor.model.power.drivers import Target
from conductor.model.power.planner import Timeouts
from conductor.model.power.records import HostPower, Reading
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
        identity=identity.compare(target, found.machine_id, power_of(context, host), others),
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
