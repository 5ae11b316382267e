"""The base class of conductor-manage's commands, with the configuration, the database and the lease."""

import argparse
import contextlib
import functools
import logging
import os
import pwd
from typing import TYPE_CHECKING, Any

import sqlalchemy as sa
from oslo_config import cfg

from conductor import clock, conf
from conductor.cli.command import Subcommand
from conductor.model.errors import Refused, Unavailable
from conductor.model.history.actions import Action
from conductor.model.history.events import Event
from conductor.model.requests import Failure
from conductor.store.history import events
from conductor.store.hosts import inventory
from conductor.store.sql import lease, schema
from conductor.store.sql.database import Database
from conductor.store.sql.lease import Lease, LeaseLost

if TYPE_CHECKING:
    from conductor.kube.cluster import Cluster


class Offline(Subcommand):
    @functools.cached_property
    def conf(self) -> cfg.ConfigOpts:
        options = self.app.options
        settings = conf.read(self.app.NAME, [f"--config-file={path}" for path in options.config_file])
        for group, name in ((None, "state_dir"), ("kubernetes", "kubeconfig"), ("kubernetes", "context")):
            if (value := getattr(options, name)) is not None:
                settings.set_override(name, value, group)
        settings.set_override("lease_ttl", lease.OFFLINE_TTL, "conductor")
        if not options.debug:
            # Commands report errors themselves, so the libraries' logs would only repeat them.
            logging.disable()
        return settings

    @functools.cached_property
    def database(self) -> Database:
        return Database.configured(self.conf, offline=True)

    @functools.cached_property
    def cluster(self) -> "Cluster":
        from conductor.engine.runner import connect_cluster  # The Kubernetes library is slow to import.

        return connect_cluster(self.conf)

    @property
    def actor(self) -> str:
        try:
            return f"{self.app.NAME}:{pwd.getpwuid(os.getuid()).pw_name}"
        except KeyError:  # The uid has no name, as in a container that runs under an arbitrary uid.
            return f"{self.app.NAME}:{os.getuid()}"

    def run(self, args: argparse.Namespace) -> int:
        try:
            return super().run(args)
        except Failure as failure:
            raise Unavailable(f"{failure}; 'conductor-manage check' tells more") from failure
        except LeaseLost:
            raise Refused("a conductor has taken over meanwhile; stop it, and run this again") from None
        finally:
            if "database" in vars(self):
                self.database.close()

    def existing_database(self) -> Database:
        """Return the database if it exists.

        Connecting would create an empty SQLite file at a mistyped path.
        """
        if self.database.file and not self.database.file.exists():
            hint = "name it with --config-file or --state-dir, or run 'conductor-manage db-sync'"
            raise Unavailable(f"there is no database {self.database.file}; {hint}")
        return self.database

    def current_database(self) -> Database:
        """Return the database, after checking that it has this release's schema."""
        schema.check(self.existing_database())
        return self.database

    def as_conductor(self) -> contextlib.AbstractContextManager[Lease]:
        """Hold the conductor's lease. Each transaction that writes must call its `hold`."""
        with self.database.reading() as connection:
            schema.version(connection)  # A later release may store things that this one would overlook.
        return lease.offline(self.database, self.app.NAME)

    def record(self, connection: sa.Connection, action: Action, **fields: Any) -> None:
        """Record this command in the history."""
        revision = inventory.load_meta(connection).revision
        now = clock.now(self.database.clock)
        events.record(
            connection, [Event(at=now, revision=revision, actor=self.actor, action=action, **fields)]
        )
