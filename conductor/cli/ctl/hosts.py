"""conductorctl host list, show, add, update, adopt and forget."""

import argparse
from collections.abc import Iterable, Sequence
from typing import Any

from msgspec.structs import asdict

from conductor.cli import terminal
from conductor.cli.command import BadUsage
from conductor.cli.ctl import arguments
from conductor.cli.ctl.change import ChangeCommand
from conductor.cli.ctl.client import ApiCommand, Request
from conductor.cli.tables import STRUCTURED, Lister, ShowOne
from conductor.model.commands.receipts import Outcome
from conductor.model.hosts import bmc_addresses
from conductor.model.hosts.commands import AddHost, AdoptHosts, ForgetHosts, ReplaceHost, UpdateHost
from conductor.model.hosts.host import Sync
from conductor.model.hosts.instances import InstanceId
from conductor.model.hosts.states import State
from conductor.model.hosts.views import HostView
from conductor.model.kubernetes.entries import EntryKey, Kind
from conductor.model.labels.views import HOST_OWNER
from conductor.model.status.views import Status
from conductor.model.text import counted, listed, timestamp

_WIDE_COLUMNS = ("address", "kernel", "kubelet_version")


class List(Lister, ApiCommand):
    """List the hosts, with their Nodes and whether they are in sync."""

    name = "host list"
    fields = (*(name for name in HostView.__struct_fields__ if name != "node_labels"), "why")
    brief = ("name", "state", "node", "sync", "why")
    examples = ("", "--sync failing", "-l team=ml -L rack --wide", "-f value -c name --state locked")

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        states = [str(state) for state in State if state is not State.GONE]
        parser.add_argument("--state", choices=states, metavar="STATE", help=f"only {', '.join(states)}")
        parser.add_argument("--sync", choices=list(map(str, Sync)), help="only those that are so")
        arguments.add_selector_filter(parser)
        parser.add_argument(
            "-L",
            "--label-columns",
            action="extend",
            type=arguments.label_keys,
            default=[],
            metavar="KEY,...",
            help="add a column for each of these labels of the Node; may be repeated",
        )
        meaning = "add the Node's address, kernel and kubelet version"
        parser.add_argument("--wide", action="store_true", help=meaning)

    def all_columns(self, args: argparse.Namespace) -> Sequence[str]:
        return (*self.fields, *self._label_columns(args))

    def default_columns(self, args: argparse.Namespace) -> Sequence[str]:
        usual = [name for name in super().default_columns(args) if name != "why"]
        return (*usual, *(_WIDE_COLUMNS if args.wide else ()), *self._label_columns(args), "why")

    def records(self, args: argparse.Namespace) -> Iterable[dict[str, Any]]:
        label_columns = self._label_columns(args)
        filters = {"state": args.state, "sync": args.sync, "selector": args.selector}
        hosts = self.client.each("/hosts", HostView, None, node_labels=bool(label_columns) or None, **filters)
        for host in sorted(hosts, key=lambda host: host.name):
            labels = {column: (host.node_labels or {}).get(key) for column, key in label_columns.items()}
            yield {**_fields(host, args), **labels, "why": _why(host)}

    def run(self, args: argparse.Namespace) -> int:
        code = super().run(args)
        if args.formatter == "table" and (number := self.client.get("/status", Status).unadopted_nodes):
            terminal.say(
                f"{counted(number, 'Node')} not adopted; see 'conductorctl host adopt --all --dry-run'"
            )
        return code

    def _label_columns(self, args: argparse.Namespace) -> dict[str, str]:
        """Return the label of each added column. A key such as `state` gets the column `label:state`."""
        return {f"label:{key}" if key in self.fields else key: key for key in args.label_columns}


class Show(ShowOne, ApiCommand):
    """Show a host, the step that it is in, and what that waits for."""

    name = "host show"
    examples = ("worker-1", "worker-1 -f value -c state", "worker-1 -c node_labels")

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        arguments.add_host(parser)

    def record(self, args: argparse.Namespace) -> dict[str, Any]:
        host = self.client.get(arguments.host_path(args.host), HostView)
        fields = _fields(host, args)
        if args.formatter == "table" and host.owners:
            fields |= {f"{kind}s": _with_owners(host, kind) for kind in Kind}
        if args.formatter not in STRUCTURED and "owners" not in args.column:
            del fields["owners"]
        if args.formatter not in STRUCTURED and "node_labels" not in args.column:
            del fields["node_labels"]  # A Node may have a hundred, which would bury the rest.
        return fields


