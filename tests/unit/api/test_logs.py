"""Text from outside stays inside its log record, and brings no secret with it."""

import subprocess
import sys

import pytest

_PROGRAM = r"""
import logging
from conductor import conf
conf.load("test", ["--config-file", "/dev/null"])
text = "x\n2030-01-01 00:00:00.000 INFO forged \x1b[2J\u2028"
try:
    raise KeyError(text) from OSError(text)
except KeyError:
    logging.warning("about %s", text)
    logging.exception("failed")
"""


def test_neither_a_message_nor_an_exception_can_forge_a_line():
    log = subprocess.run([sys.executable, "-c", _PROGRAM], capture_output=True, text=True, check=True).stderr
    records = [line for line in log.splitlines() if line[:1].strip()]
    assert [record.split()[2] for record in records] == ["WARNING", "ERROR"]
    assert "forged" in records[0]
    assert "\x1b" not in log


_LEAK = r"""
import logging
from conductor import conf
conf.load("test")
try:
    raise OSError("refused abcdef.0123456789abcdef")
except OSError as error:
    logging.exception("about %s", error)
"""


@pytest.mark.parametrize("use_json", [False, True])
def test_a_secret_is_masked_in_a_message_and_in_a_traceback(tmp_path, use_json):
    (settings := tmp_path / "test.conf").write_text(f"[DEFAULT]\nuse_json = {use_json}\n")
    command = [sys.executable, "-c", _LEAK, "--config-file", settings]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert log.count("refused abcdef.***") >= 2
    assert "0123456789abcdef" not in log
