"""conductor-manage uninstall"""

import argparse
from collections.abc import Iterator

from conductor import clock
from conductor.cli import terminal
from conductor.cli.manage.offline import Offline, add_confirmation_flags
from conductor.model.history.actions import Action
from conductor.model.hosts.host import Host
from conductor.model.meta import InventoryMeta, Pause
from conductor.model.records import replace
from conductor.model.text import counted
from conductor.store import cloud
from conductor.store.hosts import inventory
from conductor.store.sql.lease import Lease

_SHOWN = 20


class Uninstall(Offline):
    """Take this inventory's stamps, join tokens and Machines off the cluster.

    Nodes keep their labels, taints and cordons, and each of our taints and cordons is named. The database
    stays too, but paused, so that a conductor which is started by mistake puts nothing back.
    """

    examples = ("--dry-run", "--yes")

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        add_confirmation_flags(parser)

    def take_action(self, args: argparse.Namespace) -> None:
        with self.current_database().reading() as connection:
            cloud.check_empty(connection)
        if args.dry_run:
            terminal.say(*list(self._remove(dry_run=True)) or ["nothing to remove"])
            terminal.say(*self._left_behind())
            return
        with self.as_conductor() as lease:
            marks = list(self._remove(dry_run=True))
            left = self._left_behind()
            leaves = f", and leaves {len(left):,} of our cordons and taints" if left else ""
            if not args.yes:
                terminal.remark(*(*marks[:_SHOWN], *left[:_SHOWN]) if terminal.can_ask() else ())
                terminal.confirm(f"this takes {counted(len(marks), 'mark')} of ours off the cluster{leaves}")
            self._pause(lease)
            for line in self._remove(dry_run=False):
                terminal.say(line)
                with self.database.writing() as connection:
                    lease.hold(connection)
        terminal.say(
            *left, "the cluster carries no mark of this inventory's now, and the inventory is paused"
        )

    def _remove(self, *, dry_run: bool) -> Iterator[str]:
        return self.cluster.uninstall(self._load_meta(), self._load_hosts(), dry_run=dry_run)

    def _left_behind(self) -> list[str]:
        return self.cluster.left_by_uninstall(self._load_meta(), self._load_hosts())

    def _load_hosts(self) -> list[Host]:
        with self.database.reading() as connection:
            return inventory.load_hosts(connection)

    def _load_meta(self) -> InventoryMeta:
        with self.database.reading() as connection:
            return inventory.load_meta(connection)

    def _pause(self, lease: Lease) -> None:
        with self.database.writing() as connection:
            lease.hold(connection)
            old = inventory.load_meta(connection)
            pause = Pause(self.actor, clock.now(self.database.clock), "uninstalled from the cluster")
            inventory.save_meta(connection, replace(old, pause=pause, revision=old.revision + 1))
            self.record(connection, Action.UNINSTALL)
