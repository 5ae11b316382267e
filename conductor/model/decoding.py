"""Turning callers' input into records, with errors that name the field or the key that is repeated."""

import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeVar

import msgspec

from conductor.model.errors import Invalid
from conductor.model.text import one_line, quoted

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


def from_json(data: bytes | str, into: type[T]) -> T:
    try:
        return msgspec.json.decode(data, type=into)
    except msgspec.ValidationError as error:
        raise Invalid(one_line(str(error))) from None
    except (msgspec.DecodeError, UnicodeError) as error:
        raise Invalid(f"the body is not valid JSON: {one_line(str(error))}") from None
    except RecursionError:
        raise Invalid("the body is nested too deeply") from None


def refuse_repeated_keys(text: str) -> None:
    """Raise `Invalid` if an object in valid JSON has two values for a key. msgspec keeps the last."""
    try:
        json.loads(text, object_pairs_hook=unique_pairs, parse_int=str)
    except RecursionError:
        raise Invalid("the body is nested too deeply") from None


def from_fields(fields: Mapping[str, Any], into: type[T], *, from_text: bool = False) -> T:
    """Build a record from a mapping. With `from_text`, numbers and booleans may be strings, as in a URL."""
    try:
        return msgspec.convert(fields, into, strict=not from_text)
    except (msgspec.ValidationError, UnicodeError) as error:
        raise Invalid(one_line(str(error))) from None
