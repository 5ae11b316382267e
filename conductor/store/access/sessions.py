"""Login sessions for the status pages. A browser holds the session's secret, never the API token."""

import secrets
from datetime import timedelta

import sqlalchemy as sa

from conductor import clock
from conductor.store.access.tokens import Token, digest_of
from conductor.store.sql.database import Database
from conductor.store.sql.tables import api_tokens, sessions

LIFETIME = timedelta(hours=12)

_PER_TOKEN = 200


class Sessions:
    """Stores login sessions. A session ends when it expires, at logout, or together with its token."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def open(self, token_secret: str) -> str | None:
        """Open a session and return its secret, or return None if the token does not work."""
        token, secret, now = digest_of(token_secret), secrets.token_hex(32), clock.now(self._database.clock)
        # The token is checked in a read transaction, so that failed logins cannot delay the conductor's
        # writes.
        with self._database.reading() as connection:
            enabled = sa.select(api_tokens.c.expires_at).filter_by(digest=token, disabled=False)
            found = connection.execute(enabled).first()
        if found is None or (expires_at := min(now + LIFETIME, found.expires_at or now + LIFETIME)) <= now:
            return None
        surplus = (
            sa.select(sessions.c.digest)
            .where(sessions.c.token_digest == token)
            .order_by(sessions.c.expires_at.desc())
            .offset(_PER_TOKEN - 1)
            .correlate(None)
        )
        with self._database.writing() as connection:
            connection.execute(
                sessions.delete().where((sessions.c.expires_at <= now) | sessions.c.digest.in_(surplus))
            )
            row = {"digest": digest_of(secret), "token_digest": token, "expires_at": expires_at}
            connection.execute(sessions.insert(), row)
        return secret

    def find(self, secret: str) -> Token | None:
        select = (
            api_tokens.select()
            .join(sessions, sessions.c.token_digest == api_tokens.c.digest)
            .where(
                sessions.c.digest == digest_of(secret),
                sessions.c.expires_at > clock.now(self._database.clock),
            )
        )
        with self._database.reading() as connection:
            row = connection.execute(select).first()
        return Token.of(row) if row else None

    def close(self, secret: str) -> None:
        if self.find(secret):
            with self._database.writing() as connection:
                connection.execute(sessions.delete().where(sessions.c.digest == digest_of(secret)))
