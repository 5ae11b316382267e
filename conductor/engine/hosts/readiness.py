"""Recording in a host's history when its Node becomes NotReady, and when it becomes Ready again."""

from dataclasses import dataclass, field

from conductor.engine.runtime.change import Change
from conductor.engine.runtime.context import Context
from conductor.model.history.actions import Action
from conductor.model.hosts.host import Host, NodeState
from conductor.model.text import counted, timestamp

# A Node is flapping if it changes again after this many recorded changes in one hour.
_CHANGES_PER_HOUR, _HOUR = 6, 3_600
_STEADY_AFTER = 600  # A Node has stopped flapping once it has not changed for this many seconds.
_SEEN_LATE = 60  # A change that is seen this many seconds late is recorded with the Node's own time.
_ACTIONS = {NodeState.READY: Action.BECAME_READY, NodeState.NOT_READY: Action.BECAME_NOT_READY}


@dataclass
class _Changes:
    """The recent changes of one Node's readiness. Times are by the loop's clock."""

    recorded_at: list[float] = field(default_factory=list)
    last_at: float = 0.0
    left_out: int = 0  # The number of changes since the Node began to flap.


class ReadinessHistory:
    """The reconciler that records changes of readiness. A flapping Node's changes are only counted."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._seen = {host.id: host.node for host in context.inventory.hosts.values()}
        self._changes: dict[int, _Changes] = {}
        context.inventory.host_changed.subscribe(self.reconcile)

    def reconcile(self, host_id: int) -> None:
        host = self._context.inventory.hosts.get(host_id)
        if host is None:
            self._seen.pop(host_id, None)
            self._changes.pop(host_id, None)
            return
        before, self._seen[host_id] = self._seen.get(host_id), host.node
        if before is not host.node and before in _ACTIONS and host.node in _ACTIONS:
            self._record(host, self._changes.setdefault(host_id, _Changes()))
        if (changes := self._changes.get(host_id)) and changes.left_out:
            self._check_if_steady(host, changes)

    def _record(self, host: Host, changes: _Changes) -> None:
        now = changes.last_at = self._context.loop.time()
        changes.recorded_at = [at for at in changes.recorded_at if now - at < _HOUR]
        if changes.left_out:
            changes.left_out += 1
        elif len(changes.recorded_at) < _CHANGES_PER_HOUR:
            changes.recorded_at.append(now)
            self._log(_ACTIONS[host.node], host, self._note_if_late(host))
        else:
            changes.left_out = 1
            note = f"changes of readiness are left out until it is steady for {_STEADY_AFTER // 60} minutes"
            self._log(Action.NODE_FLAPPING, host, note)

    def _check_if_steady(self, host: Host, changes: _Changes) -> None:
        if (wait := changes.last_at + _STEADY_AFTER - self._context.loop.time()) > 0:
            self._context.enqueue_after(host.id, wait)
            return
        note = f"it is {host.node}, after {counted(changes.left_out, 'change')} of readiness"
        self._log(Action.NODE_STEADY, host, note)
        changes.left_out = 0

    def _note_if_late(self, host: Host) -> str:
        node = self._context.node_of(host)
        since = node.not_ready_since if node else None
        if since and (self._context.now() - since).total_seconds() > _SEEN_LATE:
            return f"since {timestamp(since)}"
        return ""

    def _log(self, action: Action, host: Host, note: str) -> None:
        with Change(self._context) as change:
            change.log(action, host, note=note)
