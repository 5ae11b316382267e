"""Routes that answer a question from the database."""

from collections.abc import Callable
from typing import Any, TypeVar

from msgspec import Struct

from api.exchange import Exchange, Route
from api.native.commands import PREFIX, in_path
from conductor.model import decoding
from conductor.store.reads import Reads

Q = TypeVar("Q", bound=Struct)


class Nothing(Struct, frozen=True, forbid_unknown_fields=True):
    pass


class OneHost(Nothing, frozen=True):
    host: str


def read(
    path: str, rule: str, summary: str, query: type[Q], reply: Any, ask: Callable[[Reads, Q], object]
) -> Route:
    """The query's fields come from the path and the query string."""

    def answer(exchange: Exchange) -> object:
        fields = {**exchange.request.params, **exchange.path}
        return ask(exchange.backend.reads, decoding.from_fields(fields, query, from_text=True))

    return Route(
        method="GET",
        path=PREFIX + path,
        rule=rule,
        summary=summary,
        answer=answer,
        for_readers=True,
        reply=reply,
        query=(query,),
        omitted=in_path(path),
    )
