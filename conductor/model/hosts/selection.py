"""Which hosts a command is for."""

from collections.abc import Collection

from msgspec import Struct

from conductor.model import limits
from conductor.model.errors import Invalid
from conductor.model.kubernetes import syntax
from conductor.model.kubernetes.selectors import Selector


class HostSelection(Struct, frozen=True):
    """The hosts that are named, those that match a selector, or all hosts."""

    names: tuple[str, ...] = ()
    selector: str | None = None
    all: bool | None = None  # None for a command that does not offer it.

    def check(self, named: str = "some hosts") -> None:
        """Raise `Invalid` unless exactly one is given, and well formed. `named` is what to call the names."""
        if bool(self.names) + (self.selector is not None) + bool(self.all) != 1:
            if self.all is None:
                raise Invalid(f"give either {named} or a selector")
            raise Invalid(f"give exactly one of {named}, a selector or all")
        check_hostnames(self.names)
        if self.selector is not None:
            if self.all is None and not self.selector.strip():
                raise Invalid("the selector is empty")  # The parser would advise --all.
            Selector.parse(self.selector)


def check_hostnames(names: Collection[str]) -> None:
    syntax.check_count("hosts", names, limits.HOSTS_PER_COMMAND)
    for name in names:
        syntax.check_hostname(name)
