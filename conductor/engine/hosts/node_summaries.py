"""Storing a summary of each host's Node, for the reads that select hosts or show their Nodes."""

import sqlalchemy as sa

from conductor.engine.runtime.context import Context
from conductor.engine.runtime.work_queue import Phase
from conductor.model.hosts.views import NodeSummary
from conductor.store.hosts import node_summaries


class NodeSummaries:
    """The reconciler that writes a Node's summary when it has changed.

    It keeps a hash of each stored summary, since a copy would double the memory that the labels take.
    """

    def __init__(self, context: Context, connection: sa.Connection) -> None:
        self._context = context
        self._fingerprints = node_summaries.load_fingerprints(connection)
        self._unsaved: dict[int, NodeSummary | None] = {}
        context.inventory.host_changed.subscribe(self.reconcile, Phase.REPORT)

    def reconcile(self, host_id: int) -> None:
        context = self._context
        host = context.inventory.hosts.get(host_id)
        if host and context.cache_unsynced:
            return  # The summary stays as it was last seen.
        summary = NodeSummary.of(node) if host and (node := context.node_of(host)) else None
        fingerprint = summary.fingerprint() if summary else None
        if fingerprint == self._fingerprints.get(host_id):
            return
        if fingerprint is None:
            del self._fingerprints[host_id]
        else:
            self._fingerprints[host_id] = fingerprint
        if not self._unsaved:
            context.inventory.write_on_commit(self._save)
        self._unsaved[host_id] = summary

    def _save(self, connection: sa.Connection) -> None:
        node_summaries.save(connection, self._unsaved)
        self._unsaved = {}
