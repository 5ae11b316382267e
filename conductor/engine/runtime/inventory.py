"""The inventory in memory. The active conductor is its only writer, so this copy is always the newest."""

from collections.abc import Callable

import sqlalchemy as sa

from conductor.engine.runtime.objects import ObjectStore
from conductor.engine.runtime.work_queue import Phase, WorkQueue
from conductor.model.history.events import Event
from conductor.model.hosts.host import UNIQUE_FIELDS, Host
from conductor.model.meta import InventoryMeta
from conductor.model.records import replace
from conductor.store.history import events
from conductor.store.hosts import inventory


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
