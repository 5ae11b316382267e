"""Tokens that a caller puts where other readers would see them."""

import hashlib
from datetime import UTC, datetime

import pytest

from conductor.model.hosts.host import Join
from conductor.store.access.sessions import Sessions
from conductor.store.sql import tables

CHECKSUM = hashlib.sha256(b"a file").hexdigest()


@pytest.fixture(params=["api", "session", "join"])
def secret(request, service):
    service.admin.post("hosts", {"hostname": "w1"})
    if request.param == "api":
        return service.admin.token
    if request.param == "session":
        return Sessions(service.database).open(service.admin.token)
    service.admin.post("hosts", {"hostname": "joining"})
    with service.database.writing() as connection:
        join = Join("abcdef", datetime.now(UTC), None, None)
        connection.execute(tables.hosts.update().filter_by(hostname="joining").values(join=join))
    return "abcdef.0123456789abcdef"


def test_a_reason_is_masked_in_the_journal_the_history_and_the_status(service, secret):
    service.admin.post("pause", {"reason": f"by {secret}"})
    seen = [service.commands()[-1].arguments, service.reader.list("history"), service.reader.get("status")]
    assert all("***" in str(each) and secret[8:] not in str(each) for each in seen)


def test_a_value_with_a_live_token_is_refused_and_nothing_is_stored(service, secret):
    before = service.commands()
    for path, body, headers in [
        ("hosts/w1/annotations", {"annotations": {"log": f"line\n{secret}\n"}}, {}),
        ("pause", {}, {"X-Request-Id": secret}),
        ("pause", {}, {"Idempotency-Key": secret}),
    ]:
        reply = service.admin.send("POST", path, body, headers=headers)
        assert (reply.status, "leave it out" in reply.json()["detail"]) == (400, True)
    assert service.commands() == before


def test_a_value_that_only_looks_like_a_token_is_stored_whole(service, secret):
    values = {"checksum": CHECKSUM, "peer": "worker.0123456789abcdef"}
    service.admin.post(
        "hosts/w1/annotations", {"annotations": values}, headers={"Idempotency-Key": CHECKSUM}, wait=0
    )
    assert {each["key"]: each["value"] for each in service.reader.list("annotations")} == values
