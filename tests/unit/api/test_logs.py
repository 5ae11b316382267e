"""Text from outside stays inside its log record."""

import subprocess
import sys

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
