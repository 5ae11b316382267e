"""Choosing the next step of a power request from the latest reading.

A reboot is a power-off and a power-on, each read back. A BMC's own restart is not used, because no reading
shows whether it has happened, so one whose answer was lost could only be guessed at.
"""

from collections.abc import Iterable
from datetime import datetime
from uuid import UUID

from msgspec import Struct

from conductor.model.conditions import power as conditions
from conductor.model.conditions.condition import Condition
from conductor.model.hosts.host import Host, NodeState
from conductor.model.hosts.instances import InstanceId
from conductor.model.hosts.states import DRAINING_STATES, State
from conductor.model.kubernetes.nodes import Node
from conductor.model.power.drivers import CloudDriver, Target
from conductor.model.power.records import Comparison, HostPower, Match, Reading, SentSignal
from conductor.model.power.requests import PowerState, Signal
from conductor.model.records import replace
from conductor.model.requests import Failure, FailureKind
from conductor.model.text import quoted


class Timeouts(Struct, frozen=True):
    """How many seconds a machine gets to follow a clean shutdown, and any other signal."""

    shutdown: float
    change: float

    def of(self, signal: Signal) -> float:
        return self.shutdown if signal is Signal.SHUT_DOWN else self.change


class Send(Struct, frozen=True):
    signal: Signal
    is_repeat: bool = False


def plan(power: HostPower, wanted: PowerState, now: datetime, timeouts: Timeouts) -> Send | Condition | None:
    """Return the signal to send, or what to wait for, or None once the power is as wanted.

    The record must hold a reading that was just taken. A permanent `Failure` ends the request.
    """
    request, reading, sent = power.request, power.reading, power.sent
    assert request and reading
    if why := why_not_this_machine(reading.identity, request.require_match):
        raise Failure(why, kind=FailureKind.PERMANENT)
    if sent is None:
        off = Signal.FORCE_OFF if request.force else Signal.SHUT_DOWN
        return None if reading.state is wanted else Send(Signal.ON if wanted is PowerState.ON else off)

    waited, limit = (now - sent.at).total_seconds(), timeouts.of(sent.signal)
    if sent.signal is Signal.SHUT_DOWN and wanted is PowerState.OFF and (request.force or waited >= limit):
        return Send(Signal.FORCE_OFF)
    if sent.request_id != request.id:
        return conditions.EARLIER_SIGNAL(request.target, signal=sent.signal)
    # A clean shutdown is never repeated, since some machines take a second one for a forced off.
    if not (sent.accepted or sent.repeated or sent.signal is Signal.SHUT_DOWN) and waited >= limit / 2:
        return Send(sent.signal, is_repeat=True)
    if waited >= limit:
        overdue = conditions.SIGNAL_IGNORED if sent.accepted else conditions.SIGNAL_UNANSWERED
        why = overdue(request.target, signal=sent.signal, state=reading.state, seconds=f"{limit:g}")
        raise Failure(why, kind=FailureKind.PERMANENT)
    if sent.signal is Signal.SHUT_DOWN:
        return conditions.SHUTDOWN_SENT(request.target, seconds=f"{limit:g}")
    return conditions.SIGNAL_SENT(request.target, signal=sent.signal)


def with_reading(power: HostPower, reading: Reading, timeouts: Timeouts) -> HostPower:
    """Return the record with a new reading, and without the signal that no longer needs waiting for."""
    if power.reading and power.reading.at > reading.at:
        return power
    is_settled = power.sent is not None and _is_settled(power, power.sent, reading, timeouts)
    return replace(power, reading=reading, sent=None if is_settled else power.sent)


def _is_settled(power: HostPower, sent: SentSignal, reading: Reading, timeouts: Timeouts) -> bool:
    if reading.at < sent.at:
        return False
    is_abandoned = power.running is None or power.running.id != sent.request_id
    is_overdue = (reading.at - sent.at).total_seconds() >= timeouts.of(sent.signal)
    return reading.state is sent.signal.result or (is_abandoned and is_overdue)


