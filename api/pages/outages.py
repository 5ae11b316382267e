"""The page that shows what is out of service, the queue of locks, and what the health checks have decided."""

from api.exchange import Exchange
from api.pages import fleet, parameters
from conductor.model.budgets.budgets import Cause, Outage
from conductor.model.health import checks
from conductor.model.hosts.views import HostView
from conductor.model.rollouts.rollout import ACTOR_PREFIX
from conductor.model.status import attention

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
        "outages": [(each, host := hosts.get(each.name), _next_step(each, host)) for each in page.items],
        "queue": report.queue[:_QUEUED],
        "queued": len(report.queue),
        "budgets": [usage for usage in report.budgets if usage.group is None],
        "split_budgets": fleet.split_budgets(report.budgets),
        "checks": reads.health.checks().items if exchange.allows("list_health_checks") else None,
    }


def _next_step(outage: Outage, host: HostView | None) -> str:
    node_name = host.node_name if host else outage.name
    if host and (steps := host.drain_advice):
        return steps[0]
    if host and (concern := attention.of_host(host)):
        return concern.next_step
    if outage.cause is Cause.CORDONED:
        return f"once whoever cordoned it has finished, run 'kubectl uncordon {node_name}'"
    if outage.cause is Cause.LOCKED:
        holder = outage.by or ""
        if holder.startswith(ACTOR_PREFIX):
            return f"leave it to the rollout: 'conductorctl rollout show {holder.removeprefix(ACTOR_PREFIX)}'"
        if holder.startswith(checks.ACTOR_PREFIX):
            check = holder.removeprefix(checks.ACTOR_PREFIX)
            return f"leave it to the health check: 'conductorctl health show {check}'"
        return f"when the work is done, run 'conductorctl host unlock {outage.name}'"
    if outage.cause is Cause.NOT_READY:
        return f"look at its kubelet: 'kubectl describe node {node_name}' shows its conditions"
    return ""
