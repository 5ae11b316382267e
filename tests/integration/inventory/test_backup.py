"""Backup and restore, with real conductors on SQLite and PostgreSQL."""

import gzip
import json
import re
import threading
from concurrent.futures import ThreadPoolExecutor

import urllib3

from tests.testbed import wait_for


def restored(deploy, backup, **keywords):
    new = deploy(start=False, **keywords)
    printed = new.manage("restore", backup).stdout
    if keywords.get("database_url"):
        new.token_file.write_text(re.search(r"cannot be shown again: (\S+)", printed)[1])
    return new.start()


def tables_of(backup):
    tables = {}
    for record in map(json.loads, gzip.decompress(backup.read_bytes()).splitlines()):
        if isinstance(record, dict):
            columns, rows = record.get("columns"), tables.setdefault(record.get("name"), [])
        else:
            rows.append(dict(zip(columns, record, strict=True)))
    return tables


def test_an_inventory_moves_to_postgresql_and_back(deploy, standalone, cluster, postgres_url, tmp_path):
    cluster.add_node("w1")
    standalone.http.adopt("w1")
    standalone.ctl("annotation", "assign", "w1", 'note=Zoë said\n"no" \\ \u2028')
    system, last_id = standalone, 0
    for number, database_url in enumerate([postgres_url, None, None]):
        # The newest row is deleted before the backup, and its number must still not come again.
        system.http.assign("w1", {"passing": "x"})
        (passing,) = system.http.list("labels")
        assert passing["id"] > last_id
        last_id = passing["id"]
        assert system.http.remove("w1", "passing")["reached"] == "synced"
        if number == 2:
            break

        before = [system.http.list(what) for what in ("hosts", "annotations", "history")]
        system.manage("backup", backup := tmp_path / f"{number}.backup")
        assert backup.stat().st_mode & 0o777 == 0o600
        system.stop()
        system = restored(deploy, backup, database_url=database_url)
        system.http.post("resume", {})
        wait_for(lambda http=system.http: http.host("w1")["sync"] == "synced")
        assert [system.http.list("hosts"), system.http.list("annotations")] == before[:2]
        assert system.http.list("history")[-len(before[2]) :] == before[2]


def test_a_backup_is_of_one_moment_while_commands_run(deploy, postgres_url, tmp_path):
    def add_hosts(http, stop):
        number = 0
        while not stop.is_set():
            http.post("hosts", {"hostname": f"w{(number := number + 1)}"})

    for system in (deploy(), deploy(database_url=postgres_url)):
        with ThreadPoolExecutor(1) as thread:
            adding = thread.submit(add_hosts, system.http, stop := threading.Event())
            try:
                system.manage("backup", tmp_path / "live", "--overwrite")
            finally:
                stop.set()
            adding.result()
        system.stop()
        tables = tables_of(tmp_path / "live")
        added = [row for row in tables["history"] if row["action"] == "add"]
        applied = [row for row in tables["journal"] if row["state"] == "applied"]
        assert 0 < tables["header"][0]["last_host_id"] == len(tables["hosts"]) == len(added) == len(applied)


