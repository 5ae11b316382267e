"""Noticing that the policy file, or a file in a policy directory, has changed."""

import contextlib
import logging
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from oslo_config import cfg
from oslo_policy import opts

from conductor.model.errors import Invalid

LOG = logging.getLogger(__name__)

# The files are looked at no more often than this, and a file must be this old before it is read, in seconds.
INTERVAL = 1.0


class _FileVersion(NamedTuple):
    inode: int
    size: int
    changed_at: float


class PolicyFiles:
    """The state of the policy's files when they were last read. Requests drive it, so it needs no thread."""

    def __init__(self, conf: cfg.ConfigOpts) -> None:
        opts.set_defaults(conf)
        self._conf = conf
        self._lock = threading.Lock()
        self._next_look = 0.0
        self._loaded = self._seen = self._look()

    def reload_if_changed(self, reload: Callable[[], None]) -> None:
        """Call `reload` if the files have changed and are at rest. It raises `Invalid` for a bad file."""
        with self._lock:
            if time.monotonic() < self._next_look:
                return
            self._next_look = time.monotonic() + INTERVAL
            found = self._look()
            if found == self._seen or any(
                abs(time.time() - each.changed_at) < INTERVAL for each in found.values()
            ):
                return
            self._seen = found
            try:
                self._check_none_emptied(found)
                reload()
            except Invalid as error:
                LOG.error("%s; the earlier rules stay in force", error)
            else:
                self._loaded = found
                LOG.info("the policy has been read again")

    def _check_none_emptied(self, found: dict[Path, _FileVersion]) -> None:
        """Refuse a file that is being replaced. Without its rules, the defaults might allow more."""
        for path, before in self._loaded.items():
            if before.size and not (path in found and found[path].size):
                raise Invalid(
                    f"the policy file {path} is empty or missing; write {{}} in it to drop its rules"
                )

    def _look(self) -> dict[Path, _FileVersion]:
        conf, options = self._conf, self._conf.oslo_policy
        paths = [Path(name) for name in [conf.find_file(options.policy_file)] if name]
        for directory in filter(None, map(conf.find_file, options.policy_dirs)):
            paths += Path(directory).glob("[!.]*")
        versions = {}
        for path in paths:
            with contextlib.suppress(OSError):  # A file that was removed a moment ago counts as missing.
                status = path.stat()
                versions[path] = _FileVersion(status.st_ino, status.st_size, status.st_ctime)
        return versions
