"""Reading what the conductor has stored about the hosts' power."""

import sqlalchemy as sa

from conductor.model.commands import progress
from conductor.model.commands.receipts import PowerChanged, PowerChecked, Progress
from conductor.model.power.records import HostPower
from conductor.store import objects
from conductor.store.hosts import inventory


def of_host(connection: sa.Connection, host_id: int) -> HostPower | None:
    return objects.get(connection, HostPower, str(host_id))


def of_all_hosts(connection: sa.Connection) -> dict[int, HostPower]:
    return {int(each.name): each for each in objects.load(connection, HostPower)}


def towards(connection: sa.Connection, goal: PowerChanged | PowerChecked) -> Progress:
    return progress.towards(goal, of_host(connection, goal.host_id), inventory.load_meta(connection))
