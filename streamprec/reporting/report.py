"""The report: a row per label, the averages and the totals."""

from collections.abc import Iterator
from copy import deepcopy
from dataclasses import dataclass, replace
from itertools import repeat
from typing import Any

import numpy as np

from streamprec.counts.table import FN, FP, TP
from streamprec.inputs.arrays import Floats
from streamprec.inputs.labels import Label
from streamprec.metrics import measures
from streamprec.metrics.intervals import compute_wilson_bounds, get_normal_quantile
from streamprec.metrics.measures import divide
from streamprec.reporting.layout import (
    MAX_PRINTED_ROWS,
    Layout,
    Printable,
    describe_level,
    format_label,
    format_score,
    format_weight,
)

MEASURES = {"precision": measures.precision, "recall": measures.recall, "f1": measures.f1}
INTERVAL_MEASURES = ("precision", "recall")


@dataclass(frozen=True, repr=False, eq=False)
class Report(Printable):
    """A snapshot of the scores. Print it, show it in a notebook, or call `to_dict`.

    >>> acc = Accumulator()
    >>> acc.update_many([0, 1, 1], [0, 1, 0])
    >>> acc.report().to_dict()["classes"][1]["recall"]
    0.5
    """

    labels: list[Label]
    columns: dict[str, Floats]
    averages: dict[str, dict[str, Any]]
    totals: dict[str, float]
    auto: str
    level: float | None
    left_out: dict[str, Any] | None = None
    """The `classes` that are shown but not averaged, and the `macro` average with them too."""

    names: list[object] | None = None

    def to_dict(self) -> dict[str, Any]:
        """Return every row as plain data, with the classes apart from the summary."""
        classes = dict(zip(self.labels, self.list_rows(), strict=True))
        return self.build_document(classes)

    def list_rows(self, **first_columns: list[Any]) -> list[dict[str, Any]]:
        """Return a dict per class, which starts with its items of `first_columns`."""
        columns = first_columns | {name: column.tolist() for name, column in self.columns.items()}
        if self.names is not None:
            columns["name"] = self.names
        names, rows = list(columns), zip(*columns.values(), strict=True)
        return [dict(zip(names, row)) for row in rows]

    def build_document(self, classes: object) -> dict[str, Any]:
        """Return the averages and the totals as plain data, after the given `classes`."""
        result: dict[str, object] = {
            "classes": classes,
            "averages": {name: dict(row) for name, row in self.averages.items()},
            **self.totals,
            "auto": self.auto,
        }
        if self.level is not None:
            result["level"] = self.level
        if self.left_out is not None:
            result["left_out"] = deepcopy(self.left_out)
        return result

    def weakest(self, count: int) -> list[int]:
        """Return the positions of the classes with the lowest F1, the most frequent first.

        >>> report = Accumulator.from_counts({"a": (9, 1, 9), "b": (1, 0, 2)}).report()
        >>> [report.labels[i] for i in report.weakest(1)]
        ['b']
        """
        support, fp = self.columns["support"], self.columns["fp"]
        order = np.lexsort((-fp, -support, self.columns["f1"], support + fp == 0.0))
        return list(map(int, order[:count]))

    def with_totals(self, totals: dict[str, float]) -> Report:
        return replace(self, totals=self.totals | totals)

    def _build_layout(self) -> Layout:
        notes = [_format_totals(self.totals), f"'auto' {self.auto}."]
        selected: slice | list[int] = slice(None)
        if len(self.labels) > MAX_PRINTED_ROWS:
            selected = self.weakest(MAX_PRINTED_ROWS)
            notes.insert(0, f"The {len(selected)} weakest of {len(self.labels):,} classes, by F1.")
        if self.left_out is not None:
            names = dict(zip(self.labels, self.names or self.labels))
            notes.append(_format_excluded_classes(self.left_out, names))
        if self.level is not None:
            notes.append(describe_level(self.level))
        columns = {
            name: column[selected].tolist()
            for name, column in self.columns.items()
            if name not in ("tp", "fp")
        }
        labels = self.names or self.labels
        labels = labels if isinstance(selected, slice) else [labels[i] for i in selected]
        supports = map(format_weight, columns["support"])
        body = list(zip(map(format_label, labels), *_format_columns(columns), supports))
        means = {
            name: [row.get(name) for row in self.averages.values()]
            for name in self.averages["macro"]
        }
        titles = [f"{name} avg" for name in self.averages]
        summary = list(zip(titles, *_format_columns(means), repeat("")))
        return Layout(["class", *MEASURES, "support"], body, summary, notes)


def compute_class_columns(
    table: Floats, zero_division: float, level: float | None
) -> dict[str, Floats]:
    """Return the report's columns for a table of counts, with intervals if there is a `level`."""
    tp, fp, fn = table[TP], table[FP], table[FN]
    ratios = {name: formula(tp, fp, fn, 0.0) for name, formula in MEASURES.items()}
    columns = {name: divide(*ratio, zero_division) for name, ratio in ratios.items()}
    columns |= {"tp": tp, "fp": fp, "support": tp + fn}
    if level is not None:
        z = get_normal_quantile(level)
        for name in INTERVAL_MEASURES:
            columns[f"{name}_interval"] = np.stack(compute_wilson_bounds(*ratios[name], z), axis=1)
    return columns


def _format_totals(totals: dict[str, float]) -> str:
    names = ["total", *(name for name in ("abstained", "skipped", "late") if totals.get(name))]
    weights = ", ".join(f"{name} {format_weight(totals[name])}" for name in names)
    return f"accuracy {totals['accuracy']:.3f}, {weights}"


def _format_excluded_classes(left_out: dict[str, Any], name_by_label: dict[Label, object]) -> str:
    labels = left_out["classes"]
    names = ", ".join(format_label(name_by_label[label], 24) for label in labels[:3])
    if len(labels) > 3:
        names += f" and {len(labels) - 3:,} more"
    scores = ", ".join(f"{name} {left_out['macro'][name]:.3f}" for name in MEASURES)
    return f"The macro average leaves out {names}. Over every class it is: {scores}."


def _format_columns(columns: dict[str, list[Any]]) -> Iterator[list[str]]:
    """Yield the column of each measure as text, with its intervals where it has them."""
    for measure in MEASURES:
        intervals = columns.get(f"{measure}_interval", repeat(None))
        yield list(map(format_score, columns[measure], intervals))
