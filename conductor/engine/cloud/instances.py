"""The step of a host's deletion that deletes its instance."""

from typing import TypeVar

from conductor.engine.cloud.engine_reconciler import EngineCloudReconciler
from conductor.engine.lifecycle.drain import require_drained
from conductor.engine.lifecycle.operation import Operation
from conductor.engine.runtime.change import Change
from conductor.model.cloud import instances
from conductor.model.cloud.bindings import Instance
from conductor.model.cloud.failures import WorkStatus
from conductor.model.cloud.plans import Plan
from conductor.model.cloud.requests import CloudRequest, InstanceStatus
from conductor.model.history.actions import Action
from conductor.model.lifecycle.steps import Step
from conductor.model.requests import Failure

T = TypeVar("T")


async def delete_instance(operation: Operation) -> None:
    while (instance := operation.host.instance) and not operation.host.keep_instance:
        # A read ends the wait below, so a deletion that is blocked relies on the watch instead.
        if not instance.contradiction(operation.node):
            await operation.context.read_node(operation.host.node_name)
        if why := instance.contradiction(operation.node):
            _log_block(operation, instance, why)
            await operation.wait(Step.DELETE_INSTANCE_BLOCKED, why)
            continue
        operation.report(Step.DELETE_INSTANCE)
        if await _InstanceDeletion(operation, instance).run():
            with Change(operation.context) as change:
                change.log(Action.UNBIND, operation.host, old=instance.id, note="the instance is gone")
                change.put(operation.host, instance=None)


def _log_block(operation: Operation, instance: Instance, why: str) -> None:
    if operation.host.step != Step.DELETE_INSTANCE_BLOCKED:
        operation.log(Action.CLOUD_BLOCKED, f"{instance}: {why}")


class _InstanceDeletion(EngineCloudReconciler[InstanceStatus | None]):
    def __init__(self, operation: Operation, instance: Instance) -> None:
        super().__init__(operation.context, operation.reconciled)
        self._operation = operation
        self._instance = instance

    def still_wanted(self) -> bool:
        host = self._operation.host
        # A repeated 'host delete' clears the step.
        repeated = host.step not in (Step.DELETE_INSTANCE, Step.DELETE_INSTANCE_BLOCKED)
        # A teardown may have deleted the instance first.
        bound = host.instance == self._instance and not host.keep_instance
        return bound and not repeated and not self._instance.contradiction(self._operation.node)

    def read_request(self) -> CloudRequest[InstanceStatus | None]:
        return instances.get_request(self._instance.scope.system, self._instance.scope, self._instance.id)

    def plan(self, observed: InstanceStatus | None) -> Plan:
        return instances.plan_deletion(self._instance.id, observed)

    async def send(self, request: CloudRequest[T]) -> T:
        if request.writes and (node := self._operation.node):
            await require_drained(self._operation, node)
            if not self.still_wanted():
                raise Failure("the instance is no longer to be deleted")
        return await self.send_for(self._operation.host, request)

    def report_status(self, status: WorkStatus) -> None:
        if not self.still_wanted():
            return
        if status.blocked:
            _log_block(self._operation, self._instance, status.blocked[0])
            advice = "'host delete --keep-instance' leaves it"
            self._operation.report(Step.DELETE_INSTANCE_BLOCKED, *status.blocked, *status.waiting_for, advice)
        else:
            self._operation.report(Step.DELETE_INSTANCE, *status.waiting_for)
