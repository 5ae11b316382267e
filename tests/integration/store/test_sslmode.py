"""A PostgreSQL server that offers no TLS, and that counts as remote although it is on loopback."""

from contextlib import closing

import pytest
import sqlalchemy as sa

from conductor.model.errors import Unavailable
from conductor.store.sql.database import Database


@pytest.fixture(autouse=True)
def nothing_is_loopback(monkeypatch):
    monkeypatch.setattr("conductor.model.network.is_loopback", lambda _host: False)
    monkeypatch.delenv("PGSSLMODE", raising=False)


def ask(url):
    with closing(Database(url)) as database, database.reading() as connection:
        return connection.scalar(sa.select(1))


def test_there_is_no_silent_fallback_to_clear_text(postgres_url):
    with pytest.raises(Unavailable, match="does not support SSL"):
        ask(postgres_url)


def test_the_url_or_the_environment_can_allow_it(postgres_url, monkeypatch):
    assert ask(f"{postgres_url}?sslmode=disable") == 1
    monkeypatch.setenv("PGSSLMODE", "prefer")
    assert ask(postgres_url) == 1
