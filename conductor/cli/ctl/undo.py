"""conductorctl undo"""

import argparse

from conductor.cli.command import BadUsage
from conductor.cli.ctl import arguments
from conductor.cli.ctl.change import ChangeCommand
from conductor.cli.ctl.client import Request
from conductor.model.commands.receipts import Outcome
from conductor.model.history import commands


class Undo(ChangeCommand):
    """Reverse what one command did to labels, taints and annotations, or bring back forgotten hosts.

    It shows what it would do, and asks. A value that was someone else's before the command overwrote it is
    put back and released. 'history --by-command' shows the ids of commands.
    """

    name = "undo"
    success_message = "synced"
    examples = ("--last", "0b9c2f6e-5a41-4d0c-9a53-7c3f2e9a41d8 --skip-changed")

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        parser.add_argument("command_id", nargs="?", type=arguments.uuid, metavar="COMMAND_ID")
        parser.add_argument(
            "--last", action="store_true", help="your own last command, and never an older one"
        )
        parser.add_argument(
            "--skip-changed",
            action="store_true",
            help="leave what has changed again since, and undo the rest",
        )

    def request(self, args: argparse.Namespace) -> Request:
        if (args.command_id is not None) == args.last:
            raise BadUsage("give either a COMMAND_ID or --last")
        self._skip_changed = args.skip_changed
        return Request.of(
            commands.Undo(command_id=args.command_id, last=args.last, skip_changed=args.skip_changed)
        )

    def pin_to_preview(self, request: Request, preview: Outcome) -> Request:
        """Name the command that was shown, since another may have become the last one meanwhile."""
        return Request.of(commands.Undo(command_id=preview.undone_command, skip_changed=self._skip_changed))
