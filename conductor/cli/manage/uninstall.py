"""conductor-manage uninstall"""

import argparse

from conductor import clock
from conductor.cli import terminal
from conductor.cli.command import DRY_RUN, YES
from conductor.cli.manage.offline import Offline
from conductor.model.history.actions import Action
from conductor.model.hosts.host import Host
from conductor.model.meta import InventoryMeta, PauseRecord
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
    takes = (DRY_RUN, YES)

    def take_action(self, args: argparse.Namespace) -> None:
        with self.current_database().reading() as connection:
            cloud.check_empty(connection)
        if args.dry_run:
            terminal.say(
                *list(self.cluster.uninstall(*self._inventory(), dry_run=True)) or ["nothing to remove"]
            )
            terminal.say(*self.cluster.left_by_uninstall(*self._inventory()))
            return
        with self.as_conductor() as lease:
            marks = list(self.cluster.uninstall(*self._inventory(), dry_run=True))
            left = self.cluster.left_by_uninstall(*self._inventory())
            leaves = f", and leaves {len(left):,} of our cordons and taints" if left else ""
            if not args.yes:
                terminal.remark(*(*marks[:_SHOWN], *left[:_SHOWN]) if terminal.can_ask() else ())
                terminal.confirm(f"this takes {counted(len(marks), 'mark')} of ours off the cluster{leaves}")
            self._pause(lease)
            for line in self.cluster.uninstall(*self._inventory(), dry_run=False):
                terminal.say(line)
                with self.database.writing() as connection:
                    lease.hold(connection)
        terminal.say(
            *left, "the cluster carries no mark of this inventory's now, and the inventory is paused"
        )

    def _inventory(self) -> tuple[InventoryMeta, list[Host]]:
        with self.database.reading() as connection:
            return inventory.load_meta(connection), inventory.load_hosts(connection)

    def _pause(self, lease: Lease) -> None:
        with self.database.writing() as connection:
            lease.hold(connection)
            old = inventory.load_meta(connection)
            pause = PauseRecord(self.actor, clock.now(self.database.clock), "uninstalled from the cluster")
            inventory.save_meta(connection, replace(old, pause=pause, revision=old.revision + 1))
            self.record(connection, Action.UNINSTALL)
