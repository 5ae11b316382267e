"""The ledger's rows become stored objects, and they and the power requests get an operation."""

import json
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0019"
down_revision = "0018"

_POWER_STEPS = {"on": ["on"], "off": ["off"], "reboot": ["off", "on"]}
_POWER_TIMEOUT = 90  # The default of [power] change_timeout.


def upgrade() -> None:
    connection = op.get_bind()
    insert = sa.text("INSERT INTO objects (kind, name, body) VALUES ('cloud resource', :name, :body)")
    for name, text in connection.execute(sa.text("SELECT id, record FROM ledger")).all():
        connection.execute(insert, {"name": name, "body": json.dumps(_resource(name, json.loads(text)))})
    op.drop_table("ledger")

    update = sa.text("UPDATE objects SET body = :body WHERE kind = 'power' AND name = :name")
    for name, text in connection.execute(
        sa.text("SELECT name, body FROM objects WHERE kind = 'power'")
    ).all():
        if request := (power := json.loads(text)).get("request"):
            request["operation"] = _power_operation(request)
            connection.execute(update, {"name": name, "body": json.dumps(power)})


def _resource(name: str, record: dict[str, Any]) -> dict[str, Any]:
    conditions = [_condition(text, needs_person=True) for text in record.pop("blocked", ())]
    conditions += map(_condition, record.pop("waiting_for", ()))
    if record["state"] != "deleted":
        steps = [{"name": "delete" if record["state"] == "deleting" else "create"}]
        record["operation"] = {"steps": steps, "since": record["created_at"], "conditions": conditions}
    return record | {"name": name, "title": record["name"]}


def _power_operation(request: dict[str, Any]) -> dict[str, Any]:
    names, phase, message = _POWER_STEPS[request["action"]], request.pop("phase"), request.pop("message", "")
    operation = {
        "steps": [{"name": name, "timeout": _POWER_TIMEOUT} for name in names],
        "since": request.pop("ended_at", None) or request["at"],
        "position": {"done": len(names), "powering on": len(names) - 1}.get(phase, 0),
    }
    if phase == "failed":
        return operation | {"failure": _condition(message)}
    return operation | {"conditions": [_condition(message)] if message else []}


def _condition(text: str, needs_person: bool = False) -> dict[str, Any]:
    return {"reason": "Migrated", "arguments": {"text": text}, "needs_person": needs_person}
