"""The stored objects in memory. Their changes are saved in the turn's transaction."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import msgspec
import sqlalchemy as sa

from conductor.engine.runtime.work_queue import WorkQueue
from conductor.model.objects import StoredObject
from conductor.store import objects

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
