"""conductorctl host lock, unlock, reinstall and delete."""

import argparse
from collections.abc import Mapping
from typing import ClassVar

from conductor.cli.ctl import arguments
from conductor.cli.ctl.change import Change
from conductor.cli.ctl.client import Request

_FORCE = "delete the pods that eviction will not, and do not wait on a dead kubelet"
_UNSAFE = "skip the guards on the control plane and on how many hosts may be out of service"


class _Operation(Change):
    patience = 900
    action: ClassVar[str]
    switches: ClassVar[Mapping[str, str]] = {}  # what each means

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        arguments.add_host(parser)
        for name, meaning in self.switches.items():
            parser.add_argument(f"--{name.replace('_', '-')}", action="store_true", help=meaning)

    def request(self, args: argparse.Namespace) -> Request:
        return Request("POST", arguments.host_path(args.host, self.action), self.chosen(args))

    def chosen(self, args: argparse.Namespace) -> dict[str, bool]:
        return {name: getattr(args, name) for name in self.switches}


class Lock(_Operation):
    """Cordon a host's Node and drain it.

    Disruption budgets are respected. A dry run lists what would be evicted and what would block.
    """

    action = "lock"
    switches: ClassVar = {
        "force": _FORCE,
        "powered_off": "set the out-of-service taint, which detaches its volumes, until the unlock",
        "unsafe": _UNSAFE,
    }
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
    switches: ClassVar = {"unsafe": "even a control-plane host, whose etcd member you must remove"}
    examples = ("worker-1",)


class Delete(_Operation):
    """Delete a locked host, with its Node and any cloud instance. Its history stays."""

    switches: ClassVar = {
        "drain": "lock it first",
        "force": f"with --drain: {_FORCE}",
        "unsafe": _UNSAFE,
        "keep_instance": "leave the cloud instance that it is bound to",
    }
    examples = ("worker-1", "worker-1 --drain --yes")

    def request(self, args: argparse.Namespace) -> Request:
        return Request("DELETE", arguments.host_path(args.host), query=self.chosen(args))
