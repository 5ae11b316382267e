"""Credentials are renewed when they are due and no more often, and every failure is recovered from."""

import base64
import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import parse_qs

import pytest

from conductor.kube import credentials
from conductor.model.requests import Failure
from tests.integration.support.kubeconfigs import (
    JsonServer,
    Plugin,
    client_certificate,
    document,
    id_token,
    save,
    transport,
    user_info,
)
from tests.testbed import TcpProxy, wait_for

HANG = "sleep 600 & echo $! >child; wait"


@pytest.fixture(autouse=True)
def _quick_renewals(monkeypatch):
    monkeypatch.setattr(credentials, "_RENEWAL_INTERVAL", 0.05)


@pytest.fixture
def plugin(home):
    return Plugin(home / "bin")


@pytest.fixture
def connect(control_plane, home):
    def connect(user, cluster=None, timeout=30):
        return transport(save(home / "config", document(control_plane, user, cluster)), timeout=timeout)

    return connect


def attempt(function, *arguments):
    """Return the function's result, or the text of its failure."""
    try:
        return function(*arguments)
    except Failure as failure:
        return str(failure)


def name(kube):
    return attempt(lambda: user_info(kube)["username"])


def has_ended(pid_file):
    try:
        return ") Z " in Path(f"/proc/{int(pid_file.read_text())}/stat").read_text()
    except (FileNotFoundError, ProcessLookupError):
        return True


class TestPlugin:
    @pytest.mark.parametrize("lifetime", [None, 120])
    def test_it_runs_once_while_its_token_is_valid(
        self, connect, plugin, control_plane, lifetime, monkeypatch
    ):
        monkeypatch.setattr(credentials, "_RENEWAL_INTERVAL", 0)
        monkeypatch.setattr(credentials, "_REREAD_INTERVAL", 0)
        plugin.issue(token=control_plane.admin_token, lifetime=lifetime)
        with ThreadPoolExecutor(4) as threads:
            assert set(threads.map(name, [connect(plugin.user())] * 20)) == {"admin"}
        assert plugin.runs == 1

    def test_an_expired_token_does_not_run_it_for_each_request(
        self, connect, plugin, control_plane, monkeypatch
    ):
        monkeypatch.setattr(credentials, "_RENEWAL_INTERVAL", 600)
        plugin.issue(token=control_plane.admin_token, lifetime=-60)
        kube = connect(plugin.user())
        assert ([name(kube), name(kube)], plugin.runs) == (["admin", "admin"], 1)

    def test_it_runs_again_when_its_token_expires(self, connect, plugin, control_plane):
        plugin.issue(token=control_plane.admin_token, lifetime=0.5)
        kube = connect(plugin.user())
        assert name(kube) == "admin"
        plugin.issue(certificate=client_certificate(control_plane, "alice"))
        wait_for(lambda: name(kube) == "alice")

    def test_it_runs_again_when_its_token_is_refused(self, connect, plugin, control_plane):
        plugin.issue(token="revoked")
        kube = connect(plugin.user())
        assert "401" in name(kube)
        plugin.issue(token=control_plane.admin_token)
        wait_for(lambda: name(kube) == "admin")

    @pytest.mark.parametrize(
        ("script", "cause"),
        [
            ("echo hunter2; echo the session has expired >&2; exit 3", "status 3: the session has expired"),
            ("echo hunter2", "did not print an ExecCredential"),
            ("""echo '{"apiVersion": "v2", "status": {"token": "hunter2"}}'""", "printed apiVersion v2"),
            ("read answer || exit 4", "status 4"),
            ("yes hunter2", "more than 1 MiB"),
        ],
    )
    def test_its_failure_is_named_and_does_not_last(self, connect, plugin, control_plane, script, cause):
        plugin.script(script)
        kube = connect(plugin.user())
        message = name(kube)
        assert f"exec plugin {plugin.path}" in message and cause in message and "hunter2" not in message
        plugin.issue(token=control_plane.admin_token)
        wait_for(lambda: name(kube) == "admin")

    def test_a_missing_one_shows_its_install_hint(self, connect, plugin):
        kube = connect(plugin.user(command="./absent", installHint="Install\nour login tool"))
        assert "no such executable was found. Install our login tool" in name(kube)

    def test_an_agent_that_it_leaves_running_is_not_waited_for(self, connect, plugin, control_plane):
        agent = "(while [ -e script ]; do sleep 0.1; done) >/dev/null & echo $! >child"
        plugin.issue(token=control_plane.admin_token, first=agent)
        assert name(connect(plugin.user())) == "admin"
        assert not has_ended(plugin.directory / "child")

    def test_a_hung_one_is_killed_with_its_children_once_for_all_callers(self, connect, plugin, monkeypatch):
        monkeypatch.setattr(credentials, "_RENEWAL_INTERVAL", 600)
        plugin.script(HANG)
        with ThreadPoolExecutor(4) as threads:
            (message,) = set(threads.map(name, [connect(plugin.user(), timeout=1)] * 4))
        assert "did not finish within 1 s" in message and plugin.runs == 1
        wait_for(lambda: has_ended(plugin.directory / "child"))

    def test_a_hung_one_does_not_outlive_us(self, control_plane, plugin, home):
        plugin.script(HANG)
        path = save(home / "config", document(control_plane, plugin.user()))
        code = f"import conductor.kube.credentials as c; c.KubeCredentials('{path}', None, 1).client(60)"
        child = plugin.directory / "child"
        with subprocess.Popen([sys.executable, "-c", code]) as process:
            wait_for(lambda: child.exists() and child.read_text())
            process.kill()
        wait_for(lambda: has_ended(child))

    def test_a_hung_one_shows_in_the_status_until_it_works_again(
        self, deploy, cluster, proxy, control_plane, plugin, home
    ):
        cluster.add_node("w1")
        plugin.issue(token=control_plane.admin_token, lifetime=0)
        # The open watch would outlive this test, so it cannot be what finds the fault.
        options = {"kubernetes.request_timeout": 3, "kubernetes.watch_timeout": 3600}
        content = document(control_plane, plugin.user(), {"server": proxy.url})
        system = deploy(save(home / "config", content), options=options)
        proxy.wait_for_watch("/nodes")
        system.http.adopt("w1")

        plugin.script(HANG)
        # Without the Machine definition, the conductor asks the cluster for it every few seconds.
        wait_for(lambda: system.http.get("status")["cluster_error"])
        assert "did not finish within 3 s" in system.ctl("status", check=False).stdout

        system.ctl("label", "assign", "w1", "at=last", "--no-wait")
        plugin.issue(token=control_plane.admin_token)
        wait_for(lambda: not system.http.get("status")["cluster_error"])
        wait_for(lambda: cluster.labels("w1") == {"at": "last"}, 60)


