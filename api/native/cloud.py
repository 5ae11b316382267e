"""The native routes for load balancers, profiles, teardown and leftovers."""

from api.exchange import Exchange, Route
from api.native.commands import PREFIX, command
from api.native.reads import Nothing, read
from conductor.model.cloud.listing import CloudListing
from conductor.model.cloud.views import LoadBalancerView, OneBalancer, ProfileView
from conductor.model.commands import cloud
from conductor.model.views import Page


def _list_resources(exchange: Exchange) -> CloudListing | None:
    """Only the conductor talks to a cloud, so this read is a dry run."""
    exchange.query(Nothing)
    outcome = exchange.execute(cloud.ListCloudResources(), dry_run=True).outcome
    return outcome.cloud if outcome else None


ROUTES: list[Route] = [
    read(
        "/load-balancers",
        "list_load_balancers",
        "List load balancers.",
        Nothing,
        Page[LoadBalancerView],
        lambda reads, _: reads.cloud.load_balancers(),
    ),
    read(
        "/load-balancers/{balancer}",
        "get_load_balancer",
        "Show a load balancer.",
        OneBalancer,
        LoadBalancerView,
        lambda reads, query: reads.cloud.load_balancer(query.balancer),
    ),
    command("POST", "/load-balancers", cloud.CreateLoadBalancer),
    command("DELETE", "/load-balancers/{balancer}", cloud.DeleteLoadBalancer),
    read(
        "/cloud/profiles",
        "list_profiles",
        "List AWS instance profiles.",
        Nothing,
        Page[ProfileView],
        lambda reads, _: reads.cloud.profiles(),
    ),
    command("POST", "/cloud/profiles", cloud.CreateProfile),
    command("DELETE", "/cloud/profiles/{profile}", cloud.DeleteProfile),
    Route(
        method="GET",
        path=f"{PREFIX}/cloud/resources",
        rule=cloud.ListCloudResources.name(),
        summary="List the ledger beside what the clouds have now.",
        answer=_list_resources,
        for_readers=True,
        reply=CloudListing,
    ),
    command("POST", "/cloud/teardown", cloud.TeardownCloud),
    command("POST", "/cloud/purge", cloud.PurgeCloud),
]
