"""conductorctl audit run and list."""

import argparse
from collections.abc import Iterable

from conductor.cli.ctl import arguments
from conductor.cli.ctl.change import ChangeCommand
from conductor.cli.ctl.client import ApiCommand, Request
from conductor.cli.tables import Lister
from conductor.model import audit
from conductor.model.audit import AuditReport


class RunAudit(ChangeCommand):
    """Check every host against a fresh list of the Nodes, and repair what differs."""

    name = "audit run"
    examples = ("",)

    def request(self, args: argparse.Namespace) -> Request:
        return Request.of(audit.RunAudit())

    def may_need_confirmation(self, args: argparse.Namespace) -> bool:
        return False


class ListAudits(Lister, ApiCommand):
    """List what the last audits checked and repaired, newest first."""

    name = "audit list"
    fields = AuditReport.__struct_fields__
    brief = ("id", "finished_at", "checked", "repaired", "unrepaired", "conflicts", "missing", "error")
    examples = ("", "--limit 1 -f json")

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        arguments.add_limit(parser, 10)

    def records(self, args: argparse.Namespace) -> Iterable[AuditReport]:
        return self.client.each("/audits", AuditReport, args.limit or None)
