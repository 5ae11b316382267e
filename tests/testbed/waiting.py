"""Waiting for a condition, never for a fixed time."""

import time


def wait_for(condition, timeout=30, message=None):
    """Call `condition` until it returns something truthy, and return that.

    `message` says what was awaited. It may be a function, to describe how things stood at the end.
    """
    deadline = time.monotonic() + timeout
    pause = 0.005
    while not (value := condition()):
        if time.monotonic() > deadline:
            awaited = message() if callable(message) else message or _describe(condition)
            raise TimeoutError(f"gave up after {timeout:g} s: {awaited}")
        time.sleep(pause)
        pause = min(pause * 1.5, 0.1)
    return value


def _describe(condition):
    code = getattr(condition, "__code__", None)
    return f"the condition at {code.co_filename}:{code.co_firstlineno}" if code else repr(condition)
