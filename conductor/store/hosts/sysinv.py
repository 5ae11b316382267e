"""Reads sysinv's database, and saves the hosts and labels that are imported from it."""

import uuid
from collections import defaultdict
from collections.abc import Collection, Iterable
from datetime import datetime
from typing import Any

import msgspec
import sqlalchemy as sa

from conductor.model.errors import Invalid
from conductor.model.hosts.host import Host
from conductor.model.inventory.sysinv_import import Import, SysinvHost, SysinvLabel
from conductor.model.kubernetes.entries import Kind
from conductor.store.history import events
from conductor.store.hosts import inventory
from conductor.store.sql import tables
from conductor.store.sql.database import Database

_DETAILS = (
    "personality",
    "subfunctions",
    "mgmt_mac",
    "serialid",
    "bm_ip",
    "bm_type",
    "bm_username",
    "boot_device",
    "rootfs_device",
    "console",
)
_NEEDED = {
    "i_host": ("id", "uuid", "hostname", "recordtype"),
    "label": ("id", "uuid", "host_id", "label_key", "label_value"),
}


class _Location(msgspec.Struct):
    locn: str = ""


def read(source: Database) -> list[SysinvHost]:
    with source.reading() as connection:
        hosts, labels = (_rows(source, connection, name) for name in _NEEDED)
    by_host = defaultdict(list)
    for row in labels:
        label = SysinvLabel(_uuid("label", row), row["label_key"] or "", row["label_value"] or "")
        by_host[row["host_id"]].append(label)
    return [
        SysinvHost(
            id=row["id"],
            uuid=_uuid("i_host", row),
            hostname=row["hostname"] or None,
            locked=row.get("administrative") == "locked",
            details=_details(row),
            labels=by_host[row["id"]],
        )
        for row in hosts
        if row["recordtype"] == "standard"  # The others are profiles, not machines.
    ]


def plan(
    connection: sa.Connection, rows: Collection[SysinvHost], actor: str, now: datetime
) -> tuple[list[Host], Import]:
    """Return the current hosts, and the import that would change them. Nothing is written."""
    imported = {row.uuid: row.host_id for row in connection.execute(tables.sysinv_imports.select())}
    used_ids = set(connection.scalars(sa.select(tables.history.c.host_id).distinct()))
    before = inventory.load_hosts(connection)
    work = Import(inventory.load_meta(connection), before, imported, used_ids, actor, now)
    work.take(rows)
    return before, work


def save(connection: sa.Connection, before: Iterable[Host], work: Import) -> None:
    if not work.taken:
        return
    old = {host.id: host for host in before}
    inventory.save_meta(connection, work.meta)
    inventory.save_hosts(connection, [(old.get(host.id), host) for host in work.hosts.values()])
    if work.label_uuids:
        entries = tables.entries
        entry_key = (entries.c.host_id == sa.bindparam("host"), entries.c.key == sa.bindparam("label"))
        rows = [{"host": host, "label": key, "uuid": kept} for (host, key), kept in work.label_uuids.items()]
        connection.execute(entries.update().where(entries.c.kind == Kind.LABEL, *entry_key), rows)
    taken = [{"uuid": row, "host_id": host_id} for row, host_id in work.taken.items()]
    connection.execute(tables.sysinv_imports.insert(), taken)
    events.record(connection, work.events)


def _rows(source: Database, connection: sa.Connection, name: str) -> list[dict[str, Any]]:
    inspector = sa.inspect(connection)
    has = {each["name"] for each in inspector.get_columns(name)} if inspector.has_table(name) else set()
    if lacking := [column for column in _NEEDED[name] if column not in has]:
        raise Invalid(f"{source} is not sysinv's database: it has no {name}.{lacking[0]}")
    # The other columns differ between sysinv's releases, so we select only those that exist.
    columns = has & {*_NEEDED[name], *_DETAILS, "administrative", "location"}
    query = sa.table(name, *map(sa.column, columns)).select().order_by("id")
    return [row._asdict() for row in connection.execute(query)]


def _uuid(table: str, row: dict[str, Any]) -> str:
    """Return a row's uuid. sysinv allows a row to have none, and it then gets the same one on every run."""
    return str(row["uuid"] or uuid.uuid5(uuid.NAMESPACE_URL, f"sysinv:{table}/{row['id']}"))


def _details(row: dict[str, Any]) -> dict[str, str]:
    details = {name: row.get(name) for name in _DETAILS}
    details["mgmt_mac"] = (details["mgmt_mac"] or "").lower().replace("-", ":")
    try:
        details["location"] = msgspec.json.decode(row.get("location") or "{}", type=_Location | str)
    except msgspec.DecodeError:
        details["location"] = row["location"]
    return {name: text for name, value in details.items() if (text := getattr(value, "locn", value))}
