"""conductorctl rollout run, and the part of 'rollout start' that follows the start."""

import argparse
from collections.abc import Iterator

from conductor.cli import terminal
from conductor.cli.command import FORMAT, Argument, BadUsage, Exit
from conductor.cli.ctl import arguments
from conductor.cli.ctl.client import ApiCommand, Client
from conductor.cli.ctl.rollouts import progress
from conductor.cli.ctl.rollouts.attachment import Attachment
from conductor.cli.ctl.rollouts.runner import TaskRunner
from conductor.model.errors import Invalid
from conductor.model.rollouts.commands import check_name
from conductor.model.rollouts.hosts import HostStep, Task
from conductor.model.rollouts.rollout import RolloutState
from conductor.model.rollouts.views import RolloutView
from conductor.model.status import next_steps
from conductor.model.text import quoted

_EXEC_HELP = "run this here for each drained host, with CONDUCTOR_HOST and CONDUCTOR_NODE set"
_CHECK_HELP = "run this here before each host is locked, until it exits 0"
_CLAIM_HELP = "if this program is silent for so long, its commands' outcomes count as unknown (default: 2m)"
_MAX_CLAIM_TTL = 86_400


def _shell_command(text: str) -> str:
    # An empty command, as an unset variable gives, would succeed on every host.
    if not text.strip():
        raise BadUsage("the command for --exec or --check is empty")
    return text


def _claim_ttl(text: str) -> float:
    if not 1 <= (seconds := arguments.duration(text)) <= _MAX_CLAIM_TTL:
        raise argparse.ArgumentTypeError(f"{quoted(text)} is not from 1s to 24h")
    return seconds


EXEC = Argument("--exec", "COMMAND", _EXEC_HELP, type=_shell_command)
CHECK = Argument("--check", "COMMAND", _CHECK_HELP, type=_shell_command)
CLAIM_TTL = Argument("--claim-ttl", "TIME", _CLAIM_HELP, type=_claim_ttl, default=120)


class RolloutRunCommand(ApiCommand):
    """Attach to a rollout: run its commands, if you give them, and show its progress.

    It exits 0 when every host is done, 1 if the rollout has stopped on a failure or was aborted, and 3 if it
    goes on or has left hosts out. Ctrl-C lets the running commands end, and leaves the rollout as it is.
    """

    examples = ("kernel-6.12", "kernel-6.12 --exec ./patch-host --check ./ceph-is-healthy")
    takes = (
        Argument("rollout", "NAME", "the rollout"),
        EXEC,
        CHECK,
        CLAIM_TTL,
        Argument(
            "--timeout",
            "TIME",
            "leave after this long, once the running commands have ended",
            type=arguments.duration,
        ),
        FORMAT,
    )

    def take_action(self, args: argparse.Namespace) -> Exit:
        return attach(self, args)


def get_rollout(client: Client, name: str) -> RolloutView:
    check_name(name)
    return client.get(f"/rollouts/{name}", RolloutView)


def attach(command: ApiCommand, args: argparse.Namespace) -> Exit:
    """Run the rollout's commands and show its progress. Then say how it stands, and return the exit code."""
    rollout = get_rollout(command.client, args.rollout)
    commands = {task: text for task in Task if (text := getattr(args, task))}
    for task in Task:
        if task in commands and task not in _tasks(rollout):
            raise Invalid(f"rollout {rollout.name} was started without --{task}, so that would never run")
        if task in _tasks(rollout) and task not in commands and not rollout.ended_at:
            terminal.remark(f"note: without --{task} here, another runner must do the rollout's {task}")

    runner = TaskRunner(command.client, commands, _api_variables(command.app.options), args.claim_ttl)
    rollout = Attachment(command.client, runner, rollout, args.timeout).follow()
    terminal.say_as(args.format, rollout, _summary(rollout))
    terminal.remark(*(each.with_advice() for each in next_steps.after_detaching(rollout, _tasks(rollout))))
    return _exit_code(rollout)


def _tasks(rollout: RolloutView) -> list[Task]:
    return [task for task in (Task.EXEC, Task.CHECK) if getattr(rollout.spec, task)]


def _api_variables(options: argparse.Namespace) -> dict[str, str]:
    """Return the variables that lead a conductorctl in the operator's command to the same API as this one."""
    given = {name: getattr(options, name) for name in ("url", "token_file", "ca_file", "allow_http")}
    return {f"CONDUCTOR_{name.upper()}": str(value) for name, value in given.items() if value}


def _summary(rollout: RolloutView) -> Iterator[str]:
    yield f"rollout {rollout.name} {rollout.state}: {progress.tally(rollout)}"
    if rollout.state is not RolloutState.STOPPED:
        yield from (f"  {why}" for why in rollout.waiting_for)
    for host in rollout.hosts:
        yield progress.host_line(host)
        yield from progress.output_lines(host)


def _exit_code(rollout: RolloutView) -> Exit:
    if rollout.count(HostStep.DONE) == rollout.total:
        return Exit.DONE
    will_not_finish = rollout.state in (RolloutState.STOPPED, RolloutState.ABORTING, RolloutState.ABORTED)
    ended_with_failures = rollout.state is RolloutState.FINISHED and rollout.count(HostStep.FAILED)
    return Exit.FAILED if will_not_finish or ended_with_failures else Exit.UNFINISHED
