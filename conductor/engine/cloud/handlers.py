"""The handler of each cloud command."""

from collections.abc import Callable
from typing import Any

from conductor.engine.change import Change
from conductor.engine.cloud import creating, listing, removing
from conductor.model.commands import cloud
from conductor.model.commands.base import Command

HANDLERS: dict[type[Command], Callable[[Change, Any], str]] = {
    cloud.CreateLoadBalancer: creating.create_load_balancer,
    cloud.CreateProfile: creating.create_profile,
    cloud.DeleteLoadBalancer: removing.delete_load_balancer,
    cloud.DeleteProfile: removing.delete_profile,
    cloud.TeardownCloud: removing.teardown_cloud,
    cloud.PurgeCloud: removing.purge_cloud,
    cloud.ListCloudResources: listing.list_cloud_resources,
}
