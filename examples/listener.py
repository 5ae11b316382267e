"""Prints each change that kube-conductor announces.

python examples/listener.py rabbit://USER:PASSWORD@HOST:5672/VHOST conductor-notifications
"""

import argparse
import collections
import contextlib
import sys
import threading

import oslo_messaging
from oslo_config import cfg


class Printer:
    def __init__(self):
        self._seen = collections.deque(maxlen=1_000)

    def info(self, context, publisher_id, event_type, payload, metadata):
        if not payload["version"].startswith("1."):
            print(f"skipping a notification of version {payload['version']}", file=sys.stderr)
        elif metadata["message_id"] not in self._seen:  # After a failure, some come twice.
            self._seen.append(metadata["message_id"])
            subject = " ".join(filter(None, (payload["host"], payload["key"])))
            old, new = payload["old"], payload["new"]
            what = repr(payload["note"]) if old is None and new is None else f"{old!r} -> {new!r}"
            print(f"{event_type} {subject}: {what}", flush=True)


def main():
    parser = argparse.ArgumentParser(description="Print each change that kube-conductor announces.")
    parser.add_argument("transport_url")
    parser.add_argument("topic", help="as in the conductor's [notifications] topic")
    parser.add_argument("--pool", help="a name for a queue of your own, if other services listen too")
    args = parser.parse_args()

    # The broker refuses a listener whose kind of queue differs from the conductor's.
    quorum = "rabbit_quorum_queue=true&rabbit_transient_quorum_queue=true"
    url = f"{args.transport_url}{'&' if '?' in args.transport_url else '?'}{quorum}"
    transport = oslo_messaging.get_notification_transport(cfg.ConfigOpts(), url)
    target = oslo_messaging.Target(exchange="kube-conductor", topic=args.topic)
    listener = oslo_messaging.get_notification_listener(transport, [target], [Printer()], pool=args.pool)
    listener.start(override_pool_size=1)  # One thread keeps them in order.
    with contextlib.suppress(KeyboardInterrupt):
        threading.Event().wait()
    listener.stop()
    listener.wait()


if __name__ == "__main__":
    main()
