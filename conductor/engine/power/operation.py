"""Carrying out one power request: read, decide, store the decision, and only then send a signal."""

from http import HTTPStatus

from conductor.engine.power import readings
from conductor.engine.runtime.change import Change
from conductor.engine.runtime.operations import Run
from conductor.model.conditions import power as conditions
from conductor.model.conditions.condition import Condition
from conductor.model.history.actions import Action
from conductor.model.hosts.host import Host
from conductor.model.hosts.states import DRAINING_STATES
from conductor.model.operations import Operation, Step
from conductor.model.power import planner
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
