"""The entry point of conductor-manage."""

import argparse
import sys

from conductor import conf
from conductor.model.errors import ConductorError
from conductor.store import schema
from conductor.store.database import Database


def main() -> int:
    parser = argparse.ArgumentParser(prog="conductor-manage")
    parser.add_argument("--config-file", action="append", default=[])
    parser.add_argument("--state-dir")
    parser.add_argument("command", choices=["db-sync"])
    args = parser.parse_args()
    settings = conf.load(parser.prog, [f"--config-file={path}" for path in args.config_file])
    if args.state_dir:
        settings.set_override("state_dir", args.state_dir)
    try:
        database = Database.configured(settings)
        schema.sync(database)
    except ConductorError as error:
        sys.exit(f"{parser.prog}: {error}")
    print(f"the database {database} has schema {schema.VERSIONS[-1]}")
    return 0
