"""Checking each lock against the budgets until its cordon is sent, and starting queued locks in order."""

from conductor.engine.budgets import budgets_of
from conductor.engine.lifecycle import reconciler
from conductor.engine.lifecycle.locks import begin_drain
from conductor.engine.runtime.change import Change
from conductor.engine.runtime.context import Context
from conductor.model.budgets import availability
from conductor.model.budgets.availability import BudgetMember, Capacity
from conductor.model.budgets.budgets import Availability, AvailabilityReport, Cause, Outage, QueuedLock
from conductor.model.conditions.budgets import NO_ROOM
from conductor.model.conditions.condition import dated
from conductor.model.history.events import Caller
from conductor.model.hosts import steps
from conductor.model.hosts.host import Host
from conductor.model.hosts.locks import Lock
from conductor.model.hosts.states import DRAINING_STATES, State, Trigger
from conductor.model.labels import sync
from conductor.model.records import replace

# Only this many locks at the front of the queue name the hosts that they wait for. Otherwise each change
# would rewrite every queued host.
_LOCKS_WITH_DETAILS = 20


class BudgetReconciler:
    """Counts what is out of service, moves locks into and out of the queue, and reports both."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._members = context.members
        self._waiting: dict[int, tuple[Lock, State, str | None]] = {}  # The locks that still need room.
        self._writes_blocked = context.writes_blocked
        self._budgets = budgets_of(Change(context))
        self._keys = availability.label_keys(self._budgets)
        context.inventory.host_changed.subscribe(self._reconcile_host)
        context.inventory.meta_changed.subscribe(self._reconcile_meta)
        context.nodes.changed.subscribe(self._reconcile_node)
        context.availability_changed.subscribe(self._reconcile)

    def _reconcile_meta(self, _: None) -> None:
        """Notice a changed budget by the revision that it uses up, which is before any lock is served."""
        context = self._context
        budgets = budgets_of(Change(context))
        if (context.writes_blocked, budgets) != (self._writes_blocked, self._budgets):
            self._writes_blocked = context.writes_blocked
            context.availability_changed.add(None)
        if budgets != self._budgets:
            self._budgets, self._keys = budgets, availability.label_keys(budgets)
            for host_id in context.inventory.hosts:
                context.enqueue(host_id)
            for name in context.nodes.items:
                self._reconcile_node(name)

    def _reconcile_host(self, host_id: int) -> None:
        context = self._context
        host, before = context.inventory.hosts.get(host_id), self._members.get(host_id)
        node = context.node_of(host) if host else None
        member = availability.member_of(host, node, self._keys, context.roles)
        if host and node and member and member.labels != host.budget_labels and not context.cache_unsynced:
            context.inventory.put(replace(host, budget_labels=member.labels))
        if member != before:
            self._put(host_id, member)
            for each in filter(None, (before, member)):
                self._reconcile_node(each.node_name)
        waiting = (
            (host.lock, host.state, host.conflict) if host and host.lock and host.lock.needs_room else None
        )
        if waiting != self._waiting.get(host_id):
            self._waiting.pop(host_id, None)
            self._waiting.update({host_id: waiting} if waiting else {})
            context.availability_changed.add(None)

    def _reconcile_node(self, name: str) -> None:
        context = self._context
        node = None if context.inventory.lookup("node_name", name) else context.nodes.get(name)
        member = availability.member_of(None, node, self._keys, context.roles)
        if member != self._members.get(name):
            self._put(name, member)

    def _put(self, key: int | str, member: BudgetMember | None) -> None:
        self._members.put(key, member)
        self._context.availability_changed.add(None)

    def _reconcile(self, _: None) -> None:
        context = self._context
        if not context.nodes.listed:
            return
        capacity = self._members.capacity(context.conf.lifecycle.max_unavailable, self._budgets)
        in_order = sorted(self._waiting, key=lambda host_id: self._waiting[host_id][0].position)
        hosts = [context.inventory.hosts[host_id] for host_id in in_order]
        if not context.writes_blocked:
            for host in reversed(hosts):  # If there is room for only some, the oldest locks keep it.
                if host.state in DRAINING_STATES and not host.conflict and host.id not in context.cordoning:
                    self._check_again(host, capacity)
        queued = [host for host in hosts if host.queued]
        queue = [self._serve(host, capacity, position) for position, host in enumerate(queued)]
        self._publish(capacity, [each for each in queue if each])

    def _check_again(self, host: Host, capacity: Capacity) -> None:
        """Move a lock to the queue if we have not yet cordoned its Node, and a budget has run out of room."""
        context = self._context
        member, node = self._members.get(host.id), context.node_of(host)
        if not (member and node and host.lock):
            return
        is_ours = node.cordoned and sync.cordoned_by_us(node, context.inventory.meta)
        if not is_ours and (obstacles := capacity.obstacles(member)):
            with Change(context) as change:
                moved = change.move(host, Trigger.QUEUED, str(obstacles[0].no_room(member)))
                change.update(replace(moved, operation=steps.queued(host.operation, change.now)))
            capacity.put_back(member)
        elif node.cordoned:
            context.inventory.put(replace(host, lock=replace(host.lock, needs_room=False)))

    def _serve(self, host: Host, capacity: Capacity, position: int) -> QueuedLock | None:
        """Start a queued lock if it has room. Otherwise, say what it waits for."""
        context, member, lock = self._context, self._members.get(host.id), host.lock
        assert lock
        full = capacity.serve(member) if member and not host.conflict else []
        reasons = [
            each.no_room(member) if member and position < _LOCKS_WITH_DETAILS else NO_ROOM(each.title)
            for each in full
        ]
        reasons += reconciler.obstacles(context, host)
        if not reasons:
            with Change(context, Caller(lock.by)) as change:
                begin_drain(change, host, "its turn in the queue has come")
            return None
        if host.state is State.UNLOCKED:
            operation = steps.queued(host.operation, context.now())
            reasons = list(dated(reasons, operation.conditions, context.now()))
            operation = replace(operation, conditions=tuple(reasons))
            context.inventory.put(replace(context.inventory.hosts[host.id], operation=operation))
        return QueuedLock(
            name=host.name,
            since=lock.at,
            by=lock.by,
            reason=lock.reason,
            waiting_for=tuple(map(str, reasons)),
            conditions=tuple(reasons),
        )

    def _publish(self, capacity: Capacity, queue: list[QueuedLock]) -> None:
        """Store the report that `budget show` reads."""
        objects = self._context.inventory.objects
        reports = objects.of(AvailabilityReport).values()
        earlier = {(each.name, each.cause): each.since for old in reports for each in old.availability.out}
        now = self._context.now()

        def with_start_time(outage: Outage) -> Outage:
            """Fill in when an outage began. Where Kubernetes does not say, use when we first saw it."""
            if outage.cause is Cause.LOCKED:
                return outage
            return replace(
                outage, since=earlier.get((outage.name, outage.cause)) or min(outage.since or now, now)
            )

        outages = (with_start_time(member.outage) for member in self._members.out if member.outage)
        report = Availability(
            budgets=tuple(tally.usage() for tally in capacity.tallies),
            out=tuple(sorted(outages, key=lambda outage: outage.name)),
            queue=tuple(queue),
        )
        objects.put(AvailabilityReport(availability=report))
