"""Parses weights, scores and timestamps from the text of cells."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamprec.cli.log_reader import Chunk
from streamprec.inputs.arrays import Array, read_numbers
from streamprec.inputs.labels import format_value

_DATE_AND_TIME = re.compile(r"^(.*?)(?: (\d\d?)(:.*))?$", re.DOTALL)
_SERIAL_DATE = r"^\s*[345]\d{4}(\.\d*)?\s*$"  # In a spreadsheet, the years 1982 to 2064.


def read_floats(column: pa.Array, name: str, is_untyped: bool) -> Array:
    """Return the column as floats. Untyped cells may have decimal commas."""
    if not is_untyped:
        return read_numbers(column, 0, f"the column {format_value(name)}")
    column = column.cast(pa.string())
    with suppress(pa.ArrowInvalid):
        return np.asarray(column.cast(pa.float64()))
    cells = pc.replace_substring(pc.utf8_trim(column, ' \t\xa0"'), ",", ".")
    with suppress(pa.ArrowInvalid):
        return np.asarray(cells.cast(pa.float64()))
    is_number = pc.match_substring_regex(cells, r"^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$")
    invalid_cell = column.filter(pc.invert(is_number))[0].as_py()
    description = format_value(invalid_cell) if invalid_cell.strip() else "an empty cell"
    raise ValueError(f"The column {format_value(name)} must hold numbers, but has {description}.")


def parse_integers(cells: pa.Array) -> Array | None:
    """Return the cells as integers, if `str` of each integer restores its cell; else None."""
    try:
        cells[:100].cast(pa.int64())  # Test a few cells, since a failing cast is slow.
        integers = np.from_dlpack(cells.cast(pa.int64()))
    except pa.ArrowInvalid:
        return None
    # Arrow also parses 007, 0x1F and -0.
    zero_count = np.count_nonzero((integers == 0) & (np.from_dlpack(pc.binary_length(cells)) == 1))
    prefixes = ["0", "-0"] if b"-" in cells.buffers()[2].to_pybytes() else ["0"]
    prefixed_count = sum(pc.starts_with(cells, prefix).true_count for prefix in prefixes)
    return integers if prefixed_count == zero_count else None


class AmbiguousNumbers:
    """Tracks the weights and timestamps of a file that no other row has disambiguated."""

    def __init__(self) -> None:
        self._weight_example: str | None = None  # Such as "1,500".
        self._has_decimal_separator = False
        self._timestamp_example: str | None = None
        self._could_be_serial_dates = True

    def update(self, chunk: Chunk) -> None:
        if "weight" in chunk.untyped_roles:
            self._update_weights(chunk.columns["weight"], "." if chunk.separator == ";" else ",")
        if "time" in chunk.untyped_roles and self._could_be_serial_dates:
            self._update_timestamps(chunk.columns["time"])

    def _update_weights(self, column: pa.Array, separator: str) -> None:
        cells = column.cast(pa.string())
        separated = cells.filter(pc.match_substring(cells, separator))
        if len(separated):
            could_be_thousands = pc.match_substring_regex(
                separated, rf"^\s*[1-9]\d?\d?[{separator}]\d\d\d\s*$"
            )
            self._weight_example = self._weight_example or separated[0].as_py()
            self._has_decimal_separator |= bool(could_be_thousands.false_count)

    def _update_timestamps(self, column: pa.Array) -> None:
        cells = column.cast(pa.string())
        self._timestamp_example = self._timestamp_example or cells[0].as_py()
        self._could_be_serial_dates = not pc.match_substring_regex(cells, _SERIAL_DATE).false_count

    def check_resolved(self) -> None:
        if self._weight_example and not self._has_decimal_separator:
            raise ValueError(
                f"The weight {format_value(self._weight_example)} could be a decimal or have a "
                "thousands separator. Write the weights without separators, or with another "
                "number of decimals."
            )
        if self._timestamp_example and self._could_be_serial_dates:
            raise ValueError(
                f"Timestamps such as {format_value(self._timestamp_example)} could be spreadsheet "
                "serial dates or seconds since 1970. Use ISO 8601, such as 2030-01-31T09:00."
            )


def read_timestamps(column: pa.Array | list[object], name: str) -> pa.Array | list[object]:
    """Parse strings as timestamps or seconds since 1970. Other types are returned unchanged."""
    if isinstance(column, list):
        return [_parse_timestamp(cell, name) if isinstance(cell, str) else cell for cell in column]
    if not (
        pa.types.is_string(column.type)
        or pa.types.is_dictionary(column.type)
        or column.type == pa.large_string()
    ):
        return column
    cells = column.cast(pa.string())
    for arrow_type in (pa.timestamp("us"), pa.timestamp("us", "UTC"), pa.float64()):
        with suppress(pa.ArrowInvalid):
            cells[:1].cast(arrow_type)  # Test one cell, since a failing cast is slow.
            _parse_timestamp(cells[0].as_py() or "", name)
            return cells.cast(arrow_type)
    return [_parse_timestamp(cell or "", name) for cell in cells.to_pylist()]


def _parse_alternative_dates(text: str) -> Iterator[datetime]:
    """Parse `text` with each unambiguous date format other than ISO 8601."""
    date, hour, rest = _DATE_AND_TIME.findall(text)[0]
    for date_format in ("%Y/%m/%d", "%d.%m.%Y", "%d %b %Y"):
        with suppress(ValueError):
            yield datetime.fromisoformat(
                f"{datetime.strptime(date, date_format).date()}T{hour:0>2}{rest}"
            )


def _parse_timestamp(cell: str, name: str) -> float | datetime:
    text = cell.strip()
    candidates: list[float | datetime] = []
    for parse in (float, datetime.fromisoformat):
        with suppress(ValueError):
            candidates.append(parse(text))
    candidates = candidates or list(islice(_parse_alternative_dates(text), 1))
    if len(candidates) == 2 and len(text) != 8:  # Only YYYYMMDD is ambiguous.
        return candidates[0]
    if len(candidates) != 1:
        raise ValueError(
            f"The timestamp {format_value(cell)} in the column {format_value(name)} is ambiguous "
            "or invalid. Use ISO 8601, such as 2030-01-31T09:00, or seconds since 1970."
        )
    return candidates[0]
