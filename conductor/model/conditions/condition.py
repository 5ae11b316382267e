"""A condition says, as data, what something waits for or what is wrong with it."""

import functools
import importlib
from collections.abc import Iterable, Mapping
from datetime import datetime
from pathlib import Path

from msgspec import Struct

from conductor.model.records import replace


class Condition(Struct, frozen=True, omit_defaults=True):
    """Code reads the reason and the arguments. Only people read the text."""

    reason: str
    subject: str = ""  # The name of what it is about, such as a pod.
    arguments: Mapping[str, str] = {}
    causes: tuple["Condition", ...] = ()
    since: datetime | None = None
    needs_person: bool = False

    def __str__(self) -> str:
        template = templates().get(self.reason)
        return self._fill(template.message) if template else f"{self.reason} {self.subject}".strip()

    def advice(self, *, for_sysinv: bool = False, **names: str) -> str:
        """Return what a person should do next, if anything. `names` adds arguments, such as `host`."""
        if (template := templates().get(self.reason)) is None:
            return ""
        return self._fill((for_sysinv and template.sysinv_advice) or template.advice, **names)

    def with_advice(self, *, for_sysinv: bool = False) -> str:
        return "; ".join(filter(None, (str(self), self.advice(for_sysinv=for_sysinv))))

    def _fill(self, text: str, **names: str) -> str:
        causes = "; ".join(map(str, self.causes))
        filled = text.format(**{**names, **self.arguments}, subject=self.subject, causes=causes)
        return filled.removesuffix(": ")  # A detail at the end, such as a lock's reason, may be empty.


class Template(Struct, frozen=True):
    """The words for one reason. They may name `{subject}`, `{causes}` and the condition's arguments."""

    reason: str
    message: str
    advice: str = ""
    sysinv_advice: str = ""  # For someone who runs `system`, if that has its own way to do it.
    needs_person: bool = False

    def __post_init__(self) -> None:
        assert _TEMPLATES.setdefault(self.reason, self) is self, f"two templates are for {self.reason}"

    def __call__(self, subject: object = "", *causes: Condition, **arguments: object) -> Condition:
        texts = {name: str(value) for name, value in arguments.items()}
        return Condition(self.reason, str(subject), texts, causes, needs_person=self.needs_person)

    def find(self, conditions: Iterable[Condition | None]) -> Condition | None:
        return next((each for each in conditions if each and each.reason == self.reason), None)


_TEMPLATES: dict[str, Template] = {}


@functools.cache
def templates() -> Mapping[str, Template]:
    """Return every template by its reason. They load only now, so that conductorctl starts sooner."""
    for path in Path(__file__).parent.glob("[a-z]*.py"):
        importlib.import_module(f"{__package__}.{path.stem}")
    return _TEMPLATES


def dated(
    conditions: Iterable[Condition], before: Iterable[Condition], now: datetime
) -> tuple[Condition, ...]:
    """Return the conditions, each with the time since when its reason has held for its subject."""
    since = {(each.reason, each.subject): each.since for each in before}
    return tuple(replace(each, since=since.get((each.reason, each.subject)) or now) for each in conditions)


REQUEST_FAILED = Template("RequestFailed", "{error}")
COMMAND_REFUSED = Template("CommandRefused", "{error}")
INTERNAL_ERROR = Template(
    "InternalError", "internal error: {error}; see the conductor's log", "report the fault", needs_person=True
)
MORE = Template("More", "and {count} more")
# A migration keeps in this form what an earlier release stored as a sentence.
MIGRATED = Template("Migrated", "{text}")
