"""Records to start from, and settings that make generated input the same on every run."""

from datetime import UTC, datetime

from hypothesis import HealthCheck, settings

from conductor.model.hosts.host import Host
from conductor.model.hosts.states import State
from conductor.model.meta import InventoryMeta

NOW = datetime(2030, 1, 1, tzinfo=UTC)
META = InventoryMeta(id="ours", incarnation="second", earlier_incarnations={"first": 4}, revision=20)

seeded = settings(
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=300,
    suppress_health_check=[HealthCheck.too_slow],
)


def host(number=1, **fields):
    name = f"w{number}"
    usual = {"uuid": f"uuid-{number}", "hostname": name, "node_name": name, "state": State.UNLOCKED}
    return Host(id=number, created_at=NOW, **usual | fields)
