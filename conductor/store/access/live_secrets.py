"""Keeps live tokens out of the values that are stored as they are given, such as annotations and details."""

import sqlalchemy as sa

from conductor.model.errors import Invalid
from conductor.model.masking import API_TOKEN, JOIN_TOKEN
from conductor.store.access.tokens import digest_of
from conductor.store.sql.database import Database
from conductor.store.sql.tables import api_tokens, hosts, sessions

_DIGESTS = sa.union_all(sa.select(api_tokens.c.digest), sa.select(sessions.c.digest))
_JOINS = sa.select(hosts.c.join).where(hosts.c.join.is_not(None))


def refuse_in(database: Database, *texts: str | None) -> None:
    """Raise Invalid if a text holds an API token, a session or a join token of this inventory.

    Masking by shape would spoil a checksum or a host name, so each match is looked up.
    """
    text = " ".join(filter(None, texts))
    digests = {digest_of(found[0][-64:]) for found in API_TOKEN.finditer(text)}
    join_ids = {found[0].partition(".")[0] for found in JOIN_TOKEN.finditer(text)}
    if not (digests or join_ids):
        return
    with database.reading() as connection:
        if digests and not digests.isdisjoint(connection.scalars(_DIGESTS)):
            raise _refusal("an API token or a session")
        if join_ids and any(join.token_id in join_ids for join in connection.scalars(_JOINS)):
            raise _refusal("a join token")


def _refusal(what: str) -> Invalid:
    return Invalid(f"the request holds {what} in a value that every reader could see; leave it out")
