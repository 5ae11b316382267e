"""The real engine and store on the model of the clouds, in one thread and on the model's clock."""

import contextlib
import functools
import itertools
import sqlite3
from random import Random
from types import SimpleNamespace

from conductor import conf
from conductor.engine.engine import Engine, Wake
from conductor.engine.runtime.outbox import Reply
from conductor.model.audit import RunAudit
from conductor.model.cloud.commands import CreateLoadBalancer, ListCloudResources
from conductor.model.cloud.ledger import RowState
from conductor.model.commands.receipts import CommandState
from conductor.model.history.events import Caller
from conductor.model.history.views import ListHistory
from conductor.model.hosts.commands import AdoptHosts
from conductor.model.kubernetes.nodes import CONTROL_PLANE_LABELS, Node
from conductor.model.requests import Failure, Request
from conductor.model.watch_events import ClusterLost, NodesListed
from conductor.store.commands.command_service import CommandOptions, CommandService
from conductor.store.reads import Reads
from conductor.store.sql import tables
from conductor.store.sql.lease import Lease
from tests.simulation.database import MemoryDatabase

API = CreateLoadBalancer(balancer="api", subnet="private", floating_network="public")
_seeds = itertools.count()
_spare_databases = []


class Killed(Exception):
    """Raise this from `Rig.perform`, and the conductor starts again with only its database."""


def control_plane_node(number):
    name = f"cp-{number}"
    labels = {CONTROL_PLANE_LABELS[0]: ""}
    return Node(name, f"uid-{name}", 1, labels, ready=True, addresses=(f"10.9.0.{number}",))


class Rig:
    """One conductor.

    Without a `kube` driver, Kubernetes lists `nodes` at each start and then never answers.
    """

    def __init__(self, site, *, kube=None, nodes=()):
        self.site, self.kube, self.nodes = site, kube, list(nodes)
        self.perform = site.perform  # A test replaces this to inject faults.
        self.unanswered = lambda request: False
        self.sent = []
        self.conf = conf.defaults()
        for group, name, value in (
            ("audit", "interval", 0),
            ("cloud", "cluster_name", "lab"),
            ("conductor", "poll_interval", 0),
            ("lifecycle", "max_unavailable", "100%"),
            ("openstack", "cloud", "model"),
        ):
            self.conf.set_override(name, value, group)
        self.database = _spare_databases.pop() if _spare_databases else MemoryDatabase()
        self.database.reset()
        self.database.clock = SimpleNamespace(time=site.clock, monotonic=lambda: site.clock() % 1e8)
        self.inventory = f"inventory-{next(_seeds)}"
        with self.database.writing() as connection:
            connection.execute(tables.header.update().values(id=self.inventory))
        self.reads = Reads(self.database)
        self._command_service = CommandService(self.database, self.conf, lambda _: self._inbox.append(Wake()))
        # The cache is cleared at the next commit.
        self._receipt = functools.cache(self._command_service.receipt)
        self._engine = None
        self.restart()

    def restart(self):
        if self._engine:
            self._engine.close()
        lease = Lease(self.database, "rig", 3_600)
        with self.database.writing() as connection:
            connection.execute(tables.lease.update().values(expires=0))
        assert lease.acquire()
        self._engine = Engine(self.conf, self.database, lease, Random(next(_seeds)))
        self._inbox, self._rest = [], 0
        self.relist()

    def close(self):
        self._engine.close()
        _spare_databases.append(self.database)

    @contextlib.contextmanager
    def lost_afterwards(self):
        """Put the database back as it is now, once the block has ended."""
        with contextlib.closing(sqlite3.connect(":memory:")) as copy:
            self.database.raw.backup(copy)
            yield
            self.database.load(copy)
        self.restart()

    def relist(self):
        if self.kube:
            self._inbox.append(NodesListed(self.kube.uid(), self.kube.nodes()))
        else:
            self._inbox.append(
                NodesListed("cluster", self.nodes) if self.nodes else ClusterLost("it is gone")
            )

    def turn(self):
        if not self._inbox:
            self.site.sleep(min(max(self._rest, 0.5), 5))
        messages, self._inbox = self._inbox, []
        turn = self._engine.turn(messages)
        self._rest = turn.rest
        if turn.topics is not None:
            self._receipt.cache_clear()
        try:
            for call in turn.calls:
                self.sent.append(call.request)
                if not self.unanswered(call.request):
                    self._inbox.append(Reply(call, self._answer(call.request)))
        except Killed:
            self.restart()

    def until(self, condition, seconds=900):
        deadline = self.site.clock() + seconds
        for _ in range(20_000):
            if value := condition():
                return value
            assert self.site.clock() < deadline, f"gave up, with {self.reads.cloud.load_balancers()}"
            self.turn()
        raise AssertionError(f"the conductor is spinning on {self.sent[-5:]}")

    def run_for(self, seconds):
        end = self.site.clock() + seconds
        self.until(lambda: self.site.clock() >= end, seconds + 10)

    def submit(self, command, dry_run=False):
        return self._command_service.submit(
            command, CommandOptions(caller=Caller("ada"), dry_run=dry_run), detached=False
        ).id

    def apply(self, command, dry_run=False):
        """Submit a command, and return its receipt as soon as it is applied. A refusal is raised."""
        command_id = self.submit(command, dry_run)
        self.until(lambda: self._receipt(command_id).state is not CommandState.PENDING)
        receipt = self._receipt(command_id)
        if receipt.error:
            raise receipt.error.exception()
        return receipt

    def progress(self, receipt):
        return self._receipt(receipt.id).progress

    def finish(self, receipt):
        self.until(lambda: self.progress(receipt).finished)
        return receipt

    def do(self, command):
        return self.finish(self.apply(command))

    def stall(self, receipt):
        """Run until a command is blocked, and return why."""
        self.until(lambda: self.progress(receipt).stalled or self.progress(receipt).finished)
        assert not self.progress(receipt).finished
        return "\n".join(self.progress(receipt).waiting_for)

    def adopt(self, **fields):
        return self.apply(AdoptHosts(all=True, **fields))

    def audit(self):
        self.apply(RunAudit())
        self.run_for(60)

    def balancer(self, name="api"):
        return self.reads.cloud.load_balancer(name)

    def is_ready(self):
        return self.balancer().state is RowState.READY

    def listing(self):
        return self.apply(ListCloudResources(), dry_run=True).outcome.cloud

    def history(self):
        return [event.describe() for event in reversed(self.reads.history(ListHistory()).items)]

    def cloud_writes(self):
        return [request for request in self.sent if request.writes and request.system != Request.system]

    def _answer(self, request):
        try:
            if request.system != Request.system:
                return self.perform(request)
            return self.kube.perform(request) if self.kube else Failure("Kubernetes is gone")
        except Failure as failure:
            return failure
