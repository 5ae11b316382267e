"""conductorctl rollout start."""

import argparse
from typing import Any

from conductor.cli import terminal
from conductor.cli.command import BadUsage, Exit
from conductor.cli.ctl import arguments
from conductor.cli.ctl.change import ChangeCommand, describe
from conductor.cli.ctl.client import Request
from conductor.cli.ctl.lifecycle.operations import DRAIN_SWITCHES, ETCD_HELP
from conductor.cli.ctl.rollouts import run
from conductor.model.rollouts.commands import StartRollout

# A rollout needs at least one of these flags.
_ACTIONS = ("label", "reinstall", "exec", "job", "reboot")
_LOCK_SWITCHES = {
    **DRAIN_SWITCHES,
    "unsafe": "ignore the budgets, and the control plane's majority",
    "will_remove_etcd_member": f"with --reinstall: {ETCD_HELP}",
}


class Start(ChangeCommand):
    """Take hosts out of service in turn, change each, and bring it back once it is healthy.

    The conductor runs the rollout. This command stays attached like 'rollout run', with the same exit codes.
    A dry run prints the order, the hosts that would block, and an estimate.
    """

    name = "rollout start"
    examples = (
        "kernel-6.12 --all --max-unavailable 10% --expect-reboot --exec ./patch-host --dry-run",
        "kernel-6.12 --selector pool=web --by topology.kubernetes.io/zone --canary 1 --exec ./patch-host",
        "monthly --all --job reboot --max-unavailable 2 --soak 5m",
        "hugepages worker-1 worker-2 --label example.com/hugepages=on --no-wait",
        "debian-13 --all --reinstall --exec ./install-host --window 'Sat 22:00-04:00 Europe/Berlin'",
    )

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        parser.add_argument("name", metavar="NAME", help="a name for the rollout")
        parser.add_argument("hosts", metavar="HOST", nargs="*", help="a hostname, Node name or uuid")
        arguments.add_selector_flags(parser, "HOST")
        _add_actions(parser)
        _add_pace(parser)
        _add_health(parser)
        locks = parser.add_argument_group("as for 'host lock'")
        locks.add_argument("--reason", metavar="TEXT", help="shown with each lock, after the rollout's name")
        for name, meaning in _LOCK_SWITCHES.items():
            locks.add_argument(f"--{name.replace('_', '-')}", action="store_true", help=meaning)

    def request(self, args: argparse.Namespace) -> Request:
        if bool(args.hosts) == (args.selector is not None or args.all):
            raise BadUsage("give either some HOSTs, or --selector, or --all")
        if not any(getattr(args, action) for action in _ACTIONS):
            raise BadUsage(f"give an action: {', '.join(f'--{action}' for action in _ACTIONS)}")
        if args.no_wait and (args.exec or args.check):
            raise BadUsage("--exec and --check are run by this program, so --no-wait would run neither")
        # Most flags have the name of their field. One that was not given leaves the field at its default.
        fields = {name: getattr(args, name, None) for name in StartRollout.__struct_fields__} | {
            "rollout": args.name,
            "hosts": tuple(args.hosts),
            "labels": arguments.unique_pairs(map(arguments.pair, args.label)),
            "exec": bool(args.exec),
            "check": bool(args.check),
        }
        given: dict[str, Any] = {name: value for name, value in fields.items() if value is not None}
        return Request.of(StartRollout(**given))

    def carry_out(self, request: Request, args: argparse.Namespace) -> Exit:
        receipt = self.client.submit(request)
        if args.format == "text":
            terminal.say(*describe(receipt.outcome))
        if not args.no_wait:
            return run.attach(self, args)
        if args.format == "json":
            terminal.say_json(run.get_rollout(self.client, args.name))
        terminal.remark(f"'rollout show {args.name}' tells how far it is")
        return Exit.DONE


def _add_actions(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("what is done to each drained host, in this order").add_argument
    add("--label", action="append", default=[], metavar="KEY=VALUE", help="set a label; may be repeated")
    add("--reinstall", action="store_true", help="delete its Node, and wait until a new one has joined")
    add("--exec", type=run.shell_command, metavar="COMMAND", help=run.EXEC_HELP)
    add("--job", metavar="TEMPLATE", help="run a Job on its Node, from a PodTemplate in kube-conductor-jobs")
    add("--reboot", action="store_true", help="power it off and on, through its BMC or Nova")


def _add_pace(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("order and pace").add_argument
    add("--by", metavar="LABEL", help="finish the hosts with one value of this label before the next")
    add("--max-unavailable", metavar="N|P%", help="take at most so many at once; the budgets apply too")
    add("--canary", type=arguments.count, metavar="N", help="finish N hosts first, alone")
    add("--window", metavar="PERIOD", help="start hosts only then, as in 'Mon-Fri 22:00-04:00 Europe/Berlin'")
    add("--no-steer", dest="steer", action="store_false", help="do not taint pending hosts PreferNoSchedule")
    add(
        "--cordon-blocked",
        action="store_true",
        help="also lock a host whose pod's disruption budget allows no eviction at full health, for "
        "operators that lift such a budget once the Node is cordoned",
    )


def _add_health(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("health and failure")
    add, time = group.add_argument, arguments.duration
    add("--check", type=run.shell_command, metavar="COMMAND", help=run.CHECK_HELP)
    add("--expect-reboot", action="store_true", help="wait for a new boot id; ssh's exit 255 is no failure")
    add("--soak", type=time, metavar="TIME", help="keep each host's slot for so long after its unlock")
    add("--host-timeout", type=time, metavar="TIME", help="allow each host so long (default: 1h)")
    add("--max-failures", type=arguments.count, metavar="N", help="stop when N have failed (default: 1)")
    run.add_claim_ttl(group)
