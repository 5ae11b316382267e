"""conductorctl host replace"""

import argparse

from conductor.cli.ctl import arguments
from conductor.cli.ctl.change import ChangeCommand
from conductor.cli.ctl.client import Request
from conductor.model.hosts.replacement import ReplaceHost


class Replace(ChangeCommand):
    """Move a host's labels, taints, annotations and details to a host of another name.

    What identifies the machine, such as its BMC, MAC, serial number and instance, stays with it.
    If there is no host of that name, its Node is adopted, or a host is added for a Node that is yet to come.
    """

    name = "host replace"
    success_message = "synced"
    examples = ("worker-1 --with worker-9",)

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        arguments.add_host(parser)
        parser.add_argument(
            "--with", dest="new", required=True, metavar="NEW", help="the host that takes over"
        )
        parser.add_argument("--overwrite", action="store_true", help="replace values that NEW has already")

    def request(self, args: argparse.Namespace) -> Request:
        return Request.of(ReplaceHost(args.host, replacement=args.new, overwrite=args.overwrite))
