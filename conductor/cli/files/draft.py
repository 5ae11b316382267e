"""Collecting the contents of a file as it is read, so that each error can name its place."""

import functools
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

from conductor.model.errors import Invalid
from conductor.model.inventory.commands import ApplyInventory, WantedHost, check_extent
from conductor.model.inventory.line_errors import InvalidFile, LineErrors, Place
from conductor.model.kubernetes import syntax
from conductor.model.kubernetes.entries import EntryKey, Kind, check_entry
from conductor.model.text import quoted


class FileEntry(NamedTuple):
    """A label, taint or annotation as the file has it, with its place."""

    place: Place
    name: str
    value: str


class Draft:
    """The hosts, rules and budgets that have been read so far, and the errors that were found in them."""

    def __init__(self) -> None:
        self.faults = LineErrors()
        self._hosts: list[WantedHost] = []
        self._lists: dict[str, list[Any]] = {}
        self._places: dict[tuple[str, str], Place] = {}
        self._entry_count = 0
        self._check_entry = functools.cache(_check_entry)

    def passes(self, place: Place, check: Callable[..., object], *arguments: object) -> bool:
        """Run a check and return whether it passed. A failure is recorded against the place."""
        try:
            check(*arguments)
        except Invalid as error:
            self.faults.add(place, error)
            return False
        return True

    def entries(self, kind: Kind, given: Iterable[FileEntry]) -> dict[str, str]:
        """Check a host's entries of one kind, and return their values by name."""
        found: dict[str, FileEntry] = {}
        for each in given:
            self._entry_count += 1
            check_extent(0, self._entry_count)
            self.passes(each.place, self._check_entry, kind, each.name, each.value)
            if (first := found.setdefault(each.name, each)) is not each:
                self.add_duplicate(each.place, f"{kind} {quoted(each.name)}", first.place)
        return {name: each.value for name, each in found.items()}

    def add_host(
        self,
        place: Place,
        name: str,
        kinds: Mapping[Kind, dict[str, str]],
        node_name: str | None = None,
        bmc: str | None = None,
    ) -> None:
        self.passes(place, syntax.check_hostname, name)
        self._claim_name(place, "host", name)
        self._hosts.append(
            WantedHost(
                name=name,
                node_name=node_name,
                bmc=bmc,
                labels=kinds.get(Kind.LABEL),
                taints=kinds.get(Kind.TAINT),
                annotations=kinds.get(Kind.ANNOTATION),
                line=_line(place),
            )
        )
        check_extent(len(self._hosts), 0)

    def start_list(self, noun: str) -> None:
        """Record that the file has a list of rules or of budgets. Even an empty one matters to --prune."""
        self._lists[f"{noun}s"] = []

    def add_item(
        self, place: Place, noun: str, build: Callable[..., object], fields: Mapping[str, Any]
    ) -> None:
        """Build a rule or a budget, which checks its own fields, and add it to its list."""
        self._claim_name(place, noun, fields["name"])
        self.passes(place, lambda: self._lists[f"{noun}s"].append(build(**fields, line=_line(place))))

    def add_duplicate(self, place: Place, what: str, first: Place) -> None:
        """Record an error for something that the file gives twice."""
        if isinstance(first, str):
            where = "" if first == place else f", at {first}"
        else:
            where = ", on this line" if first == place else f", on line {first}"
        self.faults.add(place, f"{what} is given already{where}; keep one of them")

    def finish(self, label_keys: tuple[str, ...] | None = None) -> ApplyInventory:
        """Return the command that applies the file, or raise the errors that were recorded."""
        if self.faults:
            raise InvalidFile(self.faults)
        lists: dict[str, Any] = {field: tuple(items) for field, items in self._lists.items()}
        return ApplyInventory(hosts=tuple(self._hosts), label_keys=label_keys, **lists)

    def _claim_name(self, place: Place, noun: str, name: str) -> None:
        if first := self._places.get((noun, name)):
            self.add_duplicate(place, f"{noun} {quoted(name)}", first)
        self._places.setdefault((noun, name), place)


def _line(place: Place) -> int | None:
    return place if isinstance(place, int) else None


def _check_entry(kind: Kind, name: str, value: str) -> None:
    try:
        check_entry(EntryKey.parse(kind, name), value)
    except UnicodeError:
        raise Invalid(
            f"the value of {quoted(name)} has half of a surrogate pair, which is not text"
        ) from None
