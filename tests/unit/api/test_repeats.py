"""No repeated query parameter or key drops a value, and no reply has an invisible character."""

import json

import pytest
import urllib3


@pytest.fixture
def send(http):
    for name, pool, rack in (("w1", "web", "r1"), ("w2", "web", "r2"), ("w3", "db", "r1")):
        http.post("hosts", {"hostname": name})
        http.post("labels/assign", {"host": name, "labels": {"pool": pool, "rack": rack}}, wait=0)

    def send(method, path, body=None):
        return urllib3.request(method, http.url + path, body=body, headers={"X-Auth-Token": http.token})

    return send


@pytest.mark.parametrize(
    "method, path, body",
    [
        ("GET", "/api/v1/hosts?state=locked&state=unlocked", None),
        ("GET", "/v1/ihosts?personality=worker&personality=storage", None),
        ("POST", "/api/v1/pause?dry_run=true&dry_run=false", None),
        ("POST", "/api/v1/pause", '{"reason": "a", "reason": "b"}'),
        ("POST", "/api/v1/labels/assign", '{"host": "w1", "labels": {"a": "1", "a": "2"}}'),
        ("POST", "/v1/labels/w1?overwrite=false&overwrite=true", '{"pool": "db"}'),
        (
            "PATCH",
            "/v1/ihosts/w1",
            json.dumps([{"op": "add", "path": "/serialid", "value": v} for v in "ab"]),
        ),
    ],
)
def test_two_values_are_refused(send, method, path, body):
    reply = send(method, path, body)
    assert reply.status == 400 and b"is given twice" in reply.data


def test_a_parameter_is_not_dropped_in_favour_of_the_path(send):
    assert send("GET", "/api/v1/hosts/w1/labels?host=w2").status == 400


def test_two_selectors_both_apply(send):
    hosts = send("GET", "/api/v1/hosts?selector=pool%3Dweb&selector=rack%3Dr1").json()["items"]
    assert [host["name"] for host in hosts] == ["w1"]


def test_a_reply_has_invisible_characters_as_escapes(send, http):
    value = "Zürich\u202e\U000e0041"
    http.post("annotations/assign", {"host": "w1", "annotations": {"a": value}}, wait=0)
    reply = send("GET", "/api/v1/hosts/w1")
    assert "Zürich\\u202e\\udb40\\udc41" in reply.data.decode() and reply.json()["annotations"] == {
        "a": value
    }