class _HostDetailsCommand(ChangeCommand):
    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        parser.add_argument("--node-name", metavar="NAME", help="its Node's name, if not the hostname")
        meaning = "a fact to keep about it, such as mgmt_mac; may be repeated"
        parser.add_argument("--detail", action="append", default=[], metavar="KEY=VALUE", help=meaning)
        meaning = "its Redfish BMC: an IP address, a name or a URL, without credentials"
        parser.add_argument("--bmc", metavar="ADDRESS", help=meaning)

    def details(self, args: argparse.Namespace) -> dict[str, str]:
        bmc = {} if args.bmc is None else bmc_addresses.as_details(args.bmc)
        return arguments.unique_pairs([*map(arguments.pair, args.detail), *bmc.items()])

    def may_need_confirmation(self, args: argparse.Namespace) -> bool:
        return False


class Add(_HostDetailsCommand):
    """Add a host, whether or not its Node exists yet."""

    name = "host add"
    examples = ("worker-9", "worker-9 --node-name worker-9.example.com --detail mgmt_mac=08:00:27:aa:bb:cc")

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        parser.add_argument("hostname", metavar="HOSTNAME", nargs="?", help="may wait until it is known")
        super().add_arguments(parser)

    def request(self, args: argparse.Namespace) -> Request:
        if args.hostname is None and args.node_name is None and not args.detail:
            raise BadUsage("give a HOSTNAME, or a --detail by which the host can be recognised")
        command = AddHost(hostname=args.hostname, node_name=args.node_name, details=self.details(args))
        return Request.of(command)


class Update(_HostDetailsCommand):
    """Change a host's details, or its names while it has never had a Node."""

    name = "host update"
    examples = ("worker-9 --detail location=hall-2 --drop-detail mgmt_mac", "wroker-17 --hostname worker-17")

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        arguments.add_host(parser)
        parser.add_argument("--hostname", metavar="NAME", help="its new hostname")
        super().add_arguments(parser)
        parser.add_argument("--drop-detail", action="append", default=[], metavar="KEY", help="forget a fact")
        parser.add_argument("--no-bmc", action="store_true", help="forget its BMC")
        binding = parser.add_mutually_exclusive_group()
        meaning = "bind it to an OpenStack server or an EC2 instance, by id or providerID"
        binding.add_argument("--instance", metavar="ID", help=meaning)
        binding.add_argument("--no-instance", action="store_true", help="unbind it, and leave the instance")

    def request(self, args: argparse.Namespace) -> Request:
        if args.no_bmc and args.bmc is not None:
            raise BadUsage("give either --bmc or --no-bmc")
        dropped = [*args.drop_detail, *(bmc_addresses.NO_BMC if args.no_bmc else ())]
        if both := self.details(args).keys() & dropped:
            raise BadUsage(f"the detail {listed(both)} is both set and dropped")
        details = self.details(args) | dict.fromkeys(dropped)
        if args.instance is not None:
            InstanceId.parse(args.instance)  # An unset shell variable must not unbind it.
        instance = "" if args.no_instance else args.instance
        if args.hostname is None and args.node_name is None and instance is None and not details:
            raise BadUsage("give something to change")
        return Request.of(
            UpdateHost(
                args.host,
                hostname=args.hostname,
                node_name=args.node_name,
                details=details,
                instance=instance,
            )
        )


class Adopt(ChangeCommand):
    """Make hosts of Nodes that exist.

    That writes nothing to a Node, unless some of its labels, taints or annotations are adopted too.
    """

    name = "host adopt"
    examples = ("--all", "worker-1 worker-2 --labels rack tier", "worker-1 --take-over")

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        parser.add_argument("names", metavar="NAME", nargs="*", help="a Node's name")
        arguments.add_selector_flags(parser, "NAME")
        for kind in Kind:
            meaning = f"manage these {kind}s from now on, as they stand"
            parser.add_argument(f"--{kind}s", action="extend", nargs="+", metavar="KEY", help=meaning)
        parser.add_argument("--take-over", action="store_true", help="end a conflict by believing the Node")
        meaning = (
            "bind each to the cloud instance that its providerID names; deleting the host then deletes that"
        )
        parser.add_argument("--instances", action="store_true", help=meaning)

    def request(self, args: argparse.Namespace) -> Request:
        if bool(args.names) == (args.all or args.selector is not None):
            raise BadUsage("give either some NAMEs (before any --labels), --selector or --all")
        command = AdoptHosts(
            names=tuple(args.names),
            selector=args.selector,
            all=args.all,
            labels=tuple(args.labels or ()),
            taints=tuple(args.taints or ()),
            annotations=tuple(args.annotations or ()),
            take_over=args.take_over,
            instances=args.instances,
        )
        return Request.of(command)

    def may_need_confirmation(self, args: argparse.Namespace) -> bool:
        return bool(args.take_over)


