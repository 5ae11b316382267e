"""Finds the cluster, and keeps the credentials for it current.

The library renews a credential only by its expiry, and then for every request in its last five minutes. It
does not notice a refusal, or a file that has been replaced.
"""

import logging
import math
import os
import threading
import time
from pathlib import Path

from conductor.kube import exec_plugin, oidc
from conductor.kube.client import KubeClient
from conductor.kube.kubeconfig import KubeContext, in_cluster_context, inline_files, load_context
from conductor.model.errors import Invalid
from conductor.model.requests import Failure

LOG = logging.getLogger(__name__)

_REREAD_INTERVAL = 60.0
# At least this many seconds pass between the end of one renewal and the start of the next.
_RENEWAL_INTERVAL = 2.0
# A credential is renewed this many seconds early, so that it cannot expire during a request.
_EXPIRY_MARGIN = 10.0
_HINT = "name a working one with [kubernetes] kubeconfig or --kubeconfig"


class KubeCredentials:
    """Holds the server's URL, and a client with the latest credentials. It is thread-safe."""

    def __init__(self, kubeconfig: str | None, context: str | None, connections: int) -> None:
        """Reads the kubeconfig, or raises `Invalid`. An exec plugin is not run until the first request."""
        self._path = kubeconfig or _default_path()
        self._connections = connections
        self._lock = threading.Lock()
        self._issue_at = 0.0  # In seconds since the epoch.
        self._failure: str | None = None
        self._reread_error: str | None = None
        self._refused = False
        self._connection_broke = False
        self._next_renewal = 0.0
        self._next_reread = time.monotonic() + _REREAD_INTERVAL
        try:
            self._selected = self._select(context)
            self._use_context(inline_files(self._selected))
        except Invalid as error:
            source = f"kubeconfig {self._path}" if self._path else "the pod's service account"
            raise Invalid(f"cannot use {source}: {error}; {_HINT}") from None
        self.server = self._selected.cluster.server.rstrip("/")
        self.cluster_name = self._selected.cluster_name  # Empty for a pod's service account.

    def client(self, timeout: float) -> KubeClient:
        """Returns the client for a request, after renewing its credentials if that is due.

        A renewal gets `timeout` seconds. If it fails, all the threads that waited for it get the same
        `Failure`, and a later call tries again.
        """
        with self._lock:
            if time.monotonic() >= self._next_renewal:
                self._renew(timeout)
            if self._failure:
                raise Failure(f"no credentials for {self.server}: {self._failure}")
            return self._client

    def close_idle_connections(self) -> None:
        self._client.close_idle_connections()

    def note_refusal(self) -> None:
        """Notes that the server refused the credentials, so that the next request gets new ones."""
        self._refused = True

    def note_broken_connection(self) -> None:
        """Notes that a connection broke, which is how a server may refuse a client certificate."""
        self._connection_broke = True

    def _renew(self, timeout: float) -> None:
        refused, self._refused = self._refused, False
        broke, self._connection_broke = self._connection_broke, False
        reread = refused or broke or bool(self._failure) or time.monotonic() >= self._next_reread
        if reread:
            self._reread()
        issue = refused or time.time() >= self._issue_at
        if issue:
            try:
                self._issue(timeout)
                self._failure = None
            except Invalid as error:
                self._failure, self._issue_at = str(error), 0.0
        elif broke and self._user.client_certificate_data:
            try:
                self._issue(timeout)
            except Invalid as error:
                # Connections break for other reasons too, so the certificate may well still work.
                LOG.warning("Keeping the client certificate for %s: %s", self.server, error)
        if reread or issue:
            self._next_renewal = time.monotonic() + _RENEWAL_INTERVAL

    def _reread(self) -> None:
        """Reloads the kubeconfig and its files.

        If one has become unusable, the earlier credentials are kept.
        """
        self._next_reread = time.monotonic() + _REREAD_INTERVAL
        problem = None
        try:
            # The context is named, so that a 'kubectl config use-context' does not change who we are.
            selected = self._select(self._selected.name)
            if selected.cluster.server.rstrip("/") != self.server:
                raise Invalid("the kubeconfig now names another server, which takes a restart")
            self._selected = selected
        except Invalid as error:
            problem = str(error)
        try:
            if (context := inline_files(self._selected)) != self._context:
                self._use_context(context)
        except Invalid as error:
            problem = str(error)
        if problem and problem != self._reread_error:
            LOG.warning("Keeping the credentials for %s that were read earlier: %s", self.server, problem)
        self._reread_error = problem

    def _select(self, name: str | None) -> KubeContext:
        context = load_context(self._path, name) if self._path else in_cluster_context()
        if context.user.exec:
            exec_plugin.check(context.user.exec)
        return context

    def _use_context(self, context: KubeContext) -> None:
        self._client = KubeClient(context.cluster, context.user, self._connections)
        self._context, self._user, self._issue_at = context, context.user, 0.0

    def _issue(self, timeout: float) -> None:
        """Asks the exec plugin or the auth-provider. As in kubectl, a static credential comes before both."""
        cluster, configured = self._context.cluster, self._context.user
        static = configured.token or configured.username
        if configured.exec and not (static or configured.client_certificate_data):
            user, expires_at = exec_plugin.run(configured, cluster, timeout)
            expires_at -= min(_EXPIRY_MARGIN, (expires_at - time.time()) / 4)
        elif configured.auth_provider and not static:
            user, expires_at = oidc.renew(self._user, timeout)
        else:
            user, expires_at = configured, math.inf
        if user != self._user:
            self._client = KubeClient(cluster, user, self._connections)
        self._user, self._issue_at = user, expires_at


def _default_path() -> str | None:
    """Returns where kubectl would look. None stands for the service account of the pod that we run in."""
    if path := os.environ.get("KUBECONFIG"):
        return path
    if _exists(path := "~/.kube/config"):
        return path
    if "KUBERNETES_SERVICE_HOST" in os.environ:
        return None
    raise Invalid(f"found no kubeconfig: KUBECONFIG is not set and {path} does not exist; {_HINT}")


def _exists(path: str) -> bool:
    try:
        return Path(path).expanduser().exists()
    except (OSError, RuntimeError):
        return True  # Loading it will name the cause.
