"""The page that shows what is out of service, the queue of locks, and what the health checks have decided."""

from api.exchange import Exchange
from api.pages import fleet, parameters
from conductor.model.status import next_steps

_ROWS, _QUEUED = 100, 50


def content(exchange: Exchange) -> dict[str, object]:
    exchange.authorize("get_availability")
    exchange.authorize("list_hosts")
    reads, wanted = exchange.backend.reads, parameters.read(exchange, parameters.Position)
    report = reads.availability()
    hosts = {host.name: host.view for host in reads.fleet.summaries()}
    page = parameters.paginate(report.out, _ROWS, wanted.page, wanted)
    return {
        "page": page,
        "outages": [
            (each, host := hosts.get(each.name), next_steps.for_outage(each, host)) for each in page.items
        ],
        "queue": report.queue[:_QUEUED],
        "queued": len(report.queue),
        "budgets": [usage for usage in report.budgets if usage.group is None],
        "split_budgets": fleet.split_budgets(report.budgets),
        "checks": reads.health.checks().items if exchange.allows("list_health_checks") else None,
    }
