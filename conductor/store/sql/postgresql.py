"""Connects to PostgreSQL, directly or through PgBouncer, and sets the timeouts of our sessions."""

import os
import time
from collections.abc import Collection, Mapping
from typing import Any

import sqlalchemy as sa

from conductor.model import network
from conductor.model.errors import Invalid, Refused, Unavailable

# A session cannot read another's settings, so each also states its idle limit in its name.
_SESSION_NAME = "kube-conductor, idle limit {} ms"
_END_SILENT = sa.text(
    "SELECT pg_terminate_backend(pid) FROM pg_stat_activity "
    "WHERE datname = current_database() AND usename = current_user "
    "AND backend_xid IS NOT NULL AND wait_event_type = 'Client' "
    "AND now() - state_change > CAST(substring(application_name FROM :limit) || ' ms' AS interval)"
).bindparams(limit=_SESSION_NAME.format(r"(\d+)"))

_DESCRIBE_SESSION = "SELECT pg_backend_pid(), source = 'client' FROM pg_settings WHERE name = 'search_path'"
# Other programs use Alembic too, so its table alone does not show that a schema is ours.
_FIND_INVENTORY = """
    SELECT name FROM unnest(current_schemas(false)) WITH ORDINALITY AS path (name, position)
    WHERE ARRAY(SELECT tablename::text FROM pg_tables WHERE schemaname = name)
        @> ARRAY['alembic_version', 'header', 'journal', 'lease']
    ORDER BY position LIMIT 1
"""
# Narrows search_path to the schema that holds the inventory, or else to its first.
_USE_ONE_SCHEMA = f"""
    SELECT set_config(
        'search_path', coalesce(quote_ident(coalesce(({_FIND_INVENTORY}), current_schema())), ''), false
    )
"""
# SQL_ASCII stores the bytes that it is sent, and we send UTF-8.
_FULL_ENCODINGS = ("UTF8", "SQL_ASCII")
# Keys in the `info` of a SQLAlchemy connection.
_BEHIND_POOLER, _OWN_SEARCH_PATH = "behind_pooler", "own_search_path"
_LOCK_ATTEMPTS, _LOCK_ATTEMPT_MS = 100, 300
_GAVE_UP_WAITING = ("57014", "55P03")  # The SQLSTATEs of a statement timeout and a lock timeout.

Driver = Any  # psycopg's connection class; psycopg is an optional dependency.


def postgresql_engine(url: sa.URL, timeout: float, idle_timeout: float, **pool: Any) -> sa.Engine:
    """Return an engine for this URL. `pool` holds SQLAlchemy's arguments for the connection pool."""
    defaults = {
        "connect_timeout": round(timeout),
        "tcp_user_timeout": round(timeout * 1000),
        "keepalives_idle": round(timeout),
        "keepalives_interval": 1,
    }
    arguments = {name: value for name, value in defaults.items() if name not in url.query} | {
        "application_name": _SESSION_NAME.format(round(idle_timeout * 1000)),
        "client_encoding": "utf8",
    }
    if _needs_tls(url):
        arguments["sslmode"] = "verify-full"
    try:
        engine = sa.create_engine(url, connect_args=arguments, hide_parameters=True, **pool)
    except ImportError:
        raise Invalid("PostgreSQL needs its driver: pip install 'kube-conductor[postgresql]'") from None
    # A process that freezes inside a transaction would otherwise hold its row locks, the lease among them.
    limits = {"idle_in_transaction_session_timeout": idle_timeout, "lock_timeout": timeout}
    connector = _Connector({name: round(seconds * 1000) for name, seconds in limits.items()})
    sa.event.listen(engine, "do_connect", connector.connect)
    sa.event.listen(engine, "begin", connector.begin)
    return engine


def _needs_tls(url: sa.URL) -> bool:
    """Return whether TLS is required. In every mode but verify-full, libpq accepts a server of any name."""
    if mode := url.query.get("sslmode") or os.environ.get("PGSSLMODE"):
        return mode in ("require", "verify-ca")
    return "sslrootcert" in url.query or _is_remote(url)


def _is_remote(url: sa.URL) -> bool:
    """Return whether any of a URL's servers is reached neither over loopback nor by a Unix socket."""
    _, given = url.get_dialect()().create_connect_args(url)
    hosts = given.get("hostaddr") or given.get("host") or os.environ.get("PGHOST", "")
    return any(host[:1] not in "/@" and not network.is_loopback(host) for host in hosts.split(","))


