"""The ways to refer to a host."""

import re
from collections.abc import Iterable

from conductor.model.conditions.hosts import NO_SUCH_HOST, NO_SUCH_HOST_ID
from conductor.model.errors import NotFound
from conductor.model.inventory.near_names import near_to
from conductor.model.reasons import Reason
from conductor.model.text import quoted

UNIQUE_FIELDS = ("uuid", "hostname", "node_name")  # A reference is tried as each, in this order.

_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")


def is_uuid(name: str) -> bool:
    return bool(_UUID.fullmatch(name))


def no_such_host(reference: str, names: Iterable[str]) -> NotFound:
    guess = f"did you mean {' or '.join(near)}? If not, " if (near := near_to(reference, names)) else ""
    template = NO_SUCH_HOST_ID if reference.isdecimal() else NO_SUCH_HOST
    return NotFound(template(quoted(reference), guess=guess), Reason.HOST_NOT_FOUND)
