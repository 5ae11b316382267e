"""One record, one line, whatever text it quotes."""

import logging
import textwrap
from typing import Any

from oslo_config import cfg
from oslo_log import formatters

# What oslo.log's own format strings may name.
_BLANKS = dict.fromkeys(("instance", "resource", "color", "request_id", "user_identity"), "")


class _OneLine(logging.Formatter):
    """oslo.log's formatter would also append, unescaped, whichever exception is being handled."""

    def formatMessage(self, record: logging.LogRecord) -> str:
        line = super().formatMessage(record)
        return line if line.isprintable() else "".join(c if c.isprintable() else repr(c)[1:-1] for c in line)

    def formatException(self, ei: Any) -> str:
        # Indented, so that no line of an exception's message passes for a record.
        return textwrap.indent(super().formatException(ei), "    ")


def keep_to_one_line(conf: cfg.ConfigOpts) -> None:
    formatter = _OneLine(conf.logging_default_format_string, conf.log_date_format, defaults=_BLANKS)
    for handler in logging.getLogger().handlers:
        if type(handler.formatter) is formatters.ContextFormatter:
            handler.setFormatter(formatter)
