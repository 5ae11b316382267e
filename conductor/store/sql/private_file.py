"""Writes files that hold secrets, such as a token or a copy of the inventory."""

import contextlib
import glob
import logging
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO

LOG = logging.getLogger(__name__)

_GROUP_AND_OTHERS = 0o077


def create_all_privately() -> None:
    """Make every file that this process creates private, including those of SQLite and of the log."""
    os.umask(_GROUP_AND_OTHERS)


def restrict(path: Path, *suffixes: str) -> None:
    """Make an existing file private, and those that are named like it plus a suffix, which is a glob."""
    for suffix in ("", *suffixes):
        for file in path.parent.glob(glob.escape(path.name) + suffix):
            try:
                if file.is_file() and (mode := file.stat().st_mode) & _GROUP_AND_OTHERS:
                    file.chmod(mode & ~_GROUP_AND_OTHERS)
            except FileNotFoundError:
                continue  # SQLite removes its log when another process closes the database.
            except OSError as error:
                LOG.warning("other users have access to %s, and its owner must end that: %s", file, error)


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """Write a file atomically, readable only by its owner. It replaces `path` once it is safely on disk."""
    with tempfile.TemporaryDirectory(prefix=f".{path.name}.", dir=path.parent) as scratch:
        draft = Path(scratch, path.name)
        draft.touch(0o600)
        with draft.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    directory = os.open(path.parent, os.O_RDONLY)
    try:
        os.fsync(directory)
    finally:
        os.close(directory)
