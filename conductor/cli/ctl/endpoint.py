"""Finding the API's URL and the token to send to it."""

import fcntl
import os
from pathlib import Path
from urllib.parse import SplitResult, urlsplit

import msgspec
from msgspec import Struct

from conductor.model import network
from conductor.model.errors import Invalid, Unauthenticated, Unavailable
from conductor.model.text import listed, quoted


class Endpoint(Struct, frozen=True):
    url: SplitResult
    token: str
    ca_file: str | None = None

    def __repr__(self) -> str:
        return self.url.geturl()


class _Standalone(Struct, frozen=True):
    url: str
    token_file: str


def find(
    url: str | None, token_file: str | None, ca_file: str | None, *, allow_http: bool = False
) -> Endpoint:
    """Return the endpoint from the options, the environment, or the local conductor-standalone."""
    address = _parse(url or _only_standalone().url)
    if address.scheme == "http" and not (allow_http or _is_local(address)):
        raise Invalid(
            f"the token would cross the network in clear text to {address.geturl()}; use https, or, if "
            "something else protects the connection, add --allow-http or set CONDUCTOR_ALLOW_HTTP=true"
        )
    token = _read(token_file) if token_file else os.environ.get("CONDUCTOR_TOKEN")
    token = (token or _token_of_standalone(address)).strip()
    if not (token and token.isascii() and token.isprintable()):
        raise Invalid("the token must be one line of ASCII; 'conductor-manage token create' makes one")
    return Endpoint(address, token, ca_file or None)


def _parse(url: str) -> SplitResult:
    try:
        parts = urlsplit(url.strip().rstrip("/").removesuffix("/api/v1"))
        plain = not (
            parts.query or parts.fragment or parts.username or parts.password or " " in parts.geturl()
        )
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and plain:
            return parts
    except ValueError:
        pass
    # Leave out the text before an @, which may be a password.
    raise Invalid(f"the API's URL must look like https://HOST:6385, not {quoted(url.rpartition('@')[2])}")


def _is_local(address: SplitResult) -> bool:
    is_loopback = network.is_loopback(address.hostname or "")
    return is_loopback or any(_parse(standalone.url) == address for standalone in _standalones())


def _only_standalone() -> _Standalone:
    running = _standalones()
    if len(running) == 1:
        return running[0]
    if running:
        urls = listed([each.url for each in running])
        raise Invalid(f"several standalones are running; set CONDUCTOR_URL to one of {urls}")
    raise Unavailable("no conductor-standalone is running here; start one, or set CONDUCTOR_URL")


def _token_of_standalone(address: SplitResult) -> str:
    """Return the token of the local standalone at this address. It is never sent to any other URL."""
    for standalone in _standalones():
        if _parse(standalone.url) == address:
            return _read(standalone.token_file)
    raise Unauthenticated(f"there is no token for {address.geturl()}; set CONDUCTOR_TOKEN")


def _standalones() -> list[_Standalone]:
    """Return the standalones that are running on this machine.

    Each keeps a file locked while it runs. An unlocked file is left from a crash and is ignored, because any
    other program may be listening on that port by now.
    """
    home = Path(os.environ.get("XDG_STATE_HOME") or "~/.local/state").expanduser()
    running = []
    for path in home.glob("kube-conductor/standalones/*.json"):
        try:
            with path.open("rb") as file:
                try:
                    fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
                except BlockingIOError:
                    running.append(msgspec.json.decode(file.read(), type=_Standalone))
        except (FileNotFoundError, msgspec.DecodeError):
            continue  # It is just stopping, or just starting.
    return running


def _read(token_file: str) -> str:
    try:
        with Path(token_file).open(encoding="utf-8-sig", errors="replace") as file:
            return file.read(4_096) or " "
    except OSError as error:
        raise Invalid(f"the token file {token_file} cannot be read: {error.strerror}") from None
