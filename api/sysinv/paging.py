"""sysinv's paging: the marker is the uuid of the last item seen, and a full page links to the next."""

from typing import Annotated, Any, Literal

from falcon import to_query_str
from msgspec import Meta, Struct

from api.exchange import Exchange


class ListQuery(Struct, frozen=True, kw_only=True):
    limit: Annotated[int, Meta(ge=0, le=2**31)] = 0  # 0 selects the list's own default.
    marker: str | None = None
    sort_dir: Literal["asc", "desc"] = "asc"


def collection(exchange: Exchange, name: str, items: list[dict[str, Any]], limit: int) -> dict[str, Any]:
    if not limit or len(items) < limit:
        return {name: items}
    request = exchange.request
    query = to_query_str({**request.params, "limit": limit, "marker": items[-1]["uuid"]})
    return {name: items, "next": f"{request.prefix}{request.path}{query}"}
