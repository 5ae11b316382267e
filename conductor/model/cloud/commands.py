"""The commands that create and delete cloud resources."""

import json
import re
from ipaddress import ip_network
from typing import Annotated, Any

from msgspec import Meta

from conductor.model import limits
from conductor.model.errors import Invalid
from conductor.model.kubernetes import syntax
from conductor.model.kubernetes.selectors import Selector
from conductor.model.methods import Command
from conductor.model.text import quoted

_NAME = re.compile(r"[A-Za-z0-9][-A-Za-z0-9_.]{0,63}")


def check_name(name: str) -> None:
    if not _NAME.fullmatch(name):
        raise Invalid(
            f"{quoted(name)} cannot name a cloud resource: it must be 1 to 64 letters, digits, "
            "'-', '_' or '.', and start with a letter or digit"
        )


class CreateLoadBalancer(Command, frozen=True, kw_only=True):
    """Make a load balancer for the cluster's API. A repeat continues one that was refused half-way."""

    routes = ("POST /load-balancers",)
    positional = ("balancer", "subnet")

    balancer: str
    subnet: str
    port: Annotated[int, Meta(ge=1, le=65535)] = 6443
    floating_network: str | None = None
    members: str | None = None  # A label selector. The default is the control-plane hosts.
    allow: tuple[str, ...] = ()  # The CIDRs that may connect. If there are none, everyone may.

    def __post_init__(self) -> None:
        check_name(self.balancer)
        _check_reference("the subnet", self.subnet)
        if self.floating_network is not None:
            _check_reference("the floating network", self.floating_network)
        if not 1 <= self.port <= 65535:
            raise Invalid(f"the port must be from 1 to 65535, not {self.port}")
        if self.members is not None:
            if not self.members.strip():
                raise Invalid("the members' selector is empty; leave it out to mean the control-plane hosts")
            Selector.parse(self.members)
        syntax.check_count("CIDRs", self.allow, limits.CLOUD_ITEMS_PER_COMMAND)
        self.cidrs()

    def cidrs(self) -> frozenset[str]:
        """Return the allowed CIDRs in the normalized form in which a cloud reports them."""
        try:
            return frozenset(str(ip_network(text)) for text in self.allow)
        except ValueError as error:
            raise Invalid(f"allow takes CIDRs such as 192.0.2.0/24: {quoted(str(error))}") from None


class DeleteLoadBalancer(Command, frozen=True, kw_only=True):
    """Delete a load balancer with its floating IP and security groups."""

    routes = ("DELETE /load-balancers/{balancer}",)
    positional = ("balancer",)

    balancer: str
    force: bool = False  # Delete it even while its members are serving.

    def __post_init__(self) -> None:
        check_name(self.balancer)


class CreateProfile(Command, frozen=True, kw_only=True):
    """Make an IAM policy, a role that has it, and an instance profile that holds the role."""

    routes = ("POST /cloud/profiles",)
    positional = ("profile", "policy")

    profile: str
    policy: dict[str, Any]

    def __post_init__(self) -> None:
        check_name(self.profile)
        if not self.policy.get("Statement"):
            raise Invalid("the policy has no 'Statement'; give an IAM policy document")
        if _nests_beyond(self.policy, limits.POLICY_DEPTH):
            raise Invalid(f"the policy is nested more than {limits.POLICY_DEPTH} deep")
        if (size := len(self.document())) > limits.POLICY_LENGTH:
            raise Invalid(f"the policy has {size:,} characters, and IAM takes {limits.POLICY_LENGTH:,}")

    def document(self) -> str:
        return json.dumps(self.policy, separators=(",", ":"), sort_keys=True)


def _nests_beyond(value: object, depth: int) -> bool:
    if not isinstance(value, dict | list | tuple):
        return False
    parts = value.values() if isinstance(value, dict) else value
    return depth == 0 or any(_nests_beyond(part, depth - 1) for part in parts)


class DeleteProfile(Command, frozen=True, kw_only=True):
    """Delete an instance profile, its role and its policy."""

    routes = ("DELETE /cloud/profiles/{profile}",)
    positional = ("profile",)

    profile: str

    def __post_init__(self) -> None:
        check_name(self.profile)


class TeardownCloud(Command, frozen=True, kw_only=True):
    """Delete everything that carries this inventory's mark."""

    routes = ("POST /cloud/teardown",)

    instances: bool = False  # Also delete the instances that hosts are bound to.
    force: bool = False  # Go ahead even while a load balancer's members are serving.


class PurgeCloud(Command, frozen=True, kw_only=True):
    """Delete marked leftovers: those that the ledger has as deleted, or else those with these ids."""

    routes = ("POST /cloud/purge",)
    positional = ("ids",)

    ids: tuple[str, ...] = ()
    force: bool = False  # Go ahead even while a load balancer's members are serving.

    def __post_init__(self) -> None:
        syntax.check_count("ids", self.ids, limits.CLOUD_ITEMS_PER_COMMAND)
        for each in self.ids:
            if not each.isprintable() or not 0 < len(each) <= limits.CLOUD_ID_LENGTH:
                raise Invalid(f"{quoted(each)} is not an id; 'conductorctl cloud list' shows them")


class ListCloudResources(Command, frozen=True):
    """List the ledger beside what the clouds have now. It changes nothing."""

    routes = ()  # The API has a route of its own that uses this command.


def _check_reference(what: str, reference: str) -> None:
    syntax.check_text(what, reference)
    # An empty filter matches everything.
    if not reference.strip():
        raise Invalid(f"{what} is empty; give its name or id")
