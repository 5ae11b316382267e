"""TLS to PostgreSQL and RabbitMQ, with the settings that docs/production.md shows."""

import configparser
import json
import re
from pathlib import Path

import pytest

from conductor.rpc.client import Unavailable, connect
from conductor.store.sql.database import Database
from tests.testbed import PostgreSQL, wait_for
from tests.testbed.certificates import Certificates
from tests.testbed.ports import free_port

MANUAL = Path(__file__).parents[3] / "docs/production.md"


@pytest.fixture(scope="module")
def tls_postgres():
    with PostgreSQL(tls=True) as postgres:
        yield postgres


@pytest.fixture
def ca_file(tls_postgres, rabbitmq, tmp_path):
    path = tmp_path / "both.crt"
    path.write_text(tls_postgres.certificates.ca.read_text() + rabbitmq.certificates.ca.read_text())
    return path


@pytest.fixture
def as_in_the_manual(tls_postgres, rabbitmq, transport_url, ca_file):
    """A function that returns `deploy`'s keywords for the manual's example, with our servers in it."""

    def keywords(broker="localhost", database="localhost"):
        text = re.search(r"```ini\n(.*?)```", MANUAL.read_text(), re.DOTALL)[1]
        vhost, name = transport_url.rpartition("/")[2], tls_postgres.new_database()
        for theirs, ours in {
            "conductor:PASSWORD@mq.example.com": f"guest:guest@{broker}",
            ":5671/conductor": f":{rabbitmq.tls_port}/{vhost}",
            "conductor:PASSWORD@db.example.com/conductor": f"postgres@{database}:{tls_postgres.port}/{name}",
            "/etc/kube-conductor/ca.crt": str(ca_file),
        }.items():
            assert theirs in text
            text = text.replace(theirs, ours)
        example = configparser.ConfigParser(default_section="none")
        example.read_string(text)
        rabbit = "oslo_messaging_rabbit"
        return {
            "transport_url": example["DEFAULT"]["transport_url"],
            "database_url": example["database"]["connection"],
            "options": {f"{rabbit}.{name}": value for name, value in example[rabbit].items()},
        }

    return keywords


def test_casts_calls_and_the_database_all_go_over_tls(as_in_the_manual, deploy, cluster, ca_file):
    cluster.add_node("w1")
    keywords = as_in_the_manual()
    keywords["options"]["conductor.poll_interval"] = 0  # Only a cast can then wake the conductor.
    system = deploy(**keywords)

    system.http.adopt("w1")
    with connect(f"{system.transport_url}?ssl=true&ssl_ca_file={ca_file}") as client:
        client.assign_labels(None, "w1", {"tier": "gold"})

    wait_for(lambda: cluster.labels("w1") == {"tier": "gold"})


@pytest.mark.parametrize("fault", ["another CA", "another name", "another name, with no word of checking"])
def test_a_server_with_the_wrong_certificate_is_refused_and_check_says_why(
    as_in_the_manual, deploy, ca_file, tmp_path, fault
):
    if fault == "another CA":
        ca_file.write_text(Certificates(tmp_path).ca.read_text())
        keywords = as_in_the_manual()
    else:
        # Both names lead to 127.0.0.1, and neither is in a certificate.
        keywords = as_in_the_manual(broker="2130706433", database="db.invalid")
        keywords["database_url"] += "&hostaddr=127.0.0.1"
    if "no word" in fault:
        del keywords["options"]["oslo_messaging_rabbit.ssl_ca_file"]
        keywords["env"] = {"SSL_CERT_FILE": str(ca_file)}
        keywords["database_url"] = keywords["database_url"].replace("verify-full", "require")
    keywords["options"]["notifications.topic"] = "events"
    system = deploy(**keywords, start=False)

    findings = json.loads(system.manage("check", "-f", "json", check=False).stdout)

    failed = {each["subject"]: each["detail"] for each in findings if not each["ok"]}
    assert failed.keys() == {"database", "broker", "notifications"}
    assert all("certificate" in detail for detail in failed.values()), failed


@pytest.mark.parametrize("settings", ["sslmode=verify-ca&", ""])
def test_a_database_of_another_name_is_refused_whenever_a_ca_is_given(tls_postgres, ca_file, settings):
    query = f"{settings}sslrootcert={ca_file}&hostaddr=127.0.0.1"
    database = Database(f"postgresql://postgres@db.invalid:{tls_postgres.port}/postgres?{query}")
    with pytest.raises(Unavailable, match="does not match host name"), database.reading():
        pass


@pytest.mark.parametrize(
    ("host", "trusted", "cause"), [("2130706433", True, "mismatch"), ("localhost", False, "verify failed")]
)
def test_with_ssl_alone_no_program_logs_in_to_the_wrong_broker(
    rabbitmq, transport_url, deploy, ca_file, monkeypatch, host, trusted, cause
):
    vhost, env = transport_url.rpartition("/")[2], {"SSL_CERT_FILE": str(ca_file)} if trusted else {}
    url = f"rabbit://guest:guest@{host}:{rabbitmq.tls_port}/{vhost}?ssl=true"
    system = deploy(transport_url=url, env=env, options={"notifications.topic": "events"}, start=False)
    system.db_sync()
    for member in system.members:
        member.start()
    system.api.ready().http.post("hosts", {"hostname": "w1"})
    for line in ("topic conductor is not", "topic conductor-casts is not", "notifications wait", cause):
        system.conductor.wait_for_log(line)
    system.api.wait_for_log(cause)
    for name, value in env.items():
        monkeypatch.setenv(name, value)
    with connect(url) as client:
        for cast in (True, False):
            with pytest.raises(Unavailable, match=cause):
                client.pause(None, cast=cast)

    assert f"access to vhost '{vhost}'" not in rabbitmq.server.log()


def test_each_of_several_brokers_is_checked_against_its_own_name(
    rabbitmq, transport_url, ca_file, monkeypatch
):
    monkeypatch.setenv("SSL_CERT_FILE", str(ca_file))
    monkeypatch.setattr("random.shuffle", lambda hosts: None)  # The broker that is down comes first.
    vhost = transport_url.rpartition("/")[2]
    hosts = f"guest:guest@2130706433:{free_port()},guest:guest@localhost:{rabbitmq.tls_port}"
    url = f"rabbit://{hosts}/{vhost}?ssl=true"
    with connect(url) as client, pytest.raises(Unavailable, match="no conductor has ever listened"):
        client.pause(None, cast=True)

    wait_for(lambda: f"access to vhost '{vhost}'" in rabbitmq.server.log())
