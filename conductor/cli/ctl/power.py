"""conductorctl host power"""

import argparse

from conductor.cli import terminal
from conductor.cli.command import Argument, BadUsage, Exit, Flag
from conductor.cli.ctl import arguments
from conductor.cli.ctl.change import ChangeCommand, request_for
from conductor.cli.ctl.client import ApiRequest
from conductor.cli.ctl.following import ProgressWatcher
from conductor.model.errors import Forbidden, Refused, Unavailable
from conductor.model.methods import Command
from conductor.model.power.commands import CheckPower, PowerOffHost, PowerOnHost, RebootHost
from conductor.model.power.records import PowerAction
from conductor.model.power.views import PowerView
from conductor.model.text import timestamp

_STATUS = "status"
_COMMANDS: dict[str, type[Command]] = {
    _STATUS: CheckPower,
    "on": PowerOnHost,
    "off": PowerOffHost,
    "reboot": RebootHost,
}


class HostPowerCommand(ChangeCommand):
    """Read a host's power state, or change it through its BMC or cloud.

    Off and reboot need a locked host, and try a clean shutdown first. The command is done once the new state
    has been read back.
    """

    examples = ("worker-1 status", "worker-1 reboot --reason 'new firmware'", "worker-1 off --force")
    max_wait = 600
    takes = (
        arguments.HOST,
        Argument("action", "ACTION", f"one of {', '.join(_COMMANDS)}", choices=list(_COMMANDS)),
        Flag("--force", "cut the power with no clean shutdown"),
        Flag("--skip-drain", "if its Node is NotReady, go ahead whatever its drain is waiting for"),
        Flag("--require-match", "refuse unless the machine is confirmed to be the Node's"),
        Argument("--reason", "REASON", "what the history tells your colleagues", default=""),
    )
    may_ask = False

    def request(self, args: argparse.Namespace) -> ApiRequest:
        if args.action in (_STATUS, PowerAction.ON) and (args.force or args.skip_drain):
            raise BadUsage("--force and --skip-drain are for off and reboot")
        return request_for(_COMMANDS[args.action], args)

    def take_action(self, args: argparse.Namespace) -> Exit:
        if args.action != _STATUS or args.dry_run:
            return super().take_action(args)
        request = self.request(args)
        try:
            if not args.no_wait:
                self._read_afresh(request, args)
        except Forbidden:
            terminal.remark("note: this is the last reading, since this token may not ask for a new one")
        power = self.client.get(arguments.host_path(args.host, "power"), PowerView)
        terminal.say_as(args.format, power, _describe(power))
        return Exit.DONE

    def _read_afresh(self, request: ApiRequest, args: argparse.Namespace) -> None:
        watcher = ProgressWatcher(self.client, args.timeout, self.max_wait)
        progress = watcher.follow(self.client.submit(request, wait=watcher.next_wait())).progress
        if progress and not progress.finished:
            why = "; ".join(progress.waiting_for) or "there is no answer yet"
            raise (Refused if progress.failed else Unavailable)(
                f"cannot read the power of {args.host}: {why}"
            )


def _describe(power: PowerView) -> list[str]:
    lines = [f"{power.host}: the power is {power.state}"]
    if power.read_at:
        lines.append(f"read from {power.controlled_by} at {timestamp(power.read_at)}")
        lines.append(f"identity {power.identity}: {power.identity_detail}")
    if request := power.request:
        result = ": ".join(filter(None, (request.phase, request.message)))
        lines.append(
            f"last request: {request.action.verb}, by {request.by} at {timestamp(request.at)}; {result}"
        )
    return lines
