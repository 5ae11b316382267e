"""Connections that would carry our credentials unencrypted. The "remote" servers are ports on loopback."""

import re
from pathlib import Path

import pytest

from api.keystone import keystone_authenticator
from conductor import conf
from conductor.conf.api import check_access
from conductor.model import network
from conductor.model.errors import Invalid
from conductor.rpc import broker
from tests.testbed import free_port


@pytest.fixture
def configured(tmp_path):
    def configured(text):
        (path := tmp_path / "test.conf").write_text(text)
        settings = conf.defaults()
        settings([], default_config_files=[str(path)], default_config_dirs=[])
        return settings

    return configured


@pytest.fixture
def nothing_is_loopback(monkeypatch):
    monkeypatch.setattr(network, "is_loopback", lambda _host: False)


def test_only_localhost_and_loopback_addresses_count_as_loopback():
    assert all(map(network.is_loopback, ["127.0.0.1", "127.0.1.1", "::1", "localhost", "LocalHost"]))
    assert not any(map(network.is_loopback, ["0.0.0.0", "::", "192.0.2.1", "127.0.0.1.invalid", ""]))


@pytest.mark.parametrize("bind", ["0.0.0.0:6385", "[::]:6385", "conductor.invalid:6385"])
def test_the_apis_options_are_refused_before_it_listens(configured, bind):
    with pytest.raises(Invalid, match=f"clear text to {re.escape(bind)}"):
        check_access(configured(f"[api]\nbind = {bind}\n"))


def test_the_manifests_serve_tls(configured):
    settings = configured((Path(__file__).parents[2] / "etc/kubernetes/pod.conf").read_text())
    check_access(settings)
    assert settings.api.tls_cert_file and not settings.api.allow_http


def test_keystone_at_a_remote_http_url_needs_allow_http(configured, nothing_is_loopback):
    keystone = f"[keystone_authtoken]\nauth_type = password\nauth_url = http://127.0.0.1:{free_port()}/v3\n"
    with pytest.raises(Invalid, match=r"clear text to \[keystone_authtoken\] auth_url"):
        keystone_authenticator(configured(keystone))
    assert keystone_authenticator(configured(f"{keystone}[api]\nallow_http = true\n"))
    assert keystone_authenticator(configured(keystone.replace("http:", "https:")))


def test_a_remote_broker_needs_a_choice_about_ssl(configured, nothing_is_loopback):
    url = f"rabbit://me:hunter2@127.0.0.1:{free_port()}/"
    with pytest.raises(Invalid, match=r"clear text to 127\.0\.0\.1; set .*ssl"):
        broker.transport(configured(""), url)
    for choice in ("true", "false"):
        assert broker.transport(configured(f"[oslo_messaging_rabbit]\nssl = {choice}\n"), url)
        assert broker.transport(configured(""), f"{url}?ssl={choice}")