def why_not_this_machine(identity: Comparison, require_match: bool) -> Condition | None:
    if identity.match is Match.MISMATCH:
        return conditions.ANOTHER_MACHINE(detail=identity.detail)
    if identity.match is Match.UNCONFIRMED and require_match:
        return conditions.MAYBE_ANOTHER_MACHINE(detail=identity.detail)
    return None


def why_it_must_stay_on(host: Host) -> Condition | None:
    """Return why a host may not be taken down, or None if it is locked or its kubelet is dead."""
    if host.state in (State.LOCKED, State.REINSTALLING):
        return None
    if host.state is State.ADDED and host.node is NodeState.MISSING:
        return None
    if host.state in DRAINING_STATES and host.node in (NodeState.NOT_READY, NodeState.MISSING):
        return None
    if host.queued:
        return conditions.LOCK_IS_QUEUED(host.name)
    why = conditions.STILL_DRAINING if host.state in DRAINING_STATES else conditions.IN_SERVICE
    return why(host.name, state=host.state)


# Firmware that was never given a UUID reports one of these, so they identify no machine.
_PLACEHOLDERS = frozenset(
    map(
        UUID,
        (
            "00000000-0000-0000-0000-000000000000",
            "ffffffff-ffff-ffff-ffff-ffffffffffff",
            "03000200-0400-0500-0006-000700080009",
            "00020003-0004-0005-0006-000700080009",
        ),
    )
)


def compare(target: Target, machine_id: str, reported: HostPower, other_nodes: Iterable[Node]) -> Comparison:
    """Compare a machine's id with what the host's Node has reported, and with what the other Nodes have."""
    if isinstance(target, CloudDriver) and (named := InstanceId.try_parse(reported.provider_id)):
        if named.id == machine_id:
            return Comparison(Match.CONFIRMED, f"its Node's providerID names {target}")
        why = f"it is bound to {target}, but its Node's providerID is {quoted(reported.provider_id)}"
        return Comparison(Match.MISMATCH, why)
    if (found := _uuid(machine_id)) is None:
        # An EC2 id is no UUID, so only a providerID can say whose the instance is.
        owners = (node.name for node in other_nodes if node.provider_id.endswith(f"/{machine_id}"))
        if isinstance(target, CloudDriver) and (other := min(owners, default=None)):
            return Comparison(Match.MISMATCH, f"the providerID of Node {other} names {target}")
        return Comparison(Match.UNCONFIRMED, f"{target} reports no system UUID")
    # SMBIOS stores the first three fields in little-endian order, and not all firmware swaps them back.
    forms = (str(found), str(UUID(bytes_le=found.bytes)))
    other = min((node.name for node in other_nodes if _reports(node, forms)), default=None)
    if (ours := _uuid(reported.system_uuid)) is None:
        if other:
            return Comparison(Match.MISMATCH, f"{target} has system UUID {found}, which Node {other} reports")
        return Comparison(Match.UNCONFIRMED, "no Node has reported a system UUID for it")
    if str(ours) not in forms:
        return Comparison(Match.MISMATCH, f"{target} has system UUID {found}, but its Node reported {ours}")
    if other:
        return Comparison(Match.UNCONFIRMED, f"Node {other} reports the same system UUID, {ours}")
    return Comparison(Match.CONFIRMED, f"{target} and its Node both have system UUID {ours}")


def _reports(node: Node, forms: tuple[str, ...]) -> bool:
    """Return whether a Node has one of these as its system UUID, or as the instance in its providerID."""
    return str(_uuid(node.system_uuid)) in forms or node.provider_id.lower().endswith(forms)


def _uuid(text: str) -> UUID | None:
    try:
        return None if (found := UUID(text)) in _PLACEHOLDERS else found
    except ValueError:
        return None
