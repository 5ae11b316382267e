"""Reads the rules, with what the hosts record about them."""

from collections import Counter, defaultdict
from datetime import datetime

import sqlalchemy as sa
from msgspec.structs import asdict

from conductor.model.hosts.host import NO_RULES
from conductor.model.methods import Page
from conductor.model.rules.rules import Rule, UnconfiguredNode
from conductor.model.rules.views import HOSTS_SHOWN, RuleStatus, RuleView
from conductor.store import objects
from conductor.store.sql.database import Database
from conductor.store.sql.tables import hosts

HOST_NAME = sa.func.coalesce(hosts.c.hostname, hosts.c.node_name)
HOST_RULES = sa.select(HOST_NAME, hosts.c.rules).where(hosts.c.rules != NO_RULES).order_by(HOST_NAME)


class RuleReads:
    def __init__(self, database: Database) -> None:
        self._database = database

    def all(self) -> Page[RuleView]:
        with self._database.reading() as connection:
            statuses = _statuses(connection)
            return Page([_view(rule, statuses) for rule in objects.load(connection, Rule)])

    def one(self, name: str) -> RuleView:
        with self._database.reading() as connection:
            return _view(objects.named(connection, Rule, name), _statuses(connection))


def in_trouble(connection: sa.Connection) -> tuple[RuleStatus, ...]:
    """Return the rules that are paused, or are held or in conflict on some host."""
    return tuple(each for each in _statuses(connection).values() if each.pause or each.held or each.conflicts)


def unconfigured_nodes(connection: sa.Connection) -> dict[str, datetime]:
    return {node.name: node.since for node in objects.load(connection, UnconfiguredNode)}


def _statuses(connection: sa.Connection) -> dict[str, RuleStatus]:
    matching: Counter[str] = Counter()
    held, conflicts = defaultdict(list), defaultdict(list)
    for host, record in connection.execute(HOST_RULES):
        matching.update(record.matching)
        for name in record.held:
            held[name].append(host)
        for conflict in record.conflicts:
            for name in filter(None, (conflict.rule, conflict.other_rule)):
                conflicts[name].append(f"{host}: {conflict.problem}")
    pauses = {rule.name: rule.pause for rule in objects.load(connection, Rule) if rule.pause}
    return {
        name: RuleStatus(
            name=name,
            pause=pauses.get(name),
            hosts=matching[name],
            held=len(held[name]),
            conflicts=len(conflicts[name]),
            held_hosts=tuple(held[name][:HOSTS_SHOWN]),
            conflict_details=tuple(conflicts[name][:HOSTS_SHOWN]),
        )
        for name in sorted({*matching, *conflicts, *pauses})
    }


def _view(rule: Rule, statuses: dict[str, RuleStatus]) -> RuleView:
    status = statuses.get(rule.name, RuleStatus(name=rule.name))
    return RuleView(**(asdict(rule.spec) | asdict(status)), set_by=rule.set_by, set_at=rule.set_at)
