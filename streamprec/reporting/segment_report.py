"""The report of a `Grouped`, a `History` or a `Comparison`: a row per key, period or model."""

import math
from copy import copy
from dataclasses import dataclass, replace
from typing import Any

from streamprec.inputs.keys import Key
from streamprec.reporting.layout import (
    MAX_PRINTED_ROWS,
    Layout,
    Printable,
    describe_level,
    format_label,
    format_score,
    format_weight,
)

type Row = dict[str, Any]
"""The scores and the weights by name, and `[low, high]` under "{score}_interval"."""

_WEIGHT_NAMES = ("total", "abstained", "skipped", "late")


@dataclass(frozen=True, repr=False, eq=False)
class SegmentReport(Printable):
    """Each segment's scores from the weakest up, or each period's or model's. NaN is undefined.

    >>> grouped = Grouped()
    >>> grouped.update_many(["eu", "us"], [1, 1], [1, 0])
    >>> list(grouped.report().segments)
    ['us', 'eu']
    """

    segments: dict[Key, Row]
    overall: Row
    average: str
    noun: str = "segment"
    level: float | None = None  # An older pickle has no such attribute, and reads this default.

    def to_dict(self) -> dict[str, Any]:
        """Return every segment as plain data."""
        segments = {key: _copy_row(row) for key, row in self.segments.items()}
        result = {"segments": segments, "overall": _copy_row(self.overall), "average": self.average}
        return result if self.level is None else {**result, "level": self.level}

    def with_totals(self, totals: dict[str, float]) -> SegmentReport:
        return replace(self, overall=self.overall | totals)

    def _build_layout(self) -> Layout:
        first_row = next(iter(self.segments.values()), self.overall)
        names = [name for name in first_row if name not in _WEIGHT_NAMES]
        names = [name for name in names if not name.endswith("_interval")]
        has_abstentions = any(row.get("abstained") for row in self.segments.values())
        weight_names = ["total", "abstained"] if has_abstentions else ["total"]

        def format_row(row: Row) -> list[str]:
            scores = (
                "-"
                if math.isnan(row[name])
                else format_score(row[name], row.get(f"{name}_interval"))
                for name in names
            )
            return [*scores, *(format_weight(row[name]) for name in weight_names)]

        def format_key(key: Key) -> str:
            return ", ".join(map(format_label, key)) if "," in self.noun else format_label(key)

        rows = list(self.segments.items())
        is_ranked = self.noun in ("segment", "segment, model")
        sentences = [f"Precision, recall and F1: {self.average}."] if self.average else []
        if is_ranked:
            sentences.append("The weakest segments come first.")
        notes = [" ".join(sentences)]
        if len(rows) > MAX_PRINTED_ROWS:
            noun = "row" if "," in self.noun else self.noun
            prefix = "Showing" if is_ranked else "Showing the last"
            notes.append(f"{prefix} {MAX_PRINTED_ROWS} of {len(rows):,} {noun}s.")
            rows = rows[:MAX_PRINTED_ROWS] if is_ranked else rows[-MAX_PRINTED_ROWS:]
        if self.overall.get("late"):
            notes.append(f"Not counted: late {format_weight(self.overall['late'])}.")
        if self.level is not None:
            unbounded = ", ".join(name for name in names if f"{name}_interval" not in first_row)
            suffix = f" No closed form for: {unbounded}." if unbounded else ""
            notes.append(describe_level(self.level) + suffix)
        body = [[format_key(key), *format_row(row)] for key, row in rows]
        summary = [["overall", *format_row(self.overall)]] if "total" in self.overall else []
        return Layout([self.noun, *names, *weight_names], body, summary, notes)


def _copy_row(row: Row) -> Row:
    return {name: copy(value) for name, value in row.items()}


def sort_by_score(rows: dict[Key, Row], measure: str) -> dict[Key, Row]:
    def get_sort_key(key: Key) -> tuple[float, float]:
        value = rows[key][measure]
        return math.inf if math.isnan(value) else value, -rows[key]["total"]

    return {key: rows[key] for key in sorted(rows, key=get_sort_key)}
