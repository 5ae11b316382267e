"""The commands that apply an inventory file, and that compare one with the inventory."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Annotated, ClassVar

from msgspec import Meta, Struct

from conductor.model import limits
from conductor.model.budgets.budgets import HostBudget
from conductor.model.budgets.commands import SetBudget
from conductor.model.errors import Invalid
from conductor.model.history.events import Caller
from conductor.model.hosts.bmc_addresses import BmcAddress
from conductor.model.inventory.diffs import ObjectDiff
from conductor.model.kubernetes import syntax
from conductor.model.kubernetes.entries import EntryKey, Kind, check_entry
from conductor.model.methods import Command
from conductor.model.rules.rules import RuleSpec

Line = Annotated[int, Meta(ge=1, description="Where the file has this, for errors.")]
File = Annotated[str, Meta(description="Which file of a directory has this, for errors.")]


class WantedHost(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, omit_defaults=True):
    """One host of an inventory file.

    If `labels`, `taints` or `annotations` is left out, that kind is never pruned. If it is empty, pruning
    removes every entry of that kind.
    """

    name: str  # A hostname, a Node name or a uuid.
    node_name: str | None = None
    bmc: str | None = None  # Its Redfish BMC's address. An empty one removes it, and pruning does not.
    labels: dict[str, str] | None = None
    taints: dict[str, str] | None = None  # Each key has the form key:effect.
    annotations: dict[str, str] | None = None
    line: Line | None = None
    file: File | None = None

    def kinds(self) -> dict[Kind, Mapping[str, str]]:
        given = {Kind.LABEL: self.labels, Kind.TAINT: self.taints, Kind.ANNOTATION: self.annotations}
        return {kind: values for kind, values in given.items() if values is not None}


class WantedRule(RuleSpec, frozen=True, kw_only=True):
    """One rule of an inventory file."""

    line: Line | None = None
    file: File | None = None

    def spec(self) -> RuleSpec:
        return RuleSpec(**{name: getattr(self, name) for name in RuleSpec.__struct_fields__})


class WantedBudget(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, omit_defaults=True):
    """One budget of an inventory file."""

    name: str
    max_unavailable: str | int
    selector: str | None = None
    per: str | None = None
    line: Line | None = None
    file: File | None = None

    def __post_init__(self) -> None:
        self.command()

    def command(self) -> SetBudget:
        return SetBudget(
            budget=self.name, max_unavailable=self.max_unavailable, selector=self.selector, per=self.per
        )

    def budget(self) -> HostBudget:
        return HostBudget(
            name=self.name, max_unavailable=str(self.max_unavailable), selector=self.selector, per=self.per
        )


class ApplyInventory(Command, frozen=True, kw_only=True):
    """Add missing hosts and set their labels, taints and annotations, as one atomic change.

    With `prune`, a host's other entries are removed. `label_keys` limits which labels are pruned. If
    `budgets` or `rules` is given, those are set too, and `prune` deletes the ones that it leaves out.
    """

    routes: ClassVar[tuple[str, ...]] = ("POST /inventory/apply",)
    positional = ("hosts",)
    fields_since = dict.fromkeys(("label_keys_by_file", "require_nodes", "rules", "budgets"), "1.1")
    quick = True

    hosts: tuple[WantedHost, ...]
    prune: bool = False
    label_keys: tuple[str, ...] | None = None
    label_keys_by_file: dict[str, tuple[str, ...]] = {}  # The columns of a directory's CSV files.
    require_nodes: bool = False  # Refuse a host that has never had a Node.
    rules: tuple[WantedRule, ...] | None = None
    budgets: tuple[WantedBudget, ...] | None = None

    def __post_init__(self) -> None:
        given = [pair for host in self.hosts for pair in host.kinds().items()]
        check_extent(len(self.hosts), sum(len(values) for _, values in given))
        for host in self.hosts:
            syntax.check_hostname(host.name)
            if host.node_name is not None:
                syntax.check_node_name(host.node_name)
            if host.bmc:
                BmcAddress.parse(host.bmc)
        for key in set(self.label_keys or ()).union(*self.label_keys_by_file.values()):
            syntax.check_key(key)
        # Check each distinct entry only once, since most are repeated across the fleet.
        for kind, (name, value) in dict.fromkeys((kind, each) for kind, all in given for each in all.items()):
            check_entry(EntryKey.parse(kind, name), value)
        _check_named("rule", [each.name for each in self.rules or ()], limits.RULES)
        _check_named("budget", [each.name for each in self.budgets or ()], limits.BUDGETS)

    def columns(self, host: WantedHost) -> tuple[str, ...] | None:
        """Return the label keys of the CSV file that a host comes from, or None if it comes from none."""
        return self.label_keys_by_file.get(host.file or "", self.label_keys)


class DiffInventory(ApplyInventory, frozen=True, kw_only=True):
    """List every change that applying this inventory would make, and every refusal."""

    routes = ()  # The API has a route of its own that uses this command.
    since = "1.1"
    quick = False

    complete: bool = False  # Also list the hosts that the file lacks.


def _check_named(noun: str, names: list[str], limit: int) -> None:
    if len(names) > limit:
        raise Invalid(f"there can be at most {limit} {noun}s, and {len(names):,} are given")
    if twice := {name for name in names if names.count(name) > 1}:
        raise Invalid(f"{noun} {min(twice)} is given twice; keep one of them")


def check_extent(hosts: int, entries: int) -> None:
    """Raise `Invalid` if there are too many hosts or entries for one command."""
    if hosts > limits.HOSTS_PER_COMMAND:
        raise Invalid(f"there are more than {limits.HOSTS_PER_COMMAND:,} hosts; apply them in parts")
    if entries > limits.ENTRIES_PER_COMMAND:
        raise Invalid(
            f"there are more than {limits.ENTRIES_PER_COMMAND:,} labels, taints and annotations; "
            "apply them in parts"
        )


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
