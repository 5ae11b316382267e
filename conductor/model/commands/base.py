"""The base classes of all commands."""

from typing import Any, ClassVar

import msgspec

from conductor.model.commands.methods import ApiMethod
from conductor.model.kubernetes import syntax
from conductor.model.masking import mask

_FREE_TEXT = ("reason", "message", "output")


class Command(ApiMethod, frozen=True):
    """A request to change the inventory. It is stored in the journal under its name."""

    # If true, a caller waits a few seconds for the command to be synced, unless told otherwise.
    quick: ClassVar[bool] = False

    def arguments(self) -> dict[str, Any]:
        """Return the fields as plain data, as they are sent and stored. Secrets in free text are masked.

        A field that a later RPC version added is left out unless it is set, so older conductors accept it.
        """
        fields: dict[str, Any] = msgspec.to_builtins(self)
        return {
            name: mask(value) if name in _FREE_TEXT and value else value
            for name, value in fields.items()
            if name not in self.fields_since or self.is_set(name)
        }


class HostCommand(Command, frozen=True):
    """A command that acts on one host."""

    positional: ClassVar[tuple[str, ...]] = ("host",)

    host: str  # This is a hostname, a Node name or a uuid.

    def __post_init__(self) -> None:
        syntax.check_hostname(self.host)
