"""The step of a host's deletion that deletes its instance."""

from typing import TypeVar

from conductor.engine.cloud.engine_reconciler import EngineCloudReconciler
from conductor.engine.lifecycle.drain import require_drained
from conductor.engine.lifecycle.run import HostRun
from conductor.engine.runtime.change import Change
from conductor.model.cloud import instances
from conductor.model.cloud.bindings import Instance
from conductor.model.cloud.failures import WorkStatus
from conductor.model.cloud.plans import Plan
from conductor.model.cloud.requests import CloudRequest, InstanceStatus
from conductor.model.conditions.lifecycle import INSTANCE_NOT_DELETED, NOT_SYNCED
from conductor.model.history.actions import Action
from conductor.model.lifecycle.steps import LifecycleStep
from conductor.model.requests import Failure

T = TypeVar("T")


async def delete_instance(run: HostRun) -> None:
    while (instance := run.host.instance) and not run.host.keep_instance:
        # A read ends the wait below, so a deletion that is blocked relies on the watch instead.
        if not instance.contradiction(run.node):
            await run.context.read_node(run.host.node_name)
        if why := instance.contradiction(run.node):
            _log_block(run, instance, why)
            await run.wait(INSTANCE_NOT_DELETED(why=why))
            continue
        run.report()
        if await _InstanceDeletion(run, instance).run():
            with Change(run.context) as change:
                change.log(Action.UNBIND, run.host, old=instance.id, note="the instance is gone")
                change.put(run.host, instance=None)


def _log_block(run: HostRun, instance: Instance, why: str) -> None:
    if run.host.step != LifecycleStep.DELETE_INSTANCE_BLOCKED:
        run.log(Action.CLOUD_BLOCKED, f"{instance}: {why}")


class _InstanceDeletion(EngineCloudReconciler[InstanceStatus | None]):
    def __init__(self, run: HostRun, instance: Instance) -> None:
        super().__init__(run.context, run.changed)
        self._run = run
        self._instance = instance

    def still_wanted(self) -> bool:
        host = self._run.host
        # A teardown may have deleted the instance first.
        bound = host.instance == self._instance and not host.keep_instance
        return bound and not self._instance.contradiction(self._run.node)

    def read_request(self) -> CloudRequest[InstanceStatus | None]:
        return instances.get_request(self._instance.scope.system, self._instance.scope, self._instance.id)

    def plan(self, observed: InstanceStatus | None) -> Plan:
        return instances.plan_deletion(self._instance.id, observed)

    async def send(self, request: CloudRequest[T]) -> T:
        if request.writes and (node := self._run.node):
            await require_drained(self._run, node)
            if not self.still_wanted():
                raise Failure("the instance is no longer to be deleted")
        return await self.send_for(self._run.host, request)

    def report_status(self, status: WorkStatus) -> None:
        if not self.still_wanted():
            return
        if status.blocked:
            _log_block(self._run, self._instance, status.blocked[0])
        self._run.report(
            *(INSTANCE_NOT_DELETED(why=why) for why in status.blocked),
            *(NOT_SYNCED(why=why) for why in status.waiting_for),
            NOT_SYNCED(why="'host delete --keep-instance' leaves it") if status.blocked else None,
        )
