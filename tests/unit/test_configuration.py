"""Mistakes in a configuration file, as a program meets them at start-up."""

import subprocess
import sys

import pytest

from tests.testbed.environment import isolated_environment

START = "from conductor import conf; print(conf.load('test').api.threads)"


@pytest.fixture
def start(tmp_path):
    def start(text, encoding="utf-8"):
        (path := tmp_path / "test.conf").write_text(text, encoding=encoding)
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
        ("[DEFAULT]\nstate_dir = /srv/state  # checked\n", "[DEFAULT] state_dir runs on into a comment"),
        ("[kubernetes]\ncontext = prod\n  kubeconfig = /kc\n", "[kubernetes] context runs on into"),
        ("[database]\nconnection = a\nconnection = hunter2\n", "[database] connection different values"),
        ("[api]\nthreads = 8\n[API]\nthreads = 9\n", "[API] threads different values"),
        ("[DEFAULT]\ndebug = true\n[api]\n[DEFAULT]\ndebug = false\n", "[DEFAULT] debug different values"),
        ("\ufeff[api]\nthreads = 8\n", "test.conf starts with a byte-order mark"),
        ("\ufeff# threads = 4\r\n[api]\r\nthreads = 8\r\n", "test.conf starts with a byte-order mark"),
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


@pytest.mark.parametrize(
    "text",
    [
        "# Z\u00fcrich\r\n[api]\r\nthreads = 77\r\n",
        "[api]\nthreads = 77\nthreads = 77\n",
        "[api]\nthreads = 77\n[oslo_policy]\npolicy_dirs = a\npolicy_dirs = b\n",
    ],
)
def test_line_ends_and_repeats_that_lose_nothing_are_accepted(start, text):
    ran = start(text)
    assert (ran.returncode, ran.stdout, ran.stderr) == (0, "77\n", "")


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_another_encoding_is_named_as_the_cause(start, encoding):
    ran = start("# Z\u00fcrich\n[api]\nthreads = 77\n", encoding)
    assert ran.returncode == 1
    assert "use UTF-8" in ran.stderr
