"""The real HTTP server, store and engine in this process, with a cluster that never answers."""

import contextlib
import threading

import sqlalchemy as sa

from api import access, app
from api.exchange import ApiBackend
from api.server import Server
from conductor import conf
from conductor.engine.runner import Runner
from conductor.model.access import Role
from conductor.model.requests import Failure
from conductor.model.watch_events import ClusterLost
from conductor.service.join_config import JoinConfigService
from conductor.store.access.tokens import Tokens
from conductor.store.commands.command_service import CommandService
from conductor.store.commands.commit_notifier import CommitNotifier
from conductor.store.reads import Reads
from conductor.store.sql import tables
from conductor.store.sql.database import Database
from tests.testbed import empty_inventory
from tests.testbed.deployment_client import ApiClient


class UnreachableCluster:
    name = "unreachable"

    def watch(self, report, stopping):
        report(ClusterLost("the cluster cannot be reached"))

    def perform(self, request):
        raise Failure("the cluster cannot be reached")


class LocalService(contextlib.ExitStack):
    """The API and the engine in this process. `options` are those of the [api] group."""

    def __init__(self, directory, *, conductor=True, **options):
        super().__init__()
        self.directory = directory
        self.conf = conf.defaults()
        self.conf(["--config-dir", str(directory)], default_config_files=[], default_config_dirs=[])
        self.conf.set_override("state_dir", str(directory))
        for name, value in ({"bind": "127.0.0.1:0", "threads": 16} | options).items():
            self.conf.set_override(name, value, "api")
        self.database = Database.configured(self.conf)
        self.callback(self.database.close)
        empty_inventory.create(self.database)

        commit_notifier, cluster = CommitNotifier(), UnreachableCluster()
        self._runner = Runner(self.conf, self.database, cluster, commit_notifier)
        self.command_service = CommandService(
            self.database, self.conf, lambda _id: self._runner.wake(), commit_notifier
        )
        self.reads, self.tokens = Reads(self.database), Tokens(self.database)
        self.joining = JoinConfigService(self.command_service, self.database, cluster)
        backend = ApiBackend(self.conf, self.command_service, self.reads, self.joining.config)
        server = Server(self.conf, app.build(backend, access.token_authenticator(self.tokens), lambda: None))
        self.url, self.port = server.url, server.address[1]
        self._in_thread(server.serve, server.stop)
        self.callback(commit_notifier.end)
        self.admin = self.client(self.tokens.create("alice", Role.ADMIN))
        self.reader = self.client(self.tokens.create("rita", Role.READER))
        if conductor:
            self.start_conductor()

    def client(self, token):
        client = ApiClient(self.url, token)
        self.callback(client.close)
        return client

    def start_conductor(self):
        self._in_thread(lambda: self._runner.run(lambda _active: None), self._runner.stop)

    def commands(self):
        """Return every row of the journal."""
        with self.database.reading() as connection:
            return connection.execute(sa.select(tables.journal).order_by("position")).all()

    def _in_thread(self, run, stop):
        thread = threading.Thread(target=run)
        thread.start()
        self.callback(thread.join)
        self.callback(stop)
