"""Reading what the conductor has stored about the hosts' power."""

import sqlalchemy as sa

from conductor.model.power.records import HostPower
from conductor.store import objects


def of_host(connection: sa.Connection, host_id: int) -> HostPower | None:
    return objects.get(connection, HostPower, str(host_id))


def of_all_hosts(connection: sa.Connection) -> dict[int, HostPower]:
    return {int(each.name): each for each in objects.load(connection, HostPower)}
