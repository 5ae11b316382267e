"""Arguments that several commands take."""

import argparse
import re
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta

from conductor.cli.command import BadUsage
from conductor.model.errors import Invalid
from conductor.model.kubernetes import syntax
from conductor.model.kubernetes.entries import split_taint
from conductor.model.text import quoted

TAINT = "KEY[=VALUE]:EFFECT"

_DURATION = re.compile(r"([0-9]{1,9}(?:\.[0-9]+)?)([smh]?)")
_AGE = re.compile(r"([0-9]{1,5})([smhd])")
_SECONDS_IN = {"": 1, "s": 1, "m": 60, "h": 3_600}


def add_change_flags(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("as for every change")
    group.add_argument("--dry-run", action="store_true", help="show what would happen, and change nothing")
    group.add_argument("-y", "--yes", action="store_true", help="do not ask for confirmation")
    group.add_argument(
        "--timeout",
        type=duration,
        metavar="TIME",
        help="wait this long for it to finish, even if it has stalled: 90, 90s, 5m or 1h",
    )
    group.add_argument("--no-wait", action="store_true", help="return as soon as it is in the inventory")


def add_host(parser: argparse.ArgumentParser, *, optional: bool = False) -> None:
    meaning = "a hostname, Node name or uuid"
    parser.add_argument("host", metavar="HOST", nargs="?" if optional else None, help=meaning)


def add_selector_flags(parser: argparse.ArgumentParser, instead_of: str) -> None:
    """Add --selector and --all, which exclude each other."""
    group = parser.add_mutually_exclusive_group()
    group.add_argument("-l", "--selector", help=f"in place of {instead_of}: match the Nodes' labels")
    group.add_argument("--all", action="store_true", help=f"in place of {instead_of}: every one")


def add_selector_filter(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-l", "--selector", help="only hosts whose Nodes' labels match, managed or not")


def add_limit(parser: argparse.ArgumentParser, default: int) -> None:
    meaning = f"show the newest N (default: {default}); 0 shows all"
    parser.add_argument("--limit", type=count, default=default, metavar="N", help=meaning)


def host_path(host: str, action: str = "") -> str:
    syntax.check_hostname(host)
    return f"/hosts/{host}/{action}".rstrip("/")


def duration(text: str) -> float:
    if not (found := _DURATION.fullmatch(text)):
        raise argparse.ArgumentTypeError(f"{quoted(text)} is not a time like 90, 90s, 5m or 1h")
    return float(found[1]) * _SECONDS_IN[found[2]]


def moment(text: str) -> datetime:
    """Return the time that is meant by a date, a date and a time, or an age such as 90m, 2h or 7d."""
    if age := _AGE.fullmatch(text):
        return datetime.now(UTC) - timedelta(seconds=int(age[1]) * {**_SECONDS_IN, "d": 86_400}[age[2]])
    try:
        found = datetime.fromisoformat(text)
    except ValueError:
        examples = "2h, 7d, 2030-01-31 or '2030-01-31 14:00+01:00'"
        raise argparse.ArgumentTypeError(f"{quoted(text)} is not an age or a time like {examples}") from None
    return found if found.tzinfo else found.replace(tzinfo=UTC)


def count(text: str) -> int:
    if not re.fullmatch(r"[0-9]{1,15}", text):
        raise argparse.ArgumentTypeError(f"{quoted(text)} is not a number from 0 up")
    return int(text)


def label_keys(text: str) -> list[str]:
    keys = [key.strip() for key in text.split(",")]
    try:
        for key in keys:
            syntax.check_key(key)
    except Invalid as error:
        raise argparse.ArgumentTypeError(str(error)) from None
    return keys


def uuid(text: str) -> str:
    if not re.fullmatch(r"[-0-9a-f]{36}", text):
        raise argparse.ArgumentTypeError(f"{quoted(text)} is not a uuid")
    return text


def pair(word: str) -> tuple[str, str]:
    key, equals, value = word.partition("=")
    if not equals:
        raise BadUsage(f"{quoted(word)} must be KEY=VALUE, or KEY= for the empty value")
    return key, value


def taint(word: str) -> tuple[str, str]:
    name, value = split_taint(word)
    key, _, effect = name.rpartition(":")
    if not key or not effect or "=" in effect:
        raise BadUsage(f"{quoted(word)} must be {TAINT}, as in dedicated=gpu:NoSchedule")
    return name, value


def unique_pairs(pairs: Iterable[tuple[str, str]]) -> dict[str, str]:
    """Return the pairs as a dict. Raise BadUsage if a key has two different values."""
    values: dict[str, str] = {}
    for key, value in pairs:
        if values.setdefault(key, value) != value:
            raise BadUsage(f"{quoted(key)} is given twice, as {quoted(values[key])} and {quoted(value)}")
    return values
