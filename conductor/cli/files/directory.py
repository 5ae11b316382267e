"""A directory of inventory files, which is read as one inventory."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from conductor.cli import files
from conductor.model.errors import Invalid
from conductor.model.inventory.commands import ApplyInventory, check_extent
from conductor.model.inventory.line_errors import LineErrors, place
from conductor.model.records import replace
from conductor.model.text import printable, quoted


def read(directory: Path, form: str | None = None, encoding: str | None = None) -> ApplyInventory:
    """Read every inventory file in and below a directory. With `form`, read only the files of that format."""
    suffixes = [suffix for suffix, name in files.BY_SUFFIX.items() if form in (None, name)]
    paths = [path for path in _walk(directory, set()) if path.suffix.lower() in suffixes]
    if not paths:
        raise Invalid(f"{directory} holds no file whose name ends in {', '.join(suffixes)}")
    files.check_size("the directory", sum(path.stat().st_size for path in paths))

    errors, parts, entries = LineErrors(), {}, 0
    for path in paths:
        name = printable(str(path))
        try:
            with path.open("rb") as stream:
                parts[name] = files.read(stream, files.format_name(name), encoding)
        except Invalid as error:
            errors.add_file(error, name)
        else:
            # Aliases can make a small file large, so the limit is checked before the next file is read.
            entries += sum(len(values) for host in parts[name].hosts for values in host.kinds().values())
            check_extent(0, entries)
    lists = {noun: _joined(parts, noun, errors) for noun in ("host", "rule", "budget")}
    errors.check()
    columns = {name: part.label_keys for name, part in parts.items() if part.label_keys is not None}
    return ApplyInventory(
        hosts=lists["host"] or (), rules=lists["rule"], budgets=lists["budget"], label_keys_by_file=columns
    )


def _walk(directory: Path, seen: set[Path]) -> Iterator[Path]:
    """Yield the files in and below a directory, except hidden ones. Links are followed, but never twice."""
    seen.add(directory.resolve())
    for path in sorted(directory.iterdir()):
        if path.name.startswith("."):
            continue
        if not path.is_dir():
            yield path
        elif path.resolve() not in seen:
            yield from _walk(path, seen)


def _joined(parts: Mapping[str, ApplyInventory], noun: str, errors: LineErrors) -> tuple[Any, ...] | None:
    """Return the hosts, rules or budgets of all the files, or None if no file has such a list."""
    lists = {name: items for name, part in parts.items() if (items := getattr(part, f"{noun}s")) is not None}
    found: dict[str, Any] = {}
    for name, items in lists.items():
        for item in (replace(each, file=name) for each in items):
            if (first := found.setdefault(item.name, item)) is not item:
                where = place(first.file, first.line)
                errors.add_for(item, f"{noun} {quoted(item.name)} is given already, in {where}; keep one")
    return tuple(found.values()) if lists else None
