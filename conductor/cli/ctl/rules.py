"""conductorctl rule set, delete, confirm, pause, resume, list and show."""

import argparse
from collections.abc import Iterable
from typing import Any, ClassVar

from msgspec.structs import asdict

from conductor.cli.command import Argument, Arguments, Flag, OneOf, Repeated
from conductor.cli.ctl import arguments
from conductor.cli.ctl.change import ChangeCommand
from conductor.cli.ctl.client import ApiCommand
from conductor.cli.tables import STRUCTURED, Lister, ShowOne
from conductor.model.kubernetes.entries import STARTUP_TAINT, EntryKey, Kind
from conductor.model.methods import Page
from conductor.model.rules import rules
from conductor.model.rules.commands import ConfirmRule, DeleteRule, PauseRule, ResumeRule, SetRule
from conductor.model.rules.views import RuleView
from conductor.model.text import timestamp

_RULE = Argument("rule", "NAME", "the rule")


class _RuleChange(ChangeCommand):
    success_message = "synced"
    takes: ClassVar[Arguments] = (_RULE,)


class RuleSetCommand(_RuleChange):
    """Give labels, taints and annotations to every Node that matches, now or later.

    This replaces any rule of the same name, so an entry that is left out is taken off the Nodes.
    """

    examples = (
        "gpu --selector nvidia.com/gpu.present=true --adopt --label accel=a100 --taint gpu:NoSchedule",
        "base --all --adopt --label site=ams --lift-startup-taint",
    )
    takes = (
        _RULE,
        OneOf(
            arguments.selector("match the Nodes' labels"), Flag("--all", "match every Node"), required=True
        ),
        Repeated("--label", "KEY=VALUE", "give them this label; may be repeated"),
        Repeated("--taint", arguments.TAINT, "give them this taint; may be repeated"),
        Repeated("--annotation", "KEY=VALUE", "give them this annotation; may be repeated"),
        Flag("--adopt", "make a host of each matching Node, and forget it some time after the Node has gone"),
        Flag("--overwrite", "replace values that others have set"),
        Flag("--lift-startup-taint", f"remove {STARTUP_TAINT.name} in the patch that brings the entries"),
        Flag(
            "--trust-nodes",
            "trust the labels that a kubelet can set, so that any kubelet can claim the entries",
        ),
    )
    command = SetRule

    def fields(self, args: argparse.Namespace) -> dict[str, Any]:
        labels, taints = arguments.pairs(args.label), arguments.taints(args.taint)
        return {"labels": labels, "taints": taints, "annotations": arguments.pairs(args.annotation)}


class RuleDeleteCommand(_RuleChange):
    """Delete a rule, and take its entries off the Nodes. The hosts that it adopted stay."""

    examples = ("gpu", "gpu --dry-run")
    command = DeleteRule


class RuleConfirmCommand(_RuleChange):
    """Let a rule change the hosts on which it is held.

    When many Nodes suddenly lose a label, they keep a rule's entries, or do not get its taints,
    until you agree.
    """

    examples = ("gpu --dry-run", "gpu")
    command = ConfirmRule


class RulePauseCommand(_RuleChange):
    """Stop a rule from giving entries, taking them away and adopting Nodes. What it has given stays."""

    examples = ("gpu --reason 'driver upgrade'",)
    success_message = "done"
    takes = (_RULE, arguments.PAUSE_REASON)
    command = PauseRule


class RuleResumeCommand(_RuleChange):
    """Let a paused rule act again. If that changes any host, show how, and ask."""

    examples = ("gpu --dry-run", "gpu")
    command = ResumeRule


class RuleListCommand(Lister, ApiCommand):
    """List the rules, and on how many hosts each applies, is held or is in conflict."""

    fields = (*RuleView.__struct_fields__, "state", "entries")
    brief = ("name", "state", "selector", "entries", "adopt", "hosts", "held", "conflicts")
    examples = ("", "-f json")

    def records(self, args: argparse.Namespace) -> Iterable[dict[str, Any]]:
        for view in self.client.get("/rules", Page[RuleView]).items:
            state = "paused" if view.pause else "active"
            yield {**_fields(view, args), "state": state, "entries": view.spec().typed_entries()}


class RuleShowCommand(ShowOne, ApiCommand):
    """Show a rule, with the hosts on which it is held or in conflict."""

    examples = ("gpu", "gpu -f value -c held_hosts")
    takes = (_RULE,)

    def record(self, args: argparse.Namespace) -> dict[str, Any]:
        rules.check_name(args.rule)
        return _fields(self.client.get(f"/rules/{args.rule}", RuleView), args)


def _fields(view: RuleView, args: argparse.Namespace) -> dict[str, Any]:
    """Return a rule's fields. Except in JSON and YAML, its taints are written as they are typed."""
    if args.formatter in STRUCTURED:
        return asdict(view)
    taints = [EntryKey.parse(Kind.TAINT, name).as_typed(value) for name, value in view.taints.items()]
    pause = view.pause and f"by {view.pause.by} at {timestamp(view.pause.at)}: {view.pause.reason}"
    return {**asdict(view), "taints": taints, "pause": pause and pause.removesuffix(": ")}
