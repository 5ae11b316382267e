"""Keeps each log record on one line and free of secrets, whatever text it quotes."""

import logging
from pathlib import Path
from typing import Any

from oslo_config import cfg
from oslo_log import formatters

from conductor.model.masking import mask
from conductor.model.text import printable
from conductor.store.sql import private_file

# oslo.log's format strings may refer to these fields, so each gets an empty default.
_BLANKS = dict.fromkeys(("instance", "resource", "color", "request_id", "user_identity"), "")


class _OneLineFormatter(logging.Formatter):
    """Escapes control characters. oslo.log's own formatter would append the current exception unescaped."""

    def formatMessage(self, record: logging.LogRecord) -> str:
        return printable(super().formatMessage(record))

    def formatException(self, ei: Any) -> str:
        # The traceback is indented, so that no line of an exception's message can pass for a log record.
        return "\n".join(f"    {printable(line)}" for line in super().formatException(ei).split("\n"))


class _MaskingFormatter(logging.Formatter):
    """Masks what another formatter has written, so that tracebacks and JSON records are covered too."""

    def __init__(self, formatter: logging.Formatter) -> None:
        super().__init__()
        self._formatter = formatter

    def format(self, record: logging.LogRecord) -> str:
        return mask(self._formatter.format(record))


def keep_to_one_line(conf: cfg.ConfigOpts) -> None:
    """Set the formatter of each of oslo.log's handlers, and make a log file private."""
    one_line = _OneLineFormatter(conf.logging_default_format_string, conf.log_date_format, defaults=_BLANKS)
    for handler in logging.getLogger().handlers:
        formatter = one_line if type(handler.formatter) is formatters.ContextFormatter else handler.formatter
        handler.setFormatter(_MaskingFormatter(formatter or logging.Formatter()))
        if isinstance(handler, logging.FileHandler):
            private_file.restrict(Path(handler.baseFilename), ".[0-9]*")
