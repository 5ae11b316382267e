"""Evaluating the rules when a Node or a host changes, and holding back a mass change."""

from collections import defaultdict
from datetime import datetime, timedelta

from conductor.engine.rules import staging
from conductor.engine.rules.staging import CurrentRules
from conductor.engine.runtime import metrics
from conductor.engine.runtime.change import Change
from conductor.engine.runtime.context import SMALL_CHANGE, Context
from conductor.model.errors import Invalid
from conductor.model.hosts.host import Host
from conductor.model.hosts.states import BEING_REMOVED
from conductor.model.records import replace
from conductor.model.rules.planner import RulePlan, Shift
from conductor.model.rules.rules import RULES, Rule

_MOST_BEFORE_HOLD = 10


class RuleReconciler:
    """Keeps each host's entries as the rules say.

    It changes the host in the turn in which the Node is seen, before any job runs. So the first patch of a
    new Node carries all of its entries. A command that changes a rule deals with the hosts itself.
    """

    def __init__(self, context: Context) -> None:
        self._context = context
        self._rules = context.inventory.objects.of(Rule)
        self._current = CurrentRules(context)
        # What each host was last evaluated from. A heartbeat changes none of it.
        self._evaluated_from: dict[int, object] = {}
        self._held_hosts: dict[str, set[int]] = defaultdict(set)  # By the rule's name.
        for host in context.inventory.hosts.values():
            self._note_holds(host)
        context.inventory.host_changed.subscribe(self.reconcile)

    def reconcile(self, host_id: int) -> None:
        context = self._context
        host = context.inventory.hosts.get(host_id)
        if host is None or not (
            self._rules or host.rules.matching or host.rules.conflicts or host.rules.excluding
        ):
            self._evaluated_from.pop(host_id, None)
        elif not context.cache_unsynced and host.state not in BEING_REMOVED:
            if self._evaluated_from.get(host_id) != self._inputs(host):
                host = self._evaluate(host)
                self._note_holds(host)
            self._evaluated_from[host_id] = self._inputs(host)

    def _inputs(self, host: Host) -> object:
        """Return everything about a host and its Node that the plan depends on."""
        node = self._context.node_of(host)
        contents = node and (node.uid, node.labels, node.taints, node.annotations)
        return contents, host.entries, host.state, host.conflict

    def _evaluate(self, host: Host) -> Host:
        context = self._context
        metrics.RULE_EVALUATIONS.inc()
        plan = staging.plan_host(
            context, self._current.get(), host, lambda shift: self._must_hold(shift, host)
        )
        if not (plan.assign or plan.remove or plan.rules != host.rules or plan.needs_first_patch):
            return host
        urgent = host.id in context.urgent_hosts or len(context.urgent_hosts) < SMALL_CHANGE
        try:
            host = self._apply(host, plan)
        except Invalid as error:
            host = self._apply(host, plan.without_assignments(str(error)))
        if not urgent:
            # Many hosts that change at once are a fleet-wide change, which a person's command may overtake.
            context.urgent_hosts.discard(host.id)
        return host

    def _apply(self, host: Host, plan: RulePlan) -> Host:
        with Change(self._context, RULES) as change:
            for shift in plan.shifts:
                rule, lately = self._rules[shift.rule], {**self._lately_shifted(shift), host.id: change.now}
                change.put_object(
                    replace(rule, gained=lately) if shift.is_gain else replace(rule, stripped=lately)
                )
            return staging.stage_plan(change, host, plan)

    def _must_hold(self, shift: Shift, host: Host) -> bool:
        """Return whether a host waits before it follows a change of its labels.

        Once a rule is held on one host it is held on every other too, however slowly a wipe goes on.
        """
        if self._is_holding(shift.rule):
            return True
        others = len(self._lately_shifted(shift).keys() - {host.id})
        if (fixed := self._context.conf.rules.hold_after_hosts) is not None:
            return bool(others >= fixed)
        hosts = self._context.inventory.hosts.values()
        if not others:
            return False
        size = len(hosts) if shift.is_gain else others + sum(shift.rule in h.rules.matching for h in hosts)
        return others >= min(size // 5, _MOST_BEFORE_HOLD)

    def _lately_shifted(self, shift: Shift) -> dict[int, datetime]:
        """Return the hosts that have lately shifted in the same way, and whose labels have not come back."""
        rule, hosts = self._rules[shift.rule], self._context.inventory.hosts
        since = self._context.now() - timedelta(seconds=self._context.conf.rules.hold_window)
        return {
            host_id: at
            for host_id, at in (rule.gained if shift.is_gain else rule.stripped).items()
            if at > since
            and host_id in hosts
            and (rule.name in hosts[host_id].rules.matching) == shift.is_gain
        }

    def _note_holds(self, host: Host) -> None:
        for rule in host.rules.held:
            self._held_hosts[rule].add(host.id)

    def _is_holding(self, rule: str) -> bool:
        """Return whether a rule is held on any host. Holds that have ended leave the index here."""
        host_ids = self._held_hosts[rule]
        while host_ids:
            host = self._context.inventory.hosts.get(host_id := host_ids.pop())
            if host and rule in host.rules.held:
                host_ids.add(host_id)
                return True
        return False
