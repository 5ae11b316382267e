"""conductorctl lb create, list, show and delete."""

import argparse
from collections.abc import Iterable
from typing import Any

from msgspec.structs import asdict

from conductor.cli.ctl.change import ChangeCommand
from conductor.cli.ctl.client import ApiCommand, Request
from conductor.cli.tables import Lister, ShowOne
from conductor.model.cloud.commands import CreateLoadBalancer, DeleteLoadBalancer, check_name
from conductor.model.cloud.views import LoadBalancerView
from conductor.model.methods import Page


class Create(ChangeCommand):
    """Make an OpenStack load balancer for the cluster's API.

    Its members follow the hosts. If the cloud refuses it half-way, clear the cause and repeat the command.
    """

    name = "lb create"
    max_wait = 900
    examples = ("api --subnet private", "api --subnet private --floating-network public --allow 192.0.2.0/24")

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        parser.add_argument("name", metavar="NAME")
        parser.add_argument("--subnet", required=True, help="name or id of the subnet for its address")
        parser.add_argument(
            "--port", type=int, default=6443, help="its port and the members' (default: 6443)"
        )
        parser.add_argument("--floating-network", metavar="NETWORK", help="give it a floating IP from there")
        meaning = "match the Nodes' labels (default: the control-plane hosts)"
        parser.add_argument("--members", metavar="SELECTOR", help=meaning)
        meaning = "who may connect (default: everyone); may be repeated"
        parser.add_argument("--allow", action="append", default=[], metavar="CIDR", help=meaning)

    def request(self, args: argparse.Namespace) -> Request:
        command = CreateLoadBalancer(
            balancer=args.name,
            subnet=args.subnet,
            port=args.port,
            floating_network=args.floating_network,
            members=args.members,
            allow=tuple(args.allow),
        )
        return Request.of(command)

    def may_need_confirmation(self, args: argparse.Namespace) -> bool:
        return False


class List(Lister, ApiCommand):
    """List the load balancers, as the conductor last saw them."""

    name = "lb list"
    fields = (*LoadBalancerView.__struct_fields__, "why")
    brief = ("name", "state", "status", "address", "floating_address", "port", "members", "why")
    examples = ("", "-f json")

    def records(self, args: argparse.Namespace) -> Iterable[dict[str, Any]]:
        views = self.client.get("/load-balancers", Page[LoadBalancerView]).items
        return [{**asdict(view), "why": view.blocked or view.waiting_for} for view in views]


class Show(ShowOne, ApiCommand):
    """Show a load balancer, the ids of its parts, and what it waits for."""

    name = "lb show"
    examples = ("api", "api -f value -c floating_address")

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        parser.add_argument("name", metavar="NAME")

    def record(self, args: argparse.Namespace) -> LoadBalancerView:
        return self.client.get(_path(args.name), LoadBalancerView)


class Delete(ChangeCommand):
    """Delete a load balancer, with its floating IP and security groups.

    The deletion goes on after this command has returned, and after a restart of the conductor.
    """

    name = "lb delete"
    max_wait = 900
    examples = ("api", "api --force --dry-run", "api --force")

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        parser.add_argument("name", metavar="NAME")
        meaning = "even while members are serving, which cuts off the cluster's API"
        parser.add_argument("--force", action="store_true", help=meaning)

    def request(self, args: argparse.Namespace) -> Request:
        return Request.of(DeleteLoadBalancer(balancer=args.name, force=args.force))


def _path(name: str) -> str:
    check_name(name)
    return f"/load-balancers/{name}"