class TestCertificates:
    @pytest.fixture
    def front(self, control_plane):
        """A server that checks the client's certificate in the handshake, and answers with its name."""
        files = control_plane.certificates
        with JsonServer(lambda it: it.connection.getpeercert()["subject"][0][0][1], files, files.ca) as front:
            yield front

    def greeting(self, kube):
        return attempt(lambda: json.loads(kube.send("GET", "/")))

    def test_a_plugins_certificate_is_renewed_when_it_expires(
        self, connect, plugin, front, control_plane, monkeypatch
    ):
        # The plugin gives no expirationTimestamp, so only the certificate's own date can cause the renewal.
        monkeypatch.setattr(credentials.KubeCredentials, "note_broken_connection", lambda _: None)
        plugin.issue(certificate=client_certificate(control_plane, "old", lifetime=2))
        kube = connect(plugin.user(), {"server": front.url})
        self.greeting(kube)
        plugin.issue(certificate=client_certificate(control_plane, "new"))
        wait_for(lambda: self.greeting(kube) == "new")

    def test_a_plugins_certificate_is_renewed_when_the_handshake_refuses_it(
        self, connect, plugin, front, control_plane, other_control_plane
    ):
        plugin.issue(certificate=client_certificate(other_control_plane, "stranger"))
        kube = connect(plugin.user(), {"server": front.url})
        assert "no answer" in self.greeting(kube)
        plugin.issue(certificate=client_certificate(control_plane, "new"))
        wait_for(lambda: self.greeting(kube) == "new")

    def test_a_broken_connection_does_not_cost_a_valid_certificate(
        self, connect, plugin, front, control_plane
    ):
        plugin.issue(certificate=client_certificate(control_plane, "alice"))
        with TcpProxy(front.url) as network:
            kube = connect(plugin.user(), {"server": network.url})
            assert self.greeting(kube) == "alice"
            plugin.script("exit 1")
            network.cut()
            wait_for(lambda: self.greeting(kube) and plugin.runs > 1)
            network.restore()
            assert self.greeting(kube) == "alice"

    def test_files_are_read_again_when_the_handshake_refuses_them(self, connect, front, control_plane, home):
        def install(*arguments):
            (home / "pair").write_text("".join(client_certificate(control_plane, *arguments)))

        install("old", -1)
        kube = connect({"client-certificate": "pair", "client-key": "pair"}, {"server": front.url})
        assert "no answer" in self.greeting(kube)
        install("new")
        wait_for(lambda: self.greeting(kube) == "new")

    def test_new_connections_need_no_file(self, connect, front, control_plane, home, monkeypatch):
        monkeypatch.setattr(credentials, "_REREAD_INTERVAL", 0)
        (home / "pair").write_text("".join(client_certificate(control_plane, "alice")))
        kube = connect({"client-certificate": "pair", "client-key": "pair"}, {"server": front.url})
        (home / "pair").unlink()
        (home / "config").unlink()
        assert [self.greeting(kube), self.greeting(kube)] == ["alice", "alice"]