class _Connector:
    """Opens connections and sets their limits.

    PgBouncer refuses settings among the start-up parameters, so they are set by statements. It may also run
    each transaction in another session, which other programs share. Behind it, we therefore set the limits
    for each transaction, and leave nothing in the session.
    """

    def __init__(self, limits_ms: Mapping[str, int]) -> None:
        self._set_for_session, self._set_for_transaction = (
            "; ".join(f"SET {scope} {name} = {value}" for name, value in limits_ms.items())
            for scope in ("SESSION", "LOCAL")
        )

    def connect(self, dialect: sa.Dialect, record: Any, arguments: Any, keywords: dict[str, Any]) -> Driver:
        connection: Driver = dialect.connect(*arguments, **keywords)
        try:
            backend_pid, record.info[_OWN_SEARCH_PATH] = _describe(connection)
            # A pooler gives the client a made-up process id.
            record.info[_BEHIND_POOLER] = backend_pid != connection.info.backend_pid
            if record.info[_BEHIND_POOLER]:
                connection.prepare_threshold = None
            else:
                connection.execute(self._set_for_session)
            if record.info[_OWN_SEARCH_PATH]:
                connection.execute(_USE_ONE_SCHEMA)
            connection.commit()
        except BaseException:
            connection.close()
            raise
        return connection

    def begin(self, connection: sa.Connection) -> None:
        if connection.info[_BEHIND_POOLER]:
            driver: Driver = connection.connection.driver_connection
            if not driver.autocommit:
                # In transaction mode, an API's LISTEN stays in whichever session ran it. Its notifications
                # would fill PgBouncer's log, and the memory of each client that gets that session.
                connection.exec_driver_sql(f"{self._set_for_transaction}; UNLISTEN *")


def _describe(connection: Driver) -> tuple[int, bool]:
    """Return the server's process id, and whether the URL or PGOPTIONS has set `search_path`."""
    from psycopg.errors import ProtocolViolation

    try:
        backend_pid, own_search_path = connection.execute(_DESCRIBE_SESSION).fetchone()
    except ProtocolViolation as error:
        if "statement pooling" not in str(error):
            raise
        raise Refused(
            "PgBouncer has pool_mode = statement for this database, which allows no transactions; "
            "set it to session or transaction"
        ) from None
    return backend_pid, own_search_path


def has_own_search_path(connection: sa.Connection) -> bool:
    return bool(connection.info.get(_OWN_SEARCH_PATH))


def use_inventory_schema(connection: sa.Connection) -> str | None:
    """Narrow the session's search_path to the schema that holds an inventory, and return its name, if any."""
    connection.exec_driver_sql(_USE_ONE_SCHEMA)
    name: str | None = connection.exec_driver_sql(_FIND_INVENTORY).scalar()
    return name


def lock_tables(connection: sa.Connection, names: Collection[str]) -> None:
    """Lock those of these tables that exist until the transaction ends, without failing another transaction.

    Locking several tables can deadlock with a running service. PostgreSQL resolves a deadlock after a second,
    and may pick the service as its victim. So each attempt gives up sooner than that, and starts again.
    """
    existing = [name for name in names if sa.inspect(connection).has_table(name)]
    # Every transaction of the conductor starts with the lease, and every command starts with the journal.
    existing.sort(key=lambda name: name not in ("lease", "journal"))
    statement = f"LOCK TABLE {', '.join(existing)} IN ACCESS EXCLUSIVE MODE"
    for _ in range(_LOCK_ATTEMPTS):
        try:
            with connection.begin_nested():
                connection.exec_driver_sql(f"SET LOCAL statement_timeout = {_LOCK_ATTEMPT_MS}")
                connection.exec_driver_sql(statement)
                connection.exec_driver_sql("SET LOCAL statement_timeout = DEFAULT")
            return
        except sa.exc.OperationalError as error:
            if getattr(error.orig, "sqlstate", None) not in _GAVE_UP_WAITING:
                raise
        time.sleep(_LOCK_ATTEMPT_MS / 1000)
    raise Unavailable(
        "nothing was migrated, because a long transaction, such as a backup, is using the tables"
    )


def check_fit_for_inventory(connection: sa.Connection) -> None:
    """Refuse a database that has no schema for a new inventory, or whose encoding cannot hold all text."""
    if connection.dialect.name != "postgresql":
        return
    query = sa.select(sa.func.current_schema(), sa.func.current_setting("server_encoding"))
    schema, encoding = connection.execute(query).one()
    if schema is None:
        raise Refused("search_path names no schema that exists and that this user may use; create it first")
    if encoding not in _FULL_ENCODINGS:
        raise Refused(
            f"the database has the encoding {encoding}, which cannot hold all the text that a Node may have; "
            "create it with ENCODING 'UTF8'"
        )


def allow_idle(connection: sa.Connection, seconds: float) -> None:
    """Let this transaction stay idle for `seconds` before PostgreSQL ends its session."""
    if connection.dialect.name == "postgresql":
        limit = round(seconds * 1000)
        timer = sa.func.set_config("idle_in_transaction_session_timeout", str(limit), True)
        name = sa.func.set_config("application_name", _SESSION_NAME.format(limit), True)
        connection.execute(sa.select(timer, name))


def end_silent_sessions(connection: sa.Connection) -> None:
    """Terminate our sessions that hold locks and have been idle for longer than their limit.

    PostgreSQL's own idle timeout runs neither within a statement nor after a batch, which psycopg sends as a
    pipeline.
    """
    if connection.dialect.name == "postgresql":
        connection.execute(_END_SILENT)
