"""conductorctl rollout pause, resume, retry, skip, abort and delete."""

import argparse

from conductor.cli.ctl.change import ChangeCommand
from conductor.cli.ctl.client import Request
from conductor.model.rollouts import commands


class _Control(ChangeCommand):
    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        parser.add_argument("name", metavar="NAME", help="the rollout")

    def may_need_confirmation(self, args: argparse.Namespace) -> bool:
        return False


class _ControlWithReason(_Control):
    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        super().add_arguments(parser)
        parser.add_argument("--reason", default="", metavar="TEXT", help="shown with the rollout")


class Pause(_ControlWithReason):
    """Start no more hosts until the rollout is resumed. Those in flight go on."""

    name = "rollout pause"
    examples = ("kernel-6.12 --reason 'the sale starts at noon'",)

    def request(self, args: argparse.Namespace) -> Request:
        return Request.of(commands.PauseRollout(args.name, args.reason))


class Resume(_Control):
    """Go on after a pause, or despite the failures so far. The failed hosts stay locked."""

    name = "rollout resume"
    examples = ("kernel-6.12",)

    def request(self, args: argparse.Namespace) -> Request:
        return Request.of(commands.ResumeRollout(args.name))


class Retry(_Control):
    """Do hosts again that have failed, were passed over or were skipped."""

    name = "rollout retry"
    examples = ("kernel-6.12", "kernel-6.12 worker-7")

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        super().add_arguments(parser)
        meaning = "default: all that have failed, were passed over, or wait after a blocked drain"
        parser.add_argument("hosts", metavar="HOST", nargs="*", help=meaning)

    def request(self, args: argparse.Namespace) -> Request:
        return Request.of(commands.RetryRolloutHosts(args.name, tuple(args.hosts)))

    def may_need_confirmation(self, args: argparse.Namespace) -> bool:
        return True


class Skip(_Control):
    """Take hosts out of a rollout. One whose action has begun stays locked."""

    name = "rollout skip"
    examples = ("kernel-6.12 worker-7",)

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        super().add_arguments(parser)
        parser.add_argument("hosts", metavar="HOST", nargs="+", help="a hostname, Node name or uuid")

    def request(self, args: argparse.Namespace) -> Request:
        return Request.of(commands.SkipRolloutHosts(args.name, tuple(args.hosts)))


class Abort(_ControlWithReason):
    """Start nothing more, and unlock the hosts that were only drained. Actions that have begun go on."""

    name = "rollout abort"
    examples = ("kernel-6.12 --reason 'the new kernel breaks NFS'",)

    def request(self, args: argparse.Namespace) -> Request:
        return Request.of(commands.AbortRollout(args.name, args.reason))


class Delete(_Control):
    """Delete the record of a rollout that has ended, so that its name can be used again."""

    name = "rollout delete"
    examples = ("kernel-6.12",)

    def request(self, args: argparse.Namespace) -> Request:
        return Request.of(commands.DeleteRollout(args.name))
