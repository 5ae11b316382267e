"""The `kubernetes` library's client, corrected where it would not connect or authenticate as kubectl does.

tests/integration/kubernetes/test_library.py shows what the library does without each correction.
"""

import os
import ssl
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import cast
from urllib.parse import quote, urlsplit
from urllib.request import getproxies

import msgspec
import urllib3
from kubernetes.client import ApiClient, ApiException, Configuration
from kubernetes.config import load_kube_config_from_dict
from urllib3.util import create_urllib3_context, parse_url

from conductor.kube.kubeconfig import AuthInfo, ClusterInfo
from conductor.model.errors import Invalid

Query = Mapping[str, str | int | None]


class KubeClient:
    """Connections to one server, with credentials that never change. It is thread-safe."""

    def __init__(self, cluster: ClusterInfo, user: AuthInfo, connections: int = 1) -> None:
        """Raises `Invalid` for a setting that is unusable, without quoting a secret."""
        configuration = _configuration(cluster, user)
        configuration.connection_pool_maxsize = connections
        self._api = _api_client(configuration, _tls_context(cluster, user))
        self._api.user_agent = "kube-conductor"
        self._impersonation = _impersonation(user)
        self.anonymous = not (configuration.api_key or user.client_certificate_data)

        # urllib3 joins the repeated headers that it forwards, which would make two groups into one name.
        proxied = isinstance(self._api.rest_client.pool_manager, urllib3.ProxyManager)
        repeated = len(dict(self._impersonation)) < len(self._impersonation)
        if proxied and repeated and urlsplit(cluster.server).scheme == "http":
            raise Invalid("several as-groups or as-user-extra values need an https server behind a proxy")

    def request(
        self,
        method: str,
        path: str,
        headers: dict[str, str],
        timeout: tuple[float, float],
        *,
        query: Query | None = None,
        body: object = None,
        form: dict[str, str] | None = None,
    ) -> urllib3.BaseHTTPResponse:
        """Sends the request once, and returns the reply unread, whatever its status.

        `timeout` is the seconds to connect, and to wait for data. Raises urllib3's errors.
        """
        parameters = [(name, value) for name, value in (query or {}).items() if value is not None]
        _, url, headers, _, _ = self._api.param_serialize(
            method, path, query_params=parameters, header_params=headers, auth_settings=["BearerToken"]
        )
        repeatable = urllib3.HTTPHeaderDict([*headers.items(), *self._impersonation])
        try:
            reply = self._api.call_api(method, url, repeatable, msgspec.to_builtins(body), form, timeout)
        except ApiException as error:  # The library wraps a TLS error, and no other.
            raise (error.__context__ or error) from None
        return cast(urllib3.BaseHTTPResponse, reply.response)

    def close_idle_connections(self) -> None:
        self._api.close()


def _configuration(cluster: ClusterInfo, user: AuthInfo) -> Configuration:
    """Has the library load the fields that it treats as kubectl does."""
    server = {
        "server": cluster.server,
        "tls-server-name": cluster.tls_server_name,
        "insecure-skip-tls-verify": cluster.insecure_skip_tls_verify,
    }
    login = {"token": user.token.strip()}
    if not (login["token"].isascii() and login["token"].isprintable()):
        raise Invalid("the token is not one line of ASCII")  # The error of http.client would quote it.
    if user.username:
        login |= {"username": _on_the_wire(user.username), "password": _on_the_wire(user.password)}
    document = {
        "contexts": [{"name": "only", "context": {"cluster": "only", "user": "only"}}],
        "clusters": [{"name": "only", "cluster": server}],
        "users": [{"name": "only", "user": login}],
    }
    # By default the library repeats a DELETE that got no answer, and follows redirects.
    configuration = Configuration(retries=False)
    load_kube_config_from_dict(document, "only", configuration, persist_config=False)
    configuration.refresh_api_key_hook = None  # It would apply the same settings again for each request.
    configuration.proxy, configuration.no_proxy = proxy_settings(cluster)
    return configuration


def proxy_settings(cluster: ClusterInfo) -> tuple[str, str]:
    """Returns the proxy's URL, if any, and the hosts that bypass it.

    Unlike the library, kubectl ignores ALL_PROXY, and applies NO_PROXY only to a proxy from the environment,
    which loopback always bypasses.
    """
    if cluster.proxy_url:
        return cluster.proxy_url, ""
    proxies = getproxies()
    proxy = proxies.get(urlsplit(cluster.server).scheme, "")
    if proxy and "://" not in proxy:
        proxy = f"http://{proxy}"
    return proxy, f"localhost,127.0.0.0/8,::1,{proxies.get('no', '')}"


