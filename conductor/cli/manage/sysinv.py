"""conductor-manage import-sysinv"""

import argparse
from collections import Counter
from contextlib import closing

from conductor import clock
from conductor.cli import terminal
from conductor.cli.command import Argument, BadUsage, Flag
from conductor.cli.manage.offline import Offline
from conductor.model.errors import Invalid, Unavailable
from conductor.model.inventory import sysinv_import
from conductor.model.inventory.sysinv_import import Import, SysinvHost
from conductor.model.requests import Failure
from conductor.model.text import counted
from conductor.store.hosts import sysinv
from conductor.store.sql.database import Database

_URL = "postgresql://USER@HOST/sysinv"


class ImportSysinv(Offline):
    """Take over the hosts and labels of StarlingX's sysinv, with their ids and uuids.

    It only reads sysinv's database. A row that Kubernetes would refuse is reported and left out.
    A row that was imported before is skipped, even if it has since been removed here.
    """

    examples = ("postgresql://admin-sysinv@controller/sysinv --dry-run",)
    takes = (
        Argument("url", "DATABASE_URL", f"{_URL}; PGPASSWORD keeps the password out"),
        Flag("--dry-run", "change nothing, and also list the labels that are on Nodes but in no row"),
    )

    def take_action(self, args: argparse.Namespace) -> None:
        rows = _read(args.url)
        database = self.current_database()
        if args.dry_run:
            with database.reading() as connection:
                _, work = sysinv.plan(connection, rows, self.actor, clock.now(database.clock))
            _report(work, "would import")
            self._compare(rows, work)
            return
        with self.as_conductor() as lease, database.writing() as connection:
            lease.hold(connection)
            before, work = sysinv.plan(connection, rows, self.actor, clock.now(database.clock))
            sysinv.save(connection, before, work)
        _report(work, "imported")

    def _compare(self, rows: list[SysinvHost], work: Import) -> None:
        try:
            nodes = {node.name: node for node in self.cluster.nodes()}
        except (Failure, Invalid) as error:
            terminal.say(f"note: the Nodes' labels were not compared: {error}")
            return
        hosts = {host.node_name: host for host in work.hosts.values()}
        lines = [
            f"  {line}"
            for row in rows
            if (node := nodes.get((row.hostname or "").lower()))
            for line in sysinv_import.differences(row, hosts.get(node.name), node)
        ]
        terminal.say(
            "On the Nodes:" if lines else "No Node has a label that sysinv does not know of.", *lines
        )


def _read(url: str) -> list[SysinvHost]:
    if not url.startswith("postgres"):
        raise BadUsage(f"DATABASE_URL must look like {_URL}")
    try:
        with closing(Database(url)) as source:
            return sysinv.read(source)
    except (Invalid, Unavailable) as error:
        cause = str(error).replace("[database] connection", "DATABASE_URL")
        raise Invalid(f"sysinv's database cannot be read: {cause}") from error


def _report(work: Import, verb: str) -> None:
    done = Counter(event.action for event in work.events)
    terminal.say(
        f"{verb} {counted(done['add'], 'host')} and {counted(done['assign'], 'label')}; "
        f"skipped {counted(work.skipped, 'row')} imported before; refused {len(work.refused):,}",
        *(f"refused: {line}" for line in work.refused),
        *(f"note: {line}" for line in work.notes),
    )
