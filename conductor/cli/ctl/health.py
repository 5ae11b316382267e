"""conductorctl health set, list, show, pause, resume and delete."""

import argparse
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from typing import Any

from msgspec.structs import asdict

from conductor.cli import terminal
from conductor.cli.command import add_format
from conductor.cli.ctl import arguments
from conductor.cli.ctl.change import ChangeCommand
from conductor.cli.ctl.client import ApiCommand, Request
from conductor.cli.tables import STRUCTURED, Lister
from conductor.model.health.checks import ConditionStatus, UnhealthyCondition, check_name
from conductor.model.health.commands import (
    DeleteHealthCheck,
    PauseHealthCheck,
    ResumeHealthCheck,
    SetHealthCheck,
)
from conductor.model.health.repairs import Remedy, RepairStep
from conductor.model.health.views import HealthCheckView
from conductor.model.methods import Page
from conductor.model.text import ago, counted, duration, quoted, timestamp

_OPTIONS = ("selector", "repair", "max_unhealthy", "healthy_for", "max_repairs", "repair_window")
_SWITCHES = {
    "observe": "only record what the check would have done",
    "delete_emptydir_data": "let its drains evict pods that have an emptyDir, whose data is lost",
    "delete_bare_pods": "let its drains evict pods that no controller will replace",
}


class _CheckCommand(ChangeCommand):
    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        parser.add_argument("name", metavar="NAME", help="the health check")

    def may_need_confirmation(self, args: argparse.Namespace) -> bool:
        return False


class Set(_CheckCommand):
    """Add or replace a health check, which locks and repairs the hosts that fail.

    'lock' only drains. 'reboot' cycles the power. 'fence' cuts the power, reads that it is off,
    and only then sets the out-of-service taint, so that pods and volumes move.
    It replaces the whole check of that name, and asks first if that widens or arms it.
    """

    name = "health set"
    examples = (
        "workers --selector pool=web --when Ready=Unknown:5m --repair reboot,fence --observe",
        "kernels --when KernelDeadlock=True:1m --repair reboot:15m --max-unhealthy 2",
    )

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        super().add_arguments(parser)
        parser.add_argument("-l", "--selector", help="the hosts that it covers, by Node label (default: all)")
        parser.add_argument(
            "--when",
            required=True,
            action="append",
            type=_condition,
            metavar="TYPE=STATUS:TIME",
            help="repair a host whose Node has had this condition for this long; may be repeated",
        )
        meaning = "lock, reboot or fence, tried in turn; each may have a :TIME to work in (default: lock)"
        parser.add_argument("--repair", type=_steps, metavar="STEP,...", help=meaning)
        meaning = "repair nothing while more hosts than this are unhealthy (default: 20%%)"
        parser.add_argument("--max-unhealthy", metavar="N|P%", help=meaning)
        meaning = "unlock a repaired host once it has been healthy for this long (default: 2m)"
        parser.add_argument("--healthy-for", type=arguments.duration, metavar="TIME", help=meaning)
        meaning = "leave a host locked after its Nth repair within --repair-window (default: 3)"
        parser.add_argument("--max-repairs", type=arguments.count, metavar="N", help=meaning)
        meaning = "how long a repair counts towards --max-repairs (default: 24h)"
        parser.add_argument("--repair-window", type=arguments.duration, metavar="TIME", help=meaning)
        for name, meaning in _SWITCHES.items():
            parser.add_argument(f"--{name.replace('_', '-')}", action="store_true", help=meaning)

    def request(self, args: argparse.Namespace) -> Request:
        given = {
            name: value for name in (*_OPTIONS, *_SWITCHES) if (value := getattr(args, name)) is not None
        }
        return Request.of(SetHealthCheck(args.name, when=tuple(args.when), **given))

    def may_need_confirmation(self, args: argparse.Namespace) -> bool:
        return True


class Pause(_CheckCommand):
    """Stop a health check from starting repairs or their next steps, and from unlocking hosts."""

    name = "health pause"
    examples = ("workers --reason 'switch upgrade'",)

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        super().add_arguments(parser)
        parser.add_argument("--reason", default="", help="what 'status' tells your colleagues")

    def request(self, args: argparse.Namespace) -> Request:
        return Request.of(PauseHealthCheck(args.name, args.reason))


