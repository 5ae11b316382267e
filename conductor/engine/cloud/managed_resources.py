"""Runs one job for each live record in the ledger.

A job runs after a command, a restart or a resume, and at each audit.
"""

import asyncio
import functools
from datetime import timedelta
from typing import Any, TypeVar, cast

from msgspec.structs import replace

from conductor.engine.cloud.engine_reconciler import EngineCloudReconciler
from conductor.engine.runtime.change import Change
from conductor.engine.runtime.context import Context
from conductor.engine.runtime.jobs import Jobs
from conductor.model.cloud import balancers, instances, profiles, snapshots, teardown
from conductor.model.cloud.failures import WorkStatus, was_refused
from conductor.model.cloud.ledger import (
    BalancerSpec,
    InstanceSpec,
    ManagedResource,
    ProfileSpec,
    RowState,
    SweepSpec,
)
from conductor.model.cloud.plans import Plan, block
from conductor.model.cloud.requests import CloudRequest, Write
from conductor.model.cloud.resources import Snapshot
from conductor.model.history.actions import Action
from conductor.model.requests import Failure

T = TypeVar("T")


class ManagedResources:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._ledger = context.inventory.ledger
        self._jobs: Jobs[str] = Jobs(context, self._reconcile_job)
        self._requeued: dict[str, asyncio.Event] = {}
        self._last_trigger: tuple[int, bool] | None = None
        context.add_queue(self._ledger.changed)
        context.add_queue(self._ledger.due).subscribe(self._start)
        context.inventory.meta_changed.subscribe(self._reconcile_meta)
        self._reconcile_meta(None)

    def _reconcile_meta(self, _: None) -> None:
        meta, before = self._context.inventory.meta, self._last_trigger
        self._last_trigger = (meta.audits_started, bool(meta.pause))
        if self._last_trigger != before:
            only_an_audit = before is not None and before[1] == bool(meta.pause)
            for resource_id in self._ledger.live:
                if not (only_an_audit and resource_id in self._jobs):
                    self._ledger.due.add(resource_id)

    def _start(self, resource_id: str) -> None:
        """Start the resource's job, or make a running one plan again.

        A job is never cancelled, because only it will get the reply to a create that it has sent.
        """
        self._requeued.setdefault(resource_id, asyncio.Event()).set()
        self._jobs.run(
            resource_id,
            f"tending {self._ledger.records[resource_id]}",
            functools.partial(self._reconcile, resource_id),
        )

    def _reconcile_job(self, resource_id: str) -> None:
        if failure := self._jobs.failure(resource_id):
            self._ledger.update(resource_id, blocked=(str(failure),))

    async def _reconcile(self, resource_id: str) -> None:
        requeued = self._requeued[resource_id]
        while resource_id in self._ledger.live and not self._context.inventory.meta.pause:
            requeued.clear()
            managed = self._ledger.records[resource_id]
            # A sweep has nothing to do in a cloud that was never reached or used, and is no longer
            # configured.
            needless = managed.scope is None and managed.system not in self._ledger.systems(
                self._context.conf
            )
            if needless or await _ResourceReconciler(self._context, resource_id, requeued).run():
                self._finish(self._ledger.records[resource_id])
                break
        if resource_id not in self._ledger.live:
            del self._requeued[resource_id]

    def _finish(self, managed: ManagedResource) -> None:
        state = RowState.READY if managed.wanted else RowState.DELETED
        deleted_at = None if managed.wanted else self._context.now()
        self._ledger.put(
            replace(managed, state=state, deleted_at=deleted_at, waiting_for=(), blocked=(), awaited={})
        )
        if state is managed.state and not managed.blocked:
            return
        with Change(self._context) as change:
            ended = Action.CLOUD_READY if state is RowState.READY else Action.CLOUD_DELETED
            change.log(
                Action.CLOUD_SWEPT if isinstance(managed.spec, SweepSpec) else ended, note=str(managed)
            )
            for host in (
                self._context.inventory.hosts.values() if isinstance(managed.spec, InstanceSpec) else ()
            ):
                if host.instance and managed.spec == InstanceSpec(host.instance.id):
                    change.log(Action.UNBIND, host, old=host.instance.id, note="the instance is gone")
                    change.put(host, instance=None)


class _ResourceReconciler(EngineCloudReconciler[Any]):
    def __init__(self, context: Context, resource_id: str, requeued: asyncio.Event) -> None:
        super().__init__(context, requeued)
        self._ledger = context.inventory.ledger
        self._resource_id = resource_id
        self._requeued = requeued
        self._intent = (self.managed.state, self.managed.members)

    @property
    def managed(self) -> ManagedResource:
        return self._ledger.records[self._resource_id]

    def still_wanted(self) -> bool:
        current = self._intent == (self.managed.state, self.managed.members) and not self._requeued.is_set()
        return current and not self.context.inventory.meta.pause

    def read_request(self) -> CloudRequest[Any]:
        managed = self.managed
        match managed.spec:
            case InstanceSpec():
                return instances.get_request(managed.system, managed.scope, managed.spec.id)
            case BalancerSpec() if managed.wanted:
                return balancers.list_request(managed, managed.spec)
        return snapshots.list_request(
            managed.system, managed.scope, None if isinstance(managed.spec, SweepSpec) else managed.id
        )

    def plan(self, observed: Any) -> Plan:
        match spec := self.managed.spec:
            case InstanceSpec():
                return instances.plan_deletion(spec.id, observed)
            case SweepSpec():
                return self._plan_sweep(spec, observed)
        self._ledger.put(managed := self.managed.with_observed(observed))
        if not managed.wanted:
            return teardown.plan(managed, observed, self.now())
        if isinstance(spec, ProfileSpec):
            return profiles.plan(managed, spec, observed, self.now())
        return balancers.plan(managed, spec, observed, self.now())

    def _plan_sweep(self, spec: SweepSpec, snapshot: Snapshot) -> Plan:
        inventory = self.context.inventory
        self._ledger.update(self._resource_id, scope=snapshot.scope)
        if not spec.everything and (why := teardown.purge_blocker(inventory.hosts.values())):
            return block(why)
        to_delete = teardown.sweep_targets(spec, snapshot, inventory.meta.id, self._ledger.live)
        return teardown.plan_sweep(spec, to_delete, snapshot)

    async def send(self, request: CloudRequest[T]) -> T:
        if not (isinstance(request, Write) and request.creates):
            return await self.send_for(str(self.managed), request)
        # This is committed before the request is sent, so that after a crash the next conductor knows to wait
        # for it.
        options = self.context.conf.cloud
        self._expect(request, options.timeout + options.late_arrival)
        try:
            result = await self.send_for(str(self.managed), cast(CloudRequest[T], request))
        except Failure as failure:
            self._expect(request, None if was_refused(failure) else options.late_arrival)
            raise
        self._expect(request, options.late_arrival)  # IAM may not list it at once.
        return result

    def _expect(self, request: Write, seconds: float | None) -> None:
        """Record that a create may show up within `seconds`, or with None that it will not."""
        awaited = {part: until for part, until in self.managed.awaited.items() if part is not request.part}
        if seconds is not None:
            awaited[request.part] = self.now() + timedelta(seconds=seconds)
        self._ledger.update(self._resource_id, awaited=awaited)

    def report_status(self, status: WorkStatus) -> None:
        if not self.still_wanted():
            return
        if status.blocked and not self.managed.blocked:
            with Change(self.context) as change:
                change.log(Action.CLOUD_BLOCKED, note=f"{self.managed}: {status.blocked[0]}")
        self._ledger.update(self._resource_id, waiting_for=status.waiting_for, blocked=status.blocked)
