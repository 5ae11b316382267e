"""How long to wait between two transactions, so that each one serves several commands.

A transaction costs far more than one more command in it. With few commands in progress nothing waits.
"""

_FEW = 4
_DELAY_PER_COMMAND, _LONGEST_DELAY = 0.001, 0.02


def delay(in_progress: int) -> float:
    """Return the seconds to leave between two transactions while this many commands are in progress."""
    return 0 if in_progress < _FEW else min(in_progress * _DELAY_PER_COMMAND, _LONGEST_DELAY)
