"""Where the cluster is and who we are. This is all that the `kubernetes` library is used for."""

import logging
import os
import threading
import time
from pathlib import Path

import urllib3
from kubernetes.client.configuration import Configuration
from kubernetes.client.rest import RESTClientObject
from kubernetes.config import (
    ConfigException,
    list_kube_config_contexts,
    load_incluster_config,
    load_kube_config,
)

from conductor.model.errors import Invalid
from conductor.model.requests import Failure
from conductor.model.words import one_line

LOG = logging.getLogger(__name__)

_RELOAD_INTERVAL = 2.0
_HINT = "name a working one with [kubernetes] kubeconfig or --kubeconfig"


class Credentials:
    """Safe to share between threads."""

    def __init__(self, kubeconfig: str | None, context: str | None, connections: int) -> None:
        self._path = kubeconfig or _default_path()
        self._context = context
        self._connections = connections
        self._lock = threading.Lock()
        self._next_reload = 0.0
        self._configuration, self.pool = self._load()
        self.server: str = self._configuration.host

    @property
    def cluster_name(self) -> str:
        """What the kubeconfig calls the cluster. A pod's service account has no name for it."""
        if not self._path:
            return ""
        try:
            contexts, current = list_kube_config_contexts(self._path)
        except ConfigException:  # It has no current context, which a named one makes needless.
            return self._context or ""
        chosen = next((each for each in contexts if each["name"] == self._context), current)
        return str(chosen["context"]["cluster"])

    @property
    def anonymous(self) -> bool:
        """As we are after an exec plugin has failed, which the library logs and does not raise."""
        return not (self._configuration.api_key or self._configuration.cert_file)

    def headers(self) -> dict[str, str]:
        """Runs the exec plugin, or reads the pod's token again, when that is due."""
        try:
            with self._lock:
                bearer = self._configuration.auth_settings().get("BearerToken")
        except Exception as error:
            raise Failure(
                f"cannot renew the credentials for {self.server}: {one_line(str(error))}"
            ) from error
        value = (bearer["value"] or "").strip() if bearer else ""
        if not (value.isascii() and value.isprintable()):
            # The HTTP library would refuse it too, and quote it.
            raise Failure(f"the token for {self.server} is not one line of ASCII; correct the kubeconfig")
        return {"Authorization": value} if value else {}

    def reload(self) -> None:
        """After a refusal: the library renews neither a tokenFile nor a client certificate by itself."""
        with self._lock:
            if time.monotonic() < self._next_reload:
                return
            try:
                configuration, pool = self._load()
            except Invalid as error:
                LOG.debug("Keeping the credentials that we have: %s", error)
            else:
                # Someone may have switched the file's current context, and we must not follow.
                if configuration.host == self.server:
                    self._configuration, self.pool = configuration, pool
            self._next_reload = time.monotonic() + _RELOAD_INTERVAL

    def _load(self) -> tuple[Configuration, urllib3.PoolManager]:
        source = f"kubeconfig {self._path}" if self._path else "the pod's service account"
        if self._path and not any(_exists(part) for part in self._path.split(os.pathsep)):
            raise Invalid(f"{source} does not exist; {_HINT}")
        configuration = Configuration()
        configuration.host = ""  # or a cluster without a server would mean localhost
        configuration.connection_pool_maxsize = self._connections
        try:
            if self._path:
                load_kube_config(self._path, self._context, configuration, persist_config=False)
            else:
                load_incluster_config(configuration)
            pool = RESTClientObject(configuration).pool_manager
        except Exception as error:  # The library checks little, so a wrong file can raise anything.
            raise Invalid(f"cannot use {source}: {one_line(str(error)).rstrip('.')}; {_HINT}") from error
        if not configuration.host.startswith(("https://", "http://")):
            raise Invalid(f"cannot use {source}: its cluster has no server URL; {_HINT}")
        return configuration, pool


def _default_path() -> str | None:
    """None stands for the service account of the pod that we run in."""
    if path := os.environ.get("KUBECONFIG"):
        return path
    if _exists(path := "~/.kube/config"):
        return path
    if "KUBERNETES_SERVICE_HOST" in os.environ:
        return None
    raise Invalid(f"found no kubeconfig: KUBECONFIG is not set and {path} does not exist; {_HINT}")


def _exists(path: str) -> bool:
    try:
        return bool(path) and Path(path).expanduser().exists()
    except (OSError, RuntimeError):
        return True  # Loading it will name the cause.