class Resume(_CheckCommand):
    """Let a paused health check act again."""

    name = "health resume"
    examples = ("workers",)

    def request(self, args: argparse.Namespace) -> Request:
        return Request.of(ResumeHealthCheck(args.name))

    def may_need_confirmation(self, args: argparse.Namespace) -> bool:
        return True


class Delete(_CheckCommand):
    """Delete a health check. The hosts that it has locked stay locked."""

    name = "health delete"
    examples = ("workers",)

    def request(self, args: argparse.Namespace) -> Request:
        return Request.of(DeleteHealthCheck(args.name))


class List(Lister, ApiCommand):
    """List the health checks, and how many of their hosts are unhealthy."""

    name = "health list"
    fields = tuple(name for name in HealthCheckView.__struct_fields__ if name != "decisions")
    brief = ("name", "state", "selector", "when", "repair", "hosts", "unhealthy", "allowed")
    examples = ("",)

    def records(self, args: argparse.Namespace) -> Iterable[dict[str, Any]]:
        for check in self.client.get("/health-checks", Page[HealthCheckView]).items:
            in_words = {"when": list(map(str, check.when)), "repair": list(map(str, check.repair))}
            yield asdict(check) | ({} if args.formatter in STRUCTURED else in_words)


class Show(ApiCommand):
    """Show a health check, and what it has done or declined to do about each host."""

    name = "health show"
    examples = ("workers", "workers -f json")

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        parser.add_argument("name", metavar="NAME", help="the health check")
        add_format(parser)

    def take_action(self, args: argparse.Namespace) -> None:
        check_name(args.name)
        check = self.client.get(f"/health-checks/{args.name}", HealthCheckView)
        if args.format == "json":
            terminal.say_json(check)
            return
        terminal.say(*(f"{title:11}{text}" for title, text in _settings(check)))
        for decision in check.decisions:
            since = ago(datetime.now(UTC) - decision.since)
            repairs = f"; {counted(decision.repairs, 'recent repair')}" if decision.repairs else ""
            terminal.say("", f"{decision.host}: {decision.phase}, since {since}{repairs}")
            terminal.say(*([f"  {decision.message}"] if decision.message else []))
            if advice := decision.advice():
                terminal.say(f"  next: {advice}")


def status_line(check: HealthCheckView) -> str:
    """Return the line about a check in the overview of `status`."""
    phases = [f"{count:,} {phase}" for phase, count in check.phases.items() if phase != "healthy"]
    return f"{check.name}: {_state(check)}; {', '.join((counted(check.hosts, 'host'), *phases))}"


def _state(check: HealthCheckView) -> str:
    if pause := check.pause:
        return f"paused by {pause.by} since {timestamp(pause.at)}: {pause.reason}".removesuffix(": ")
    return f"{check.state} ({check.hold.message})" if check.hold else check.state


def _settings(check: HealthCheckView) -> Iterator[tuple[str, str]]:
    yield "check", check.name
    yield "state", _state(check)
    yield "covers", f"{counted(check.hosts, 'host')}" + (f" with {check.selector}" if check.selector else "")
    yield (
        "unhealthy",
        f"{check.unhealthy:,}; it repairs none if over {check.allowed:,} ({check.max_unhealthy})",
    )
    yield "when", ", or ".join(map(str, check.when))
    yield "repair", ", then ".join(map(str, check.repair))
    often = f"{counted(check.max_repairs, 'repair')} in {duration(check.repair_window)}"
    yield "unlock", f"after {duration(check.healthy_for)} in good health, but not after {often}"


def _condition(text: str) -> UnhealthyCondition:
    kind, _, rest = text.partition("=")
    status, _, time = rest.partition(":")
    if not (kind and time and status.capitalize() in list(ConditionStatus)):
        raise argparse.ArgumentTypeError(
            f"{quoted(text)} is not like Ready=Unknown:5m: a condition, True, False or Unknown, and a time"
        )
    return UnhealthyCondition(kind, ConditionStatus(status.capitalize()), arguments.duration(time))


def _steps(text: str) -> tuple[RepairStep, ...]:
    steps = []
    for word in text.split(","):
        remedy, colon, time = word.strip().partition(":")
        if remedy not in list(Remedy):
            raise argparse.ArgumentTypeError(f"{quoted(remedy)} is not a step; use lock, reboot or fence")
        steps.append(RepairStep(Remedy(remedy), arguments.duration(time) if colon else None))
    return tuple(steps)
