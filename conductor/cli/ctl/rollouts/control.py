"""conductorctl rollout pause, resume, retry, skip, abort and delete."""

from conductor.cli.command import Argument
from conductor.cli.ctl import arguments
from conductor.cli.ctl.change import ChangeCommand
from conductor.model.rollouts import commands

_ROLLOUT = Argument("rollout", "NAME", "the rollout")
_REASON = Argument("--reason", "TEXT", "shown with the rollout", default="")
_RETRY_HELP = "default: all that have failed, were passed over, or wait after a blocked drain"


class RolloutPauseCommand(ChangeCommand):
    """Start no more hosts until the rollout is resumed. Those in flight go on."""

    examples = ("kernel-6.12 --reason 'the sale starts at noon'",)
    takes = (_ROLLOUT, _REASON)
    command = commands.PauseRollout
    may_ask = False


class RolloutResumeCommand(ChangeCommand):
    """Go on after a pause, or despite the failures so far. The failed hosts stay locked."""

    examples = ("kernel-6.12",)
    takes = (_ROLLOUT,)
    command = commands.ResumeRollout
    may_ask = False


class RolloutRetryCommand(ChangeCommand):
    """Do hosts again that have failed, were passed over or were skipped."""

    examples = ("kernel-6.12", "kernel-6.12 worker-7")
    takes = (_ROLLOUT, Argument("hosts", "HOST", _RETRY_HELP, nargs="*"))
    command = commands.RetryRolloutHosts


class RolloutSkipCommand(ChangeCommand):
    """Take hosts out of a rollout. One whose action has begun stays locked."""

    examples = ("kernel-6.12 worker-7",)
    takes = (_ROLLOUT, arguments.hosts("+"))
    command = commands.SkipRolloutHosts
    may_ask = False


class RolloutAbortCommand(ChangeCommand):
    """Start nothing more, and unlock the hosts that were only drained. Actions that have begun go on."""

    examples = ("kernel-6.12 --reason 'the new kernel breaks NFS'",)
    takes = (_ROLLOUT, _REASON)
    command = commands.AbortRollout
    may_ask = False


class RolloutDeleteCommand(ChangeCommand):
    """Delete the record of a rollout that has ended, so that its name can be used again."""

    examples = ("kernel-6.12",)
    takes = (_ROLLOUT,)
    command = commands.DeleteRollout
    may_ask = False
