"""conductorctl rule set, delete, confirm, pause, resume, list and show."""

import argparse
from collections.abc import Iterable
from typing import Any

from msgspec.structs import asdict

from conductor.cli.ctl import arguments
from conductor.cli.ctl.change import ChangeCommand
from conductor.cli.ctl.client import ApiCommand, Request
from conductor.cli.tables import STRUCTURED, Lister, ShowOne
from conductor.model.kubernetes.entries import STARTUP_TAINT, EntryKey, Kind
from conductor.model.methods import Page
from conductor.model.rules import rules
from conductor.model.rules.commands import ConfirmRule, DeleteRule, PauseRule, ResumeRule, SetRule
from conductor.model.rules.views import RuleView
from conductor.model.text import timestamp


class _RuleChange(ChangeCommand):
    success_message = "synced"

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        parser.add_argument("name", metavar="NAME", help="the rule")


class Set(_RuleChange):
    """Give labels, taints and annotations to every Node that matches, now or later.

    This replaces any rule of the same name, so an entry that is left out is taken off the Nodes.
    """

    name = "rule set"
    examples = (
        "gpu --selector nvidia.com/gpu.present=true --adopt --label accel=a100 --taint gpu:NoSchedule",
        "base --all --adopt --label site=ams --lift-startup-taint",
    )

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        super().add_arguments(parser)
        nodes = parser.add_mutually_exclusive_group(required=True)
        nodes.add_argument("-l", "--selector", help="match the Nodes' labels")
        nodes.add_argument("--all", action="store_true", help="match every Node")
        for kind, form in (("label", "KEY=VALUE"), ("taint", arguments.TAINT), ("annotation", "KEY=VALUE")):
            meaning = f"give them this {kind}; may be repeated"
            parser.add_argument(f"--{kind}", action="append", default=[], metavar=form, help=meaning)
        meaning = "make a host of each matching Node, and forget it some time after the Node has gone"
        parser.add_argument("--adopt", action="store_true", help=meaning)
        parser.add_argument("--overwrite", action="store_true", help="replace values that others have set")
        meaning = f"remove {STARTUP_TAINT.name} in the patch that brings the entries"
        parser.add_argument("--lift-startup-taint", action="store_true", help=meaning)
        meaning = "trust the labels that a kubelet can set, so that any kubelet can claim the entries"
        parser.add_argument("--trust-nodes", action="store_true", help=meaning)

    def request(self, args: argparse.Namespace) -> Request:
        command = SetRule(
            args.name,
            selector=args.selector,
            all=args.all,
            labels=arguments.unique_pairs(map(arguments.pair, args.label)),
            taints=arguments.unique_pairs(map(arguments.taint, args.taint)),
            annotations=arguments.unique_pairs(map(arguments.pair, args.annotation)),
            adopt=args.adopt,
            overwrite=args.overwrite,
            lift_startup_taint=args.lift_startup_taint,
            trust_nodes=args.trust_nodes,
        )
        return Request.of(command)


class Delete(_RuleChange):
    """Delete a rule, and take its entries off the Nodes. The hosts that it adopted stay."""

    name = "rule delete"
    examples = ("gpu", "gpu --dry-run")

    def request(self, args: argparse.Namespace) -> Request:
        return Request.of(DeleteRule(args.name))


class Confirm(_RuleChange):
    """Let a rule change the hosts on which it is held.

    When many Nodes suddenly lose a label, they keep a rule's entries, or do not get its taints,
    until you agree.
    """

    name = "rule confirm"
    examples = ("gpu --dry-run", "gpu")

    def request(self, args: argparse.Namespace) -> Request:
        return Request.of(ConfirmRule(args.name))


class Pause(_RuleChange):
    """Stop a rule from giving entries, taking them away and adopting Nodes. What it has given stays."""

    name = "rule pause"
    examples = ("gpu --reason 'driver upgrade'",)
    success_message = "done"

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        super().add_arguments(parser)
        parser.add_argument("--reason", default="", help="what 'status' tells your colleagues")

    def request(self, args: argparse.Namespace) -> Request:
        return Request.of(PauseRule(args.name, args.reason))


class Resume(_RuleChange):
    """Let a paused rule act again. If that changes any host, show how, and ask."""

    name = "rule resume"
    examples = ("gpu --dry-run", "gpu")

    def request(self, args: argparse.Namespace) -> Request:
        return Request.of(ResumeRule(args.name))


class List(Lister, ApiCommand):
    """List the rules, and on how many hosts each applies, is held or is in conflict."""

    name = "rule list"
    fields = (*RuleView.__struct_fields__, "state", "entries")
    brief = ("name", "state", "selector", "entries", "adopt", "hosts", "held", "conflicts")
    examples = ("", "-f json")

    def records(self, args: argparse.Namespace) -> Iterable[dict[str, Any]]:
        views = self.client.get("/rules", Page[RuleView]).items
        return [
            {
                **_fields(view, args),
                "state": "paused" if view.pause else "active",
                "entries": view.spec().typed_entries(),
            }
            for view in views
        ]


class Show(ShowOne, ApiCommand):
    """Show a rule, with the hosts on which it is held or in conflict."""

    name = "rule show"
    examples = ("gpu", "gpu -f value -c held_hosts")

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        parser.add_argument("name", metavar="NAME", help="the rule")

    def record(self, args: argparse.Namespace) -> dict[str, Any]:
        rules.check_name(args.name)
        return _fields(self.client.get(f"/rules/{args.name}", RuleView), args)


def _fields(view: RuleView, args: argparse.Namespace) -> dict[str, Any]:
    """Return a rule's fields. Except in JSON and YAML, its taints are written as they are typed."""
    if args.formatter in STRUCTURED:
        return asdict(view)
    taints = [EntryKey.parse(Kind.TAINT, name).as_typed(value) for name, value in view.taints.items()]
    pause = view.pause and f"by {view.pause.by} at {timestamp(view.pause.at)}: {view.pause.reason}"
    return {**asdict(view), "taints": taints, "pause": pause and pause.removesuffix(": ")}
