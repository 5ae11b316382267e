"""The in-memory ledger. Its changes are saved in the turn's transaction, before any request is sent."""

import functools
from collections.abc import Callable, Iterable
from datetime import datetime

import sqlalchemy as sa
from msgspec.structs import replace
from oslo_config import cfg

from conductor.conf.cloud import named_systems
from conductor.engine.runtime.work_queue import WorkQueue
from conductor.model.cloud import retention
from conductor.model.cloud.ledger import BalancerSpec, ManagedResource
from conductor.model.cloud.owner_tags import System
from conductor.store import cloud


class Ledger:
    def __init__(
        self,
        records: Iterable[ManagedResource],
        write_on_commit: Callable[[Callable[[sa.Connection], None]], None],
    ) -> None:
        self.records = {managed.id: managed for managed in records}
        self.live = {key: managed for key, managed in self.records.items() if managed.live}
        self.changed: WorkQueue[str] = WorkQueue("cloud resource")
        # The work on these resources must restart from a new snapshot.
        self.due: WorkQueue[str] = WorkQueue("work on cloud resource")
        self._write_on_commit = write_on_commit

    def balancers(self) -> list[ManagedResource]:
        return [
            managed
            for managed in self.live.values()
            if managed.wanted and isinstance(managed.spec, BalancerSpec)
        ]

    def systems(self, conf: cfg.ConfigOpts) -> list[System]:
        """Return the clouds in which a resource could have our owner tag."""
        return sorted(
            {managed.system for managed in self.records.values() if managed.creates_parts}
            | named_systems(conf)
        )

    def put(self, managed: ManagedResource) -> None:
        if managed != self.records.get(managed.id):
            self.records[managed.id] = self.live[managed.id] = managed
            if not managed.live:
                del self.live[managed.id]
            self.changed.add(managed.id)
            self._write_on_commit(functools.partial(cloud.save_resource, resource=managed))

    def prune(self, connection: sa.Connection, before: datetime) -> None:
        """Drop the deleted records that are no longer needed, in memory and in this transaction."""
        expired = retention.expired(self.records.values(), before)
        for resource_id in expired:
            del self.records[resource_id]
        cloud.delete_resources(connection, expired)

    def update(self, resource_id: str, **fields: object) -> None:
        self.put(replace(self.records[resource_id], **fields))

    def put_and_requeue(self, managed: ManagedResource) -> None:
        """Store a change in the desired state, and restart the resource's work, whose plan is now stale."""
        self.put(managed)
        self.due.add(managed.id)
