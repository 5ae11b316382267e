"""conductorctl label rename, taint rename and annotation rename"""

import argparse
from typing import Any

from conductor.cli.command import BadUsage
from conductor.cli.ctl.labels.base import ChangeEntries
from conductor.model.labels import commands


class _Rename(ChangeEntries):
    item = "OLD NEW"
    repeats = False

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        super().add_arguments(parser)
        parser.add_argument("--overwrite", action="store_true", help="replace a value that NEW has already")

    def fields(self, items: list[str], args: argparse.Namespace) -> dict[str, Any]:
        if len(items) != 2:
            raise BadUsage("give a HOST, --selector or --all, and then the OLD key and the NEW one")
        return {"old": items[0], "new": items[1], "overwrite": args.overwrite}


class RenameLabel(_Rename):
    """Give a managed label another key, and keep its value on each host.

    Each Node gets one patch, so it always has one of the two keys.
    """

    name = "label rename"
    command = commands.RenameLabel
    examples = ("worker-1 rack example.com/rack", "--all tier example.com/tier")


class RenameTaint(_Rename):
    """Give a managed taint another key or effect, and keep its value on each host.

    OLD and NEW are KEY or KEY:EFFECT. Without an effect in NEW, each taint keeps its own.
    """

    name = "taint rename"
    command = commands.RenameTaint
    examples = ("--all gpu nvidia.com/gpu", "worker-1 spot:NoSchedule spot:PreferNoSchedule")


class RenameAnnotation(_Rename):
    """Give a managed annotation another key, and keep its value on each host."""

    name = "annotation rename"
    command = commands.RenameAnnotation
    examples = ("--all owner example.com/owner",)
