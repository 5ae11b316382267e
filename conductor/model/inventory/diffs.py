"""The difference between an inventory file and the inventory."""

from collections.abc import Iterable, Iterator

from msgspec import Struct

from conductor.model.budgets.budgets import HostBudget
from conductor.model.history.events import Caller
from conductor.model.inventory.commands import ApplyInventory
from conductor.model.kubernetes.entries import Kind
from conductor.model.rules.rules import RuleSpec


class FormerValue(Struct, frozen=True):
    """The value that a key had on a Node before the inventory began to manage it."""

    value: str
    undo: str | None = None  # Undoing the command with this id puts the value back.


class Difference(Struct, frozen=True, gc=False, omit_defaults=True):
    kind: Kind
    key: str
    old: str | None
    new: str | None
    unmanaged: bool = False  # Whether the old value is someone else's, and would be overwritten.
    former: FormerValue | None = None  # Only a removal has this.
    rule: str | None = None  # The rule that makes the change, if it is not the host's own item in the file.
    overrides: str | None = None  # The old value is this rule's, and the host's own entry would win over it.


class BmcDiff(Struct, frozen=True):
    old: str | None
    new: str | None


class HostDiff(Struct, frozen=True, omit_defaults=True):
    name: str
    added: bool
    entries: tuple[Difference, ...]
    bmc: BmcDiff | None = None


class ObjectDiff(Struct, frozen=True):
    """A rule or a budget that would be added, replaced or deleted. Each side is a one-line description."""

    kind: str
    name: str
    old: str | None
    new: str | None


class HostWithoutNode(Struct, frozen=True):
    """A host in the file that has never had a Node, and the Nodes whose names are close to its own."""

    name: str
    near: tuple[str, ...] = ()


class InventoryDiff(Struct, frozen=True):
    hosts: tuple[HostDiff, ...]  # Only the hosts that differ are listed.
    objects: tuple[ObjectDiff, ...] = ()
    not_in_file: tuple[str, ...] = ()  # Listed only if `complete` was asked for.
    without_node: tuple[HostWithoutNode, ...] = ()
    refusals: tuple[str, ...] = ()  # Why applying the file would be refused.
    notes: tuple[str, ...] = ()
    caution: str | None = None  # The question that applying the file would ask.

    @property
    def differs(self) -> bool:
        return bool(self.hosts or self.objects or self.not_in_file or self.refusals)


def rule_diffs(
    command: ApplyInventory, stored: Iterable[tuple[RuleSpec, str]], caller: Caller
) -> list[ObjectDiff]:
    """Compare a file's rules with the stored ones, each of which comes with the name of who set it.

    An editor prunes only its own rules, so that a team's file need not list the others'.
    """
    if command.rules is None:
        return []
    wanted = {each.name: each.spec() for each in command.rules}
    compared = (
        spec for spec, set_by in stored if spec.name in wanted or not caller.scope or set_by == caller.name
    )
    return list(_diffs("rule", compared, wanted.values(), command.prune))


def budget_diffs(command: ApplyInventory, stored: Iterable[HostBudget]) -> list[ObjectDiff]:
    if command.budgets is None:
        return []
    return list(_diffs("budget", stored, (each.budget() for each in command.budgets), command.prune))


def _diffs(
    kind: str, stored: Iterable[RuleSpec | HostBudget], wanted: Iterable[RuleSpec | HostBudget], prune: bool
) -> Iterator[ObjectDiff]:
    before, after = {each.name: each for each in stored}, {each.name: each for each in wanted}
    for name in sorted({*after, *(before if prune else ())}):
        old, new = before.get(name), after.get(name)
        if old != new:
            yield ObjectDiff(kind, name, old.describe() if old else None, new.describe() if new else None)
