"""conductorctl host lock, unlock, reinstall and delete."""

import argparse
from collections.abc import Mapping
from typing import ClassVar

from conductor.cli.command import BadUsage
from conductor.cli.ctl import arguments
from conductor.cli.ctl.change import ChangeCommand
from conductor.cli.ctl.client import Request
from conductor.model.commands.receipts import Outcome
from conductor.model.records import replace
from conductor.model.text import listed

DRAIN_SWITCHES = {
    "force": "delete the pods that eviction will not, and do not wait on a dead kubelet",
    "delete_emptydir_data": "evict pods that have an emptyDir, whose data is lost",
    "delete_bare_pods": "evict pods that no controller will replace",
}
ETCD_HELP = "go ahead for a host that runs etcd, whose member you then remove yourself"


class _Operation(ChangeCommand):
    max_wait = 900
    action: ClassVar[str]
    switches: ClassVar[Mapping[str, str]] = {}  # This maps each boolean flag to its help text.

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        self.add_hosts(parser)
        for name, meaning in self.switches.items():
            parser.add_argument(f"--{name.replace('_', '-')}", action="store_true", help=meaning)

    def add_hosts(self, parser: argparse.ArgumentParser) -> None:
        arguments.add_host(parser)

    def request(self, args: argparse.Namespace) -> Request:
        return Request("POST", arguments.host_path(args.host, self.action), self.given_options(args))

    def given_options(self, args: argparse.Namespace) -> dict[str, object]:
        return {name: True for name in self.switches if getattr(args, name)}


class _OnSeveralHosts(_Operation):
    def add_hosts(self, parser: argparse.ArgumentParser) -> None:
        parser.add_argument("hosts", metavar="HOST", nargs="*", help="a hostname, Node name or uuid")
        parser.add_argument("-l", "--selector", help="in place of HOST: match the Nodes' labels")

    def request(self, args: argparse.Namespace) -> Request:
        if bool(args.hosts) == (args.selector is not None):
            raise BadUsage("give either some HOSTs or --selector")
        if len(args.hosts) == 1:
            return Request("POST", arguments.host_path(args.hosts[0], self.action), self.given_options(args))
        which = {"hosts": args.hosts} if args.hosts else {"selector": args.selector}
        return Request("POST", f"/fleet/{self.action}", which | self.given_options(args))


class Lock(_OnSeveralHosts):
    """Cordon hosts' Nodes and drain them.

    Disruption budgets are respected. A dry run lists what would be evicted and what would block.
    """

    name = "host lock"
    action = "lock"
    switches: ClassVar = {
        "queue": "wait for room in the budgets, where the lock would otherwise be refused",
        **DRAIN_SWITCHES,
        "powered_off": "set the out-of-service taint, which detaches its volumes, until the unlock",
        "if_powered_off": "do that only if its BMC or cloud says that it is off, even if its Node says Ready",
        "unsafe": "ignore the budgets, and the control plane's majority",
    }
    examples = (
        "worker-1 --dry-run",
        "worker-1 --reason 'new disk' --timeout 10m",
        "--selector rack=r7 --queue --no-wait",
        "worker-1 --force --powered-off",
    )

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        super().add_arguments(parser)
        parser.add_argument("--reason", metavar="TEXT", help="shown with the lock, and put on the Node")

    def given_options(self, args: argparse.Namespace) -> dict[str, object]:
        return super().given_options(args) | ({"reason": args.reason} if args.reason else {})

    def describe_result(self, outcome: Outcome) -> list[str]:
        return (
            [f"{listed(outcome.hosts)} {'is' if len(outcome.hosts) == 1 else 'are'} locked"]
            if outcome.hosts
            else []
        )

    def pin_to_preview(self, request: Request, preview: Outcome) -> Request | None:
        """Lock the hosts that the person was asked about, even if the selector matches others by now."""
        if not (preview.caution and isinstance(request.body, dict)):
            return request
        return replace(request, body={**request.body, "hosts": preview.hosts, "selector": None})


class Unlock(_OnSeveralHosts):
    """Bring hosts back into service, cancel their drains, or take them out of the queue.

    It is finished when the Node is Ready. If there is no Node, 'host join-config' prints how to join.
    """

    name = "host unlock"
    action = "unlock"
    examples = ("worker-1", "worker-1 --timeout 30m", "--selector rack=r7")

    def may_need_confirmation(self, args: argparse.Namespace) -> bool:
        return False


class Reinstall(_Operation):
    """Delete a locked host's Node, so that a fresh installation can join in its place.

    The host keeps its labels, and they return with the new Node.
    """

    name = "host reinstall"
    action = "reinstall"
    switches: ClassVar = {
        "will_remove_etcd_member": ETCD_HELP,
        "unsafe": "the same as --will-remove-etcd-member",
    }
    examples = ("worker-1",)


class Delete(_Operation):
    """Delete a locked host, with its Node and any cloud instance. Its history stays."""

    name = "host delete"
    switches: ClassVar = {
        "drain": "lock it first",
        **DRAIN_SWITCHES,
        "will_remove_etcd_member": ETCD_HELP,
        "unsafe": "ignore the budgets and the control plane's majority; implies --will-remove-etcd-member",
        "keep_instance": "leave the cloud instance that it is bound to",
    }
    examples = ("worker-1", "worker-1 --drain --yes")

    def request(self, args: argparse.Namespace) -> Request:
        return Request("DELETE", arguments.host_path(args.host), query=self.given_options(args))
