"""A repair that the last release left in the middle of any step runs to its end."""

import importlib
import json
from pathlib import Path

import pytest
import sqlalchemy as sa
from alembic.migration import MigrationContext
from alembic.operations import Operations

from conductor.model.power.requests import Signal
from tests.scenarios.health import moments

MIGRATION = importlib.import_module("conductor.store.migrations.versions.0016_operations_and_objects")
RELEASED = json.loads(Path(__file__).with_name("released_rows.json").read_text())
REBOOT, FENCE = [Signal.FORCE_OFF, Signal.ON], [Signal.FORCE_OFF]


def upgrade_from(rig, rows):
    """Stop the conductor, put the release's rows in place of ours, and migrate them."""
    rig.crash(rig.conductors[-1])
    ours = {name: json.loads(body) for _, name, body in rig.database.rows(moments.ROWS)}
    update = sa.text("UPDATE objects SET body = :body WHERE kind = :kind AND name = :name")
    with rig.database.writing() as connection:
        for kind, name, body in rows:
            record = json.loads(body)
            if repair := record.get("repair"):  # It must refer to this rig's commands and Node.
                repair |= {
                    key: ours[name]["repair"][key] for key in ("revision", "power_request", "node_uid")
                }
            connection.execute(update, {"kind": kind, "name": name, "body": json.dumps(record)})
        with Operations.context(MigrationContext.configure(connection)):
            MIGRATION.convert_repairs()


@pytest.mark.parametrize(
    ("moment", "phase", "cause", "signals"),
    [
        (moments.locked, "repaired", None, REBOOT),
        (moments.rebooting, "fenced", None, REBOOT + FENCE),
        (moments.recovering, "repaired", None, REBOOT),
        (moments.cutting_the_power, "fenced", None, FENCE),
        (moments.fenced, "fenced", None, FENCE),
        (moments.failed, "needs operator", "NotSeenOff", []),
        (moments.paused, "held", "Paused", []),
        (moments.too_many, "held", "TooManyUnhealthy", []),
    ],
)
def test_it_goes_on_and_repeats_no_step(site, rig, w1, moment, phase, cause, signals):
    moment(site, w1)
    before = site.decision("w1")
    upgrade_from(rig, RELEASED[moment.__name__])
    after = site.decision("w1")
    assert (after.phase, after.cause, after.step) == (before.phase, before.cause, before.step)
    assert after.message

    site.wait(200)
    site.until("w1", phase)

    assert (site.cause("w1"), w1.machine.signals, w1.tainted) == (cause, signals, phase == "fenced")
    assert site.decision("w1").advice() or phase in ("repaired", "held")
    assert "handed over" not in site.history("w1")
