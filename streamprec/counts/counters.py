"""The per-class counts of a summary: a label index and one table of tp, fp and fn."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import chain, compress, repeat
from operator import setitem
from typing import Any, NamedTuple

import numpy as np

from streamprec.counts.aggregation import MIN_AGGREGATED_ROWS, aggregate_batch
from streamprec.counts.commit import Commit, prepare_attributes, prepare_sums
from streamprec.counts.label_index import UNKNOWN_INDEX, LabelIndex
from streamprec.counts.revert_tracker import MAX_EXACT_COUNT
from streamprec.counts.summation import sum_deterministically
from streamprec.counts.table import (
    FN,
    FP,
    MISSING_INDEX,
    PAIR_STRIDE,
    TP,
    CountTable,
    find_nonzero_columns,
    get_row_views,
    prepare_pairs,
    to_count_table,
    widen_table,
)
from streamprec.inputs.arrays import SHORT_ARRAY_LENGTH, Array, Floats, Indices
from streamprec.inputs.batch import Batch
from streamprec.inputs.labels import Label
from streamprec.inputs.saved_arrays import read_counts
from streamprec.inputs.settings import Settings

MAX_LIST_CLASSES = 64
"""Below this many classes, a Python loop over the counters is faster than NumPy."""

_UNIT_WEIGHTS = repeat(1.0)


class Counts(NamedTuple):
    """The weight of one class's true positives, false positives and true rows.

    >>> tp, fp, support = Counts(tp=3.0, fp=1.0, support=5.0)
    """

    tp: float
    fp: float
    support: float

    @property
    def fn(self) -> float:
        """The weight of its true rows that were missed.

        >>> Counts(tp=3.0, fp=1.0, support=5.0).fn
        2.0
        """
        return self.support - self.tp


class Counters(LabelIndex):
    """Per-class tp, fp and fn. A class whose three counts are zero is treated as absent.

    Single pairs update `tp`, `fp` and `fn`. These are lists, which Python indexes fastest, until
    a batch or more than `MAX_LIST_CLASSES` classes require an array; then they are views of it.

    While `has_running_totals`, single pairs also update the totals `correct` and `incorrect`, so
    that an accuracy query is O(1). Any other change clears that flag. A weight other than 1 clears
    `is_exact`: the totals may then have rounding errors, and are used only for the accuracy.
    """

    __slots__ = (
        "_array",
        "correct",
        "fn",
        "fp",
        "has_running_totals",
        "incorrect",
        "is_exact",
        "is_small",
        "off_diagonal",
        "tp",
    )

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self.tp, self.fp, self.fn = [0.0], [0.0], [0.0]
        self._array: Floats | None = None
        self.is_small = self.is_exact = True
        self.has_running_totals = False
        self.correct = self.incorrect = 0.0
        # The off-diagonal counts of a `Confusion`, by packed pair of class indices.
        self.off_diagonal: dict[int, float] | None = None

    @property
    def table(self) -> Floats:
        """The counts as an array, for reading only. It may have unused columns."""
        return np.array((self.tp, self.fp, self.fn)) if self._array is None else self._array

    @property
    def class_table(self) -> Floats:
        """The table without the column `MISSING_INDEX` and without unused columns."""
        return self.table[:, 1 : len(self.labels)]

    def set_table(self, table: Floats) -> None:
        self.has_running_totals = False
        if table.shape[1] > MAX_LIST_CLASSES:
            self._store_array(table)
        else:
            self._store_lists(*table.tolist())

    def convert_to_lists(self) -> None:
        """Replace the array by lists after a batch, if there are few classes."""
        if self.is_small and self._array is not None:
            self._store_lists(*self._array.tolist())

    def _store_lists(self, tp: list[float], fp: list[float], fn: list[float]) -> None:
        self.capacity = len(tp)  # No call may follow: a signal handler could run during it.
        self.tp, self.fp, self.fn = tp, fp, fn
        self._array = None

    def _store_array(self, table: Floats) -> Floats:
        self.tp, self.fp, self.fn = get_row_views(table)  # No call may follow, as above.
        self._array, self.capacity = table, table.shape[1]
        self.is_small = self.capacity <= MAX_LIST_CLASSES
        return table

    def _get_writable_array(self) -> Floats:
        self.has_running_totals = False
        return self._store_array(self.table) if self._array is None else self._array

    def _reserve(self, capacity: int) -> None:
        if capacity <= self.capacity:
            return
        if capacity > MAX_LIST_CLASSES:
            self._store_array(widen_table(self.table, max(capacity, 2 * self.capacity)))
        else:
            padding = [0.0] * (capacity - self.capacity)
            self._store_lists([*self.tp, *padding], [*self.fp, *padding], [*self.fn, *padding])

    def add_row(self, y_true: Label, y_pred: Label, weight: float) -> None:
        """Count one pair, or raise and change nothing."""
        try:
            true_index = self.index_by_label[y_true]
            pred_index = true_index if y_pred is y_true else self.index_by_label[y_pred]
        except KeyError, TypeError:
            true_index = MISSING_INDEX
        if not true_index or (self.has_bools and not type(y_true) is bool is type(y_pred)):
            true_index, pred_index = self.register_new_pair(y_true, y_pred)
        if self._array is not None and self.is_small:
            self.convert_to_lists()
        # No calls from here on, so that no signal handler can run between these assignments.
        if true_index == pred_index:
            self.tp[true_index] += weight
        else:
            self.fn[true_index] += weight
            self.fp[pred_index] += weight
            if self.off_diagonal is not None:
                self.off_diagonal[true_index * PAIR_STRIDE + pred_index] += weight
        if self.has_running_totals and true_index:
            self.is_exact &= weight == 1.0
            if true_index == pred_index:
                self.correct += weight
            else:
                self.incorrect += weight

    def prepare_row(self, y_true: Label, y_pred: Label, weight: float) -> Commit:
        """Prepare to count a pair within a larger commit. It does not update `off_diagonal`."""
        true_index, pred_index = self.register_pair(y_true, y_pred)
        self.has_running_totals = False
        if true_index == pred_index:
            return [(setitem, self.tp, true_index, self.tp[true_index] + weight)]
        return [
            (setitem, self.fn, true_index, self.fn[true_index] + weight),
            (setitem, self.fp, pred_index, self.fp[pred_index] + weight),
        ]

    def decrement(self, y_true: Label, y_pred: Label) -> bool:
        """Subtract 1 from a pair's counters. Return False if that would round or empty one."""
        try:
            true_index, pred_index = self.index_by_label[y_true], self.index_by_label[y_pred]
        except KeyError, TypeError:
            return False
        if true_index == pred_index:
            tp = self.tp[true_index]
            if not (true_index and 1.0 < tp < MAX_EXACT_COUNT) or tp % 1.0:
                return False
            self.tp[true_index] = tp - 1.0
            self.correct -= 1.0
        else:
            fn, fp = self.fn[true_index], self.fp[pred_index]
            is_in_range = 1.0 < fn < MAX_EXACT_COUNT and 1.0 < fp < MAX_EXACT_COUNT
            if (
                not (true_index and is_in_range and self.off_diagonal is None)
                or fn % 1.0
                or fp % 1.0
            ):
                return False
            self.fn[true_index], self.fp[pred_index] = fn - 1.0, fp - 1.0
            self.incorrect -= 1.0
        self.has_running_totals &= self.is_exact
        return True

    def prepare_batch(self, batch: Batch) -> Commit:
        if batch.row_count >= MIN_AGGREGATED_ROWS:
            aggregated = aggregate_batch(batch, self.settings.ignore, len(self.labels))
            if isinstance(aggregated, CountTable):
                return self.prepare_table(aggregated)
            batch = aggregated
        elif (commit := self.prepare_short_batch(batch)) is not None:
            return commit
        batch = batch.drop_zero_weights()
        return self.prepare_pairs(*self.register_batch(batch), batch.weights)[0]

    def prepare_short_batch(self, batch: Batch) -> Commit | None:
        """Count `batch` on copies of the lists. Return None if it needs the NumPy path."""
        truth, pred = batch.truth, batch.pred
        if not self.is_small:
            return None
        if truth.has_identity_codes and pred.has_identity_codes and batch.weights is None:
            rows = self._register_lists(truth.values or [], pred.values or [], _UNIT_WEIGHTS)
        elif batch.row_count < SHORT_ARRAY_LENGTH:
            rows = self._register_lists(*batch.drop_zero_weights().to_lists())
        else:
            return None
        if rows is None:
            return None
        self.convert_to_lists()
        tp, fp, fn = self.tp[:], self.fp[:], self.fn[:]
        off_diagonal: dict[int, float] | None = (
            None if self.off_diagonal is None else defaultdict(float)
        )
        _add_rows(rows, tp, fp, fn, off_diagonal)
        commit = prepare_attributes(self, tp=tp, fp=fp, fn=fn)
        if self.off_diagonal is not None and off_diagonal:
            commit += prepare_sums(self.off_diagonal, off_diagonal.items())
        return commit

    def add_lists(self, truths: list[Label], predictions: list[Label]) -> bool:
        """Count a few pairs in place. Return False, and count none, if a label is unknown."""
        rows = self._register_lists(truths, predictions, _UNIT_WEIGHTS)
        if rows is None:
            return False
        try:
            _add_rows(rows, self.tp, self.fp, self.fn, self.off_diagonal)
        except BaseException:  # A signal handler raised between two rows. Count the remainder.
            _add_rows(rows, self.tp, self.fp, self.fn, self.off_diagonal)
            raise
        return True

    def replace_lists(self, old: tuple[list[Label], ...], new: tuple[list[Label], ...]) -> bool:
        """Subtract and add pairs in place, not atomically. Return False if it changes nothing."""
        if not self.is_small or self.off_diagonal is not None:  # Empty entries would accumulate.
            return False
        old_rows = self._register_lists(old[0], old[1], repeat(-1.0))
        new_rows = self._register_lists(new[0], new[1], _UNIT_WEIGHTS)
        if old_rows is None or new_rows is None:
            return False
        self.convert_to_lists()
        _add_rows(chain(old_rows, new_rows), self.tp, self.fp, self.fn, None)
        return True

    def _register_lists(
        self, truths: list[Label], predictions: list[Label], weights: Iterable[float]
    ) -> Iterator[tuple[int, int, float]] | None:
        """Return each pair's class indices and weight, or None if a label needs validation."""
        if self.has_bools and not {*map(type, truths), *map(type, predictions)} <= {bool}:
            return None
        get_index = self.label_indices.__getitem__
        self.has_running_totals = False
        try:
            true_indices = list(map(get_index, truths))
            pred_indices = list(map(get_index, predictions))
        except KeyError, TypeError:
            return None
        return None if MISSING_INDEX in true_indices else zip(true_indices, pred_indices, weights)

    def prepare_pairs(
        self, truth: Indices, pred: Indices, weights: Array | None
    ) -> tuple[Commit, Indices]:
        return prepare_pairs(self._get_writable_array(), truth, pred, weights)

    def prepare_table(self, counts: CountTable) -> Commit:
        return self.prepare_columns(self.register_column(counts.labels), counts.table)

    def prepare_columns(self, indices: Indices, counts: Floats) -> Commit:
        """Prepare to add `counts[:, i]` to the column `indices[i]`, which may repeat."""
        table = self._get_writable_array()
        return [(np.add.at, table[row], indices, counts[row]) for row in (TP, FP, FN)]

    def load_cells(self, cells: dict[Label, list[float]]) -> None:
        """Fill empty counters from {label: [tp, fp, fn]}, whose labels were validated."""
        labels, index_by_label = self.labels, self.index_by_label
        tp_counts, fp_counts, fn_counts = self.tp, self.fp, self.fn
        for label, (tp, fp, fn) in cells.items():
            if label is None:
                tp_counts[MISSING_INDEX], fp_counts[MISSING_INDEX] = tp, fp
                continue
            if type(label) is bool and self.settings.classes is None:
                self.has_bools = True
            index_by_label[label] = len(labels)
            labels.append(label)
            tp_counts.append(tp)
            fp_counts.append(fp)
            fn_counts.append(fn)
        self.capacity = len(labels)
        if self.example_label is None and self.settings.classes is None:
            self.example_label = labels[-1]
        if self.capacity > MAX_LIST_CLASSES:
            self._store_array(self.table)

    def subtract_cells(self, cells: dict[Label, list[float]]) -> None:
        """Subtract {label: [tp, fp, fn]}. Every label must be registered."""
        label_indices = self.label_indices
        self.has_running_totals = False
        for label, (tp, fp, fn) in cells.items():
            index = label_indices[label]
            self.tp[index] -= tp
            self.fp[index] -= fp
            self.fn[index] -= fn

    def to_count_table(self) -> CountTable:
        return to_count_table(self.table, self.labels)

    def sum_outcomes(self) -> tuple[float, float]:
        """Return the weight of the correct and of the incorrect predictions."""
        if self.has_running_totals and self.is_exact:
            return self.correct, self.incorrect
        if self.is_small:
            return math.fsum(self.tp[1:]), math.fsum(self.fn)
        table = self.class_table
        return sum_deterministically(table[TP]), sum_deterministically(table[FN])

    def is_empty(self) -> bool:
        return not (any(self.tp) or any(self.fn) or any(self.fp))

    @property
    def abstained(self) -> float:
        return self.fp[MISSING_INDEX]

    @property
    def skipped(self) -> float:
        return self.tp[MISSING_INDEX]

    def list_seen_classes(self, *, as_truth: bool = False) -> list[Label]:
        """List the classes with any count, or with support if `as_truth`, in insertion order."""
        if self.is_small:
            columns = zip(self.labels, self.tp, self.fp, self.fn)
            next(columns)  # Skip MISSING_INDEX.
            return [label for label, tp, fp, fn in columns if tp or fn or (fp and not as_truth)]
        tp, fp, fn = self.class_table
        weights = tp + fn if as_truth else tp + fp + fn
        return list(compress(self.labels[1:], (weights > 0).tolist()))

    def get_columns(self, labels: list[Label] | tuple[Label, ...]) -> Floats:
        """Return the table of `labels`, with zeros for unknown ones."""
        indices = self.find_indices(labels)
        table: Floats = self.table.take(indices, axis=1) * (indices != UNKNOWN_INDEX)
        return table

    def select(self, indices: Indices) -> tuple[Counters, Indices]:
        """Return new counters with only the classes at `indices`, and each old index's new one."""
        class_indices = indices[indices != MISSING_INDEX].tolist()
        labels = [self.labels[index] for index in class_indices]
        selected = Counters(self.settings)
        selected.set_table(self.table.take([MISSING_INDEX, *class_indices], axis=1))
        selected.add_labels(labels)
        return selected, self.map_to_positions(labels)

    def scale(self, factor: float, min_weight: float) -> None:
        """Multiply every count by `factor`, and clear the classes left below `min_weight`."""
        table = self.table * factor
        has_low_support = table[TP] + table[FN] < min_weight
        table[TP::FN] *= ~has_low_support  # The rows TP and FN.
        table[FP] *= ~(has_low_support & (table[FP] < min_weight))
        self.set_table(table)

    def copy(self) -> Counters:
        clone = Counters(self.settings)
        clone.labels, clone.index_by_label = self.labels.copy(), self.label_indices.copy()
        clone.capacity = self.capacity
        clone.example_label, clone.has_bools = self.example_label, self.has_bools
        if self._array is None:
            clone.tp, clone.fp, clone.fn = self.tp.copy(), self.fp.copy(), self.fn.copy()
        else:
            clone._store_array(self._array.copy())
        return clone

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Counters):
            return NotImplemented
        self_counts = self.to_count_table()
        other_indices = other.find_indices(self.labels).take(self_counts.labels.codes)
        return (
            len(other_indices) == len(find_nonzero_columns(other.table))
            and UNKNOWN_INDEX not in other_indices
            and np.array_equal(self_counts.table, other.table.take(other_indices, axis=1))
        )

    def dump_state(self) -> dict[str, object]:
        labels = self.settings.sort_classes(self.list_seen_classes())
        tp, fp, fn = self.get_columns(labels)
        totals = {"abstained": self.abstained, "skipped": self.skipped}
        return {"labels": labels, "tp": tp, "fp": fp, "fn": fn, **totals}

    def load_state(self, state: dict[str, Any]) -> None:
        """Load the result of `dump_state` into empty counters."""
        self.load_labels(state["labels"])
        table = np.zeros((3, len(self.labels)))
        table[:, 1:] = [read_counts(state[row], len(self.labels) - 1) for row in ("tp", "fp", "fn")]
        table[TP:FN, MISSING_INDEX] = read_counts([state["skipped"], state["abstained"]], 2)
        self.set_table(table)


def _add_rows(
    rows: Iterator[tuple[int, int, float]],
    tp: list[float],
    fp: list[float],
    fn: list[float],
    off_diagonal: dict[int, float] | None,
) -> None:
    for true_index, pred_index, weight in rows:
        if true_index == pred_index:
            tp[true_index] += weight
        else:
            fn[true_index] += weight
            fp[pred_index] += weight
            if off_diagonal is not None:
                off_diagonal[true_index * PAIR_STRIDE + pred_index] += weight
