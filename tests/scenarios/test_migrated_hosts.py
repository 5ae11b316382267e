"""An operation that the release with schema 0014 left in any of its steps runs to its end."""

import json

import pytest
import sqlalchemy as sa

from conductor.store.hosts import inventory
from conductor.store.sql import schema
from conductor.store.sql.database import Database
from tests.fixtures import host_operations

ROWS = json.loads(host_operations.ROWS.read_text())
ENDS = {
    "locked": ("queued", "cordon", "drain", "blocked", "detach volumes"),
    "reinstalled": ("drain, then reinstall", "reinstall"),
    "unlocked": ("join", "wait for kubelet", "restore", "wait for Ready"),
    "deleted": ("drain, then delete", "queued, then delete", "revoke tokens", "delete Node"),
    "forgotten": ("remove stamp",),
}


def migrated(row):
    with Database("sqlite://").engine.begin() as connection:
        schema.migrate(connection, "0014")
        connection.execute(sa.table("hosts", *map(sa.column, row)).insert(), row)
        schema.migrate(connection, "head")
        (host,) = inventory.load_hosts(connection)
        return host


@pytest.mark.parametrize(("end", "case"), [(end, case) for end, cases in ENDS.items() for case in cases])
def test_it_shows_the_same_and_runs_to_its_end(rig, end, case):
    row, cluster = ROWS[case], rig.cluster
    host = migrated(row)
    assert (host.step, list(host.waiting_for)) == (row["step"], json.loads(row["waiting_for"]))
    host_operations.stop_in(rig, case)
    with rig.database.writing() as connection:
        inventory.save_hosts(connection, [(inventory.load_hosts(connection)[0], host)])

    cluster.edit_node("w2", cordoned=False)
    if case == "join":
        cluster.add_node("w1")
    cluster.edit_node("w1", ready=True, volumes_attached=())
    for _ in range(3):
        rig.pass_time(5)
        if cluster.nodes.get("w1"):
            cluster.renew_lease("w1")
        for name in list(cluster.pods):
            cluster.finish_pod(name)

    host = rig.host("w1")
    assert (host and (host.state, host.operation, host.awaiting_install), "w1" in cluster.nodes) == {
        "locked": (("locked", None, False), True),
        "reinstalled": (("locked", None, True), False),
        "unlocked": (("unlocked", None, False), True),
        "deleted": (None, False),
        "forgotten": (None, True),
    }[end]


def test_a_blocked_deletion_of_an_instance_stays_blocked():
    blocked = {"step": "delete instance (blocked)", "waiting_for": '["it is locked"]'}
    host = migrated(ROWS["delete Node"] | blocked)
    assert (host.step, host.waiting_for) == (blocked["step"], ("it is locked",))
