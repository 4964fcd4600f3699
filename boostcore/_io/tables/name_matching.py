"""Normalize and match column names and categories, which may differ in case or whitespace."""

import unicodedata
from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from typing import Any

# Case-folded strings that denote a missing value in a column of any type.
MISSING_MARKERS = ("", "na", "n/a", "n.a.", "#n/a", "#na", "<na>", "nan", "null")
# The same for columns of numbers, dates or times. The additional strings can be valid categories.
NON_TEXT_MISSING_MARKERS = (*MISSING_MARKERS, "none", "nil", "nat", "missing", "?", "-", "--", ".")

# The minimum `difflib` similarity of a name that an error message suggests.
_MIN_SUGGESTION_SIMILARITY = 0.5


def normalize_text(text: str) -> str:
    """Strip surrounding whitespace, and convert to Unicode NFC."""
    return unicodedata.normalize("NFC", text.strip())


def fold_text(text: str) -> str:
    """Return the normalized, case-folded form of `text`, for comparisons."""
    return normalize_text(text).casefold()


def parse_category(text: str) -> str | None:
    """Return the normalized category, or None if `text` denotes a missing value."""
    return None if fold_text(text) in MISSING_MARKERS else normalize_text(text)


class NameMatcher:
    """Looks up a string in a set of names: exactly, or else by `fold_text` if that is unique."""

    def __init__(self, names: Iterable[str]) -> None:
        self._names = dict.fromkeys(names)
        self._by_folded_name: dict[str, str | None] = {}  # None if several names have that form
        for name in self._names:
            folded_name = fold_text(name)
            self._by_folded_name[folded_name] = (
                None if folded_name in self._by_folded_name else name
            )

    def find_match(self, text: str) -> str | None:
        """Return the name that `text` matches, or None."""
        return text if text in self._names else self._by_folded_name.get(fold_text(text))

    def find_similar(self, text: str) -> str | None:
        """Return the name that `text` may be a misspelling of, or None."""
        matches = get_close_matches(
            fold_text(text), self._by_folded_name, n=1, cutoff=_MIN_SUGGESTION_SIMILARITY
        )
        return self._by_folded_name[matches[0]] if matches else None


def format_names(names: Sequence[Any], max_names: int = 8) -> str:
    """Return a comma-separated list for a message, such as "'a', 'b' and 3 more"."""
    suffix = f" and {len(names) - max_names:,} more" if len(names) > max_names else ""
    return ", ".join(map(repr, names[:max_names])) + suffix
