"""The step of a host's deletion that deletes its instance."""

from typing import TypeVar

from conductor.engine.cloud.convergence import Convergence
from conductor.engine.lifecycle.drain import require_drained
from conductor.engine.lifecycle.run import HostRun
from conductor.engine.runtime.change import Change
from conductor.model.cloud.plans import DONE, CloudPlan
from conductor.model.cloud.requests import CloudRequest, InstanceStatus, Write
from conductor.model.conditions.cloud import MAY_KEEP_INSTANCE
from conductor.model.conditions.condition import Condition
from conductor.model.history.actions import Action
from conductor.model.hosts.instances import Instance
from conductor.model.power import drivers
from conductor.model.records import replace
from conductor.model.requests import Failure, FailureKind

T = TypeVar("T")


async def delete_instance(run: HostRun) -> None:
    while (instance := run.host.instance) and not run.host.keep_instance:
        # A read ends the wait below, so a deletion that is blocked relies on the watch instead.
        if not instance.contradiction(run.node):
            await run.context.read_node(run.host.node_name)
        deletion = _InstanceDeletion(run, instance)
        if why := instance.contradiction(run.node):
            deletion.log_block(why)
            await run.wait(why)
            continue
        await deletion.finish()
        if deletion.is_wanted:
            with Change(run.context) as change:
                change.log(Action.UNBIND, run.host, old=instance.id, note="the instance is gone")
                change.update(replace(run.host, instance=None))


class _InstanceDeletion(Convergence):
    """It also finishes, with the instance left alone, once its deletion is no longer wanted."""

    run: HostRun

    def __init__(self, run: HostRun, instance: Instance) -> None:
        super().__init__(run)
        self._instance = instance
        self._driver = drivers.of_instance(instance)

    @property
    def is_wanted(self) -> bool:
        # A teardown may have deleted the instance first.
        is_bound = self.run.host.instance == self._instance and not self.run.host.keep_instance
        return is_bound and not self._instance.contradiction(self.run.node)

    def read_request(self) -> CloudRequest[InstanceStatus | None]:
        return self._driver.status_request()

    def plan(self, observed: InstanceStatus | None) -> CloudPlan:
        return self._driver.plan_deletion(observed) if self.is_wanted else DONE

    async def send(self, request: CloudRequest[T]) -> T:
        if request.writes and (node := self.run.node):
            await require_drained(self.run, node)
            if not self.is_wanted:
                raise Failure("the instance is no longer to be deleted", kind=FailureKind.STALE)
        return await super().send(request)

    def conditions(self) -> list[Condition]:
        found = super().conditions()
        if block := next((each for each in found if each.needs_person), None):
            self.log_block(block)
            found.append(MAY_KEEP_INSTANCE(self.run.host.name))
        return found

    def log_write(self, request: Write) -> None:
        self.run.log(Action.CLOUD, str(request))

    def log_block(self, why: Condition) -> None:
        if not self.is_blocked:
            self.run.log(Action.CLOUD_BLOCKED, f"{self._instance}: {why.with_advice()}")
