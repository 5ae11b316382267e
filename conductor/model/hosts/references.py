"""The ways to refer to a host."""

import re
from collections.abc import Iterable

from conductor.model.errors import NotFound
from conductor.model.inventory.near_names import did_you_mean
from conductor.model.reasons import Reason
from conductor.model.text import quoted

UNIQUE_FIELDS = ("uuid", "hostname", "node_name")  # A reference is tried as each, in this order.

_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")


def is_uuid(name: str) -> bool:
    return bool(_UUID.fullmatch(name))


def no_such_host(reference: str, names: Iterable[str]) -> NotFound:
    usual = (
        "'host list' shows their names" if reference.isdecimal() else "'host adopt' or 'host add' makes one"
    )
    near = did_you_mean(reference, names)
    advice = f"{near} If not, {usual}" if near else f"; {usual}"
    return NotFound(f"there is no host {quoted(reference)}{advice}", Reason.HOST_NOT_FOUND)
