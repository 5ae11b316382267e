"""Mistakes in a configuration file, as a program meets them at start-up."""

import subprocess
import sys

import pytest

from tests.testbed.environment import isolated_environment

START = "from conductor import conf; print(conf.load('test').api.threads)"


@pytest.fixture
def start(tmp_path):
    def start(text):
        (path := tmp_path / "test.conf").write_text(text, encoding="utf-8")
        command = [sys.executable, "-c", START, "--config-file", path]
        return subprocess.run(command, env=isolated_environment(tmp_path), capture_output=True, text=True)

    return start


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[audit]\ninterval =\n", "[audit] interval is empty"),
        ("[api]\nthreads = 8  # few\n", "[api] threads is not valid"),
        ("[api]\nbind = 6385\n", "[api] bind must be HOST:PORT"),
        ("[metrics]\nbind = 9385\n", "[metrics] bind must be HOST:PORT"),
        ("[labels]\nneed_lock = sriov  # for the NICs\n", "[labels] need_lock is not valid"),
        ("[database]\nconnection = postgresql://me:a$hunter2@db/x\n", "[database] connection has a '$'"),
        ("[database]\n  connection = postgresql://me:hunter2@db/x\n", "test.conf:2, Unexpected continuation"),
    ],
)
def test_a_bad_value_stops_the_program_and_shows_no_password(start, text, cause):
    ran = start(text)
    assert ran.returncode == 1
    assert cause in ran.stderr
    assert "hunter2" not in ran.stderr


def test_an_option_that_would_be_ignored_is_warned_of(start):
    ran = start(
        "[DEFAULT]\nuse_json = false\n[default]\n[api]\nTHREADS = 8\n[lables]\n[oslo_policy]\nx = y\n"
    )
    assert ran.returncode == 0
    assert [line.partition(" WARNING ")[2] for line in ran.stderr.splitlines()] == [
        "the configuration's [default] should be [DEFAULT], so it is ignored",
        "the configuration's [api] has no option 'THREADS' (it has threads), so it is ignored",
        "the configuration's [lables] should be [labels], so it is ignored",
    ]


@pytest.mark.parametrize("text", ["[api]\nthreads = 77\n", "# Z\u00fcrich\r\n[api]\r\nthreads = 77\r\n"])
def test_a_byte_order_mark_changes_nothing(start, text):
    ran = start(f"\ufeff{text}")
    assert (ran.returncode, ran.stdout, ran.stderr) == (0, "77\n", "")
