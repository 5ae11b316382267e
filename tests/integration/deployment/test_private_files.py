"""A state directory that others can enter, under the usual umask."""

import os
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

FIXTURES = Path(__file__).parents[2] / "fixtures"


@pytest.fixture
def system(deploy):
    usual = os.umask(0o022)
    try:
        system = deploy(start=False)
        system.state_dir.chmod(0o755)
        yield system
    finally:
        os.umask(usual)


def modes(directory):
    return {path.name: path.stat().st_mode & 0o777 for path in directory.iterdir()}


def test_every_file_that_the_service_makes_is_private(system):
    system.options |= {"log_file": system.state_dir / "service.log"}
    system.start()
    names = ["admin.token", "service.log", *(f"inventory.db{end}" for end in ("", "-wal", "-shm", ".lock"))]
    assert modes(system.state_dir) == dict.fromkeys(names, 0o600)


def test_the_database_that_db_sync_makes_is_private(system):
    system.manage("db-sync")
    assert modes(system.state_dir) == {"inventory.db": 0o600}


def test_files_of_an_earlier_release_become_private_and_others_are_left_alone(system):
    database = shutil.copyfile(FIXTURES / "inventory-0014.db", system.state_dir / "inventory.db")
    for name in ("inventory.db.lock", "inventory.db.schema-0005", "admin.token", "log", "log.1", "notes.txt"):
        (system.state_dir / name).touch(0o644)
    system.options |= {"log_file": system.state_dir / "log"}
    # An open connection keeps SQLite's two other files in place, as a crash does.
    with closing(sqlite3.connect(database)) as earlier:
        earlier.executescript("PRAGMA journal_mode=WAL; UPDATE header SET audit_due = 1")
        assert set(modes(system.state_dir).values()) == {0o644}

        system.api.start().ready()

        found = modes(system.state_dir)
    assert {"inventory.db-wal", "inventory.db-shm", "inventory.db.schema-0014"} < found.keys()
    assert {name for name, mode in found.items() if mode != 0o600} == {"notes.txt"}
    assert system.state_dir.stat().st_mode & 0o777 == 0o755
