"""Following the hosts of one health check, and gathering the facts that its planner needs."""

import functools
import math
from collections.abc import Hashable

from conductor.engine.budgets import count_capacity
from conductor.engine.health.view import ClusterView
from conductor.engine.runtime.change import Change
from conductor.engine.runtime.context import Context
from conductor.model.conditions import health as conditions
from conductor.model.conditions.condition import Condition
from conductor.model.health import holds
from conductor.model.health.checks import HealthCheck, UnhealthyCondition, locked_by_a_check
from conductor.model.health.holds import Assessment
from conductor.model.health.planner import HostFacts
from conductor.model.health.repairs import HostHealth, record_name
from conductor.model.hosts.host import Host
from conductor.model.hosts.states import State
from conductor.model.kubernetes.nodes import Node
from conductor.model.power.records import HostPower
from conductor.model.records import replace
from conductor.model.rollouts import hosts as rollout_hosts
from conductor.model.rollouts.hosts import HostStep, RolloutHost
from conductor.model.rollouts.rollout import ENDED, Rollout


class CheckTracker:
    """Which hosts a check covers, which of them need a look, and for how long each has been as it is.

    The times are kept only in memory. After a restart they start again, which can only delay a repair.
    """

    def __init__(self, context: Context, view: ClusterView, check: HealthCheck) -> None:
        self._context = context
        self.view = view
        self._name = check.name
        self.covered: dict[int, str | None] = {}  # Each host's zone, by id.
        # What was last seen of each host that is unhealthy or has a record.
        self.suspects: dict[int, object] = {}
        self._started: dict[int, dict[Hashable, float]] = {}
        self._mass_failure_at = view.seconds()
        # The check must be looked at again in this many seconds, when the first of its time limits runs out.
        self.next_deadline = math.inf
        self._track_all()

    @property
    def check(self) -> HealthCheck:
        return self._context.inventory.objects.of(HealthCheck)[self._name]

    def record(self, host_id: int) -> HostHealth | None:
        return self._context.inventory.objects.of(HostHealth).get(record_name(self._name, host_id))

    def track(self, host_id: int) -> bool:
        """Note how a host is now, and return whether anything that matters to the check has changed."""
        context = self._context
        before = (self.covered.get(host_id, False), self.suspects.get(host_id))
        host = context.inventory.hosts.get(host_id)
        node = context.node_of(host) if host else None
        if node and self._spec.parsed_selector.matches(node.labels):
            self.covered[host_id] = node.labels.get(holds.ZONE)
        else:
            self.covered.pop(host_id, None)
        if (record := self.record(host_id)) or (host_id in self.covered and self._symptoms(node)):
            power = context.inventory.objects.of(HostPower).get(str(host_id))
            # A heartbeat changes only the Node's version.
            seen = (host, node and replace(node, version=0), power and power.request, record is None)
            self.suspects[host_id] = seen
        else:
            self.suspects.pop(host_id, None)
            self._started.pop(host_id, None)
        return before != (self.covered.get(host_id, False), self.suspects.get(host_id))

    def assess(self) -> Assessment:
        """Look at the check's hosts as a whole."""
        context, check = self._context, self.check
        if check.spec != self._spec:
            self._track_all()
        self.next_deadline = math.inf
        hosts = [context.inventory.hosts[each] for each in self.suspects if each in self.covered]
        sick = [host for host in hosts if self._symptoms(context.node_of(host))]
        # A host that a person or a rollout has locked is expected to be down, and is no sign of trouble.
        unhealthy = sum(locked_by_a_check(host) or not host.lock or host.queued for host in sick)
        failure = holds.too_many(check, unhealthy, len(self.covered)) or (self._zone_down() if sick else None)
        if failure:
            self._mass_failure_at = self.view.seconds()
        elif check.mass_failure and not self._has_passed(self._mass_failure_at, context.conf.health.cooldown):
            failure = holds.cooling_down(check.mass_failure)
        if sick and (settles_in := self.view.settles_in()) > 0:
            self.next_deadline = min(self.next_deadline, settles_in)
        capacity = functools.cache(lambda: count_capacity(Change(context)))
        return Assessment(unhealthy, self._standstill(), failure, capacity)

    def facts(self, host: Host, assessment: Assessment) -> HostFacts:
        context, check, record = self._context, self.check, self.record(host.id)
        node, repair = context.node_of(host), record.repair if record else None
        symptoms = self._symptoms(node) if repair or host.id in self.covered else ()
        earlier, started, now = self._started.get(host.id, {}), {}, self.view.seconds()

        def seconds(state: Hashable, limit: float) -> float:
            """Return for how long a state has lasted. One that is not asked about each time starts again."""
            started[state] = earlier.get(state, now)
            return limit if self._has_passed(started[state], limit) else max(0, now - started[state])

        due, healthy_seconds, remedy_seconds = None, None, 0.0
        if node and not repair:
            # A host that has just been given back to us gets the whole duration.
            in_service = host.state is State.UNLOCKED and not host.lock and not host.cordon
            for each in symptoms:
                if seconds((node.uid, each.find(node), in_service), each.seconds) >= each.seconds:
                    due = due or each
        if repair and node and node.ready and not symptoms:
            watched = tuple(
                node.condition(kind) for kind in ("Ready", *(each.type for each in check.spec.when))
            )
            healthy_seconds = seconds((node.uid, node.boot_id, watched), check.spec.healthy_for)
        if repair and record and (last := record.last_remedy):
            remedy_seconds = seconds((repair.revision, repair.power_request), last.seconds)
        self._started[host.id] = started
        power = context.inventory.objects.of(HostPower).get(str(host.id))
        return HostFacts(
            check=check,
            host=host,
            node=node,
            record=record,
            symptoms=symptoms,
            due=due,
            healthy_seconds=healthy_seconds,
            remedy_seconds=remedy_seconds,
            power_request=power.request if power else None,
            rollout=self._rollout_of(host) if due else None,
            fleet=assessment,
        )

    def _track_all(self) -> None:
        self._spec = self.check.spec
        recorded = self._context.inventory.objects.of(HostHealth).values()
        for host_id in (*self._context.inventory.hosts, *(each.host_id for each in recorded)):
            self.track(host_id)

    def _symptoms(self, node: Node | None) -> tuple[UnhealthyCondition, ...]:
        return tuple(each for each in self._spec.when if each.find(node)) if node else ()

    def _has_passed(self, started: float, limit: float) -> bool:
        """Return whether a time has run out. If not, have the check looked at again when it does."""
        if (left := started + limit - self.view.seconds()) > 0:
            self.next_deadline = min(self.next_deadline, left)
        return left <= 0 or limit == 0

    def _zone_down(self) -> Condition | None:
        context = self._context
        if not (zones := {zone for zone in self.covered.values() if zone}):
            return None
        records = context.inventory.objects.of(HostHealth).values()
        hosts = (context.inventory.hosts.get(each.host_id) for each in records if each.repair)
        in_repair = {host.node_name for host in hosts if host and host.node_name}
        return holds.zone_down(context.nodes.items.values(), zones, in_repair)

    def _standstill(self) -> Condition | None:
        if stale := self.view.why_stale():
            return stale
        if pause := self.check.pause:
            return conditions.PAUSED("check", by=pause.by)
        if pause := self._context.inventory.meta.pause:
            return conditions.PAUSED("conductor", by=pause.by)
        return None

    def _rollout_of(self, host: Host) -> str | None:
        """Return the name of a rollout that has the host in flight, or has yet to come to it."""
        objects = self._context.inventory.objects
        for rollout in objects.of(Rollout).values():
            record = objects.of(RolloutHost).get(rollout_hosts.record_name(rollout.name, host.id))
            is_unfinished = record and (record.in_flight or record.step is HostStep.PENDING)
            if is_unfinished and rollout.state not in ENDED:
                return rollout.name
        return None
