"""Loopback ports for the servers that we start."""

import random
import socket

# Below the kernel's range for outgoing connections, so that none takes a port while its server restarts.
_CANDIDATES = range(15000, 32000)
_handed_out = set()
# Tests may seed the shared generator, and two runs must not then pick the same ports.
_random = random.SystemRandom()


def free_port():
    """A port that nothing is bound to, and that this process has not been given before."""
    for port in _random.sample(_CANDIDATES, 200):
        if port not in _handed_out and _can_bind(port):
            _handed_out.add(port)
            return port
    raise OSError(f"found no free port on 127.0.0.1 in {_CANDIDATES}")


def is_listening(port):
    with socket.socket() as probe:
        probe.settimeout(1)
        return probe.connect_ex(("127.0.0.1", port)) == 0


def _can_bind(port):
    with socket.socket() as probe:
        try:
            probe.bind(("127.0.0.1", port))
        except OSError:
            return False
    return True
