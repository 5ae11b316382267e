"""Decodes the service's replies for its clients. A value that a later release added to an enum stays text."""

import contextlib
from collections.abc import Mapping, Sequence
from enum import StrEnum
from types import UnionType
from typing import Annotated, Any, TypeVar, Union, get_args, get_origin

import msgspec

T = TypeVar("T")


def from_json(data: bytes, into: type[T]) -> T:
    try:
        return msgspec.json.decode(data, type=into)
    except msgspec.ValidationError:
        return from_builtins(msgspec.json.decode(data), into)


def from_builtins(value: Any, into: type[T]) -> T:
    try:
        return msgspec.convert(value, into)
    except msgspec.ValidationError:
        with contextlib.suppress(TypeError):
            reply: T = _part_by_part(value, into)
            return reply
        raise


def _part_by_part(value: Any, into: Any) -> Any:
    """Decode what msgspec has refused as a whole. Raise TypeError if the value has another shape."""
    kind, parts = get_origin(into) or into, get_args(into)
    if kind in (Annotated, Union, UnionType):
        for option in parts[:1] if kind is Annotated else parts:
            with contextlib.suppress(msgspec.ValidationError):
                return from_builtins(value, option)
    elif issubclass(kind, StrEnum) and isinstance(value, str):
        return value
    elif issubclass(kind, msgspec.Struct) and isinstance(value, dict):
        fields = [each for each in msgspec.structs.fields(into) if each.encode_name in value]
        return kind(**{each.name: from_builtins(value[each.encode_name], each.type) for each in fields})
    elif issubclass(kind, Mapping) and isinstance(value, dict):
        return {from_builtins(key, parts[0]): from_builtins(item, parts[1]) for key, item in value.items()}
    elif kind in (list, tuple, set, frozenset, Sequence) and isinstance(value, list):
        items = [from_builtins(item, parts[0]) for item in value]
        return items if kind is Sequence else kind(items)
    raise TypeError
