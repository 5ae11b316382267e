"""Running an operator's shell command, and keeping the end of its output."""

import contextlib
import os
import signal
import subprocess
import tempfile
from collections.abc import Iterator, Mapping
from typing import IO

from conductor.model import limits
from conductor.model.masking import mask

_SECONDS_TO_STOP = 10  # A command has this long between SIGTERM and SIGKILL.


class ShellCommand:
    """A running command. It has a session of its own, so that Ctrl-C does not reach it."""

    def __init__(self, command: str, variables: Mapping[str, str], output: IO[bytes]) -> None:
        self._output = output
        self._process = subprocess.Popen(
            command,
            shell=True,
            env={**os.environ, **variables},
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )

    def wait(self, seconds: float) -> int | None:
        """Return the exit status, or None if the command is still running after this many seconds."""
        with contextlib.suppress(subprocess.TimeoutExpired):
            return self._process.wait(seconds)
        return None

    def stop(self) -> None:
        """End the command and its children."""
        self._signal(signal.SIGTERM)
        if self.wait(_SECONDS_TO_STOP) is None:
            self._signal(signal.SIGKILL)
            self._process.wait()

    def end_of_output(self) -> str:
        # More is read than is kept, because a secret that has been cut in two is no longer recognized.
        file, size = self._output.fileno(), 2 * limits.REPORTED_OUTPUT
        end = os.pread(file, size, max(0, os.fstat(file).st_size - size))
        return mask(end.decode(errors="replace"))[-limits.KEPT_OUTPUT :]

    def _signal(self, number: signal.Signals) -> None:
        # A command that has become another user, as sudo does, may not be ours to signal.
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid, number)


@contextlib.contextmanager
def started(command: str, variables: Mapping[str, str]) -> Iterator[ShellCommand]:
    """Start a command with some more variables in its environment."""
    # With a pipe, the command would die with this process, and a background child would hold the pipe open.
    with tempfile.TemporaryFile() as output:
        yield ShellCommand(command, variables, output)


def describe_status(status: int) -> str:
    return f"exit status {status}" if status >= 0 else f"killed by signal {-status}"
