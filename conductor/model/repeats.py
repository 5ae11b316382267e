"""What it means to give an option, a query parameter or a key more than once."""

from collections.abc import Iterable, Sequence
from typing import Any, TypeVar

from conductor.model.errors import Invalid
from conductor.model.text import quoted

T = TypeVar("T")


def merged(name: str, values: Sequence[Any], shown_as: str = "") -> Any:
    """Return the one value of an option or a parameter. Selectors all apply, and other values must agree."""
    if name == "selector":
        return ",".join(dict.fromkeys(values))
    if any(value != values[0] for value in values[1:]):
        raise Invalid(f"{shown_as or quoted(name)} is given twice, with different values; give it once")
    return values[0]


def unique_pairs(pairs: Iterable[tuple[str, T]]) -> dict[str, T]:
    """Return the pairs as a dict. Raise `Invalid` if a key has two different values."""
    values: dict[str, T] = {}
    for key, value in pairs:
        if values.setdefault(key, value) is not value and values[key] != value:
            raise Invalid(f"{quoted(key)} is given twice, with different values; give it once")
    return values
