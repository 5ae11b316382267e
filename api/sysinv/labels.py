"""The routes under /v1/labels."""

from typing import Any, Literal

from api.exchange import Exchange
from api.sysinv import fields, hosts
from conductor.model import limits
from conductor.model.errors import Invalid, Refused
from conductor.model.kubernetes.entries import Kind
from conductor.model.labels.commands import AssignLabels, RemoveLabels
from conductor.model.labels.views import EntryView
from conductor.model.methods import KeyQuery
from conductor.model.reasons import Reason
from conductor.model.text import listed, quoted

Json = dict[str, Any]

_PAGE = 2_000


class _LabelQuery(fields.ListQuery, frozen=True, kw_only=True):
    sort_key: Literal["id"] = "id"


def index(exchange: Exchange) -> Json:
    query = exchange.query(_LabelQuery)
    limit = min(query.limit or _PAGE, _PAGE)
    wanted = KeyQuery(
        host=hosts.find(exchange).uuid if "host" in exchange.path else None,
        marker=None if query.marker is None else _find(exchange, query.marker).id,
        limit=limit,
    )
    page = exchange.backend.reads.entries(Kind.LABEL, wanted, descending=query.sort_dir == "desc")
    return fields.collection(exchange, "labels", [_label(entry) for entry in page.items], limit)


def show(exchange: Exchange) -> Json:
    return _label(_find(exchange, exchange.path["uuid"]))


def assign(exchange: Exchange) -> Json:
    host, labels = hosts.find(exchange, "uuid"), exchange.body(dict[str, str | None])
    if bare := [key for key, value in labels.items() if value is None]:
        raise Invalid(
            f"label {quoted(bare[0])} has no value; write it as KEY=VALUE, or KEY= for an empty one"
        )
    exchange.parameters()  # Refuse two values for `overwrite`, of which falcon would take the last.
    command = AssignLabels(
        host=host.uuid,
        labels={key: value or "" for key, value in labels.items()},
        overwrite=exchange.request.get_param_as_bool("overwrite", default=False),
    )

    def stored_labels() -> list[EntryView]:
        query = KeyQuery(host=host.uuid, limit=limits.PAGE_SIZE)
        return [
            each for each in exchange.backend.reads.entries(Kind.LABEL, query).items if each.key in labels
        ]

    # The conductor refuses a different value, but accepts the same one again. sysinv refuses both.
    if not command.overwrite and (taken := [entry.key for entry in stored_labels()]):
        raise Refused(
            f"{host.name} has label {listed(taken)} already; use --overwrite to replace it",
            Reason.VALUE_EXISTS,
        )
    exchange.execute(command)
    return {"labels": [_label(entry) for entry in stored_labels()]}


def remove(exchange: Exchange) -> None:
    entry = _find(exchange, exchange.path["uuid"])
    exchange.execute(RemoveLabels(host=entry.host_uuid, keys=(entry.key,)))
    exchange.response.status = 204


def _find(exchange: Exchange, uuid: str) -> EntryView:
    if (entry := exchange.backend.reads.entry(Kind.LABEL, uuid)) is None:
        raise Invalid(f"there is no label {quoted(uuid)}")  # sysinv answers 400 here, and not 404.
    return entry


def _label(entry: EntryView) -> Json:
    return {
        "uuid": entry.uuid,
        "host_uuid": entry.host_uuid,
        "label_key": entry.key,
        "label_value": entry.value,
    }
