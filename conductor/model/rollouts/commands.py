"""Commands that start and control a rollout, and those with which a runner claims and reports its work."""

from typing import ClassVar

from conductor.model import limits
from conductor.model.budgets import budgets
from conductor.model.errors import Invalid
from conductor.model.hosts.selection import HostSelection, check_hostnames
from conductor.model.kubernetes import syntax
from conductor.model.labels.commands import AssignLabels
from conductor.model.methods import Command
from conductor.model.rollouts.hosts import Result, Task
from conductor.model.rollouts.rollout import RolloutSpec, check_name
from conductor.model.rollouts.window import Window
from conductor.model.text import quoted

_WEEK = 7 * 86_400
_REASON_LENGTH = 180  # Leaves room for the rollout's name in the reason of its locks.


class RolloutCommand(Command, frozen=True):
    """A command that acts on a rollout that exists."""

    positional: ClassVar[tuple[str, ...]] = ("rollout",)
    since = "1.1"

    rollout: str

    def __post_init__(self) -> None:
        check_name(self.rollout)


class StartRollout(Command, RolloutSpec, frozen=True):
    """Lock, change and unlock many hosts in turn. A dry run gives the order and an estimate."""

    routes = ("POST /rollouts",)
    positional = ("rollout",)
    since = "1.1"

    rollout: str
    hosts: tuple[str, ...] = ()
    all: bool = False

    def __post_init__(self) -> None:
        check_name(self.rollout)
        self.selection.check()
        if self.labels:
            AssignLabels(all=True, labels=self.labels)
        if self.job is not None and not syntax.is_subdomain(self.job):
            raise Invalid(f"{quoted(self.job)} cannot be the name of a PodTemplate")
        self._check_pace()
        _check_reason(self.reason)

    @property
    def selection(self) -> HostSelection:
        return HostSelection(self.hosts, self.selector, self.all)

    def _check_pace(self) -> None:
        if self.by is not None:
            syntax.check_key(self.by)
        if self.max_unavailable is not None:
            budgets.check_max_unavailable(str(self.max_unavailable))
            if not int(str(self.max_unavailable).rstrip("%")):
                raise Invalid("a max_unavailable of zero would let no host start")
        if self.window is not None:
            syntax.check_text("the window", self.window)
            Window.parse(self.window)
        syntax.check_range("canary", self.canary, 0, limits.HOSTS_PER_COMMAND)
        syntax.check_range("max_failures", self.max_failures, 1, limits.HOSTS_PER_COMMAND)
        syntax.check_range("soak, in seconds,", self.soak, 0, _WEEK)
        syntax.check_range("host_timeout, in seconds,", self.host_timeout, 1, _WEEK)


class PauseRollout(RolloutCommand, frozen=True):
    """Start no more hosts until the rollout is resumed. Those in flight go on."""

    routes = ("POST /rollouts/{rollout}/pause",)

    reason: str = ""

    def __post_init__(self) -> None:
        super().__post_init__()
        _check_reason(self.reason)


class ResumeRollout(RolloutCommand, frozen=True):
    """Go on after a pause, or despite the failures so far. The failed hosts stay locked."""

    routes = ("POST /rollouts/{rollout}/resume",)


class RetryRolloutHosts(RolloutCommand, frozen=True):
    """Do some hosts again from the start: by default, all that failed, were passed over or put back."""

    routes = ("POST /rollouts/{rollout}/retry",)
    positional = ("rollout", "hosts")

    hosts: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        check_hostnames(self.hosts)


class SkipRolloutHosts(RolloutCommand, frozen=True):
    """Take hosts out of a rollout. One that an action has touched stays locked."""

    routes = ("POST /rollouts/{rollout}/skip",)
    positional = ("rollout", "hosts")

    hosts: tuple[str, ...]

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.hosts:
            raise Invalid("give the hosts to skip")
        check_hostnames(self.hosts)


class AbortRollout(RolloutCommand, frozen=True):
    """Start nothing more, and unlock the hosts that were only drained. Actions that have begun go on."""

    routes = ("POST /rollouts/{rollout}/abort",)

    reason: str = ""

    def __post_init__(self) -> None:
        super().__post_init__()
        _check_reason(self.reason)


class DeleteRollout(RolloutCommand, frozen=True):
    """Delete the record of a rollout that has ended, so that its name can be used again."""

    routes = ("DELETE /rollouts/{rollout}",)


class RunnerCommand(RolloutCommand, frozen=True):
    """A runner's command about one host. It is safe to repeat."""

    positional: ClassVar[tuple[str, ...]] = ("rollout", "host", "claim")

    host: str
    claim: str  # The runner makes up a new id, such as a uuid, for each task.

    def __post_init__(self) -> None:
        super().__post_init__()
        syntax.check_hostname(self.host)
        syntax.check_text("the claim", self.claim)
        if not self.claim:
            raise Invalid("the claim is empty; give a new id, such as a uuid, for each task")


class ClaimRolloutHost(RunnerCommand, frozen=True, kw_only=True):
    """Claim the task that a rollout offers for a host, or renew the claim. Begin only once applied."""

    routes = ("POST /rollouts/{rollout}/claim",)

    task: Task = Task.EXEC
    ttl: float = 120  # Without a renewal or a report in this many seconds, the outcome counts as unknown.

    def __post_init__(self) -> None:
        super().__post_init__()
        syntax.check_range("ttl, in seconds,", self.ttl, 1, _WEEK)


class ReportRolloutHost(RunnerCommand, frozen=True, kw_only=True):
    """Say how a claimed task ended."""

    routes = ("POST /rollouts/{rollout}/report",)
    positional = ("rollout", "host", "claim", "result")

    result: Result
    message: str = ""  # The cause in a few words, such as "exit status 1".
    output: str = ""  # Only its end is kept.

    def __post_init__(self) -> None:
        super().__post_init__()
        syntax.check_text("the message", self.message)
        if len(self.output) > limits.REPORTED_OUTPUT:
            raise Invalid(f"give at most the last {limits.REPORTED_OUTPUT:,} characters of the output")


def _check_reason(reason: str) -> None:
    syntax.check_text("the reason", reason)
    if len(reason) > _REASON_LENGTH:
        raise Invalid(f"the reason must be at most {_REASON_LENGTH} characters, not {len(reason)}")
