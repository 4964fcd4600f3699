"""Locate the Markdown documentation, so that tests do not depend on page names or directories."""

from pathlib import Path

REPOSITORY_ROOT = Path(__file__).parents[1]
DOC_PAGES = sorted((REPOSITORY_ROOT / "docs").rglob("*.md"))


def read_page(path):
    return path.read_text(encoding="utf-8")


def read_reference_page(names):
    """Return the text of the page under docs/ that has the most of `names` in backticks."""
    return max(
        map(read_page, DOC_PAGES), key=lambda text: sum(f"`{name}`" in text for name in names)
    )
