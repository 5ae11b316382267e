"""The overview page, which shows whether anything needs attention."""

from collections import Counter

from api.exchange import Exchange
from api.pages import history
from conductor.model.history.views import HistoryQuery
from conductor.model.status import attention
from conductor.model.status.attention import Standing

_CONCERNS, _UNDER_WAY, _CHANGES = 8, 8, 5


def content(exchange: Exchange) -> dict[str, object]:
    exchange.authorize("get_status")
    exchange.authorize("list_hosts")
    reads = exchange.backend.reads
    status, hosts = reads.status(), reads.fleet.summaries()
    views = [host.view for host in hosts if host.view]
    busy = [view for view in views if view.step and attention.standing(view) is Standing.CHANGING]
    busy.sort(key=lambda view: view.queued)
    changes = history.rows(reads, HistoryQuery(limit=_CHANGES)).items if history.allowed(exchange) else None
    return {
        "status": status,
        "concerns": attention.concerns(status, views),
        # Every concern about the service is shown. Further ones about hosts are on the hosts page.
        "shown": max(_CONCERNS, len(attention.concerns(status, ()))),
        "hosts": hosts,
        "tally": Counter(host.standing for host in hosts),
        "busy": [(host, host.drain_advice) for host in busy[:_UNDER_WAY]],
        "more_busy": len(busy[_UNDER_WAY:]),
        "changes": changes,
    }
