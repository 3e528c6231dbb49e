"""Parses labels and keys from the text of cells, with one inferred type for all files."""

import re
import unicodedata
from collections.abc import Iterable
from decimal import Decimal
from functools import cache

from streamprec.inputs.labels import Label, canonicalize

# No leading zeros, which mark a code; and "1,000" could be one or a thousand. An exponent needs a
# sign, or a fraction before it as in Java's 1.0E7, since "1E7" could be a code too.
_NUMBER = re.compile(
    r"(?![+-]?[1-9]\d?\d?,\d\d\d$)[+-]?(0|[1-9]\d{0,99})"
    r"([.,]\d+([eE][+-]?\d\d?)?|[eE][+-]\d\d?)?",
    re.ASCII,
)
_BOOLEANS = {"true": True, "false": False}
NULL_MARKERS = frozenset({"na", "nan", "n/a", "null", "none", "\\n", "#n/a", "<na>"})
"""In lower case: how R, NumPy, SQL, Python, Hive, spreadsheets and pandas write a null."""


def normalize_cell(cell: str) -> str:
    text = cell.strip()
    if cell[:1].isspace() and len(text) > 1 and text[0] == text[-1] == '"':
        text = text[1:-1].replace('""', '"').strip()  # The parser keeps padded quotes.
    return unicodedata.normalize("NFC", text)


def parse_number(text: str) -> int | float | None:
    """Return the number or boolean that `text` represents, or None."""
    if _NUMBER.fullmatch(text):
        return int(text) if text.isdigit() else canonicalize(Decimal(text.replace(",", ".")))
    return _BOOLEANS.get(text.lower())


class TypeInferrer:
    """Parses cells as numbers or booleans, until `update` finds a value that is neither.

    A fraction or a null marker also makes the type text, unless it is allowed.
    """

    def __init__(self, *, allows_fractions: bool, allows_null_markers: bool) -> None:
        self.is_text = False
        self.parse_cell = cache(self._parse_cell)
        self._allows_fractions = allows_fractions
        self._null_markers = NULL_MARKERS if allows_null_markers else frozenset()
        self._seen_cells: set[str] = set()
        self._has_booleans = False
        self._has_non_binary_numbers = False

    def update(self, values: Iterable[Label], is_untyped: bool) -> None:
        if self.is_text:
            return
        if is_untyped:
            new_cells = set(values) - self._seen_cells
            self._seen_cells |= new_cells
            for text in map(normalize_cell, new_cells):
                if text and text.lower() not in self._null_markers:
                    self._update_type(parse_number(text))
        else:
            for value in {value for value in values if isinstance(value, str | int | float)}:
                self._update_type(None if isinstance(value, str) else value)
        if self.is_text:
            self.parse_cell.cache_clear()

    def _update_type(self, number: float | None) -> None:
        self._has_booleans |= type(number) is bool
        self._has_non_binary_numbers |= number not in (0, 1)
        self.is_text |= (
            number is None
            or (type(number) is float and not self._allows_fractions)
            or (self._has_booleans and self._has_non_binary_numbers)
        )

    def _parse_cell(self, cell: str) -> Label:
        text = normalize_cell(cell)
        if self.is_text:
            return text or None
        if not text or text.lower() in NULL_MARKERS:
            return None
        number = parse_number(text)
        return text if number is None else number
