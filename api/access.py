"""Who is asking."""

from collections.abc import Callable

import falcon
from msgspec import Struct
from oslo_config import cfg

from conductor.model.errors import Invalid, Unauthenticated, Unavailable
from conductor.store.tokens import Tokens


class Identity(Struct, frozen=True):
    name: str
    roles: tuple[str, ...]


# Raises Unauthenticated rather than return a stranger.
Authenticator = Callable[[falcon.Request], Identity]


def configured(conf: cfg.ConfigOpts, tokens: Tokens) -> Authenticator:
    if conf.api.auth_strategy == "token":
        return by_token(tokens)
    try:
        from api.keystone import by_keystone
    except ModuleNotFoundError as error:
        raise Invalid(
            f"[api] auth_strategy = keystone needs {error.name}; install kube-conductor with its extra "
            "'keystone', as in: pip install '.[keystone]'"
        ) from None
    return by_keystone(conf)


def secret_of(request: falcon.Request) -> str:
    # A bearer token is the only kind that every version of Prometheus can send.
    scheme, _, bearer = (request.auth or "").partition(" ")
    if secret := request.get_header("X-Auth-Token") or (scheme.lower() == "bearer" and bearer.strip()):
        return secret
    raise Unauthenticated("the request has no X-Auth-Token header")


def by_token(tokens: Tokens) -> Authenticator:
    def authenticate(request: falcon.Request) -> Identity:
        try:
            token = tokens.find(secret_of(request))
        except Unavailable:
            # The cause names the database's host and user, and this caller may be anyone.
            raise Unavailable(
                "the database is not ready, so the token cannot be checked; see the log"
            ) from None
        if token is None:
            raise Unauthenticated("the token is unknown, or has been revoked")
        return Identity(token.name, (token.role,))

    return authenticate
