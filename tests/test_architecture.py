"""The page that guides a newcomer names only files that exist."""

import re
from pathlib import Path

ROOT = Path(__file__).parent.parent


def test_each_file_and_room_on_the_page_exists():
    page = (ROOT / "docs/architecture.md").read_text("utf-8")
    folders = [ROOT / name for name in ("brickutils", "tests", ".ci")]
    existing = [x.as_posix() for folder in folders for x in (folder, *folder.rglob("*"))]
    named = re.findall(r"`([\w./]+(?:\.py|\.txt|/)|_\w+)`", page)
    assert len(named) > 50
    absent = [x for x in named if not any(y.endswith(f"/{x.rstrip('/')}") for y in existing)]
    assert absent == ["site/"]
