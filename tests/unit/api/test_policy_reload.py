"""A changed policy file takes effect without a restart, and a bad one never does."""

import pytest

from tests.testbed import wait_for

DENY = 'get_status: "!"\n'


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    monkeypatch.setattr("api.policy.INTERVAL", 0.05)


def status(service):
    return service.reader.send("GET", "status").status


@pytest.mark.parametrize("name", ["policy.yaml", "policy.d/team.yaml"])
def test_a_file_that_appears_or_changes_takes_effect(serve, tmp_path, name):
    service, path = serve(conductor=False), tmp_path / name
    assert status(service) == 200
    path.parent.mkdir(exist_ok=True)
    path.write_text(DENY)
    wait_for(lambda: status(service) == 403)
    path.write_text("{}")
    wait_for(lambda: status(service) == 200)


@pytest.mark.parametrize("text", ["", None, 'get_statu: "@"', 'get_status: "', "get_status: !", "- a", "\0"])
def test_the_rules_hold_while_their_file_is_empty_missing_or_wrong(serve, tmp_path, caplog, text):
    (path := tmp_path / "policy.yaml").write_text(DENY)
    service = serve(conductor=False)
    path.unlink() if text is None else path.write_text(text)

    def has_noticed():
        assert status(service) == 403
        return "the earlier rules stay in force" in caplog.text

    wait_for(has_noticed)
    assert status(service) == 403
    path.write_text('get_status: "@"')
    wait_for(lambda: status(service) == 200)


def test_a_file_is_not_read_while_it_may_still_be_written(serve, tmp_path, monkeypatch):
    monkeypatch.setattr("api.policy.INTERVAL", 3_600)
    (path := tmp_path / "policy.yaml").write_text(f'list_hosts: "!"\n{DENY}')
    service = serve(conductor=False)
    path.write_text('list_hosts: "!"\n')
    assert status(service) == 403
