"""The manual names files of the source, which move."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]


def test_every_source_file_that_the_manual_names_exists():
    named = {
        path
        for page in (ROOT / "docs").glob("*.md")
        for path in re.findall(r"`([\w/]+/\w+\.py)`", page.read_text())
    }
    assert (
        named
        and [
            path
            for path in sorted(named)
            if not any(ROOT.joinpath(top, path).exists() for top in ("", "tests"))
        ]
        == []
    )
