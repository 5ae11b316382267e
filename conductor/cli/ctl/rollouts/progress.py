"""Showing a rollout's progress as plain lines, for a log file or a pipe."""

import time
from collections.abc import Iterator, Sequence
from typing import Protocol

from conductor.cli import terminal
from conductor.cli.ctl.rollouts import wording
from conductor.model.conditions.rollouts import CHECK_FAILED
from conductor.model.rollouts.hosts import IN_FLIGHT, HostStep
from conductor.model.rollouts.views import RolloutHostView, RolloutView

# Most waits are over in a moment, and would bury the rest. One is printed once it has lasted this long.
_NOTABLE_WAIT = 5


class Display(Protocol):
    def show(self, rollout: RolloutView, landed: Sequence[RolloutHostView]) -> None:
        """Show the rollout as it is now. `landed` has the hosts that have just left its `hosts`."""

    def note(self, line: str) -> None: ...

    def close(self) -> None: ...


class PlainLines:
    """Prints a line for each step that a host is seen at, and for each long wait."""

    def __init__(self) -> None:
        self._host_lines: set[str] = set()
        self._tally = ""
        self._waiting_since: dict[str, float] = {}
        self._printed_waits: set[str] = set()

    def show(self, rollout: RolloutView, landed: Sequence[RolloutHostView]) -> None:
        hosts = {wording.host_line(host): host for host in (*landed, *rollout.hosts)}
        for line, host in hosts.items():
            if line not in self._host_lines:
                has_failed_check = host.step is HostStep.CHECKING and host.message
                terminal.remark(line, *(wording.output_lines(host) if has_failed_check else ()))
        self._host_lines = set(hosts)
        if self._tally != (tally := wording.tally(rollout)):
            terminal.remark(", ".join(filter(None, (tally, wording.time_left(rollout)))))
            self._tally = tally
        self._show_long_waits(rollout)

    def note(self, line: str) -> None:
        terminal.remark(line)

    def close(self) -> None:
        pass

    def _show_long_waits(self, rollout: RolloutView) -> None:
        now = time.monotonic()
        self._waiting_since = {line: self._waiting_since.get(line, now) for line in _waits(rollout)}
        notable = [line for line, since in self._waiting_since.items() if now - since >= _NOTABLE_WAIT]
        terminal.remark(*(line for line in notable if line not in self._printed_waits))
        self._printed_waits = set(notable)


def _waits(rollout: RolloutView) -> Iterator[str]:
    yield from (f"waiting: {why}" for why in rollout.waiting_for)
    for host in rollout.hosts:
        if host.step in IN_FLIGHT and not (host.claimed_by and host.step is HostStep.ACTING):
            # A failed check is in the host's own line.
            yield from (
                f"{host.host}: waiting: {why}" for why in host.conditions if not CHECK_FAILED.find([why])
            )
