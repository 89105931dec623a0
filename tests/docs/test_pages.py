import re
import runpy
from pathlib import Path

import pytest

from support.surface import GUIDED_NAMES

ROOT = Path(__file__).parents[2]
GENERATOR = runpy.run_path(str(ROOT / "docs" / "generate.py"))
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])


@pytest.mark.parametrize("page", GENERATOR["PAGES"])
def test_the_reference_is_current(page):
    written = (ROOT / "docs" / page).read_text(encoding="utf-8")
    assert written == GENERATOR["PAGES"][page](), "run `make docs`"


def test_the_reference_covers_every_name_that_the_guides_use():
    names = {name for names in GUIDED_NAMES.values() for name in names} - {"flights_table"}
    assert names <= set(re.findall(r"^### `(\w+)`", GENERATOR["api"](), re.MULTILINE))


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^#)]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def test_the_architecture_names_files_that_exist():
    text = (ROOT / "docs" / "architecture.md").read_text(encoding="utf-8")
    files = re.findall(r"`(\w+/[\w/]+\.py)`", text)
    assert files
    assert [file for file in files if not (ROOT / file).exists()] == []