class TestFiles:
    def test_a_token_file_is_read_again_after_a_refusal(self, connect, control_plane, home):
        (home / "token").write_text("revoked\n")
        kube = connect({"tokenFile": "token"})
        assert "401" in name(kube)
        (home / "token").write_text(control_plane.admin_token)
        wait_for(lambda: name(kube) == "admin")

    def test_a_token_file_is_read_again_unasked(self, connect, control_plane, cluster, home, monkeypatch):
        monkeypatch.setattr(credentials, "_REREAD_INTERVAL", 0.05)
        (home / "token").write_text(cluster.service_account_token("default"))
        kube = connect({"tokenFile": "token"})
        assert name(kube).endswith(":default")
        (home / "token").write_text(control_plane.admin_token)
        wait_for(lambda: name(kube) == "admin")

    @pytest.mark.parametrize("change", ["server", "context"])
    def test_a_switch_in_the_kubeconfig_is_not_followed(
        self, connect, control_plane, proxy, home, change, monkeypatch
    ):
        monkeypatch.setattr(credentials, "_REREAD_INTERVAL", 0)
        kube = connect({"token": "revoked"}, {"server": proxy.url})
        switched = {
            "server": document(control_plane),
            "context": document(control_plane, None, {"server": proxy.url}, "b"),
        }
        save(home / "config", switched[change])
        assert "401" in name(kube)
        assert {request.headers["Authorization"] for request in proxy.requests} == {"Bearer revoked"}


def test_no_credential_is_in_the_debug_log(connect, plugin, control_plane, home, caplog, monkeypatch):
    caplog.set_level("DEBUG")
    monkeypatch.setattr(credentials, "_REREAD_INTERVAL", 0)
    certificate, key = client_certificate(control_plane, "alice")
    plugin.issue(token="hunter2", certificate=(certificate, key))
    said = [name(connect(user)) for user in (plugin.user(), {"username": "u", "password": "hunter2"})]
    kube = connect({"token": "hunter2"})
    (home / "config").write_text('users: [{user: {token: "hunter2')
    wait_for(lambda: said.append(name(kube)) or "Keeping the credentials" in caplog.text)
    assert "selfsubjectreviews" in caplog.text
    for secret in ("hunter2", base64.b64encode(b"u:hunter2").decode(), key.splitlines()[1]):
        assert secret not in f"{said} {caplog.text}"


class TestOidc:
    def test_an_expired_token_is_renewed_with_the_latest_refresh_token(self, connect, control_plane):
        tokens, refreshes = [id_token(-1), id_token(3600)], []

        def answer(request):
            if request.path == "/token":
                refreshes.extend(parse_qs(request.body)["refresh_token"])
                return {"id_token": tokens[len(refreshes) - 1], "refresh_token": "second"}
            return {"token_endpoint": f"{server.url}/token", "saw": request.headers["Authorization"]}

        with JsonServer(answer, control_plane.certificates) as server:
            config = {
                "client-id": "us",
                "id-token": id_token(-60),
                "refresh-token": "first",
                "idp-issuer-url": server.url,
                "idp-certificate-authority": str(control_plane.certificates.ca),
            }
            kube = connect({"auth-provider": {"name": "oidc", "config": config}}, {"server": server.url})
            wait_for(lambda: json.loads(kube.send("GET", "/"))["saw"] == f"Bearer {tokens[1]}")
        assert refreshes == ["first", "second"]

    def test_an_expired_token_that_cannot_be_renewed_is_named(self, connect):
        kube = connect({"auth-provider": {"name": "oidc", "config": {"id-token": id_token(-60)}}})
        assert "auth-provider oidc: its id-token has expired" in name(kube)
