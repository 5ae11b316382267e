"""With -f json, whatever fails says so in JSON on standard output."""

import json

import pytest

from tests.unit.cli.replies import problem


@pytest.mark.parametrize(
    ("line", "code"),
    [
        ("host list -f json", 1),
        ("host show w1 --format=json", 1),
        ("history -fjson", 1),
        ("status -f json", 1),
        ("label assign w1 a=b -f json", 1),
        ("inventory export -f json", 1),
        ("inventory apply {file} -f json", 1),
        ("inventory diff {file} -f json", 2),
    ],
)
@pytest.mark.parametrize(("status", "kind"), [(403, "Forbidden"), (409, "Refused")])
def test_a_refusal_is_one_document_with_its_code_and_reason(api, ctl, tmp_path, line, code, status, kind):
    (file := tmp_path / "hosts.csv").write_text("hostname,rack\nw1,r1\n")
    api.replies = [(status, problem(status, kind, "not so")[1] | {"reason": "Why"})]
    ran = ctl(*line.format(file=file).split())
    empty = {"command_id": None, "condition": None}
    assert json.loads(ran.out) == {"code": kind, "reason": "Why", "detail": "not so"} | empty
    assert (ran.code, ran.err) == (code, "conductorctl: not so\n")


@pytest.mark.parametrize(
    "line", ["host lock -f json", "host list --nothing -f json", "inventory apply /no/file.yaml -f json"]
)
def test_a_wrong_command_line_is_invalid(api, ctl, line):
    ran = ctl(*line.split())
    assert ran.code and json.loads(ran.out)["code"] == "Invalid"


def test_without_the_flag_standard_output_stays_empty(api, ctl):
    api.replies = [problem(403, "Forbidden", "not so")]
    assert ctl("host", "show", "json").out == ""
