"""Power and cloud work that the last release left in the middle of any step runs to its end."""

import importlib
import json
from pathlib import Path

import pytest
import sqlalchemy as sa
from alembic.migration import MigrationContext
from alembic.operations import Operations

from conductor.model.power.requests import Signal
from conductor.store.cloud import load_resources
from conductor.store.reads import Reads
from conductor.store.sql import schema
from tests.scenarios import machine_moments as moments

(_FILE,) = schema.MIGRATIONS.glob("versions/*_operations_and_objects.py")
MIGRATION = importlib.import_module(f"conductor.store.migrations.versions.{_FILE.stem}")
RELEASED = json.loads((Path(__file__).parents[1] / "fixtures/machines-0014.json").read_text())
REBOOT = [Signal.SHUT_DOWN, Signal.ON]


def upgrade_at(rig, moment):
    """Bring the machines and the cloud to a moment, and migrate the rows that the release wrote by then."""
    moment(rig)
    rig.crash(rig.conductors[-1])
    released = RELEASED[moment.__name__]
    with rig.database.writing() as connection:
        ids = {each.title: each.id for each in load_resources(connection)}
        connection.exec_driver_sql("DELETE FROM objects WHERE kind IN ('power', 'cloud resource')")
        connection.exec_driver_sql("CREATE TABLE ledger (id TEXT, record TEXT)")
        for theirs, record in released["ledger"]:
            ours = ids[json.loads(record)["name"]]  # The cloud's resources have this rig's marks.
            connection.exec_driver_sql(
                "INSERT INTO ledger VALUES (?, ?)", (ours, record.replace(theirs, ours))
            )
        for name, body in released["power"]:
            connection.exec_driver_sql("INSERT INTO objects VALUES ('power', ?, ?)", (name, body))
        with Operations.context(MigrationContext.configure(connection)):
            MIGRATION.convert_machines()
        assert not sa.inspect(connection).has_table("ledger")
    return released


@pytest.mark.parametrize(
    ("moment", "before", "after", "signals"),
    [
        (moments.powering_off, "powering off", "done", REBOOT),
        (moments.powering_on, "powering on", "done", REBOOT),
        (moments.rebooted, "done", "done", REBOOT),
        (moments.refused, "failed", "failed", []),
    ],
)
def test_a_reboot_goes_on_and_repeats_no_signal(rig, moment, before, after, signals):
    ((_, body),) = upgrade_at(rig, moment)["power"]
    request = Reads(rig.database).power("w1").request
    assert (request.phase, request.message) == (before, json.loads(body)["request"]["message"])

    rig.pass_time(60)

    (machine,) = rig.bmcs.machines.values()
    assert (Reads(rig.database).power("w1").request.phase, machine.signals, machine.on) == (
        after,
        signals,
        True,
    )


@pytest.mark.parametrize(
    ("moment", "states", "balancers"),
    [
        (moments.creating, ["ready"], 1),
        (moments.ready, ["ready"], 1),
        (moments.deletion_blocked, [], 0),
        (moments.deleting_an_instance, [], 0),
    ],
)
def test_cloud_work_goes_on_and_makes_nothing_twice(rig, moment, states, balancers):
    records = [json.loads(record) for _, record in upgrade_at(rig, moment)["ledger"]]
    live = [
        (each["name"], each["blocked"], each["waiting_for"]) for each in records if each["state"] != "deleted"
    ]
    resources, project = Reads(rig.database).cloud.resources, rig.clouds.project
    assert live and [(each.title, list(each.blocked), list(each.waiting_for)) for each in resources()] == live

    project.switches.clear()
    rig.pass_time(300)

    assert [(each.state, each.conditions) for each in resources()] == [(state, ()) for state in states]
    assert (len(project.all("load-balancer")), project.all("server")) == (balancers, [])