def test_an_old_backup_brings_back_no_removed_label_and_deletes_nothing(deploy, cluster, tmp_path):
    old = deploy(options={"lifecycle.max_unavailable": "100%"})
    names = cluster.add_nodes(["idle", "steady", "relabelled", "reborn", "forgotten", "deleted", "wiped"])
    old.http.adopt(*names)
    old.ctl("label", "assign", "--all", "tier=gold")
    for name in ("deleted", "wiped"):
        old.ctl("host", "lock", name)
    old.http.post("pause", {})
    old.http.delete("hosts/deleted")
    old.http.post("hosts/wiped/reinstall", {})
    old.manage("backup", backup := tmp_path / "old.backup")

    # After the backup, both operations are cancelled, and the label is removed in three different ways.
    old.http.post("hosts/wiped/unlock", {})
    old.http.post("fleet/forget", {"hosts": ["deleted"]})
    old.http.post("resume", {})
    for name in ("relabelled", "reborn", "forgotten"):
        old.ctl("label", "remove", name, "tier")
    old.ctl("host", "forget", "forgotten", "--yes")
    old.stop()
    for name in ("reborn", "wiped"):
        if cluster.node(name):
            cluster.delete_node(name)
        cluster.add_node(name)
    cluster.patch_node("steady", labels={"tier": None})

    def nodes():
        return {name: cluster.node(name) for name in names if name not in ("idle", "steady")}

    before = nodes()
    new = restored(deploy, backup)
    assert "restored from a backup" in new.ctl("status", check=False).stdout
    expected = "note: steady: change label tier\nnote: idle: change only the stamp\n"
    wait_for(lambda: new.ctl("resume", "--dry-run").stdout.endswith(expected))
    assert cluster.labels("steady") == {}

    new.ctl("resume")
    new.ctl("audit", "run")
    wait_for(lambda: cluster.labels("steady") == {"tier": "gold"})
    assert nodes() == before
    assert {host["name"] for host in new.http.list("hosts", sync="conflict")} == before.keys()
    assert [new.http.host(name)["state"] for name in ("deleted", "wiped")] == ["locked", "locked"]


def test_a_revoked_token_and_a_deleted_rule_do_not_come_back_by_themselves(
    deploy, standalone, cluster, tmp_path
):
    old = standalone
    cluster.add_node("w1", labels={"pool": "web"})
    secret = old.manage("token", "create", "leaver", "--role", "admin").stdout.strip()
    old.ctl("rule", "set", "web", "-l", "pool=web", "--adopt", "--taint", "web:NoExecute", "--yes")
    old.manage("backup", backup := tmp_path / "backup")
    old.manage("token", "revoke", "leaver")
    old.ctl("rule", "delete", "web", "--yes")
    old.stop()

    new = restored(deploy, backup)

    def status_for_leaver():
        return urllib3.request("GET", f"{new.api.url}/api/v1/hosts", headers={"X-Auth-Token": secret})

    assert (status_for_leaver().status, status_for_leaver().json()["reason"]) == (401, "TokenDisabled")
    new.ctl("resume")
    new.ctl("host", "adopt", "w1", "--take-over", "--yes")
    new.ctl("audit", "run")
    assert not cluster.taints("w1")
    assert "rule resume web" in new.ctl("status", check=False).stdout

    new.manage("token", "enable", "leaver")
    assert status_for_leaver().status == 200


def test_a_deletion_is_cancelled_even_if_nothing_has_happened_since(deploy, standalone, cluster, tmp_path):
    cluster.add_node("w1")
    standalone.http.adopt("w1")
    standalone.ctl("host", "lock", "w1")
    standalone.http.post("pause", {})
    standalone.http.delete("hosts/w1")
    standalone.manage("backup", tmp_path / "backup")
    standalone.stop()

    new = restored(deploy, tmp_path / "backup")
    new.ctl("resume")
    new.ctl("label", "assign", "w1", "still=here")
    assert new.http.host("w1")["state"] == "locked"
    assert "cancel" in [event["action"] for event in new.http.list("history", host="w1")]


def test_a_truncated_backup_leaves_postgresql_empty(deploy, postgres, postgres_url, tmp_path):
    source, target = deploy(start=False), deploy(start=False, database_url=postgres_url)
    source.manage("db-sync")
    source.manage("backup", backup := tmp_path / "backup")
    backup.write_bytes(backup.read_bytes()[:-1])

    ran = target.manage("restore", backup, check=False)
    assert ran.returncode == 1
    assert "cut short" in ran.stderr
    assert postgres.execute("SELECT * FROM pg_stat_user_tables", postgres_url.rpartition("/")[2]) == []
