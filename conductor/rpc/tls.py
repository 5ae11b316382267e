"""A kombu transport that always checks the broker's certificate, and that it is for the name in the URL."""

import ssl
from typing import Any

from kombu.transport import TRANSPORT_ALIASES, pyamqp

SCHEME = "verified-amqp"


class VerifyingTransport(pyamqp.Transport):  # type: ignore[misc]
    """Without `ssl_ca_file`, it trusts the system's CAs, where oslo.messaging would check nothing.

    It sets the name for each attempt, since kombu would expect the first broker's name from all the others.
    """

    def establish_connection(self) -> Any:
        settings, hostname = self.client, self.client.hostname
        if settings.ssl:
            given = settings.ssl if isinstance(settings.ssl, dict) else {}
            settings.ssl = given | {"cert_reqs": ssl.CERT_REQUIRED, "server_hostname": hostname}
        try:
            return super().establish_connection()
        finally:
            settings.hostname = hostname  # kombu replaces localhost with its address.


TRANSPORT_ALIASES[SCHEME] = f"{__name__}:{VerifyingTransport.__name__}"
