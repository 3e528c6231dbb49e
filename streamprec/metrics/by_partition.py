"""Scores every partition of a columnar table at once, with one call of a measure's formula."""

from collections.abc import Callable
from functools import cached_property
from itertools import pairwise
from typing import Any, Unpack

import numpy as np

from streamprec.counts.cells import Cells
from streamprec.counts.summation import sum_groups_deterministically
from streamprec.counts.table import FN, FP, MISSING_INDEX, TP
from streamprec.inputs.arrays import Array, Floats
from streamprec.inputs.columns import Column, get_run_lengths
from streamprec.inputs.labels import Label
from streamprec.inputs.settings import AveragedClasses, Over, Settings
from streamprec.metrics import intervals, measures
from streamprec.metrics.intervals import Bounds, Interval
from streamprec.metrics.measures import Formula, divide
from streamprec.metrics.signatures import BetaKeywords

type AverageResolver = Callable[
    [str | None, Label, Over | None], tuple[str | None, Label, AveragedClasses]
]


class NotVectorizableError(Exception):
    """The query has no vectorized form, so each partition must evaluate it."""


def create_formula(measure: str, beta: float, zero_division: float) -> Formula:
    if measure == "fbeta":
        return measures.fbeta(float(beta))
    if measure == "goodness":
        return measures.goodness(float(beta), zero_division)
    if measure == "fowlkes_mallows":
        return measures.fowlkes_mallows(zero_division)
    formula: Formula = getattr(measures, measure)
    return formula


def _pack_bounds(bounds: Bounds) -> Array:
    return np.column_stack(bounds).view(intervals.INTERVAL_DTYPE).ravel()