def _api_client(configuration: Configuration, tls: ssl.SSLContext) -> ApiClient:
    try:
        proxy = parse_url(configuration.proxy or "")
        if proxy.scheme == "socks5":  # kubectl lets the proxy resolve the server's name.
            configuration.proxy = proxy._replace(scheme="socks5h").url
        elif proxy.auth and proxy.scheme in ("http", "https"):  # The library would not send the login.
            login = ":".join(part or "" for part in proxy.auth_decoded)
            configuration.proxy_headers = urllib3.make_headers(proxy_basic_auth=login)
            configuration.proxy = proxy._replace(auth=None).url
        configuration.proxy_ssl_context = tls
        api = ApiClient(configuration)
    except ValueError:
        # The library's message may quote the URL, with its password.
        raise Invalid("proxy-url, HTTPS_PROXY or HTTP_PROXY is not an http, https or socks5 URL") from None
    api.rest_client.pool_manager.connection_pool_kw["ssl_context"] = tls  # Configuration has no such field.
    return api


def _tls_context(cluster: ClusterInfo, user: AuthInfo) -> ssl.SSLContext:
    """Loads the certificates and the key, once.

    The library would copy an inline key to a temporary file that outlives a kill, and read the files again
    for each connection.
    """
    verify = ssl.CERT_NONE if cluster.insecure_skip_tls_verify else ssl.CERT_REQUIRED
    context = create_urllib3_context(cert_reqs=verify)
    # Like Go, trust an intermediate CA by itself, and do not demand the extensions that older clusters lack.
    context.verify_flags = ssl.VERIFY_X509_PARTIAL_CHAIN
    try:
        if authority := cluster.certificate_authority_data:
            context.load_verify_locations(cadata=authority.decode("ascii", "ignore"))
        elif verify == ssl.CERT_REQUIRED:
            context.load_default_certs()
    except (OSError, ValueError):
        raise Invalid("certificate-authority or certificate-authority-data has no PEM certificate") from None
    if user.client_certificate_data:
        try:
            with _pipe(user.client_certificate_data) as certificate, _pipe(user.client_key_data) as key:
                # Without a password, OpenSSL would ask for one on the terminal if the key is encrypted.
                context.load_cert_chain(certificate, key, password="")
        except OSError:
            raise Invalid(
                "client-certificate and client-key are not a matching, unencrypted PEM pair"
            ) from None
    return context


@contextmanager
def _pipe(content: bytes) -> Iterator[str]:
    """Yields a path from which `content` can be read once.

    The ssl module loads a private key only from a path, and a pipe keeps the key off the disk.
    """
    reader, writer = os.pipe()
    with os.fdopen(reader, "rb"):
        with os.fdopen(writer, "wb", buffering=0) as file:
            os.set_blocking(writer, False)
            if file.write(content) != len(content):
                raise Invalid(f"a client-certificate or client-key of {len(content):,} bytes is too large")
        yield f"/dev/fd/{reader}"


def _impersonation(user: AuthInfo) -> list[tuple[str, str]]:
    """Returns the headers for `as` and its kin. The library ignores those, and so keeps the full rights."""
    if user.as_user.isspace():  # HTTP would strip it, and the server would then impersonate nobody.
        raise Invalid("'as' is blank")
    fields = [("as", "User", user.as_user)] if user.as_user else []
    fields += [("as-uid", "Uid", user.as_uid)] if user.as_uid else []
    fields += [("as-groups", "Group", group) for group in user.as_groups]
    for key, values in user.as_user_extra.items():
        fields += [("as-user-extra", f"Extra-{quote(key, safe='')}", value) for value in values]
    for field, _, value in fields:
        if not value.isprintable():
            raise Invalid(f"'{field}' has a control character")
    return [(f"Impersonate-{name}", _on_the_wire(value)) for _, name, value in fields]


def _on_the_wire(text: str) -> str:
    """Returns the text whose Latin-1 bytes, which Python sends, are the UTF-8 that Kubernetes expects."""
    return text.encode().decode("latin-1")
