"""Commands on labels, taints and annotations."""

from collections.abc import Collection, Mapping
from typing import ClassVar

from conductor.model import limits
from conductor.model.errors import Invalid
from conductor.model.hosts.selection import HostSelection
from conductor.model.kubernetes.entries import EntryKey, Kind, check_entry, check_entry_key
from conductor.model.methods import Command


class EntryCommand(Command, frozen=True, kw_only=True):
    """A command for one host, the hosts that match a selector, or all hosts.

    It is atomic: if it is refused for one host, no host changes.
    """

    kind: ClassVar[Kind]
    quick = True

    host: str | None = None
    selector: str | None = None
    all: bool = False

    def __post_init__(self) -> None:
        self.selection.check("a host")

    @property
    def selection(self) -> HostSelection:
        return HostSelection(() if self.host is None else (self.host,), self.selector, self.all)

    def _check_count(self, names: Collection[str]) -> None:
        if not 1 <= len(names) <= limits.ENTRIES_PER_HOST:
            raise Invalid(f"give from 1 to {limits.ENTRIES_PER_HOST:,} {self.kind}s, not {len(names):,}")


class Assign(EntryCommand, frozen=True, kw_only=True):
    """The base of the commands that set labels, taints or annotations."""

    overwrite: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check_count(self._given())
        for entry_key, value in self.values().items():
            check_entry(entry_key, value)

    def values(self) -> dict[EntryKey, str]:
        return {EntryKey.parse(self.kind, name): value for name, value in self._given().items()}

    def _given(self) -> Mapping[str, str]:
        given: Mapping[str, str] = getattr(self, f"{self.kind}s")
        return given


class KeysCommand(EntryCommand, frozen=True, kw_only=True):
    """The base of the commands that take keys without values."""

    positional = ("host", "keys")

    keys: tuple[str, ...]

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check_count(self.keys)
        for entry_key in self.entry_keys():
            check_entry_key(entry_key)

    def entry_keys(self) -> list[EntryKey]:
        return [EntryKey.parse(self.kind, name) for name in self.keys]


class Remove(KeysCommand, frozen=True):
    """The base of the commands that take managed entries off Nodes."""


class Release(KeysCommand, frozen=True):
    """The base of the commands that stop managing entries and leave them on the Nodes."""


class AssignLabels(Assign, frozen=True, kw_only=True):
    """Put labels on Nodes and keep them there."""

    routes = ("POST /labels/assign", "POST /hosts/{host}/labels")
    positional = ("host", "labels", "overwrite")
    kind = Kind.LABEL

    labels: dict[str, str]


class RemoveLabels(Remove, frozen=True):
    """Take managed labels off Nodes for good."""

    routes = ("POST /labels/remove", "DELETE /hosts/{host}/labels/{key:path}")
    kind = Kind.LABEL


class ReleaseLabels(Release, frozen=True):
    """Stop managing labels, and leave them on the Nodes."""

    routes = ("POST /labels/release",)
    kind = Kind.LABEL


class AssignTaints(Assign, frozen=True, kw_only=True):
    """Put taints, given as {"key:Effect": "value"}, on Nodes and keep them there."""

    routes = ("POST /taints/assign", "POST /hosts/{host}/taints")
    positional = ("host", "taints", "overwrite")
    kind = Kind.TAINT

    taints: dict[str, str]


class RemoveTaints(Remove, frozen=True):
    """Take managed taints, given as "key:Effect" or as "key" for every effect, off Nodes for good."""

    routes = ("POST /taints/remove", "DELETE /hosts/{host}/taints/{key:path}")
    kind = Kind.TAINT


class ReleaseTaints(Release, frozen=True):
    """Stop managing taints, and leave them on the Nodes."""

    routes = ("POST /taints/release",)
    kind = Kind.TAINT


class AssignAnnotations(Assign, frozen=True, kw_only=True):
    """Put annotations on Nodes and keep them there."""

    routes = ("POST /annotations/assign", "POST /hosts/{host}/annotations")
    positional = ("host", "annotations", "overwrite")
    kind = Kind.ANNOTATION

    annotations: dict[str, str]


class RemoveAnnotations(Remove, frozen=True):
    """Take managed annotations off Nodes for good."""

    routes = ("POST /annotations/remove", "DELETE /hosts/{host}/annotations/{key:path}")
    kind = Kind.ANNOTATION


class ReleaseAnnotations(Release, frozen=True):
    """Stop managing annotations, and leave them on the Nodes."""

    routes = ("POST /annotations/release",)
    kind = Kind.ANNOTATION


class Rename(EntryCommand, frozen=True, kw_only=True):
    """The base of the commands that move each host's value from one key to another, in one patch."""

    positional = ("host", "old", "new")
    since = "1.1"

    old: str
    new: str
    overwrite: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        old, new = EntryKey.parse(self.kind, self.old), EntryKey.parse(self.kind, self.new)
        check_entry_key(old)
        check_entry_key(new)
        if new.effect and not old.effect:
            raise Invalid(f"give the effect of {old} too, or leave out that of {new} to keep each effect")
        if self.renamed(old) == old:
            raise Invalid(f"the new key of {old} is the same as the old one")

    def renamed(self, entry_key: EntryKey) -> EntryKey:
        """Return the new key of an entry. A taint keeps its effect unless the new key has one."""
        new = EntryKey.parse(self.kind, self.new)
        return new._replace(effect=new.effect or entry_key.effect)


class RenameLabel(Rename, frozen=True):
    """Give a managed label another key, and keep its value on each host."""

    routes = ("POST /labels/rename",)
    kind = Kind.LABEL


class RenameTaint(Rename, frozen=True):
    """Give a managed taint, as "key" or "key:Effect", another key or effect, and keep its value."""

    routes = ("POST /taints/rename",)
    kind = Kind.TAINT


class RenameAnnotation(Rename, frozen=True):
    """Give a managed annotation another key, and keep its value on each host."""

    routes = ("POST /annotations/rename",)
    kind = Kind.ANNOTATION
