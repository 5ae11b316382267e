"""Starting and stopping the HTTP server and its health check."""

from collections.abc import Callable

from oslo_config import cfg

from api import access, app
from api.exchange import ApiBackend
from api.health import Health
from api.server import Server
from conductor.daemon.program import GRACE, Daemon
from conductor.model.errors import Invalid
from conductor.store.access.sessions import Sessions
from conductor.store.access.tokens import Tokens
from conductor.store.commands.commit_notifier import CommitNotifier
from conductor.store.sql.database import Database


class HttpService:
    """The HTTP server and the health check, each running on a thread of `program`."""

    def __init__(
        self,
        program: Daemon,
        database: Database,
        backend: ApiBackend,
        other_problem: Callable[[], str | None] = lambda: None,
    ) -> None:
        self._program = program
        health = Health(backend.conf, database)
        self.health_problem: Callable[[], str | None] = lambda: health.problem() or other_problem()
        authenticate = _authenticator(backend.conf, Tokens(database))
        # The pages sign in with our own tokens, so they are off under Keystone, which they would bypass.
        sessions = Sessions(database) if backend.conf.api.auth_strategy == "token" else None
        self._server = Server(backend.conf, app.build(backend, authenticate, self.health_problem, sessions))
        self.url = self._server.url
        program.spawn("health", health.watch)
        program.spawn("http", self._server.serve)

    def stop(self, commit_notifier: CommitNotifier) -> None:
        """Stop the server.

        Requests get a grace period, and any that still wait then get their current state.
        """
        stopping = self._program.spawn("stop-http", self._server.stop)
        stopping.join(GRACE)
        commit_notifier.end()
        stopping.join(GRACE)


def _authenticator(conf: cfg.ConfigOpts, tokens: Tokens) -> access.Authenticator:
    if conf.api.auth_strategy == "token":
        return access.token_authenticator(tokens)
    try:
        from api.keystone import keystone_authenticator
    except ModuleNotFoundError as error:
        raise Invalid(
            f"[api] auth_strategy = keystone needs {error.name}; install kube-conductor with its extra "
            "'keystone', as in: pip install '.[keystone]'"
        ) from None
    return keystone_authenticator(conf)
