"""What is stored about a rollout as a whole."""

from collections.abc import Mapping
from datetime import datetime, timedelta
from enum import StrEnum

from conductor.model.access import Scope
from conductor.model.conditions import rollouts as conditions
from conductor.model.conditions.condition import Condition
from conductor.model.history.events import Caller
from conductor.model.hosts.host import Host
from conductor.model.hosts.locks import DrainOptions
from conductor.model.kubernetes import syntax
from conductor.model.kubernetes.nodes import Node
from conductor.model.records import StoredObject, replace
from conductor.model.rollouts.hosts import ACTIONS, HostStep
from conductor.model.text import counted

ACTOR_PREFIX = "rollout/"
DEFAULT_HOST_TIMEOUT = 3_600.0
_STUCK_AFTER = timedelta(minutes=10)


class RolloutState(StrEnum):
    RUNNING = "running"
    PAUSED = "paused"
    STOPPED = "stopped"  # Hosts have failed, and no more are started until an operator acts.
    ABORTING = "aborting"  # It has been aborted, and some hosts are still in flight.
    ABORTED = "aborted"
    FINISHED = "finished"


ENDED = frozenset({RolloutState.ABORTED, RolloutState.FINISHED})


class RolloutSpec(DrainOptions, frozen=True, kw_only=True):
    """What a rollout does and how."""

    selector: str | None = None

    # The actions. Each drained host gets those that are given, in this order.
    labels: dict[str, str] = {}
    reinstall: bool = False
    exec: bool = False  # A runner claims each drained host, changes it, and reports.
    job: str | None = None  # Run a Job on each Node, from the PodTemplate of this name.
    reboot: bool = False  # Power the host off and on, through its BMC or cloud.

    by: str | None = None  # Finish the hosts with one value of this label before starting the next.
    max_unavailable: str | int | None = None  # Of the rollout's own hosts. The budgets apply too.
    canary: int = 0  # How many hosts must be done before any other starts.
    steer: bool = True  # Taint the pending hosts PreferNoSchedule, so that pods move to finished ones.
    # Lock a host even if a PodDisruptionBudget with no unhealthy pod allows none of them to be evicted.
    cordon_blocked: bool = False
    window: str | None = None  # Start hosts only in a period such as "Mon-Fri 22:00-04:00 Europe/Berlin".

    check: bool = False  # A runner must pass a check before each host is locked.
    expect_reboot: bool = False  # A host is not healthy until it has a new boot id.
    soak: float = 0  # A host must stay healthy for this many seconds after its unlock.
    host_timeout: float = DEFAULT_HOST_TIMEOUT  # A host has this many seconds from its lock to its unlock.
    max_failures: int = 1

    # The same as in `LockHost` and `ReinstallHost`.
    reason: str = ""
    unsafe: bool = False
    will_remove_etcd_member: bool = False

    @property
    def actions(self) -> tuple[str, ...]:
        wanted = (self.labels, self.reinstall, self.exec, self.job, self.reboot)
        return tuple(name.value for name, is_wanted in zip(ACTIONS, wanted, strict=True) if is_wanted)

    @property
    def reboots_itself(self) -> bool:
        """Whether a command or a Job is expected to reboot its host, and so may be cut off."""
        return self.expect_reboot and not self.reboot


class Rollout(StoredObject, frozen=True, kw_only=True):
    """A rollout. Each of its hosts is stored apart, as a `RolloutHost`."""

    kind = "rollout"

    spec: RolloutSpec
    actions: tuple[str, ...]  # In the order in which they run.
    created_by: str
    created_at: datetime
    scope: Scope | None = None  # The scope of its creator, which limits the rollout too.
    paused: Condition | None = None
    aborted: Condition | None = None

    # What the planner has found
    waits: tuple[Condition, ...] = ()  # Why no more hosts start now.
    idle_since: datetime | None = None  # No host has been in flight or able to start since then.
    stuck: bool = False  # Whether it has been idle for so long that a person should look.
    opens_at: datetime | None = None  # Set while the window is closed.
    failures_leave_no_room: bool = False  # Whether its failed hosts take up the room that the others need.

    # A summary of the hosts, so that a reader need not load them all
    state: RolloutState = RolloutState.RUNNING
    counts: Mapping[HostStep, int] = {}
    shown: tuple[int, ...] = ()  # The ids of the hosts in flight, and of some that need attention.
    most_in_flight: int = 0
    seconds_per_host: float | None = None
    seconds_left: float | None = None
    ended_at: datetime | None = None

    @property
    def actor(self) -> Caller:
        """The name under which the rollout issues commands and holds locks."""
        return Caller(ACTOR_PREFIX + self.name, scope=self.scope)

    @property
    def lock_reason(self) -> str:
        return f"rollout {self.name}" + (f": {self.spec.reason}" if self.spec.reason else "")

    @property
    def steers(self) -> bool:
        """Whether its pending hosts are tainted. They are not while it is held up for hours or days."""
        return self.spec.steer and self.state is RolloutState.RUNNING and not (self.opens_at or self.stuck)

    @property
    def concern(self) -> Condition | None:
        """Why the rollout needs a person, if it does."""
        causes, failed = self.waits[:3], self.counts.get(HostStep.FAILED)
        if self.state is RolloutState.STOPPED:
            concern = conditions.STOPPED(self.name, *causes)
        elif self.state is RolloutState.PAUSED:
            concern = conditions.PAUSED(self.name, *causes)
        elif self.stuck:
            concern = conditions.STUCK(self.name, *causes)
        elif failed and self.state not in ENDED:
            return conditions.HAS_FAILURES(self.name, hosts=counted(failed, "host"))
        else:
            return None
        return replace(concern, since=self.idle_since or next((each.since for each in causes), None))

    def idle(self, now: datetime) -> "Rollout":
        """Return the record of a running rollout that has no host in flight, and cannot start one."""
        since = self.idle_since or now
        return replace(self, idle_since=since, stuck=now - since >= _STUCK_AFTER)

    def why_out_of_scope(self, host: Host | None, node: Node | None) -> Condition | None:
        """Return why a host is no longer its creator's to take, or None."""
        if self.scope and host and node and not self.scope.covers_host(host, node):
            return conditions.OUT_OF_SCOPE(selector=self.scope.selector, by=self.created_by)
        return None

    def holds(self, host: Host | None) -> bool:
        """Return whether the host's lock is this rollout's, and so is the rollout's to lift."""
        return bool(host and host.lock and host.lock.by == self.actor.name and not host.leaving)


def check_name(name: str) -> None:
    syntax.check_object_name("rollout", name)
