"""`host show` gives a person what a host waits for in words, and a script as data."""

import json
from datetime import UTC, datetime

import msgspec

from conductor.model.conditions.lifecycle import POD_TERMINATING
from conductor.model.hosts.host import Host
from conductor.model.hosts.views import HostView
from conductor.model.operations import Operation
from conductor.model.records import replace

NOW = datetime(2026, 1, 1, tzinfo=UTC)
DRAIN = replace(Operation.of(NOW, "drain"), conditions=(POD_TERMINATING("shop/db"),))
HOST = HostView.of(Host(id=1, uuid="u", hostname="w1", node_name="w1", created_at=NOW, operation=DRAIN))


def test_a_table_has_the_conditions_only_if_they_are_asked_for(api, ctl):
    api.replies = [msgspec.to_builtins(HOST)] * 3
    table = ctl("host", "show", "w1").out
    assert "pod shop/db is terminating" in table and "PodTerminating" not in table
    assert "PodTerminating" in ctl("host", "show", "w1", "-c", "conditions").out
    (condition,) = json.loads(ctl("host", "show", "w1", "-f", "json").out)["conditions"]
    assert condition["reason"] == "PodTerminating"
