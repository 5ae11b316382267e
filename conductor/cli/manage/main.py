"""The entry point of conductor-manage."""

import argparse
import sys

from conductor.cli.program import Program
from conductor.store.sql import private_file


class ConductorManage(Program):
    """Look after an inventory's database, with no need for a running service."""

    NAME = "conductor-manage"
    commands = {
        "db-sync": "database:DbSync",
        "check": "check:Check",
        "token create": "tokens:CreateToken",
        "token list": "tokens:ListTokens",
        "token enable": "tokens:EnableTokens",
        "token revoke": "tokens:RevokeToken",
        "backup": "database:Backup",
        "restore": "database:Restore",
        "import-sysinv": "sysinv:ImportSysinv",
        "rebind": "rebind:Rebind",
        "cloud-purge": "cloud:CloudPurge",
        "uninstall": "uninstall:Uninstall",
    }

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        meaning = "the service's configuration; may be repeated"
        parser.add_argument("--config-file", action="append", default=[], metavar="FILE", help=meaning)
        parser.add_argument("--state-dir", metavar="DIR", help="where a standalone keeps its database")
        parser.add_argument("--kubeconfig", metavar="FILE", help="in place of [kubernetes] kubeconfig")
        parser.add_argument("--context", metavar="NAME", help="in place of [kubernetes] context")


def main() -> int:
    private_file.create_all_privately()
    return ConductorManage().run(sys.argv[1:])
