"""A standalone behind a proxy, which a module's tests share and which is emptied between them."""

import pytest

from tests.testbed import wait_for
from tests.testbed.deployment_client import ApiError
from tests.testbed.kube_proxy.rules import Hold, Rule

STAMP = "kube-conductor.dev/revision"
NODE_LIST = "/nodes$"

# With these options no audit runs unless a test asks for one, and a slow machine causes no timeout.
SLOW_MACHINE_OPTIONS = {"audit.interval": 0, "api.command_timeout": 30, "api.sync_wait": 30}


class SharedStandalone:
    def __init__(self, deployment, proxy, cluster):
        self.deployment, self.proxy, self.cluster = deployment, proxy, cluster
        self.http, self.ctl = deployment.http, deployment.ctl
        self._last_old_event = 0

    def register(self, *names, **details):
        """Create Nodes that belong to no host, and wait until the conductor has seen them."""
        expected = self.http.get("status")["unadopted_nodes"] + len(names)
        self.cluster.add_nodes(names, **details)
        wait_for(lambda: self.http.get("status")["unadopted_nodes"] == expected)

    def add_hosts(self, *names, **details):
        self.register(*names, **details)
        self.http.adopt(*names)

    def names(self):
        return sorted(host["name"] for host in self.http.list("hosts"))

    def await_host(self, name, **fields):
        """Wait until a host has these field values, and return it."""

        def arrived():
            host = self.http.host(name)
            return fields.items() <= host.items() and host

        return wait_for(arrived, message=lambda: f"wanted {fields}, and found {self.http.host(name)}")

    def await_labels(self, name, labels):
        wait_for(lambda: self.cluster.labels(name) == labels, message=lambda: self.cluster.labels(name))

    def audit(self):
        """Run an audit and return its report. This also brings the conductor's cache up to date."""
        self.http.post("audits")
        return self.http.get("audits", limit=1)["items"][0]

    def history(self, **query):
        """Return this test's history events, oldest first."""
        events = self.http.list("history", **query)
        return [event for event in reversed(events) if event["id"] > self._last_old_event]

    def empty(self):
        for rule in self.proxy.rules(Rule):
            rule.drop() if isinstance(rule, Hold) else rule.stop()
        self.http.post("resume")
        self.cluster.reset()
        self.audit()
        if names := self.names():
            assert self.http.post("fleet/forget", {"hosts": names})["reached"] == "synced"
        self._last_old_event = self.http.get("history", limit=1)["items"][0]["id"]
        self.proxy.requests.clear()


def refusal(attempt, *arguments, **options):
    """Make a call that the API must refuse, and return the status and the error's text."""
    with pytest.raises(ApiError) as caught:
        attempt(*arguments, **options)
    return caught.value.status, caught.value.problem["detail"]
