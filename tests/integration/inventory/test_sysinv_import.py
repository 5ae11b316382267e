"""conductor-manage import-sysinv, from a PostgreSQL database with sysinv's tables."""

import pytest

from tests.testbed import wait_for

TABLES = """
    CREATE TABLE i_host (
        id integer PRIMARY KEY, uuid varchar(36) UNIQUE, hostname varchar(255) UNIQUE,
        recordtype text DEFAULT 'standard', personality text DEFAULT 'worker', mgmt_mac varchar(255) UNIQUE,
        administrative text DEFAULT 'unlocked', location text DEFAULT '{}');
    CREATE TABLE label (
        id serial PRIMARY KEY, uuid varchar(36) UNIQUE DEFAULT gen_random_uuid(),
        host_id integer REFERENCES i_host ON DELETE CASCADE, label_key varchar(384),
        label_value varchar(128));
    INSERT INTO i_host (id, uuid, hostname, mgmt_mac, location) VALUES
        (1, gen_random_uuid(), 'w1', '08:00:27:00:00:01', '{"locn": "hall 2"}'),
        (7, gen_random_uuid(), 'W7', '08:00:27:00:00:07', '{}'),
        (8, gen_random_uuid(), NULL, '08:00:27:00:00:08', NULL);
    INSERT INTO i_host (id, uuid, hostname, recordtype) VALUES (9, gen_random_uuid(), 'template', 'profile');
    INSERT INTO label (host_id, label_key, label_value) VALUES
        (1, 'sriov', 'enabled'), (1, 'empty', ''), (7, 'sriov', 'enabled'),
        (1, 'two words', 'x'), (1, 'note', 'not valid!'), (1, 'kubernetes.io/hostname', 'w1');
"""


@pytest.fixture
def sysinv(postgres, postgres_url):
    def execute(statement):
        return postgres.execute(statement, postgres_url.rpartition("/")[2])

    execute(TABLES)
    execute.url = postgres_url.replace("+psycopg", "+psycopg2")  # sysinv.conf names this driver.
    return execute


def test_rows_keep_their_ids_and_come_in_only_once(deploy, cluster, sysinv):
    cluster.add_node("w1", labels={"sriov": "off", "leftover": "x", "kubernetes.io/os": "linux"})
    cluster.add_node("w7")
    system = deploy(start=False)
    system.manage("db-sync")

    preview = system.manage("import-sysinv", sysinv.url, "--dry-run").stdout
    assert "would import 3 hosts and 3 labels" in preview
    assert "w1: leftover=x is in no row" in preview
    assert "w1: sriov=off will become 'enabled'" in preview
    assert "kubernetes.io/os" not in preview
    report = system.manage("import-sysinv", sysinv.url).stdout
    assert "imported 3 hosts and 3 labels" in report
    for cause in ("'two words' is invalid", "'not valid!' of note is invalid", "the kubelet owns it"):
        assert cause in report

    http = system.start().http
    wait_for(lambda: cluster.labels("w7") == {"sriov": "enabled"})
    theirs = sysinv("SELECT id, uuid, hostname FROM i_host WHERE id < 9 ORDER BY id")
    assert [(host["id"], host["uuid"], host["hostname"]) for host in http.list("hosts")] == theirs
    assert [(each["uuid"],) for each in http.list("labels")] == sysinv(
        "SELECT uuid FROM label WHERE id <= 3 ORDER BY id"
    )
    assert http.host("w1")["details"]["location"] == "hall 2"
    assert "is active" in system.manage("import-sysinv", sysinv.url, check=False).stderr

    assert http.remove("w1", "sriov")["reached"] == "synced"
    system.ctl("host", "forget", "W7", "--yes")
    system.stop()
    sysinv("UPDATE label SET label_value = 'mended' WHERE label_key = 'note'")
    assert "imported 0 hosts and 1 label;" in system.manage("import-sysinv", sysinv.url).stdout

    system.start()
    wait_for(lambda: "note" in cluster.labels("w1"))
    assert cluster.labels("w1").keys() == {"empty", "note", "leftover", "kubernetes.io/os"}
    http.post("hosts", {"hostname": "next"})
    assert [host["id"] for host in http.list("hosts")] == [1, 8, 9]


def test_an_import_changes_nothing_that_the_inventory_has_already(standalone, cluster, sysinv):
    cluster.add_node("w7")
    standalone.http.adopt("w7")
    standalone.http.assign("w7", {"sriov": "ours"})
    standalone.stop()

    report = standalone.manage("import-sysinv", sysinv.url).stdout
    assert "'w1' cannot keep id 1" in report
    assert "'W7' is in the inventory already" in report
    hosts = {host["name"]: host for host in standalone.start().http.list("hosts")}
    assert {host["hostname"]: host["id"] for host in hosts.values()} == {"w7": 1, None: 8, "w1": 9}
    assert hosts["w7"]["labels"] == {"sriov": "ours"}


def test_a_database_that_is_not_sysinvs_is_named(deploy, postgres_url):
    ran = deploy(start=False).manage("import-sysinv", postgres_url, check=False)
    assert ran.returncode == 1
    assert "it has no i_host.id" in ran.stderr
