"""Going back with conductorctl, against a real API server."""

import json


def test_an_overwrite_of_someone_elses_label_is_found_in_the_history_and_undone(site):
    site.add_hosts("w1", "w2", labels={"type": "m5"})
    ctl = site.ctl
    ctl("label", "assign", "--all", "type=oops", "--overwrite")

    words = ("history", "--by-command", "--since", "1h", "--actor", "admin", "--key", "type", "-f", "json")
    [row] = json.loads(ctl(*words).stdout)
    assert row["summary"] == "assign label type on 2 hosts"
    assert json.loads(ctl(*words, "--until", "2020-01-01").stdout) == []
    assert "w1: release label type: 'oops' -> 'm5'" in ctl("undo", "--last", "--dry-run").stdout
    ctl("undo", row["command_id"], "--yes")

    assert [site.cluster.labels(name)["type"] for name in ("w1", "w2")] == ["m5", "m5"]
    assert json.loads(ctl("label", "list", "-f", "json").stdout) == []


def test_a_renamed_label_moves_on_to_a_replacement(site):
    site.add_hosts("w1")
    site.register("w9")
    ctl = site.ctl
    ctl("label", "assign", "w1", "tier=gold")

    ctl("label", "rename", "w1", "tier", "example.com/tier")
    ctl("host", "replace", "w1", "--with", "w9", "--yes")

    assert site.cluster.labels("w9")["example.com/tier"] == "gold"
    assert not {"tier", "example.com/tier"} & site.cluster.labels("w1").keys()


def test_forgetting_a_host_asks_and_is_undone(site):
    site.add_hosts("w1")
    ctl = site.ctl
    ctl("label", "assign", "w1", "tier=gold")
    ctl("host", "update", "w1", "--detail", "serial=s1")

    refused = ctl("host", "forget", "w1", check=False)
    assert refused.returncode == 1 and "loses the labels, details of w1" in refused.stderr
    ctl("host", "forget", "w1", "--yes")
    assert site.http.send("GET", "hosts/w1").status == 404
    ctl("undo", "--last", "--yes")

    host = site.http.host("w1")
    assert (host["labels"], host["details"], host["sync"]) == ({"tier": "gold"}, {"serial": "s1"}, "synced")
