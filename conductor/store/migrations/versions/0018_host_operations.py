"""A host's step, what it waits for and what follows its drain become one operation."""

import json
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0018"
down_revision = "0017"

_LOCK = ["cordon", "leave pool", "drain", "detach volumes"]
_STEPS = {
    "draining": _LOCK,
    "blocked": _LOCK,
    "unlocking": ["join", "wait for kubelet", "restore", "wait for Ready"],
    "reinstalling": ["revoke tokens", "delete Node"],
    "deleting": ["revoke tokens", "delete instance", "delete Node"],
    "forgetting": ["revoke tokens", "remove stamp"],
}


def upgrade() -> None:
    op.add_column("hosts", sa.Column("operation", sa.Text))
    op.add_column("hosts", sa.Column("token_failure", sa.Text))
    hosts = sa.text(
        "SELECT id, state, step, waiting_for, drain, coalesce(updated_at, created_at) AS since FROM hosts"
    ).columns(since=sa.DateTime)
    update = sa.text("UPDATE hosts SET operation = :operation WHERE id = :id")
    for host in op.get_bind().execute(hosts).all():
        if operation := _operation(host):
            op.get_bind().execute(update, {"id": host.id, "operation": json.dumps(operation)})
    for column in ("step", "waiting_for", "token_trouble"):
        op.execute(f"ALTER TABLE hosts DROP COLUMN {column}")
    op.execute("ALTER TABLE hosts RENAME COLUMN wiped TO awaiting_install")
    op.execute("ALTER TABLE hosts RENAME COLUMN given_up TO undone_revisions")


def _operation(host: Any) -> dict[str, Any] | None:
    drain = json.loads(host.drain or "{}")
    if not (steps := _STEPS.get(host.state, ["queued", *_LOCK] if drain else [])):
        return None
    if "drain" in steps and (drain.get("then_delete") or drain.get("then_reinstall")):
        steps = steps + _STEPS["deleting" if drain.get("then_delete") else "reinstalling"]
    step = host.step.removesuffix(" (blocked)")
    return {
        "steps": [{"name": name} for name in steps],
        "since": f"{host.since.isoformat()}Z",
        "position": steps.index(step) if step in steps else 0,
        "conditions": [
            {"reason": "Migrated", "arguments": {"text": line}, "needs_person": step != host.step}
            for line in json.loads(host.waiting_for)
        ],
    }
