"""Reading a page's query string, and dividing a long list into numbered pages."""

import math
from collections.abc import Sequence
from enum import StrEnum
from typing import Annotated, Generic, TypeVar, get_args
from urllib.parse import urlencode

from msgspec import Meta, Struct, structs

from api.exchange import Exchange
from conductor.model import decoding
from conductor.model.errors import Invalid
from conductor.model.text import quoted

Q = TypeVar("Q", bound=Struct)
T = TypeVar("T")

PageNumber = Annotated[int, Meta(ge=1)]
Marker = Annotated[int, Meta(ge=0, le=2**63 - 2)]


class Position(Struct, frozen=True):
    """The parameters of a page that has only a numbered list."""

    page: PageNumber = 1


def read(exchange: Exchange, into: type[Q]) -> Q:
    """Decode the query string, ignoring the fields of a form that were left blank."""
    values, given = {}, exchange.parameters()
    for field in structs.fields(into):
        if text := given.get(field.name, "").strip():
            try:
                record = decoding.from_fields({field.name: text}, into, from_text=True)
                values[field.name] = getattr(record, field.name)
            except Invalid:
                raise Invalid(f"{field.name} must be {_expected(field.type)}, not {quoted(text)}") from None
    return into(**values)


def link(query: Struct, **changes: object) -> str:
    """Return a relative link to the same page, with some of its parameters changed."""
    values = structs.asdict(query) | changes
    return "?" + urlencode({name: value for name, value in values.items() if value})


def _expected(annotation: object) -> str:
    for each in get_args(annotation):
        if isinstance(each, type) and issubclass(each, StrEnum):
            return f"one of {', '.join(each)}"
    return "a whole number from 1 up"


class Slice(Struct, Generic[T], frozen=True):
    """One numbered page of a list, with links to the pages beside it."""

    items: Sequence[T]
    start: int
    total: int
    previous: str | None
    next: str | None


def paginate(items: Sequence[T], size: int, page: int, query: Struct) -> Slice[T]:
    """Return one page of the items. A page past the end gives the last one, since lists shrink."""
    last = max(1, math.ceil(len(items) / size))
    number = min(page, last)
    start = (number - 1) * size
    return Slice(
        items[start : start + size],
        start,
        len(items),
        link(query, page=number - 1) if number > 1 else None,
        link(query, page=number + 1) if number < last else None,
    )
