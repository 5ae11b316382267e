"""A real PostgreSQL server on loopback."""

import itertools
import os
import pwd
import signal

import psycopg

from tests.testbed.ports import free_port
from tests.testbed.programs import program
from tests.testbed.service import Service


class PostgreSQL(Service):
    def __init__(self):
        self.port = free_port()
        self._numbers = itertools.count(1)

    def new_database(self):
        """Create an empty database and return its name."""
        name = f"test_{next(self._numbers)}"
        self.execute(f"CREATE DATABASE {name}")
        return name

    def drop_database(self, name):
        self.execute(f"DROP DATABASE {name} WITH (FORCE)")

    def url(self, database):
        return f"postgresql+psycopg://postgres@127.0.0.1:{self.port}/{database}"

    def execute(self, statement, database="postgres"):
        """Run one statement, and return its rows if it has any."""
        with psycopg.connect(
            host="127.0.0.1", port=self.port, user="postgres", dbname=database, autocommit=True
        ) as connection:
            cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else None

    def stop(self):
        self.server.stop()

    def start(self):
        """Start the server on the same port and data as before, unless it is running."""
        if not self.server.running:
            self.server.start()
        self.server.resume()
        self.server.wait_until(self._is_ready)

    def _set_up(self):
        # PostgreSQL refuses to run as root.
        user = pwd.getpwnam("nobody") if os.geteuid() == 0 else None
        if user:
            os.chown(self.directory, user.pw_uid, user.pw_gid)

        options = ["--username=postgres", "--auth=trust", "--encoding=UTF8", "--no-locale", "--no-sync"]
        initdb = self._process("initdb", [program("initdb"), "--pgdata=data", *options], user=user)
        if initdb.start().wait(120) != 0:
            raise RuntimeError(f"initdb failed. The end of its log:\n{initdb.tail()}")

        command = [
            program("postgres"),
            *("-D", "data"),
            f"--port={self.port}",
            "--listen_addresses=127.0.0.1",
            "--unix_socket_directories=",
            # Files in the data directory, so that a killed server leaves nothing in /dev/shm.
            "--dynamic_shared_memory_type=mmap",
        ]
        # SIGTERM would wait for every client to leave.
        self.server = self._process("postgres", command, user=user, stop_signal=signal.SIGINT)
        # Its backends are in process groups of their own, and must be gone before their files are.
        self._cleanup.callback(self.stop)
        self.start()

    def _is_ready(self):
        try:
            return self.execute("SELECT 1")
        except psycopg.OperationalError:
            return False
