"""conductorctl host lock, unlock, reinstall and delete."""

import argparse
from collections.abc import Sequence
from typing import Any, ClassVar

from conductor.cli.command import Argument, BadUsage, Flag
from conductor.cli.ctl import arguments
from conductor.cli.ctl.change import ChangeCommand
from conductor.cli.ctl.client import ApiRequest
from conductor.model.commands.receipts import Outcome
from conductor.model.records import replace
from conductor.model.text import listed

DRAIN_FLAGS = (
    Flag("--force", "delete the pods that eviction will not, and do not wait on a dead kubelet"),
    Flag("--delete-emptydir-data", "evict pods that have an emptyDir, whose data is lost"),
    Flag("--delete-bare-pods", "evict pods that no controller will replace"),
)
UNSAFE = Flag("--unsafe", "ignore the budgets, and the control plane's majority")
ETCD_HELP = "go ahead for a host that runs etcd, whose member you then remove yourself"
_HOSTS = (arguments.hosts("*"), arguments.selector("in place of HOST: match the Nodes' labels"))


class _LifecycleCommand(ChangeCommand):
    max_wait = 900
    takes: ClassVar[Sequence[Argument]]

    def fields(self, args: argparse.Namespace) -> dict[str, Any]:
        """Return the options that were given, except for those that choose the hosts."""
        names = (each.dest for each in self.takes if each not in (arguments.HOST, *_HOSTS))
        return {name: value for name in names if (value := getattr(args, name))}


class _OnSeveralHosts(_LifecycleCommand):
    action: ClassVar[str]

    def request(self, args: argparse.Namespace) -> ApiRequest:
        if bool(args.hosts) == (args.selector is not None):
            raise BadUsage("give either some HOSTs or --selector")
        if len(args.hosts) == 1:
            return ApiRequest("POST", arguments.host_path(args.hosts[0], self.action), self.fields(args))
        which = {"hosts": args.hosts} if args.hosts else {"selector": args.selector}
        return ApiRequest("POST", f"/fleet/{self.action}", which | self.fields(args))


class HostLockCommand(_OnSeveralHosts):
    """Cordon hosts' Nodes and drain them.

    Disruption budgets are respected. A dry run lists what would be evicted and what would block.
    """

    action = "lock"
    takes = (
        *_HOSTS,
        Flag("--queue", "wait for room in the budgets, where the lock would otherwise be refused"),
        *DRAIN_FLAGS,
        Flag("--powered-off", "set the out-of-service taint, which detaches its volumes, until the unlock"),
        Flag(
            "--if-powered-off",
            "do that only if its BMC or cloud says that it is off, even if its Node says Ready",
        ),
        UNSAFE,
        Argument("--reason", "TEXT", "shown with the lock, and put on the Node"),
    )
    examples = (
        "worker-1 --dry-run",
        "worker-1 --reason 'new disk' --timeout 10m",
        "--selector rack=r7 --queue --no-wait",
        "worker-1 --force --powered-off",
    )

    def describe_result(self, outcome: Outcome) -> list[str]:
        verb = "is" if len(outcome.hosts) == 1 else "are"
        return [f"{listed(outcome.hosts)} {verb} locked"] if outcome.hosts else []

    def pin_to_preview(self, request: ApiRequest, preview: Outcome) -> ApiRequest | None:
        """Lock the hosts that the person was asked about, even if the selector matches others by now."""
        if not (preview.caution and isinstance(request.body, dict)):
            return request
        return replace(request, body={**request.body, "hosts": preview.hosts, "selector": None})


class HostUnlockCommand(_OnSeveralHosts):
    """Bring hosts back into service, cancel their drains, or take them out of the queue.

    It is finished when the Node is Ready. If there is no Node, 'host join-config' prints how to join.
    """

    action = "unlock"
    examples = ("worker-1", "worker-1 --timeout 30m", "--selector rack=r7")
    takes = _HOSTS
    may_ask = False


class HostReinstallCommand(_LifecycleCommand):
    """Delete a locked host's Node, so that a fresh installation can join in its place.

    The host keeps its labels, and they return with the new Node.
    """

    takes = (
        arguments.HOST,
        Flag("--will-remove-etcd-member", ETCD_HELP),
        Flag("--unsafe", "the same as --will-remove-etcd-member"),
    )
    examples = ("worker-1",)

    def request(self, args: argparse.Namespace) -> ApiRequest:
        return ApiRequest("POST", arguments.host_path(args.host, "reinstall"), self.fields(args))


class HostDeleteCommand(_LifecycleCommand):
    """Delete a locked host, with its Node and any cloud instance. Its history stays."""

    takes = (
        arguments.HOST,
        Flag("--drain", "lock it first"),
        *DRAIN_FLAGS,
        Flag("--will-remove-etcd-member", ETCD_HELP),
        Flag(
            "--unsafe",
            "ignore the budgets and the control plane's majority; implies --will-remove-etcd-member",
        ),
        Flag("--keep-instance", "leave the cloud instance that it is bound to"),
    )
    examples = ("worker-1", "worker-1 --drain --yes")

    def request(self, args: argparse.Namespace) -> ApiRequest:
        return ApiRequest("DELETE", arguments.host_path(args.host), query=self.fields(args))
