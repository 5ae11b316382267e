"""Rollouts and their hosts, as the REST API and RPC return them."""

from collections.abc import Iterable, Mapping
from datetime import datetime

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from conductor.model.access.scope import Scope
from conductor.model.rollouts.hosts import HostStep, RolloutHost, Task
from conductor.model.rollouts.rollout import Rollout, RolloutSpec, RolloutState


class Viewer(Struct, frozen=True, kw_only=True):
    """Who reads a rollout. A command may print any secret, so its output is not for every reader."""

    is_admin: bool = False
    name: str | None = None  # Set only for someone who may start rollouts.
    scope: Scope | None = None

    def sees_output_of(self, rollout: Rollout) -> bool:
        # The scope is compared too, since a revoked token's name can be given to one with other rights.
        return self.is_admin or (self.name, self.scope) == (rollout.created_by, rollout.scope)


ADMIN = Viewer(is_admin=True)


class RolloutHostView(Struct, frozen=True, kw_only=True):
    host: str
    node_name: str | None
    position: int
    group: str | None
    step: HostStep
    action: str | None
    offered: Task | None  # A runner may claim this task now.
    claimed_by: str | None = None
    message: str
    waiting_for: tuple[str, ...]
    output: str
    output_hidden: bool = False  # There is output, but only admins and the rollout's starter may see it.
    attempts: int
    not_before: datetime | None
    started_at: datetime | None
    drained_at: datetime | None
    action_started_at: datetime | None
    action_ended_at: datetime | None
    healthy_at: datetime | None
    unlocked_at: datetime | None
    ended_at: datetime | None

    @classmethod
    def of(cls, record: RolloutHost, *, with_output: bool) -> "RolloutHostView":
        view = msgspec.convert(record, cls, from_attributes=True)
        if record.output and not with_output:
            view = replace(view, output="", output_hidden=True)
        return replace(view, claimed_by=record.claim.by) if record.claim else view


class RolloutView(Struct, frozen=True, kw_only=True):
    name: str
    state: RolloutState
    spec: RolloutSpec
    actions: tuple[str, ...]
    created_by: str
    created_at: datetime
    ended_at: datetime | None
    counts: Mapping[HostStep, int]  # A step that no host is at is left out.
    waiting_for: tuple[str, ...]  # These say why no more hosts start now.
    idle_since: datetime | None  # No host has been in flight or able to start since then.
    stuck: bool = False  # If true, it has been idle for so long that a person should look.
    opens_at: datetime | None  # This is set while the window is closed.
    seconds_left: float | None  # This estimate leaves out any time for which the window is closed.
    # These are all the hosts in flight, and the first that failed or were passed over. A list has none.
    hosts: tuple[RolloutHostView, ...] = ()

    @classmethod
    def of(cls, rollout: Rollout, hosts: Iterable[RolloutHostView] = ()) -> "RolloutView":
        view = msgspec.convert(rollout, cls, from_attributes=True)
        return replace(view, hosts=tuple(hosts))

    @property
    def total(self) -> int:
        return sum(self.counts.values())

    def count(self, *steps: HostStep) -> int:
        return sum(self.counts.get(step, 0) for step in steps)