class PartitionScores:
    """Has some of `Accumulator`'s queries, which return a value for each partition.

    The caller has validated their arguments.
    """

    def __init__(self, cells: Cells, settings: Settings, resolve_average: AverageResolver) -> None:
        self._cells, self._settings, self._resolve_average = cells, settings, resolve_average
        starts = cells.partition_starts
        self._partition_count = len(starts)
        self._partitions = np.arange(len(starts)).repeat(get_run_lengths(starts, len(cells)))
        self._is_class = cells.label_index != MISSING_INDEX
        self._row_sums: dict[int, Floats] = {}
        self._class_tables: dict[Label, Floats] = {}

    @cached_property
    def total(self) -> Floats:
        return self._sum_row(TP) + self._sum_row(FN)

    @property
    def abstained(self) -> Floats:
        return self._select_class(None)[FP, :]

    @property
    def skipped(self) -> Floats:
        return self._select_class(None)[TP, :]

    def accuracy(self) -> Floats:
        accuracies: Floats = divide(self._sum_row(TP), self.total, 0.0)
        return accuracies

    def balanced_accuracy(self) -> Floats:
        recalls = self.score_averaged("recall", "macro", over="seen", zero_division=np.nan)
        accuracies: Floats = np.nan_to_num(np.asarray(recalls))
        return accuracies

    def score_averaged(
        self,
        measure: str,
        average: str | None = "auto",
        *,
        beta: float = 1.0,
        positive: Label = None,
        over: Over | None = None,
        zero_division: float = 0.0,
    ) -> Floats | list[dict[Label, float]]:
        zero_division = float(zero_division)
        formula = create_formula(measure, beta, zero_division)
        needs_total = formula is measures.specificity
        total = self.total if needs_total else np.zeros(self._partition_count)
        average, label, classes = self._resolve_arguments(average, positive, over)
        if label is not None:
            tp, fp, fn = self._select_class(label)
            ratio = formula(tp, fp, fn, total)
        elif average == "micro":
            tp, fp, fn = map(self._sum_row, (TP, FP, FN))
            ratio = formula(tp, fp, fn, total * self._sum(self._is_class))
        else:
            tp, fp, fn = self._cells.table
            cell_totals = total.take(self._partitions) if needs_total else 0.0
            values = divide(*formula(tp, fp, fn, cell_totals), zero_division)
            is_selected = self._select_averaged(classes)
            if average in ("none", None):
                return self._group_by_class(values, is_selected)
            if zero_division != zero_division:  # NaN leaves the undefined classes out of the mean.
                is_selected = is_selected & (values == values)
                values[~is_selected] = 0.0
            weights = is_selected * (tp + fn) if average == "weighted" else is_selected
            ratio = self._sum(values * weights), self._sum(weights)
        scores: Floats = divide(*ratio, zero_division)
        return scores

    def interval(
        self,
        measure: str,
        average: str | None = "auto",
        *,
        level: float = intervals.DEFAULT_LEVEL,
        **keywords: Unpack[BetaKeywords],
    ) -> Array | list[dict[Label, Interval]]:
        return self.compute_interval(measure, average, level, **keywords)

    def compute_interval(
        self, measure: str, average: str | None, level: float, **keywords: Unpack[BetaKeywords]
    ) -> Array | list[dict[Label, Interval]]:
        """Return an array of `INTERVAL_DTYPE`, or under "none" each partition's dict."""
        z, table = intervals.get_normal_quantile(level), self._cells.table
        intervals.check_integer_counts(table if self._is_class.all() else table * self._is_class)
        if measure == "accuracy":
            return _pack_bounds(intervals.compute_wilson_bounds(self._sum_row(TP), self.total, z))
        if measure not in intervals.CLASS_RATIOS:
            raise NotVectorizableError
        average, label, classes = self._resolve_arguments(
            average, keywords.get("positive"), keywords.get("over")
        )
        if label is not None:
            bounds = intervals.compute_class_bounds(
                measure, self._select_class(label), self.total, z
            )
            return _pack_bounds(bounds)
        is_selected = self._select_averaged(classes)
        if average in ("none", None):
            bounds = intervals.compute_class_bounds(measure, table, self.total[self._partitions], z)
            return self._group_by_class(_pack_bounds(bounds), is_selected)
        formula = intervals.AVERAGED_RATIOS.get(measure)
        if formula is None or average == "weighted":
            raise NotVectorizableError
        if average == "micro":
            tp, fp, fn = map(self._sum_row, (TP, FP, FN))
            return _pack_bounds(intervals.compute_wilson_bounds(*formula(tp, fp, fn, 0.0), z))
        (tp, fp, fn), zero_division = table, float(keywords.get("zero_division", 0.0))
        ratios = formula(tp, fp, fn, 0.0)
        return _pack_bounds(
            intervals.compute_mean_bounds(*ratios, is_selected, z, zero_division, self._sum)
        )

    def get_class_counts(self, name: str) -> list[dict[Label, float]]:
        tp, fp, fn = self._cells.table
        return self._group_by_class({"tp": tp, "fp": fp, "support": tp + fn}[name], self._is_class)

    def _resolve_arguments(
        self, average: str | None, positive: Label, over: Over | None
    ) -> tuple[str | None, Label, AveragedClasses]:
        try:
            average, label, classes = self._resolve_average(average, positive, over)
        except ValueError:  # Each partition may be binary although their sum is not.
            raise NotVectorizableError from None
        if isinstance(classes, tuple) and label is None:
            raise NotVectorizableError
        return average, label, classes

    def _select_averaged(self, classes: AveragedClasses) -> Array:
        """Return whether each cell is one of its partition's `classes`."""
        is_selected: Array = self._is_class
        if classes == "truth" and self._settings.classes is None:
            is_selected = is_selected & (self._cells.table[TP] + self._cells.table[FN] > 0)
        return is_selected

    def _group_by_class(self, values: Array, is_selected: Array) -> list[dict[Label, Any]]:
        cells, selected = self._cells, is_selected.nonzero()[0]
        sorted_labels = self._settings.sort_classes(cells.labels[1:])
        ranks = np.argsort([0, *map(cells.label_indices.__getitem__, sorted_labels)])
        order = np.lexsort((ranks[cells.label_index[selected]], self._partitions[selected]))
        selected = selected[order]
        labels = Column(cells.label_index[selected], cells.labels).tolist()
        items = list(zip(labels, values[selected].tolist()))
        bounds = self._partitions[selected].searchsorted(np.arange(self._partition_count + 1))
        return [dict(items[start:stop]) for start, stop in pairwise(bounds.tolist())]

    def _sum(self, values: Array) -> Floats:
        """Return the sum of each partition's values."""
        if values.dtype.kind == "b" and self._partition_count:
            counts = np.add.reduceat(values, self._cells.partition_starts, dtype=np.intp)
            return counts.astype(np.float64)
        return sum_groups_deterministically(values, self._partitions, self._partition_count)

    def _sum_row(self, row: int) -> Floats:
        if row not in self._row_sums:
            self._row_sums[row] = self._sum(self._cells.table[row] * self._is_class)
        return self._row_sums[row]

    def _select_class(self, label: Label) -> Floats:
        """Return the table of one class, with a column for each partition."""
        if label not in self._class_tables:
            cells = self._cells
            selected = (cells.label_index == cells.label_indices.get(label, -1)).nonzero()[0]
            table, partitions = np.zeros((3, self._partition_count)), self._partitions[selected]
            for row, counts in zip(table, cells.table):  # Faster than indexing two dimensions.
                row[partitions] = counts[selected]
            self._class_tables[label] = table
        return self._class_tables[label]
