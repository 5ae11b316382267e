"""Validates the configuration, with errors that name the option and never reveal a password."""

import codecs
import contextlib
import difflib
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from urllib.parse import urlsplit

from oslo_config import cfg

from conductor.model.errors import Invalid
from conductor.model.text import quoted

Groups = Mapping[str, Sequence[cfg.Opt]]

_CREDENTIALS = re.compile(r"://.*@")
_TRAILING_TEXT = re.compile(r"\s[#;]|\n.")  # oslo.config takes either for a part of the value.
# The oslo libraries' options that take a line for each value. They are registered only when they are used.
_MULTI_VALUED = {("oslo_messaging_notifications", "driver"), ("oslo_policy", "policy_dirs")}


def explain(error: Exception) -> str:
    """Return an error's text without URL credentials. oslo.config quotes the line that it cannot parse."""
    if isinstance(error, UnicodeError):
        return f"a configuration file cannot be read as text: {error}; use UTF-8 for it and for the locale"
    if isinstance(error, cfg.ConfigFileParseError) and _has_byte_order_mark(Path(error.config_file)):
        return f"{error.config_file} starts with a byte-order mark; save it as UTF-8 without one"
    return _CREDENTIALS.sub("://***@", str(error))


def refuse_repeated_options(conf: cfg.ConfigOpts) -> None:
    """Raise Invalid if one file gives an option two values, since oslo.config keeps only the last."""
    for path in _files(conf):
        first: dict[tuple[str, str], str] = {}
        for section, options in _sections([path]).items():
            for name, values in options.items():
                key = section.lower(), name
                if key not in _MULTI_VALUED and set(values) != {first.setdefault(key, values[0])}:
                    raise Invalid(f"{path} gives [{section}] {name} different values; keep one of them")


def check_values(conf: cfg.ConfigOpts, groups: Groups) -> None:
    """Raise Invalid for a bad value now, since oslo.config checks an option only when it is first used."""
    for group, opts in groups.items():
        for opt in opts:
            name = f"[{group}] {opt.dest}"
            try:
                value = (conf if group == "DEFAULT" else conf[group])[opt.dest]
            # Its message quotes what follows the $, which may be part of a password.
            except cfg.NoSuchOptError:
                raise Invalid(f"{name} has a '$' that names no other option; write it as '$$'") from None
            except cfg.ConfigFileValueError as error:
                cause = explain(error).partition(" is not valid: ")[2]
                raise Invalid(f"{name} is not valid: {cause}") from None
            if isinstance(value, str) and _TRAILING_TEXT.search(value):
                raise Invalid(f"{name} runs on into a comment or an indented line; each must start a line")
            if value is None and opt.default is not None:
                raise Invalid(f"{name} is empty; give it a value, or leave it out for {opt.default}")


def unknown_options(conf: cfg.ConfigOpts, groups: Groups) -> Iterator[str]:
    """Yield a message for each unknown option or misspelt section, which oslo.config silently ignores."""
    ours = {group: [opt.dest for opt in opts] for group, opts in groups.items()}
    ours["DEFAULT"].append("transport_url")
    for section, options in _sections(_files(conf)).items():
        group = section if section == "DEFAULT" else section.lower()
        if group not in ours:
            meant = ["DEFAULT"] if group == "default" else _closest_match(group, list(ours))
            yield from (f"[{section}] should be [{near}]" for near in meant)
            continue
        for name in sorted(options.keys() - set(ours[group])):
            near = _closest_match(name.lower(), ours[group])
            if near or group != "DEFAULT":  # The oslo libraries keep options of their own there.
                yield f"[{section}] has no option {quoted(name)}{f' (it has {near[0]})' if near else ''}"


def _files(conf: cfg.ConfigOpts) -> list[Path]:
    in_directories = (path for each in conf.config_dirs for path in Path(each).expanduser().glob("*.conf"))
    return [*(Path(each).expanduser() for each in conf.config_file), *in_directories]


def _sections(paths: list[Path]) -> dict[str, dict[str, list[str]]]:
    sections: dict[str, dict[str, list[str]]] = {}
    for path in paths:
        cfg.ConfigParser(str(path), sections).parse()
    return sections


def _has_byte_order_mark(path: Path) -> bool:
    return path.is_file() and path.read_bytes().startswith(codecs.BOM_UTF8)


def _closest_match(word: str, known: list[str]) -> list[str]:
    return difflib.get_close_matches(word, known, n=1, cutoff=0.8)


def parse_bind(option: str, bind: str) -> tuple[str, int]:
    with contextlib.suppress(ValueError):
        parts = urlsplit(f"//{bind}")
        if parts.hostname and parts.port is not None and parts.netloc == bind:
            return parts.hostname, parts.port
    raise Invalid(f"{option} must be HOST:PORT, as in 127.0.0.1:6385, not {quoted(bind)}")
