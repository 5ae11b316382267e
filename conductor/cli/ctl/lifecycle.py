"""conductorctl host lock, unlock, reinstall and delete."""

import argparse
from typing import ClassVar

from conductor.cli.ctl import arguments
from conductor.cli.ctl.change import Change
from conductor.cli.ctl.client import Request

_MEANINGS = {
    "drain": "lock it first",
    "force": "delete the pods that eviction will not, and do not wait on a dead kubelet",
    "keep_instance": "leave the cloud instance that it is bound to",
    "powered_off": "set the out-of-service taint, which detaches its volumes, until the unlock",
    "unsafe": "skip the guards on the control plane and on how many hosts may be out of service",
}


class _Operation(Change):
    patience = 900
    action: ClassVar[str]
    switches: ClassVar[tuple[str, ...]] = ()

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        arguments.add_host(parser)
        for name in self.switches:
            parser.add_argument(f"--{name.replace('_', '-')}", action="store_true", help=_MEANINGS[name])

    def request(self, args: argparse.Namespace) -> Request:
        return Request("POST", arguments.host_path(args.host, self.action), self.chosen(args))

    def chosen(self, args: argparse.Namespace) -> dict[str, bool]:
        return {name: getattr(args, name) for name in self.switches}


class Lock(_Operation):
    """Cordon a host's Node and drain it.

    Disruption budgets are respected. A dry run lists what would be evicted and what would block.
    """

    action = "lock"
    switches = ("force", "powered_off", "unsafe")
    examples = ("worker-1 --dry-run", "worker-1 --timeout 10m", "worker-1 --force --powered-off")


class Unlock(_Operation):
    """Bring a host back into service, or cancel its drain.

    It is finished when the Node is Ready. If there is no Node, 'host join-config' prints how to join.
    """

    action = "unlock"
    examples = ("worker-1", "worker-1 --timeout 30m")

    def may_need_asking(self, args: argparse.Namespace) -> bool:
        return False


class Reinstall(_Operation):
    """Delete a locked host's Node, so that a fresh installation can join in its place.

    The host keeps its labels, and they return with the new Node.
    """

    action = "reinstall"
    switches = ("unsafe",)
    examples = ("worker-1",)


class Delete(_Operation):
    """Delete a locked host, with its Node and any cloud instance. Its history stays."""

    switches = ("drain", "force", "unsafe", "keep_instance")
    examples = ("worker-1", "worker-1 --drain --yes")

    def request(self, args: argparse.Namespace) -> Request:
        return Request("DELETE", arguments.host_path(args.host), query=self.chosen(args))
