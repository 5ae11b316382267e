"""conductor-manage backup, restore and db-sync."""

import argparse
import sys
from pathlib import Path
from typing import IO

from conductor.cli import terminal
from conductor.cli.command import Argument, BadUsage, Flag
from conductor.cli.manage.offline import Offline
from conductor.conf.default import state_dir
from conductor.model.errors import Invalid, Refused, Unavailable
from conductor.model.text import counted
from conductor.store.access.tokens import FIRST_TOKEN_FILE
from conductor.store.backup import backup
from conductor.store.backup.file import Manifest, Reader
from conductor.store.sql import private_file, schema


class Backup(Offline):
    """Copy the whole database to a file, while the service runs."""

    examples = ("inventory.backup", "- | ssh vault 'cat > inventory.backup'")
    takes = (
        Argument("file", "FILE", "made with mode 0600; - is standard output"),
        Flag("--overwrite", "replace FILE once the new one is whole"),
    )

    def take_action(self, args: argparse.Namespace) -> None:
        database = self.existing_database()
        if args.file == "-":
            if sys.stdout.isatty():
                raise BadUsage("a backup is not for a terminal; name a file, or redirect it")
            terminal.remark(f"backed up {_contents(backup.save(database, sys.stdout.buffer))}")
            return

        path = Path(args.file).resolve()
        if path.exists() and (not path.is_file() or (database.file and path.samefile(database.file))):
            raise Refused(f"{args.file} is the database itself, or not a plain file; name another")
        if path.exists() and not args.overwrite:
            raise Refused(f"{args.file} exists; name another file, or add --overwrite")
        try:
            with private_file.replacing(path) as file:
                manifest = backup.save(database, file)
        except OSError as error:
            raise Unavailable(f"{args.file} cannot be written: {error.strerror}") from error
        terminal.say(f"backed up {_contents(manifest)} to {args.file}")


class Restore(Offline):
    """Load a backup into an empty SQLite or PostgreSQL database.

    The inventory starts paused, with its unfinished commands, deletions and reinstalls cancelled. Its rules
    and health checks are paused too, its tokens are disabled, and a new admin token is made.
    """

    examples = (
        "inventory.backup --state-dir /var/lib/kube-conductor",
        "inventory.backup --config-file new.conf",
    )
    takes = (Argument("file", "FILE", "a backup; - is standard input"),)

    def take_action(self, args: argparse.Namespace) -> None:
        with _opened(args.file) as file:
            reader = Reader(file, "standard input" if args.file == "-" else args.file)
            token_file = self._token_file()
            result = backup.restore(self.database, reader, self.actor, token_file)
        token = f"is in {token_file}" if token_file else f"cannot be shown again: {result.admin_secret}"
        terminal.say(
            f"restored {_contents(result.manifest)} into {self.database}",
            f"it has {counted(result.hosts, 'host')}",
            *(f"  {line}" for line in result.cancelled),
            *(f"  {policy} is paused" for policy in result.paused),
            *(f"  token {name} is disabled" for name in result.disabled_tokens),
            f"The new admin token, {result.admin_name}, {token}",
            "Enable the tokens that you still trust with 'conductor-manage token enable NAME...'.",
            "The inventory is paused. Start the service, and before you run 'conductorctl resume',",
            "read 'conductorctl status' and 'conductorctl resume --dry-run'.",
        )

    def _token_file(self) -> Path | None:
        """Return where conductorctl looks for the admin token, or None if the database is on a server."""
        return state_dir(self.conf) / FIRST_TOKEN_FILE if self.database.file else None


def _opened(name: str) -> IO[bytes]:
    try:
        return sys.stdin.buffer if name == "-" else Path(name).open("rb")
    except OSError as error:
        raise Invalid(f"{name} cannot be read: {error.strerror}") from error


def _contents(manifest: Manifest) -> str:
    moment = f"{manifest.created_at:%Y-%m-%dT%H:%M:%SZ}"
    return f"inventory {manifest.inventory} as of {moment} (revision {manifest.revision:,})"


class DbSync(Offline):
    """Create the schema, or migrate it to this release's.

    It refuses while a conductor is active that cannot run on the new schema. A SQLite file is copied first.
    """

    examples = ("--config-file /etc/kube-conductor/kube-conductor.conf",)

    def take_action(self, args: argparse.Namespace) -> None:
        database, newest = self.database, schema.VERSIONS[-1]
        if source := schema.move_from_default_schema(database):
            terminal.say(f"moved the tables from the PostgreSQL schema {source} to the one on search_path")
        with database.reading() as connection:
            found = schema.usable_version(connection)
        if found is None or not schema.needs_migration(found):
            created = schema.sync(database)
            terminal.say(f"{database} {'now has' if created else 'already has'} schema {found or newest}")
            return
        schema.sync(database)
        terminal.say(f"migrated {database} from schema {found} to {newest}")
        if database.file:
            terminal.say(f"it is kept as it was in {schema.copy_path(database.file, found)}")
