"""Maps each query to the read that answers it."""

from collections.abc import Callable
from typing import Any

from conductor.model.audit.queries import ListAudits
from conductor.model.budgets.queries import GetAvailability, ListBudgets
from conductor.model.cloud.queries import GetLoadBalancer, ListLoadBalancers, ListProfiles
from conductor.model.commands.queries import Query
from conductor.model.health.queries import GetHealthCheck, ListHealthChecks
from conductor.model.history.queries import ListHistory, ListHistoryByCommand
from conductor.model.hosts.queries import GetHost, ListHosts
from conductor.model.labels.queries import ListEntries
from conductor.model.power.queries import GetPower
from conductor.model.rollouts.queries import GetRollout, ListRolloutHosts, ListRollouts
from conductor.model.rollouts.views import ADMIN, Viewer
from conductor.model.rules.queries import GetRule, ListRules
from conductor.model.status.queries import GetStatus
from conductor.store.reads import Reads

_ANSWERS: dict[type[Query], Callable[[Reads, Any], object]] = {
    ListHosts: Reads.hosts,
    GetHost: lambda reads, query: reads.host(query.host),
    GetPower: lambda reads, query: reads.power(query.host),
    ListEntries: lambda reads, query: reads.entries(query.kind, query),
    ListBudgets: lambda reads, _: reads.budgets(),
    GetAvailability: lambda reads, _: reads.availability(),
    ListRules: lambda reads, _: reads.rules.all(),
    GetRule: lambda reads, query: reads.rules.one(query.rule),
    ListLoadBalancers: lambda reads, _: reads.cloud.load_balancers(),
    GetLoadBalancer: lambda reads, query: reads.cloud.load_balancer(query.balancer),
    ListProfiles: lambda reads, _: reads.cloud.profiles(),
    ListRollouts: lambda reads, _: reads.rollouts.all(),
    ListHealthChecks: lambda reads, _: reads.health.checks(),
    GetHealthCheck: lambda reads, query: reads.health.check(query.check),
    ListAudits: Reads.audits,
    ListHistory: Reads.history,
    ListHistoryByCommand: Reads.history_by_command,
    GetStatus: lambda reads, _: reads.status(),
}


def answer(reads: Reads, query: Query, viewer: Viewer = ADMIN) -> object:
    """Answer a query. RPC names no viewer, since whoever can use the broker is trusted as an admin."""
    if isinstance(query, GetRollout):
        return reads.rollouts.one(query, viewer)
    if isinstance(query, ListRolloutHosts):
        return reads.rollouts.hosts(query, viewer)
    return next(_ANSWERS[kind] for kind in type(query).__mro__ if kind in _ANSWERS)(reads, query)
