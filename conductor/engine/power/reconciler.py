"""Keeping each host's power record current, and running the operation of each request."""

import functools

from conductor.engine.power import readings
from conductor.engine.power.operation import PowerRun
from conductor.engine.runtime.context import Context
from conductor.engine.runtime.jobs import Jobs
from conductor.engine.runtime.operations import Operations
from conductor.model.conditions import power as conditions
from conductor.model.conditions.condition import Condition
from conductor.model.hosts.host import Host
from conductor.model.hosts.states import BEING_REMOVED
from conductor.model.power import drivers, planner
from conductor.model.power.drivers import Target
from conductor.model.power.records import HostPower, PowerPhase, PowerRequest
from conductor.model.records import replace
from conductor.model.requests import Failure


class PowerReconciler:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._objects = context.inventory.objects
        self._changes: Operations[int] = Operations(context, context.enqueue)
        self._checks: Jobs[int] = Jobs(context, context.enqueue)
        context.inventory.host_changed.subscribe(self.reconcile)
        self._objects.subscribe(HostPower, lambda name: context.enqueue(int(name)))

    def reconcile(self, host_id: int) -> None:
        context = self._context
        host = context.inventory.hosts.get(host_id)
        target = drivers.target_of(host) if host else None
        if target is None and str(host_id) not in self._objects.of(HostPower):
            return
        if host:
            self._objects.put(power := readings.power_of(context, host))
            if power.running and (why := self._why_cancelled(host, power, power.running, target)):
                PowerRun(context, host_id).store(power.running.operation.failed(why))
        if host is None or target is None:
            self._changes.cancel(host_id)
            self._checks.cancel(host_id)
            self._objects.delete(HostPower, str(host_id))
            return

        power = readings.power_of(context, host)
        if power.running and not context.inventory.meta.pause:
            title = f"the request to {power.running.action.verb} {host.name}"
            self._changes.resume(host_id, title, PowerRun(context, host_id), power.running.id)
        else:
            self._changes.cancel(host_id)
        if power.check_wanted_at:
            check = functools.partial(self._check, host, target)
            self._checks.run(host_id, f"reading the power of {host.name}", check, target)

    def _why_cancelled(
        self, host: Host, power: HostPower, request: PowerRequest, target: Target | None
    ) -> Condition | None:
        if request.incarnation != self._context.inventory.meta.incarnation:
            return conditions.RESTORED()
        if target != request.target:
            return conditions.TARGET_CHANGED(request.target)
        if host.conflict or host.state in BEING_REMOVED:
            return conditions.HOST_CHANGED(state="in conflict" if host.conflict else host.state)
        # Once a machine has been told to shut down, the request sees it through, so that a reboot ends with
        # the power on.
        if request.phase is PowerPhase.POWERING_OFF and not power.going_down:
            return planner.why_it_must_stay_on(host)
        return None

    async def _check(self, host: Host, target: Target) -> None:
        context, started = self._context, self._context.now()
        try:
            reading = await readings.read(context, host, target)
        except Failure as failure:
            power = replace(self._objects.of(HostPower)[str(host.id)], check_error=str(failure))
        else:
            power = replace(self._objects.of(HostPower)[str(host.id)], check_error="")
            power = planner.with_reading(power, reading, readings.timeouts(context))
        # A command that came during the read gets a read of its own.
        is_answered = power.check_error or not power.check_wanted_at or power.check_wanted_at <= started
        self._objects.put(replace(power, check_wanted_at=None) if is_answered else power)
