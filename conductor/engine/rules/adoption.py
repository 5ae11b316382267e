"""Adopting the Nodes that a rule asks for, and forgetting their hosts when the Nodes have gone."""

import functools
import logging
from collections.abc import Mapping
from datetime import timedelta

from conductor.engine.hosts.adoption import host_of
from conductor.engine.rules.staging import CurrentRules
from conductor.engine.runtime import dispatch, metrics
from conductor.engine.runtime.change import Change
from conductor.engine.runtime.context import SMALL_CHANGE, Context
from conductor.engine.runtime.jobs import Jobs
from conductor.engine.runtime.work_queue import WorkQueue
from conductor.model.errors import Refused, Unavailable
from conductor.model.hosts.commands import ForgetHosts
from conductor.model.records import replace
from conductor.model.requests import Failure
from conductor.model.rules.rules import RULES, Rule, is_disposable

LOG = logging.getLogger(__name__)


class NodeAdopter:
    """Makes a host of each Node that a rule with `adopt` matches."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._rules = context.inventory.objects.of(Rule)
        self._current = CurrentRules(context)
        # The labels that each Node without a host was last evaluated from.
        self._evaluated_from: dict[str, Mapping[str, str]] = {}
        # The queue comes after the hosts'. So a stamp that this database never wrote is noticed before an
        # adoption raises the inventory's revision.
        queue = context.add_queue(WorkQueue[str]("adoption of Node"))
        queue.subscribe(self.reconcile)
        context.nodes.changed.subscribe(queue.add)

    def reconcile(self, name: str) -> None:
        context = self._context
        node, labels = context.nodes.get(name), self._evaluated_from.pop(name, None)
        if not node or context.cache_unsynced or context.inventory.lookup("node_name", name):
            return
        if self._rules and node.labels != labels:
            metrics.RULE_EVALUATIONS.inc()
            if rule := self._current.get().adopter(node):
                try:
                    with Change(context, RULES) as change:
                        host = host_of(change, node, rule)
                except Refused as refusal:
                    LOG.warning("rule %s cannot adopt Node %s: %s", rule, name, refusal)
                    return
                if len(context.urgent_hosts) > SMALL_CHANGE:
                    context.urgent_hosts.discard(host.id)
                return
        self._evaluated_from[name] = node.labels


class HostForgetter:
    """Forgets a host that a rule adopted, some time after its Node has gone."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._jobs: Jobs[int] = Jobs(context, context.enqueue)
        context.inventory.host_changed.subscribe(self.reconcile)

    def reconcile(self, host_id: int) -> None:
        context = self._context
        host = context.inventory.hosts.get(host_id)
        if host is None or not host.rules.adopted_by or context.cache_unsynced:
            self._jobs.cancel(host_id)
            return
        forget_at, now = None, context.now()
        if context.node_of(host) is None and is_disposable(host):
            forget_at = host.rules.forget_at or now + timedelta(seconds=context.conf.rules.forget_after)
        if forget_at != host.rules.forget_at:
            context.inventory.put(replace(host, rules=replace(host.rules, forget_at=forget_at)))

        if forget_at and forget_at <= now and not context.writes_blocked:
            self._jobs.run(host_id, f"forgetting {host.name}", functools.partial(self._forget, host_id))
            return
        self._jobs.cancel(host_id)
        if forget_at and forget_at > now:
            context.enqueue_after(host_id, (forget_at - now).total_seconds())

    async def _forget(self, host_id: int) -> None:
        context = self._context
        host = context.inventory.hosts[host_id]
        # The watch or a list may have missed the Node, so only a fresh read shows that it is gone.
        if await context.read_node(host.node_name):
            return
        try:
            await dispatch.issue(context, RULES, ForgetHosts(hosts=(host.uuid,), missing=True))
        except Unavailable as error:
            raise Failure(str(error)) from None
