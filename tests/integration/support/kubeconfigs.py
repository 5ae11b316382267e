"""Kubeconfigs, certificates, an exec plugin and a JSON server, for the tests of credentials."""

import base64
import datetime
import json
import ssl
from http.server import BaseHTTPRequestHandler

import yaml
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from conductor.kube.credentials import KubeCredentials
from conductor.kube.transport import Transport
from tests.testbed.listener import Listener

EXEC_V1 = "client.authentication.k8s.io/v1"


def document(control_plane, user=None, cluster=None, name="a"):
    """Return a kubeconfig whose entries are all called `name`. By default the user is the admin."""
    server = {"server": control_plane.url, "certificate-authority": str(control_plane.certificates.ca)}
    return {
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": name,
        "contexts": [{"name": name, "context": {"cluster": name, "user": name}}],
        "clusters": [{"name": name, "cluster": server | (cluster or {})}],
        "users": [{"name": name, "user": {"token": control_plane.admin_token} if user is None else user}],
    }


def save(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(yaml.safe_dump(content))
    return path


def transport(kubeconfig=None, context=None, timeout=30):
    return Transport(KubeCredentials(kubeconfig and str(kubeconfig), context, 4), timeout)


def user_info(transport):
    """Return the user that the API server authenticates us as."""
    reply = transport.send("POST", "/apis/authentication.k8s.io/v1/selfsubjectreviews", {})
    return json.loads(reply)["status"]["userInfo"]


def in_seconds(seconds):
    return datetime.datetime.now(datetime.UTC) + datetime.timedelta(seconds=seconds)


def id_token(lifetime):
    claims = base64.urlsafe_b64encode(json.dumps({"exp": int(in_seconds(lifetime).timestamp())}).encode())
    return f"e30.{claims.decode().rstrip('=')}.signature"


def client_certificate(control_plane, name, lifetime=3600):
    """Return a certificate from the cluster's CA and its key, as PEM text."""
    files, key = control_plane.certificates, ec.generate_private_key(ec.SECP256R1())
    certificate = x509.CertificateBuilder(
        issuer_name=x509.load_pem_x509_certificate(files.ca.read_bytes()).subject,
        subject_name=x509.Name.from_rfc4514_string(f"CN={name}"),
        public_key=key.public_key(),
        serial_number=x509.random_serial_number(),
        not_valid_before=in_seconds(-3600),
        not_valid_after=in_seconds(lifetime),
    ).sign(serialization.load_pem_private_key(files.ca_key.read_bytes(), None), hashes.SHA256())
    pem = serialization.Encoding.PEM
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    return certificate.public_bytes(pem).decode(), private.decode()


class Plugin:
    """An exec plugin in shell. It prints what `issue` was last given, and counts its runs."""

    def __init__(self, directory):
        directory.mkdir(exist_ok=True)
        self.directory, self.path = directory, directory / "plugin"
        (directory / "runs").touch()
        self.path.write_text(f'#!/bin/sh\ncd "{directory}"\necho >>runs\n. ./script\n')
        self.path.chmod(0o755)

    @property
    def runs(self):
        return len((self.directory / "runs").read_text())

    def user(self, **fields):
        return {
            "exec": {"apiVersion": EXEC_V1, "command": str(self.path), "interactiveMode": "Never"} | fields
        }

    def script(self, text):
        (self.directory / "next").write_text(text)
        (self.directory / "next").replace(self.directory / "script")

    def issue(self, *, token=None, certificate=None, lifetime=None, api_version=EXEC_V1, first=""):
        """Set the credential that the plugin prints. `first` is a shell command to run before that."""
        status = {"token": token} if token else {}
        if certificate:
            status["clientCertificateData"], status["clientKeyData"] = certificate
        if lifetime is not None:
            status["expirationTimestamp"] = in_seconds(lifetime).isoformat()
        credential = {"apiVersion": api_version, "kind": "ExecCredential", "status": status}
        self.script(f"{first}\ncat <<'END'\n{json.dumps(credential)}\nEND\n")


class JsonServer(Listener):
    """Answers one request on each connection with `answer(request)`, and keeps the requests.

    An answer is a value, or a status and a value.
    With `certificates` it speaks TLS, and with `client_ca` it demands a client certificate in the handshake.
    """

    def __init__(self, answer, certificates=None, client_ca=None):
        super().__init__()
        self.url = f"{'https' if certificates else 'http'}://127.0.0.1:{self.port}"
        self.answer, self.requests, self._tls = answer, [], None
        if certificates:
            self._tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            self._tls.load_cert_chain(certificates.server, certificates.server_key)
        if client_ca:
            self._tls.load_verify_locations(client_ca)
            self._tls.verify_mode = ssl.CERT_REQUIRED

    def _serve(self, connection):
        with self._tls.wrap_socket(connection.dup(), server_side=True) if self._tls else connection as ready:
            _JsonHandler(ready, ready.getpeername(), self)


class _JsonHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
        self.server.requests.append(self)
        answer = self.server.answer(self)
        status, value = answer if isinstance(answer, tuple) else (200, answer)
        reply = json.dumps(value).encode()
        head = b"HTTP/1.0 %d -\r\nContent-Type: application/json\r\nContent-Length: %d" % (status, len(reply))
        self.wfile.write(head + b"\r\n\r\n" + reply)

    do_POST = do_GET
