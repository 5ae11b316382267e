"""Runs a kubeconfig's exec plugin, with a limit on its time and its output.

The library's runner has neither limit. It also gives the plugin our standard input, writes its key to a
temporary file, never renews its certificate, and goes on anonymously when it fails.
"""

import math
import os
import selectors
import shutil
import signal
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from typing import Annotated, Any, Literal

import msgspec

from conductor.kube.kubeconfig import AuthInfo, ClusterInfo, ExecConfig
from conductor.kube.wire import Wire
from conductor.model.errors import Invalid
from conductor.model.records import replace
from conductor.model.text import one_line

_API_VERSIONS = ("client.authentication.k8s.io/v1", "client.authentication.k8s.io/v1beta1")
_CLUSTER_EXTENSION = "client.authentication.k8s.io/exec"
_LARGEST_OUTPUT = 2**20


class _ExecStatus(Wire):
    token: str | None = None
    client_certificate_data: str | None = None
    client_key_data: str | None = None
    expiration_timestamp: Annotated[datetime, msgspec.Meta(tz=True)] | None = None


class _ExecCredential(Wire):
    api_version: str
    status: _ExecStatus
    kind: Literal["ExecCredential"] = "ExecCredential"


def check(plugin: ExecConfig) -> None:
    """Raises `Invalid` if the plugin is described in a way that can never work."""
    if not plugin.command:
        raise Invalid("exec has no command")
    if plugin.api_version not in _API_VERSIONS:
        raise Invalid(f"the apiVersion of exec must be {' or '.join(_API_VERSIONS)}")
    if plugin.interactive_mode == "Always":
        raise Invalid("exec has interactiveMode Always, but a service has no terminal to give it")


def run(user: AuthInfo, cluster: ClusterInfo, timeout: float) -> tuple[AuthInfo, float]:
    """Returns the user with its plugin's credential, and the time at which that expires.

    Raises `Invalid`, which never quotes the plugin's standard output.
    """
    plugin = user.exec
    assert plugin
    try:
        status = _status(plugin, _output(plugin, cluster, timeout))
        certificate = (status.client_certificate_data or "").encode()
        key = (status.client_key_data or "").encode()
        if bool(certificate) != bool(key) or not (status.token or certificate):
            raise Invalid("it must print a token, or both clientCertificateData and clientKeyData")
        expires_at = status.expiration_timestamp.timestamp() if status.expiration_timestamp else math.inf
        if certificate:
            expires_at = min(expires_at, _not_after(certificate))
    except (Invalid, OSError, TypeError, ValueError) as error:
        raise Invalid(f"exec plugin {one_line(plugin.command)}: {one_line(str(error))}") from None
    issued = replace(user, token=status.token or "", client_certificate_data=certificate, client_key_data=key)
    return issued, expires_at


def _output(plugin: ExecConfig, cluster: ClusterInfo, timeout: float) -> bytes:
    # As in kubectl, a PATH in the plugin's `env` has no say in where the plugin itself is found.
    program = shutil.which(plugin.command)
    if not program:
        raise Invalid(f"no such executable was found. {plugin.install_hint}".rstrip(". "))
    variables = {variable.name: variable.value for variable in plugin.env}
    with (
        _process_group() as group,
        subprocess.Popen(
            [program, *plugin.args],
            env={**os.environ, **variables, "KUBERNETES_EXEC_INFO": _exec_info(plugin, cluster)},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            process_group=group,
        ) as process,
    ):
        try:
            output, errors = _communicate(process, timeout)
        except subprocess.TimeoutExpired:
            raise Invalid(f"it did not finish within {timeout:g} s, and was killed") from None
        finally:
            if process.returncode is None:
                os.killpg(group, signal.SIGKILL)
                process.kill()  # It may have left the group.
    if process.returncode != 0:
        stderr_tail = errors[-300:].decode(errors="replace")
        raise Invalid(f"it exited with status {process.returncode}: {stderr_tail}".rstrip(": "))
    return output


@contextmanager
def _process_group() -> Iterator[int]:
    """Yields the id of a new process group, which is killed if this process ends inside the block.

    The group's leader is a shell that waits for the end of a pipe from us, so it works after a SIGKILL too.
    """
    command = ["/bin/sh", "-c", "read -r line; kill -s KILL 0"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, process_group=0) as leader:
        try:
            yield leader.pid
        finally:
            leader.kill()
            leader.wait()


def _communicate(process: subprocess.Popen[bytes], timeout: float) -> tuple[bytes, bytes]:
    """Returns standard output and standard error, once the plugin has exited.

    Unlike `Popen.communicate`, it limits the size, and it does not wait for the end of standard error, which
    an agent that the plugin has started may keep open.
    """
    assert process.stdout and process.stderr
    deadline = time.monotonic() + timeout
    output, errors = bytearray(), bytearray()
    with selectors.DefaultSelector() as selector:
        selector.register(process.stdout, selectors.EVENT_READ, output)
        selector.register(process.stderr, selectors.EVENT_READ, errors)
        while process.stdout in selector.get_map():
            if (left := deadline - time.monotonic()) <= 0:
                raise subprocess.TimeoutExpired(process.args, timeout)
            for key, _ in selector.select(left):
                if chunk := os.read(key.fd, _LARGEST_OUTPUT):
                    key.data.extend(chunk)
                else:
                    selector.unregister(key.fileobj)
            if len(output) + len(errors) > _LARGEST_OUTPUT:
                raise Invalid("it printed more than 1 MiB, and was killed")
        process.wait(deadline - time.monotonic())
        if selector.select(0):
            errors += os.read(process.stderr.fileno(), _LARGEST_OUTPUT)
    return bytes(output), bytes(errors)


def _exec_info(plugin: ExecConfig, cluster: ClusterInfo) -> str:
    spec: dict[str, Any] = {"interactive": False}
    if plugin.provide_cluster_info:
        optional = {
            "tls-server-name": cluster.tls_server_name,
            "insecure-skip-tls-verify": cluster.insecure_skip_tls_verify,
            "certificate-authority-data": cluster.certificate_authority_data,
            "proxy-url": cluster.proxy_url,
            "disable-compression": cluster.disable_compression,
        }
        extensions = {each.name: each.extension for each in cluster.extensions}
        spec["cluster"] = {
            "server": cluster.server,
            **{name: value for name, value in optional.items() if value},
            "config": extensions.get(_CLUSTER_EXTENSION),
        }
    info = {"kind": "ExecCredential", "apiVersion": plugin.api_version, "spec": spec}
    return msgspec.json.encode(info).decode()


def _status(plugin: ExecConfig, output: bytes) -> _ExecStatus:
    try:
        reply = msgspec.json.decode(output, type=_ExecCredential)
    except ValueError as error:
        raise Invalid(f"it did not print an ExecCredential in JSON: {error}") from None
    if reply.api_version != plugin.api_version:
        raise Invalid(
            f"it printed apiVersion {reply.api_version}, and the kubeconfig has {plugin.api_version}"
        )
    return reply.status


def _not_after(certificate: bytes) -> float:
    # The import is late, so that a conductor that never gets a certificate does not load the library.
    from cryptography import x509

    try:
        return x509.load_pem_x509_certificate(certificate).not_valid_after_utc.timestamp()
    except ValueError:
        raise Invalid("its clientCertificateData is not a PEM certificate") from None
