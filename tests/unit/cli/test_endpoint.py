import contextlib
import fcntl
import json

import pytest

from tests.testbed import free_port
from tests.unit.cli.replies import page


@pytest.fixture
def advertise(api, home, monkeypatch):
    """A function that writes a standalone's discovery file. Nothing else tells conductorctl the URL."""
    monkeypatch.delenv("CONDUCTOR_URL")
    monkeypatch.delenv("CONDUCTOR_TOKEN")
    api.replies = [page()]
    directory = home / ".local/state/kube-conductor/standalones"
    directory.mkdir(parents=True)
    (home / "admin.token").write_text("local-secret\n")
    with contextlib.ExitStack() as files:

        def advertise(url, pid=1, alive=True):
            file = files.enter_context((directory / f"{pid}.json").open("w"))
            print(json.dumps({"url": url, "token_file": str(home / "admin.token")}), file=file, flush=True)
            if alive:
                fcntl.flock(file, fcntl.LOCK_EX)

        yield advertise


def test_the_local_standalone_is_found_among_dead_ones(api, ctl, advertise):
    advertise(f"http://127.0.0.1:{free_port()}", pid=1, alive=False)
    advertise(api.url, pid=2)
    assert ctl("history").code == 0
    assert api.requests[0].headers["X-Auth-Token"] == "local-secret"


def test_a_dead_standalones_token_is_not_sent_to_its_port(api, ctl, advertise):
    advertise(api.url, alive=False)
    assert "no conductor-standalone is running" in ctl("history").err
    assert "no token" in ctl("history", "--url", api.url).err
    assert api.requests == []


def test_a_standalones_token_is_not_sent_to_another_url(api, ctl, advertise):
    advertise(f"http://127.0.0.1:{free_port()}")
    assert "set CONDUCTOR_TOKEN" in ctl("history", "--url", api.url).err
    assert api.requests == []


def test_of_two_standalones_one_must_be_named(api, ctl, advertise):
    advertise(api.url, pid=1)
    advertise(f"http://127.0.0.1:{free_port()}", pid=2)
    assert "several standalones" in ctl("history").err
    assert ctl("history", "--url", f"{api.url}/api/v1/").code == 0


def test_a_token_file_is_read_as_an_editor_saves_it(api, ctl, home):
    api.replies = [page()]
    (home / "token").write_bytes(b"\xef\xbb\xbf from-file \r\n")
    assert ctl("history", "--token-file", str(home / "token")).code == 0
    assert api.requests[0].headers["X-Auth-Token"] == "from-file"


@pytest.mark.parametrize(
    ("variable", "value", "cause"),
    [
        ("CONDUCTOR_TOKEN", "hunter2\nmore", "one line of ASCII"),
        ("CONDUCTOR_URL", "http://me:hunter2@127.0.0.1:{port}", "must look like"),
        ("CONDUCTOR_URL", "127.0.0.1:{port}", "must look like"),
        ("CONDUCTOR_URL", "http://127.0.0.1:port", "must look like"),
        ("CONDUCTOR_URL", "http://127.0.0.1:{port}", "is the API running there?"),
        ("CONDUCTOR_TOKEN_FILE", "no-such-file", "cannot be read"),
    ],
)
def test_a_wrong_setting_is_named_and_no_secret_is_shown(api, ctl, monkeypatch, variable, value, cause):
    monkeypatch.setenv(variable, value.format(port=free_port()))
    ran = ctl("history")
    assert ran.code == 1
    assert cause in ran.err
    assert "hunter2" not in ran.err


@pytest.fixture
def nothing_is_loopback(monkeypatch):
    monkeypatch.setattr("conductor.model.network.is_loopback", lambda _host: False)


@pytest.mark.parametrize("variable", ["", "false", "0"])
def test_no_token_is_sent_to_a_remote_http_url(api, ctl, monkeypatch, nothing_is_loopback, variable):
    monkeypatch.setenv("CONDUCTOR_ALLOW_HTTP", variable)
    ran = ctl("history")
    assert (ran.code, api.requests) == (1, [])
    assert "clear text" in ran.err and "--allow-http" in ran.err


def test_a_remote_http_url_can_be_allowed(api, ctl, monkeypatch, nothing_is_loopback):
    api.replies = [page()]
    assert ctl("history", "--allow-http").code == 0
    monkeypatch.setenv("CONDUCTOR_ALLOW_HTTP", "true")
    assert ctl("history").code == 0


def test_the_local_standalone_is_used_at_any_of_this_machines_addresses(
    api, ctl, advertise, nothing_is_loopback
):
    advertise(api.url)
    assert ctl("history").code == 0
