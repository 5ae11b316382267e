"""A repair's progress becomes an operation, and what a health check says becomes conditions."""

import json
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0016"
down_revision = "0015"

_DEFAULT_TIMEOUTS = {"lock": 600.0, "reboot": 600.0, "fence": 120.0}
# A conductor that starts decides again, so a hold needs to keep only its cause.
_HOLDS: dict[str, dict[str, Any]] = {
    "Paused": {"reason": "RepairPaused", "subject": "check", "arguments": {"by": "someone"}},
    "StaleView": {"reason": "RepairStaleView", "arguments": {"error": "the conductor has been upgraded"}},
    "TooManyUnhealthy": {"reason": "RepairTooManyUnhealthyLately", "needs_person": True},
    "ZoneDown": {"reason": "RepairZoneDownLately", "needs_person": True},
}


def upgrade() -> None:
    connection = op.get_bind()
    select = sa.text("SELECT name, body FROM objects WHERE kind = :kind")
    update = sa.text("UPDATE objects SET body = :body WHERE kind = :kind AND name = :name")
    for kind, convert in (("health check", _convert_check), ("host health", _convert_record)):
        for name, body in connection.execute(select, {"kind": kind}).all():
            convert(record := json.loads(body))
            connection.execute(update, {"kind": kind, "name": name, "body": json.dumps(record)})


def _convert_check(check: dict[str, Any]) -> None:
    for field in ("hold", "mass_failure"):
        if hold := check.get(field):
            check[field] = _HOLDS[hold["cause"]]


def _convert_record(record: dict[str, Any]) -> None:
    if message := record.pop("message", ""):
        record["conditions"] = [_condition(message)]
    if not (repair := record.get("repair")):
        return
    steps = [
        {"name": step["remedy"], "timeout": step.get("timeout") or _DEFAULT_TIMEOUTS[step["remedy"]]}
        for step in repair.pop("steps")
    ]
    position = repair.pop("begun") + repair.pop("fenced")
    if steps[0]["name"] != "lock":
        steps, position = [{"name": "lock"}, *steps], position + 1
    if steps[-1]["name"] == "fence":
        steps.append(steps[-1] | {"name": "taint"})
    record["operation"] = {
        "steps": [*steps, {"name": "unlock"}],
        "since": record["since"],
        "position": position,
    }
    repair["failure"] = _condition(repair["failure"]) if repair["failure"] else None


def _condition(text: str) -> dict[str, Any]:
    return {"reason": "Migrated", "arguments": {"text": text}}
