"""conductor-manage db-sync"""

import argparse

from conductor.cli import terminal
from conductor.cli.manage.offline import Offline
from conductor.store import schema


class DbSync(Offline):
    """Create the schema, or migrate it to this release's.

    A migration needs the conductors stopped. A SQLite database is copied first.
    """

    examples = ("--config-file /etc/kube-conductor/kube-conductor.conf",)

    def take_action(self, args: argparse.Namespace) -> None:
        database, newest = self.database, schema.VERSIONS[-1]
        with database.reading() as connection:
            found = schema.version(connection)
        if found is None or found == newest:
            created = schema.sync(database)
            terminal.say(f"{database} {'now has' if created else 'already has'} schema {newest}")
            return
        with self.as_conductor():
            schema.sync(database)
        terminal.say(f"migrated {database} from schema {found} to {newest}")
        if database.file:
            terminal.say(f"it is kept as it was in {schema.copy_path(database.file, found)}")
