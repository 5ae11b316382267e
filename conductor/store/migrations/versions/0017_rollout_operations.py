"""The hosts of a rollout run as operations, and its sentences become conditions."""

import json
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0017"
down_revision = "0016"

_STEP_NAMES = {"draining": "drain", "recovering": "recover", "unlocking": "unlock", "soaking": "soak"}
_AFTER_RELEASE = {"pending": "requeue", "skipped": "skip", "passed over": "pass over"}
_BMC_TIMEOUT = 90  # The default of [power] change_timeout.


def upgrade() -> None:
    connection = op.get_bind()
    select = sa.text("SELECT body FROM objects WHERE kind = :kind")
    update = sa.text("UPDATE objects SET body = :body WHERE kind = :kind AND name = :name")
    rollouts = {
        each["name"]: each for each in map(json.loads, connection.scalars(select, {"kind": "rollout"}))
    }
    records = list(map(json.loads, connection.scalars(select, {"kind": "rollout host"})))
    for rollout in rollouts.values():
        rollout["paused"], rollout["aborted"] = _condition(rollout["paused"]), _condition(rollout["aborted"])
        rollout["waits"] = list(map(_condition, rollout.pop("waiting_for")))
        rollout["failures_leave_no_room"] = rollout.pop("stalled")
    for record in records:
        record["operation"] = _operation(record, rollouts[record["rollout"]])
        record["cause"] = _condition(record.pop("message", ""))
    for kind, items in (("rollout", rollouts.values()), ("rollout host", records)):
        if rows := [{"kind": kind, "name": each["name"], "body": json.dumps(each)} for each in items]:
            connection.execute(update, rows)


def _operation(record: dict[str, Any], rollout: dict[str, Any]) -> dict[str, Any] | None:
    """Take the fields that an operation replaces out of a host's record, and return the operation."""
    step, action, begun = record.get("step"), record.pop("action", None), record.pop("action_begun", False)
    waits, after_release = record.pop("waiting_for", ()), record.pop("after_release", "pending")
    if step == "checking":
        names, current = ["check"], "check"
    elif step == "releasing":
        names, current = ["release", _AFTER_RELEASE[after_release]], "release"
    elif current := _STEP_NAMES.get(
        step or "", action
    ):  # A failed host keeps its action: its runner may come back.
        names = ["drain", *rollout["actions"], "recover", "unlock", "soak"]
    else:
        return None
    times = ("unlocked_at", "healthy_at", "action_ended_at", "drained_at", "started_at")
    return {
        "steps": [{"name": name, "timeout": _BMC_TIMEOUT if name == "reboot" else None} for name in names],
        "since": next(filter(None, map(record.get, times)), rollout["created_at"]),
        "position": names.index(current),
        "begun": begun and current == action,
        "conditions": list(map(_condition, waits)),
    }


def _condition(text: str | None) -> dict[str, Any] | None:
    return {"reason": "Migrated", "arguments": {"text": text}} if text else None
