"""The cloud methods of ConductorClient."""

from collections.abc import Mapping, Sequence
from typing import Any, Unpack

from conductor.model.cloud.listing import CloudListing
from conductor.model.cloud.views import LoadBalancerView, ProfileView
from conductor.model.commands import cloud
from conductor.model.outcomes import Receipt
from conductor.model.views import Page
from conductor.rpc.sender import Context, Options, Sender


class CloudMethods:
    _sender: Sender

    def create_load_balancer(
        self,
        context: Context,
        balancer: str,
        subnet: str,
        *,
        port: int = 6443,
        floating_network: str | None = None,
        members: str | None = None,
        allow: Sequence[str] = (),
        **options: Unpack[Options],
    ) -> Receipt | None:
        return self._sender.command(
            context,
            cloud.CreateLoadBalancer,
            options,
            balancer=balancer,
            subnet=subnet,
            port=port,
            floating_network=floating_network,
            members=members,
            allow=allow,
        )

    def delete_load_balancer(
        self, context: Context, balancer: str, *, force: bool = False, **options: Unpack[Options]
    ) -> Receipt | None:
        return self._sender.command(
            context, cloud.DeleteLoadBalancer, options, balancer=balancer, force=force
        )

    def create_profile(
        self, context: Context, profile: str, policy: Mapping[str, Any], **options: Unpack[Options]
    ) -> Receipt | None:
        return self._sender.command(context, cloud.CreateProfile, options, profile=profile, policy=policy)

    def delete_profile(self, context: Context, profile: str, **options: Unpack[Options]) -> Receipt | None:
        return self._sender.command(context, cloud.DeleteProfile, options, profile=profile)

    def teardown_cloud(
        self, context: Context, *, instances: bool = False, force: bool = False, **options: Unpack[Options]
    ) -> Receipt | None:
        return self._sender.command(context, cloud.TeardownCloud, options, instances=instances, force=force)

    def purge_cloud(
        self, context: Context, ids: Sequence[str] = (), *, force: bool = False, **options: Unpack[Options]
    ) -> Receipt | None:
        return self._sender.command(context, cloud.PurgeCloud, options, ids=ids, force=force)

    def list_load_balancers(self, context: Context) -> Page[LoadBalancerView]:
        return self._sender.question(context, "list_load_balancers", Page[LoadBalancerView])

    def get_load_balancer(self, context: Context, balancer: str) -> LoadBalancerView:
        return self._sender.question(context, "get_load_balancer", LoadBalancerView, balancer=balancer)

    def list_profiles(self, context: Context) -> Page[ProfileView]:
        return self._sender.question(context, "list_profiles", Page[ProfileView])

    def list_cloud_resources(self, context: Context) -> CloudListing:
        """The ledger beside what the clouds have now."""
        receipt = self._sender.question(context, cloud.ListCloudResources.name(), Receipt)
        assert receipt.outcome and receipt.outcome.cloud
        return receipt.outcome.cloud
