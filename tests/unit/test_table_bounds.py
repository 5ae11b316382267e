"""A table that nothing bounds fills the disk in the end."""

import re
from pathlib import Path

from conductor.store.sql import tables

MANUAL = Path(__file__).parents[2] / "docs/production.md"


def test_the_manual_states_a_bound_for_every_table():
    section = MANUAL.read_text().partition("\n## How large the database grows\n")[2].partition("\n## ")[0]
    rows = re.findall(r"^\| (`.*?`) \| \S.* \|$", section, re.MULTILINE)

    stated = [name for row in rows for name in re.findall(r"`(\w+)`", row)]

    assert sorted(stated) == sorted(tables.metadata.tables), f"bound the table, and say how in {MANUAL.name}"
