import contextlib

import pytest

from conductor.store.sql import schema
from conductor.store.sql.database import Database


@pytest.fixture(params=["sqlite", "postgresql"])
def database(request, tmp_path):
    on_disk = f"sqlite:///{tmp_path}/inventory.db"
    url = on_disk if request.param == "sqlite" else request.getfixturevalue("postgres_url")
    with contextlib.closing(Database(url, timeout=1, idle_timeout=60)) as database:
        schema.sync(database)
        yield database
