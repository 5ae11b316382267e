"""conductor-manage db-sync"""

import argparse

from conductor.cli import terminal
from conductor.cli.manage.offline import Offline
from conductor.store import schema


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
