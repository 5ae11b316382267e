"""Commands that print records, through cliff's formatters."""

import argparse
from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Any, ClassVar

import msgspec
import stevedore
from cliff.display import DisplayCommandBase
from cliff.lister import Lister
from cliff.show import ShowOne

from conductor.cli.command import BadUsage, Command
from conductor.cli.terminal import printable
from conductor.model.words import quoted

_STRUCTURED = ("json", "yaml")
# Not cliff's "shell", which leaves $(...) in a value live.
_FORMATS = ("table", "value", "csv", *_STRUCTURED)
_FORMULA_SIGNS = ("=", "+", "-", "@")


class _Display(DisplayCommandBase[Any], Command):
    def _load_formatter_plugins(self) -> stevedore.ExtensionManager[Any]:
        return stevedore.NamedExtensionManager(
            self.formatter_namespace, _FORMATS, invoke_on_load=True, on_missing_entrypoints_callback=None
        )


class Listing(Lister, _Display):
    """Prints a few columns for people, and whole records as JSON or YAML."""

    fields: ClassVar[Sequence[str]]
    brief: ClassVar[Sequence[str]]

    def records(self, args: argparse.Namespace) -> Iterable[object]:
        raise NotImplementedError

    def get_parser(self, prog_name: str) -> argparse.ArgumentParser:
        parser = super().get_parser(prog_name)
        self._formatter_group.add_argument("--long", action="store_true", help="show every column")
        return parser

    def take_action(self, args: argparse.Namespace) -> tuple[Sequence[str], Iterable[Any]]:
        _check_columns([*args.columns, *args.sort_columns], self.fields)
        whole = args.long or args.formatter in _STRUCTURED
        columns = list(dict.fromkeys(args.columns or (self.fields if whole else self.brief)))
        rows = _plain(list(self.records(args)))
        # Sorted here, so that a column can order the rows without being shown.
        for name in reversed(args.sort_columns):
            rows.sort(key=lambda row: _rank(row[name]), reverse=args.sort_direction == "desc")
        return columns, [[cell(row[name], args.formatter) for name in columns] for row in rows]

    @property
    def need_sort_by_cliff(self) -> bool:
        return False


class Showing(ShowOne, _Display):
    def record(self, args: argparse.Namespace) -> object:
        raise NotImplementedError

    def take_action(self, args: argparse.Namespace) -> tuple[Sequence[str], Iterable[Any]]:
        fields = _plain(self.record(args))
        _check_columns(args.columns, list(fields))
        return list(fields), [cell(value, args.formatter) for value in fields.values()]


def cell(value: Any, form: str) -> Any:
    """A value as a formatter may be given it: neither a terminal nor a spreadsheet will act on it."""
    if form in _STRUCTURED:
        return msgspec.json.decode(msgspec.json.encode(value))
    if type(value) is int:
        return value
    text = ("\n" if form == "table" else ", ").join(map(printable, _lines(value)))
    return f"'{text}" if form == "csv" and text.lstrip().startswith(_FORMULA_SIGNS) else text


def _plain(records: object) -> Any:
    return msgspec.to_builtins(records, str_keys=True, builtin_types=[datetime])


def _lines(value: Any) -> list[str]:
    match value:
        case None:
            return []
        case bool():
            return ["yes" if value else "no"]
        case datetime():
            return [f"{value:%Y-%m-%dT%H:%M:%SZ}"]
        case dict():
            return [f"{key}={line}" for key, item in value.items() for line in _lines(item)]
        case list() | tuple():
            return [line for item in value for line in _lines(item)]
    return [str(value)]


def _rank(value: Any) -> tuple[int, list[str]]:
    return (value, []) if isinstance(value, int) else (-1, _lines(value))


def _check_columns(names: Iterable[str], fields: Sequence[str]) -> None:
    for name in names:
        if name not in fields:
            raise BadUsage(f"there is no column {quoted(name)}, only {', '.join(fields)}")
