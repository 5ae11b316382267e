"""The inventory in memory. The active conductor is its only writer, so this copy is always the newest."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import msgspec
import sqlalchemy as sa

from conductor.engine.runtime.work_queue import Phase, WorkQueue
from conductor.model.history.events import Event
from conductor.model.hosts.host import UNIQUE_FIELDS, Host
from conductor.model.meta import InventoryMeta
from conductor.model.records import StoredObject, replace
from conductor.store import objects
from conductor.store.history import events
from conductor.store.hosts import inventory

T = TypeVar("T", bound=StoredObject)
ObjectKey = tuple[str, str]  # A kind and a name.


class ObjectStore:
    def __init__(self, connection: sa.Connection) -> None:
        self.changed: WorkQueue[ObjectKey] = WorkQueue("object")
        self.unsaved: dict[ObjectKey, StoredObject | None] = {}
        self._undecoded = objects.load_undecoded(connection)
        self._by_kind: dict[str, dict[str, Any]] = {}
        self._subscribers: dict[str, list[Callable[[str], None]]] = defaultdict(list)
        self.changed.subscribe(self._notify)

    def of(self, kind: type[T]) -> Mapping[str, T]:
        """Return a live view of the objects of one kind, by name."""
        return self._decoded(kind)

    def subscribe(self, kind: type[StoredObject], reconcile: Callable[[str], None]) -> None:
        """Call a function with the name of each object that exists now, and of each that changes or goes."""
        self._subscribers[kind.kind].append(reconcile)
        for name in self.of(kind):
            self.enqueue(kind, name)

    def enqueue(self, kind: type[StoredObject], name: str) -> None:
        self.changed.add((kind.kind, name))

    def put(self, item: StoredObject) -> None:
        items = self._decoded(type(item))
        if item != items.get(item.name):
            items[item.name] = self.unsaved[item.kind, item.name] = item
            self.enqueue(type(item), item.name)

    def delete(self, kind: type[StoredObject], name: str) -> None:
        if self._decoded(kind).pop(name, None) is not None:
            self.unsaved[kind.kind, name] = None
            self.enqueue(kind, name)

    def save(self, connection: sa.Connection) -> None:
        objects.save(connection, self.unsaved)
        self.unsaved = {}

    def _decoded(self, kind: type[T]) -> dict[str, T]:
        if kind.kind not in self._by_kind:
            items = (msgspec.json.decode(body, type=kind) for body in self._undecoded.pop(kind.kind, ()))
            self._by_kind[kind.kind] = {each.name: each for each in sorted(items, key=lambda each: each.name)}
        return self._by_kind[kind.kind]

    def _notify(self, key: ObjectKey) -> None:
        kind, name = key
        for reconcile in self._subscribers[kind]:
            reconcile(name)


class Inventory:
    def __init__(self, connection: sa.Connection) -> None:
        self.meta = self._stored_meta = inventory.load_meta(connection)
        self.hosts: dict[int, Host] = {}
        self.events: list[Event] = []
        self.host_changed: WorkQueue[int] = WorkQueue("host", Phase.OBSERVE)
        self.meta_changed: WorkQueue[None] = WorkQueue("inventory", Phase.OBSERVE)
        self._ids: dict[tuple[str, str], int] = {}
        self._stored: dict[int, Host | None] = {}  # The saved version of each changed host.
        self._writes: list[Callable[[sa.Connection], None]] = []
        self.objects = ObjectStore(connection)
        for host in inventory.load_hosts(connection):
            self.put(host)
        self._stored.clear()

    def find(self, reference: str) -> Host | None:
        return next(filter(None, (self.lookup(field, reference) for field in UNIQUE_FIELDS)), None)

    def lookup(self, field: str, value: str) -> Host | None:
        host_id = self._ids.get((field, value))
        return None if host_id is None else self.hosts.get(host_id)

    def put(self, host: Host) -> None:
        if host != self.hosts.get(host.id):
            self._about_to_change(host.id)
            self.hosts[host.id] = host
            self._ids.update(dict.fromkeys(_names(host), host.id))

    def remove(self, host_id: int) -> None:
        self._about_to_change(host_id)
        self.hosts.pop(host_id, None)

    def put_meta(self, meta: InventoryMeta) -> None:
        if meta != self.meta:
            self.meta = meta
            self.meta_changed.add(None)

    def write_on_commit(self, write: Callable[[sa.Connection], None]) -> None:
        """Call a function with the connection when this turn's changes are saved."""
        self._writes.append(write)

    @property
    def unsaved(self) -> bool:
        changed = self._stored or self.events or self._writes or self.objects.unsaved
        return bool(changed) or self.meta != self._stored_meta

    @property
    def desired_state_is_saved(self) -> bool:
        """Whether the database has all that a patch is planned from. A host's sync status may be newer."""
        if self.meta != self._stored_meta or self.events or self.objects.unsaved:
            return False
        pairs = ((old, self.hosts.get(key)) for key, old in self._stored.items())
        return all(
            old and new and replace(new, sync=old.sync, reason=old.reason) == old for old, new in pairs
        )

    def changed_names(self) -> list[str]:
        """Return the names of the hosts, and the kinds of the objects, that have unsaved changes."""
        kinds = sorted({kind for kind, _ in self.objects.unsaved})
        return [*(self.hosts[key].name for key in self._stored if key in self.hosts), *kinds]

    def save(self, connection: sa.Connection) -> None:
        """Write the unsaved changes. If the transaction then fails, this inventory must be thrown away."""
        inventory.save_hosts(connection, ((old, self.hosts.get(key)) for key, old in self._stored.items()))
        if self.meta != self._stored_meta:
            inventory.save_meta(connection, self.meta)
        self.objects.save(connection)
        events.record(connection, self.events, holds_lease=True)
        for write in self._writes:
            write(connection)
        self._stored_meta, self._stored, self.events, self._writes = self.meta, {}, [], []

    def _about_to_change(self, host_id: int) -> None:
        old = self.hosts.get(host_id)
        self._stored.setdefault(host_id, old)
        self.host_changed.add(host_id)
        for name in _names(old) if old else ():
            del self._ids[name]


def _names(host: Host) -> list[tuple[str, str]]:
    return [(field, value) for field in UNIQUE_FIELDS if (value := getattr(host, field))]