class Forget(ChangeCommand):
    """Drop hosts from the inventory, and leave their Nodes with their labels.

    It asks first if a host has entries, details, a BMC, an instance or a lock. 'undo' brings a host back.
    """

    name = "host forget"
    examples = ("worker-1 worker-2", "--missing")

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        parser.add_argument("hosts", metavar="HOST", nargs="*", help="a hostname, Node name or uuid")
        meaning = "those whose Node is gone, unless they are locked or in an operation"
        parser.add_argument("--missing", action="store_true", help=meaning)

    def request(self, args: argparse.Namespace) -> Request:
        if not args.hosts and not args.missing:
            raise BadUsage("give a HOST or --missing")
        return Request.of(ForgetHosts(hosts=tuple(args.hosts), missing=args.missing))

    def pin_to_preview(self, request: Request, preview: Outcome) -> Request | None:
        """Forget only the hosts that the user was shown, even if more Nodes have gone missing since."""
        if not (isinstance(request.body, dict) and request.body["missing"]):
            return request
        return Request.of(ForgetHosts(hosts=preview.hosts, missing=True)) if preview.hosts else None


def _fields(host: HostView, args: argparse.Namespace) -> dict[str, Any]:
    """Return a host's fields. Except in JSON and YAML, its taints are written as they are typed."""
    if args.formatter in STRUCTURED:
        return asdict(host)
    taints = [EntryKey.parse(Kind.TAINT, name).as_typed(value) for name, value in host.taints.items()]
    return {**asdict(host), "taints": taints}


def _with_owners(host: HostView, kind: Kind) -> list[str]:
    """Return a host's entries of one kind as they are typed, each followed by its owner."""
    return [
        f"{EntryKey.parse(kind, name).as_typed(value)} ({host.owners.get(f'{kind} {name}', HOST_OWNER)})"
        for name, value in getattr(host, f"{kind}s").items()
    ]


def _why(host: HostView) -> str:
    """Return the text of the `why` column: who holds the host, and what it is waiting for."""
    parts = []
    if host.lock:
        parts.append(f"{'queued' if host.queued else 'locked'} {host.lock.describe()}")
    if cordon := host.cordon:
        parts.append(f"cordoned by {cordon.by or 'someone else'} since {timestamp(cordon.since)}")
    if host.forget_at:
        parts.append(f"to be forgotten at {timestamp(host.forget_at)}")
    if host.held_rules:
        parts.append(f"no longer matches rule {listed(host.held_rules)}, whose entries are held")
    parts += host.rule_conflicts[:1]
    if host.delete_after_drain:
        parts.append("to be deleted once drained")
    step = [why if host.queued else f"{host.step}: {why}" for why in host.waiting_for[:1]] or [host.step]
    return "; ".join(filter(None, [*parts, host.reason, *step, *host.notes[:1]]))


class Replace(ChangeCommand):
    """Move a host's labels, taints, annotations and details to a host of another name.

    What identifies the machine, such as its BMC, MAC, serial number and instance, stays with it.
    If there is no host of that name, its Node is adopted, or a host is added for a Node that is yet to come.
    """

    name = "host replace"
    success_message = "synced"
    examples = ("worker-1 --with worker-9",)

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        arguments.add_host(parser)
        parser.add_argument(
            "--with", dest="new", required=True, metavar="NEW", help="the host that takes over"
        )
        parser.add_argument("--overwrite", action="store_true", help="replace values that NEW has already")

    def request(self, args: argparse.Namespace) -> Request:
        return Request.of(ReplaceHost(args.host, replacement=args.new, overwrite=args.overwrite))
