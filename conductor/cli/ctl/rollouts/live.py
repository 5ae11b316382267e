"""A rollout's live progress on a terminal. This is a separate module because rich is slow to import."""

from collections.abc import Sequence
from datetime import UTC, datetime

from rich.console import Console, Group
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from conductor.cli.ctl.rollouts import progress
from conductor.model.rollouts.hosts import IN_FLIGHT, HostStep
from conductor.model.rollouts.views import RolloutHostView, RolloutView
from conductor.model.text import duration, printable

_BAR_WIDTH = 20
_STYLES = {HostStep.FAILED: "red", HostStep.PASSED_OVER: "yellow"}


class LiveDisplay:
    """Redraws a bar and a row for each host in flight. The hosts that are done scroll away above it."""

    def __init__(self) -> None:
        self._live = Live(console=Console(stderr=True), transient=True, redirect_stdout=False)
        self._live.start()

    def show(self, rollout: RolloutView, landed: Sequence[RolloutHostView]) -> None:
        heading = Table.grid(padding=(0, 2))
        bar = ProgressBar(rollout.total, rollout.count(HostStep.DONE), width=_BAR_WIDTH)
        heading.add_row(bar, _text(progress.progress(rollout)))
        hosts = Table.grid(padding=(0, 2))
        for host in rollout.hosts:
            cells = (f"  {host.host}", progress.step(host), _time_in_flight(host), progress.detail(host))
            hosts.add_row(*map(_text, cells), style=_STYLES.get(host.step))
        waits = (_text(f"  waiting: {why}") for why in rollout.waiting_for)
        self._live.update(Group(heading, hosts, *waits))
        for host in landed:
            self.note(progress.host_line(host))

    def note(self, line: str) -> None:
        self._live.console.print(_text(line))

    def close(self) -> None:
        self._live.stop()


def _time_in_flight(host: RolloutHostView) -> str:
    if host.step not in IN_FLIGHT or host.started_at is None:
        return ""
    return duration(max(0, (datetime.now(UTC) - host.started_at).total_seconds()))


def _text(text: str) -> Text:
    """Return text in which neither rich nor the terminal finds anything to interpret."""
    return Text(printable(text))
