"""Open watches, and the gates that keep their events from the client."""

import json
import queue
import threading

from tests.testbed.waiting import wait_for

# Besides events, a watch's outbox takes these: end the stream properly, or break the connection.
END, CUT = object(), object()


class Watch:
    def __init__(self, request):
        self.request = request
        self.outbox = queue.SimpleQueue()


class Gate:
    """Keeps back all that the server sends on some watches, even their end, so that they stay open."""

    def __init__(self, watches, covers):
        self.covers = covers
        self.kept = []
        self._watches = watches

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.release()

    @property
    def events(self):
        return [json.loads(item) for _, item in list(self.kept) if isinstance(item, bytes)]

    def wait(self, condition=lambda event: event["type"] != "BOOKMARK", timeout=30):
        """Block until an event that meets the condition has been kept back, and return it."""
        return wait_for(
            lambda: next(filter(condition, self.events), None), timeout, "no such watch event came"
        )

    def release(self):
        """Deliver the events late, in order, and let the watches flow again."""
        self._watches.open_gate(self, keep_events=True)

    def drop(self):
        """Lose the events without the client knowing, and let the watches flow again."""
        self._watches.open_gate(self, keep_events=False)


class Watches:
    """All the watches that pass through one proxy."""

    def __init__(self):
        self._open = []
        self._gates = []
        self._lock = threading.RLock()

    def add(self, watch):
        with self._lock:
            self._open.append(watch)

    def remove(self, watch):
        with self._lock:
            self._open.remove(watch)

    def matching(self, matches):
        with self._lock:
            return [watch for watch in self._open if matches(watch.request)]

    def deliver(self, watch, item):
        with self._lock:
            if gate := next((gate for gate in self._gates if gate.covers(watch)), None):
                gate.kept.append((watch, item))
            else:
                watch.outbox.put(item)

    def close_gate(self, covers):
        with self._lock:
            self._gates.append(Gate(self, covers))
            return self._gates[-1]

    def open_gate(self, gate, keep_events):
        with self._lock:
            if gate not in self._gates:
                return
            self._gates.remove(gate)
            for watch, item in gate.kept:
                if keep_events or item in (END, CUT):
                    self.deliver(watch, item)
