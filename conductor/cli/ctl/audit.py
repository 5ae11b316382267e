"""conductorctl audit run and list."""

import argparse
from collections.abc import Iterable

from conductor.cli.ctl import arguments
from conductor.cli.ctl.change import ChangeCommand
from conductor.cli.ctl.client import ApiCommand
from conductor.cli.tables import Lister
from conductor.model import audit
from conductor.model.audit import AuditReport


class AuditRunCommand(ChangeCommand):
    """Check every host against a fresh list of the Nodes, and repair what differs."""

    examples = ("",)
    command = audit.RunAudit
    may_ask = False


class AuditListCommand(Lister, ApiCommand):
    """List what the last audits checked and repaired, newest first."""

    fields = AuditReport.__struct_fields__
    brief = ("id", "finished_at", "checked", "repaired", "unrepaired", "conflicts", "missing", "error")
    examples = ("", "--limit 1 -f json")
    takes = (arguments.limit(10),)

    def records(self, args: argparse.Namespace) -> Iterable[AuditReport]:
        return self.client.each("/audits", AuditReport, args.limit or None)
