"""The output that an earlier release stored as a rollout's command had printed it."""

import json
from contextlib import closing
from datetime import UTC, datetime

import pytest
import sqlalchemy as sa

from conductor.model.rollouts.hosts import RolloutHost
from conductor.store import objects
from conductor.store.sql import schema, tables
from conductor.store.sql.database import Database

OUTPUT = "+ kubeadm join --token abcdef.0123456789abcdef\nZ\u00fcrich"
MASKED = "+ kubeadm join --token abcdef.***\nZ\u00fcrich"
HOST = "worker.0123456789abcdef"  # It has the shape of a join token.


@pytest.mark.parametrize("kind", ["sqlite", "postgresql"])
def test_the_migration_masks_it_and_changes_nothing_else(request, tmp_path, kind):
    url = f"sqlite:///{tmp_path}/old.db" if kind == "sqlite" else request.getfixturevalue("postgres_url")
    fields = {"name": "up/1", "rollout": "up", "host_id": 1, "host": HOST, "position": 1}
    now = datetime.now(UTC)
    report = {"id": "1", "command": "report_rollout_host", "actor": "alice", "state": "applied"}
    report |= {"dry_run": False, "detached": False, "created_at": now, "deadline": now}
    with closing(Database(url)) as database, database.writing() as connection:
        schema.migrate(connection, "0014")
        objects.save(connection, {(RolloutHost.kind, "up/1"): RolloutHost(**fields, output=OUTPUT)})
        arguments = json.dumps({"host": HOST, "output": OUTPUT})
        connection.execute(tables.journal.insert(), report | {"arguments": arguments})

        schema.migrate(connection, "0015")

        assert objects.load(connection, RolloutHost) == [RolloutHost(**fields, output=MASKED)]
        stored = connection.scalar(sa.select(tables.journal.c.arguments))
        assert json.loads(stored) == {"host": HOST, "output": MASKED}
