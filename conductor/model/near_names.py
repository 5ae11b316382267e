"""Finding the host or Node that a mistyped name was meant to be."""

import re
import string
from collections import defaultdict
from collections.abc import Iterable, Iterator

_SUGGESTIONS = 3
_LOOK_ALIKES = str.maketrans("lio", "110", "-_")
_LEADING_ZEROS = re.compile(r"(?<![0-9])0+(?=[0-9])")
_ALPHABET = string.ascii_lowercase + string.digits + "-."
_LONGEST_EDITED = 63  # The edits of a name grow with the square of its length.


class NearNames:
    """An index of names. A search takes the same time however many names there are."""

    def __init__(self, names: Iterable[str]) -> None:
        self._names = set(names)
        self._by_look = defaultdict(set)
        for name in self._names:
            self._by_look[_look(name)].add(name)

    def of(self, name: str) -> tuple[str, ...]:
        """Return the names that look like this one, or else those that are one slip of the finger away."""
        found = self._by_look.get(_look(name), set())
        if self._names and not found and len(name) <= _LONGEST_EDITED:
            found = self._names.intersection(_edits(name.lower()))
        return tuple(sorted(found)[:_SUGGESTIONS])


def near_to(name: str, names: Iterable[str]) -> tuple[str, ...]:
    """Return the names to suggest for one that was not found. 12 is near to worker-012."""
    if not name.isdecimal():
        return NearNames(names).of(name)
    ending = re.compile(rf"[^.]*(?<![0-9])0*{name.lstrip('0') or 0}(\..*)?")
    return tuple(sorted(filter(ending.fullmatch, names))[:_SUGGESTIONS])


def did_you_mean(name: str, names: Iterable[str]) -> str:
    """Return the end of a message that suggests near names, or nothing."""
    return f"; did you mean {' or '.join(near)}?" if (near := near_to(name, names)) else ""


def _look(name: str) -> str:
    """Return a name without its domain, case, hyphens and leading zeros, and with l as 1 and o as 0."""
    short = name if name.replace(".", "").isdecimal() else name.partition(".")[0]
    return _LEADING_ZEROS.sub("", short.lower()).translate(_LOOK_ALIKES)


def _edits(name: str) -> Iterator[str]:
    """Yield the name with one character dropped, swapped with the next, added or replaced."""
    for at in range(len(name) + 1):
        head, tail = name[:at], name[at:]
        yield head + tail[1:]
        yield head + tail[1:2] + tail[:1] + tail[2:]
        for character in _ALPHABET:
            yield head + character + tail
            yield head + character + tail[1:]
