"""Who is asking."""

from collections.abc import Callable

import falcon
from msgspec import Struct

from conductor.model.errors import Unauthenticated, Unavailable
from conductor.store.tokens import Tokens


class Identity(Struct, frozen=True):
    name: str
    roles: tuple[str, ...]


# Raises Unauthenticated rather than return a stranger.
Authenticator = Callable[[falcon.Request], Identity]


def by_token(tokens: Tokens) -> Authenticator:
    def authenticate(request: falcon.Request) -> Identity:
        # A bearer token is the only kind that every version of Prometheus can send.
        scheme, _, bearer = (request.auth or "").partition(" ")
        if not (
            secret := request.get_header("X-Auth-Token") or (scheme.lower() == "bearer" and bearer.strip())
        ):
            raise Unauthenticated("the request has no X-Auth-Token header")
        try:
            token = tokens.find(secret)
        except Unavailable:
            # The cause names the database's host and user, and this caller may be anyone.
            raise Unavailable(
                "the database is not ready, so the token cannot be checked; see the log"
            ) from None
        if token is None:
            raise Unauthenticated("the token is unknown, or has been revoked")
        return Identity(token.name, (token.role,))

    return authenticate
