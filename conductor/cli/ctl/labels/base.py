"""The base classes of the commands that change labels, taints and annotations."""

import argparse
from typing import Any, ClassVar

from conductor.cli.command import Argument, Arguments, BadUsage, Flag
from conductor.cli.ctl import arguments
from conductor.cli.ctl.change import ChangeCommand
from conductor.model.labels.commands import EntryCommand


class ChangeEntries(ChangeCommand):
    success_message = "synced"
    command: ClassVar[type[EntryCommand]]
    takes: ClassVar[Arguments] = (
        Argument("words", nargs="*", help=argparse.SUPPRESS),
        arguments.selector_or_all("HOST"),
    )
    item: ClassVar[str]  # The syntax of one argument, as the usage line shows it.
    repeats: ClassVar[bool] = True

    def entry_fields(self, items: list[str]) -> dict[str, Any]:
        raise NotImplementedError

    def get_parser(self, prog_name: str) -> argparse.ArgumentParser:
        parser, items = super().get_parser(prog_name), self.item + "..." * self.repeats
        parser.usage = f"%(prog)s [options] (HOST | --selector SELECTOR | --all) {items}"
        return parser

    def fields(self, args: argparse.Namespace) -> dict[str, Any]:
        items = list(args.words)
        host = items.pop(0) if items and not _selects_many(args) else None
        if not items or "=" in (host or ""):
            wanted = f"at least one {self.item}" if self.repeats else self.item
            raise BadUsage(f"give a HOST, --selector or --all, and then {wanted}")
        return {"host": host, **self.entry_fields(items)}

    def may_need_confirmation(self, args: argparse.Namespace) -> bool:
        return _selects_many(args)


class AssignEntries(ChangeEntries):
    item = "KEY=VALUE"
    takes = (*ChangeEntries.takes, Flag("--overwrite", "replace a value that is there already"))

    def entry_fields(self, items: list[str]) -> dict[str, Any]:
        return {f"{self.command.kind}s": arguments.pairs(items)}


class DropEntries(ChangeEntries):
    """The base class of the remove and release commands, which take keys without values."""

    item = "KEY"

    def entry_fields(self, items: list[str]) -> dict[str, Any]:
        if any("=" in item for item in items):
            raise BadUsage(f"give each {self.command.kind} as {self.item}, without its value")
        if any(item.endswith("-") for item in items):
            raise BadUsage(f"give each {self.command.kind} as {self.item}, without kubectl's '-' at the end")
        return {"keys": tuple(items)}


class RenameEntries(ChangeEntries):
    item = "OLD NEW"
    repeats = False
    takes = (*ChangeEntries.takes, Flag("--overwrite", "replace a value that NEW has already"))

    def entry_fields(self, items: list[str]) -> dict[str, Any]:
        if len(items) != 2:
            raise BadUsage("give a HOST, --selector or --all, and then the OLD key and the NEW one")
        return {"old": items[0], "new": items[1]}


def _selects_many(args: argparse.Namespace) -> bool:
    return bool(args.all or args.selector is not None)
