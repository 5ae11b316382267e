"""conductor-manage rebind"""

import argparse
from collections.abc import Iterator

from msgspec.structs import replace

from conductor.cli import terminal
from conductor.cli.manage.offline import Offline, add_safeguards
from conductor.model import restoring, sync
from conductor.model.entries import Kind, Slot
from conductor.model.header import Header
from conductor.model.hosts import Host
from conductor.model.nodes import Node
from conductor.model.words import counted, quoted
from conductor.store import inventory


class Rebind(Offline):
    """Move the inventory to the configured cluster.

    It shows what the conductor will then do to that cluster's Nodes, and asks. Unfinished deletions
    and reinstalls are cancelled. The old cluster is left as it is.
    """

    examples = ("--dry-run", "--kubeconfig new-cluster.yaml --yes")

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        add_safeguards(parser)

    def take_action(self, args: argparse.Namespace) -> None:
        database = self.current_database()
        if args.dry_run:
            self._preview()
            return
        with self.as_conductor() as lease:
            if (uid := self._preview()) is None:
                return
            if not args.yes:
                terminal.confirm(f"this moves the inventory to cluster {uid}")
            with database.writing() as connection:
                lease.hold(connection)
                old = inventory.load_header(connection)
                hosts = inventory.load_hosts(connection, bare=True)
                inventory.save_header(connection, replace(old, cluster_uid=uid, revision=old.revision + 1))
                inventory.save_hosts(connection, [(host, restoring.uprooted(host)) for host in hosts])
                self.record(connection, "rebind", old=old.cluster_uid, new=uid)
        terminal.say(f"the inventory is now bound to cluster {uid}; start the conductor")

    def _preview(self) -> str | None:
        """The configured cluster's uid, or None if there is no move to make."""
        uid = self.cluster.uid()
        with self.database.reading() as connection:
            header, hosts = inventory.load_header(connection), inventory.load_hosts(connection)
        if header.cluster_uid == uid:
            terminal.say(f"the inventory is bound to cluster {uid} already")
            return None
        nodes = {node.name: node for node in self.cluster.nodes()}
        found = sum(host.node_name in nodes for host in hosts)
        terminal.say(
            f"from cluster {header.cluster_uid or '(none yet)'} to {uid}, "
            f"which has a Node for {found:,} of {counted(len(hosts), 'host')}",
            *(
                f"  {host.name}: {line}"
                for host in hosts
                for line in _consequences(host, nodes.get(host.node_name or ""), header)
            ),
        )
        return uid


def _consequences(host: Host, node: Node | None, header: Header) -> Iterator[str]:
    if operation := restoring.unfinished(host):
        yield f"its {operation} is cancelled"
    if node is None:
        yield "it has no Node there"
        return
    host = sync.observe(restoring.uprooted(host), node, header)
    if host.conflict:
        yield f"it will be in conflict, and left alone: {host.conflict}"
    elif patch := sync.plan(host, node, header):
        changes: dict[Slot, str | None] = {
            **{Slot(Kind.LABEL, key): value for key, value in patch.labels.items()},
            **{Slot(Kind.ANNOTATION, key): value for key, value in patch.annotations.items()},
        }
        if patch.taints is not None:
            changes |= dict.fromkeys(taint.slot for taint in node.taints)
            changes |= {taint.slot: taint.value for taint in patch.taints}
        for slot, value in changes.items():
            if slot in host.entries and value != node.value(slot):
                yield f"remove {slot}" if value is None else f"set {slot} to {quoted(value)}"
        if patch.cordoned:
            yield "cordon and drain it, as it is locked"
