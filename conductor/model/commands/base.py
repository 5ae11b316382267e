"""What all commands share."""

import re
from typing import ClassVar

from msgspec import Struct

from conductor.model import syntax


def _snake_case(name: str) -> str:
    return re.sub(r"(?<!^)(?=[A-Z])", "_", name).lower()


class Command(Struct, frozen=True, forbid_unknown_fields=True):
    """A wish to change the inventory. Its syntax is checked as it is built, so a bad one is never stored.

    The class's name in snake case is its name in the journal, its RPC method and its policy rule.
    """

    quick: ClassVar[bool] = False  # whether a caller waits a few seconds for *synced* unless told otherwise

    @classmethod
    def name(cls) -> str:
        return _snake_case(cls.__name__)


class HostCommand(Command, frozen=True):
    host: str  # a hostname, Node name, uuid or id

    def __post_init__(self) -> None:
        syntax.check_hostname(self.host)
