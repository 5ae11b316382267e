"""Turning callers' input into records, with errors that name the field."""

import json
from collections.abc import Mapping
from typing import Any, TypeVar

import msgspec

from conductor.model import repeats
from conductor.model.errors import Invalid
from conductor.model.text import one_line

T = TypeVar("T")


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
        json.loads(text, object_pairs_hook=repeats.unique_pairs, parse_int=str)
    except RecursionError:
        raise Invalid("the body is nested too deeply") from None


def from_fields(fields: Mapping[str, Any], into: type[T], *, from_text: bool = False) -> T:
    """Build a record from a mapping. With `from_text`, numbers and booleans may be strings, as in a URL."""
    try:
        return msgspec.convert(fields, into, strict=not from_text)
    except (msgspec.ValidationError, UnicodeError) as error:
        raise Invalid(one_line(str(error))) from None
