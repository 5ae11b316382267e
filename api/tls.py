"""The API's TLS certificate, which is loaded again when its files change."""

import logging
import ssl
from pathlib import Path

from conductor.model.errors import Invalid

LOG = logging.getLogger(__name__)


def server_context(cert_file: str | None, key_file: str | None) -> ssl.SSLContext | None:
    """Return a context that always serves the latest usable certificate, or None if TLS is off."""
    if not cert_file:
        return None
    try:
        return _Certificate(Path(cert_file), Path(key_file or cert_file)).listening_context
    except OSError as error:
        raise Invalid(f"[api] tls_cert_file and tls_key_file cannot be used: {error}") from None


class _Certificate:
    def __init__(self, cert_file: Path, key_file: Path) -> None:
        self._files = cert_file, key_file
        self._contents: list[bytes] | None = self._read()
        self._context = self.listening_context = self._load()
        # OpenSSL calls this in every handshake, whether or not the client names a server.
        self.listening_context.sni_callback = self._on_handshake

    def _on_handshake(
        self, connection: ssl.SSLSocket | ssl.SSLObject, _name: str | None, _context: object
    ) -> None:
        self._reload_if_changed()
        connection.context = self._context

    def _reload_if_changed(self) -> None:
        """Load the files if they have changed. Keep the last good certificate if they cannot be used."""
        previous, self._contents = self._contents, None
        try:
            self._contents = self._read()
            if self._contents != previous:
                self._context = self._load()
                LOG.info("loaded the TLS certificate in %s", self._files[0])
        except OSError as error:
            if self._contents != previous:
                LOG.warning("keeping the old TLS certificate, since the new one cannot be used: %s", error)

    def _read(self) -> list[bytes]:
        return [file.read_bytes() for file in self._files]

    def _load(self) -> ssl.SSLContext:
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        # Without a password argument, OpenSSL would prompt on the terminal for an encrypted key.
        context.load_cert_chain(*self._files, password="")
        return context
