"""Keeping each host's power record current, and running the operation of each request.

A request is carried out in this order: read, decide, store the decision, and only then send a signal.
"""

import functools
from http import HTTPStatus

from conductor.engine.power import readings
from conductor.engine.runtime.change import Change
from conductor.engine.runtime.context import Context
from conductor.engine.runtime.jobs import Jobs
from conductor.engine.runtime.operations import Operations, Run
from conductor.model.conditions import power as conditions
from conductor.model.conditions.condition import Condition
from conductor.model.history.actions import Action
from conductor.model.hosts.host import Host
from conductor.model.hosts.states import BEING_REMOVED, DRAINING_STATES
from conductor.model.operations import Operation, Step
from conductor.model.power import drivers, planner
from conductor.model.power.drivers import Target
from conductor.model.power.records import HostPower, PowerPhase, PowerRequest, SentSignal
from conductor.model.power.requests import PowerState, Signal
from conductor.model.records import replace
from conductor.model.requests import Failure, FailureKind

# The seconds between two readings. Pods may be waiting to move until a forced off has been seen.
_POLL, _POLL_AFTER_FORCE = 1.0, 0.5


class PowerRun(Run):
    """Each step is named for a state of the power, and ends once that has been read back."""

    def load(self) -> Operation | None:
        request = self._power.request
        return request.operation if request else None

    def store(self, operation: Operation) -> None:
        before = self._request
        self._put_request(request := replace(before, operation=operation))
        if request.phase is before.phase:
            return
        with Change(self.context) as change:
            if request.phase is PowerPhase.FAILED:
                note = f"cannot {request.action.verb} it: {request.message}"
                change.log(Action.POWER_FAILED, self.host, note=note)
            else:
                reached = Action.POWERED_OFF if before.phase is PowerPhase.POWERING_OFF else Action.POWERED_ON
                change.log(reached, self.host, note=f"read from {request.target}")

    async def perform(self, step: Step) -> None:
        timeouts, refusals = readings.timeouts(self.context), dict[Signal, Failure]()
        while True:
            reading = await readings.read(self.context, self.host, self._request.target)
            self._put(power := planner.with_reading(self._power, reading, timeouts))
            if (plan := planner.plan(power, PowerState(step.name), reading.at, timeouts)) is None:
                return
            if isinstance(plan, Condition):
                interval = (
                    _POLL_AFTER_FORCE if power.sent and power.sent.signal is Signal.FORCE_OFF else _POLL
                )
                await self.poll(plan, at_least=interval, at_most=interval)
            elif (refusal := refusals.get(plan.signal)) is None:
                try:
                    await self._send(plan.signal, plan.is_repeat, reading.machine_id)
                except Failure as failure:
                    if not failure.denied:
                        raise
                    # Many BMCs refuse a signal because the machine has just reached that state by itself.
                    refusals[plan.signal] = failure
            elif plan.signal is Signal.SHUT_DOWN and refusal.status == HTTPStatus.BAD_REQUEST:
                self._put_request(replace(self._request, force=True))
                self.report(conditions.SHUTDOWN_REFUSED("", refusal.condition))
            else:
                raise refusal

    async def _send(self, signal: Signal, is_repeat: bool, machine_id: str) -> None:
        context, earlier = self.context, self._power.sent
        if signal is not Signal.ON:
            if self.host.state in DRAINING_STATES and context.cache_unsynced:
                raise Failure(conditions.KUBELET_UNSEEN(why=context.cache_unsynced), kind=FailureKind.BUSY)
            if why := planner.why_it_must_stay_on(self.host):
                raise Failure(conditions.POWER_NOT_CUT("", why), kind=FailureKind.PERMANENT)
        # `once` does not fit: a signal that is on its way outlives its request, and binds the next one.
        sent = SentSignal(signal, self._request.id, context.now(), repeated=is_repeat)
        self._put(replace(self._power, sent=sent))
        try:
            await readings.send(context, self._request.target.signal_request(signal, machine_id))
        except Failure as failure:
            # If the signal may have arrived, only a reading can tell what became of it.
            if failure.kind is not FailureKind.UNKNOWN:
                self._put(replace(self._power, sent=earlier))
                raise
        else:
            if self._power.sent == sent:
                self._put(replace(self._power, sent=replace(sent, accepted=True)))
        if signal is Signal.FORCE_OFF and not is_repeat:
            with Change(context) as change:
                note = "with no clean shutdown" if self._request.force else "a clean shutdown took too long"
                change.log(Action.POWER_CUT, self.host, note=note)

    @property
    def host(self) -> Host:
        assert self._host_id
        return self.context.inventory.hosts[self._host_id]

    @property
    def _power(self) -> HostPower:
        return readings.power_of(self.context, self.host)

    @property
    def _request(self) -> PowerRequest:
        request = self._power.request
        assert request
        return request

    def _put(self, power: HostPower) -> None:
        self.context.inventory.objects.put(power)

    def _put_request(self, request: PowerRequest) -> None:
        self._put(replace(self._power, request=request))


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
