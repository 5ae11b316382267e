"""Whether this process can take commands, which is whether it can use its database."""

import logging
import math
import time

from oslo_config import cfg

from conductor.conf.default import state_dir
from conductor.model.errors import Invalid, OutcomeUnknown, Unavailable
from conductor.program import Outage
from conductor.store import schema
from conductor.store.database import Database
from conductor.store.tokens import FIRST_TOKEN_FILE, Tokens

LOG = logging.getLogger(__name__)

_INTERVAL, _STALE = 0.5, 5


class Health:
    """Looks from a thread of its own, so that /healthcheck answers at once even if the database hangs."""

    def __init__(self, conf: cfg.ConfigOpts, database: Database) -> None:
        self._conf = conf
        self._database = database
        self._good_at = -math.inf

    def trouble(self) -> str | None:
        # Anyone may ask, so the cause stays in the log.
        return "the database is not ready; see the log" if time.monotonic() - self._good_at > _STALE else None

    def watch(self) -> None:
        """Ends only by raising Refused, for a schema that is newer than this release."""
        outage, first = Outage("the database is ready"), True
        while True:
            try:
                schema.check(self._database)
                if first:
                    self._make_first_token()
            except (Unavailable, OutcomeUnknown) as error:
                self._good_at = -math.inf
                outage.failed(error)
            else:
                self._good_at, first = time.monotonic(), False
                outage.worked()
            time.sleep(_INTERVAL)

    def _make_first_token(self) -> None:
        tokens = Tokens(self._database)
        if tokens.list():
            return  # Then there is no need for a state directory.
        try:
            path = state_dir(self._conf) / FIRST_TOKEN_FILE
        except OSError as error:
            raise Invalid(f"the state directory cannot be used: {error}") from None
        if tokens.create_first(path):
            LOG.info("wrote the first admin token to %s", path)
