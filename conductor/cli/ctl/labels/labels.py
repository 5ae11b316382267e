"""conductorctl label, taint and annotation: assign, remove, release and rename."""

import argparse
from typing import Any, ClassVar

from conductor.cli.command import Argument, Arguments, BadUsage, Flag
from conductor.cli.ctl import arguments
from conductor.cli.ctl.change import ChangeCommand
from conductor.model.labels import commands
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


class LabelAssignCommand(AssignEntries):
    """Put labels on Nodes and keep them there."""

    command = commands.AssignLabels
    examples = (
        "worker-1 rack=r12 node-role.kubernetes.io/storage=",
        "--selector 'rack in (r12,r13)' tier=gold --overwrite",
    )


class LabelRemoveCommand(DropEntries):
    """Take managed labels off Nodes for good."""

    command = commands.RemoveLabels
    examples = ("worker-1 rack tier", "--all tier --dry-run")


class LabelReleaseCommand(DropEntries):
    """Stop managing labels, and leave them on the Nodes."""

    command = commands.ReleaseLabels
    examples = ("worker-1 rack",)


class LabelRenameCommand(RenameEntries):
    """Give a managed label another key, and keep its value on each host.

    Each Node gets one patch, so it always has one of the two keys.
    """

    command = commands.RenameLabel
    examples = ("worker-1 rack example.com/rack", "--all tier example.com/tier")


class TaintAssignCommand(AssignEntries):
    """Put taints on Nodes and keep them there.

    They are written as for kubectl. EFFECT is NoSchedule, PreferNoSchedule or NoExecute.
    """

    command = commands.AssignTaints
    item = arguments.TAINT
    examples = ("worker-1 dedicated=gpu:NoSchedule", "--selector rack=r12 maintenance:NoExecute")

    def entry_fields(self, items: list[str]) -> dict[str, Any]:
        return {"taints": arguments.taints(items)}


class TaintRemoveCommand(DropEntries):
    """Take managed taints off Nodes for good.

    A key without an effect stands for all of its effects.
    """

    command = commands.RemoveTaints
    item = "KEY[:EFFECT]"
    examples = ("worker-1 dedicated:NoSchedule", "--all maintenance")


class TaintReleaseCommand(DropEntries):
    """Stop managing taints, and leave them on the Nodes."""

    command = commands.ReleaseTaints
    item = "KEY[:EFFECT]"
    examples = ("worker-1 dedicated",)


class TaintRenameCommand(RenameEntries):
    """Give a managed taint another key or effect, and keep its value on each host.

    OLD and NEW are KEY or KEY:EFFECT. Without an effect in NEW, each taint keeps its own.
    """

    command = commands.RenameTaint
    examples = ("--all gpu nvidia.com/gpu", "worker-1 spot:NoSchedule spot:PreferNoSchedule")


class AnnotationAssignCommand(AssignEntries):
    """Put annotations on Nodes and keep them there."""

    command = commands.AssignAnnotations
    examples = ("worker-1 'example.com/owner=Storage team, building 4'",)


class AnnotationRemoveCommand(DropEntries):
    """Take managed annotations off Nodes for good."""

    command = commands.RemoveAnnotations
    examples = ("worker-1 example.com/owner",)


class AnnotationReleaseCommand(DropEntries):
    """Stop managing annotations, and leave them on the Nodes."""

    command = commands.ReleaseAnnotations
    examples = ("--all example.com/owner",)


class AnnotationRenameCommand(RenameEntries):
    """Give a managed annotation another key, and keep its value on each host."""

    command = commands.RenameAnnotation
    examples = ("--all owner example.com/owner",)
