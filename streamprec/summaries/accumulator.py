"""The summary of one true and one predicted label per row."""

import math
from collections.abc import Iterable, Mapping
from typing import Any, Never, Self, Unpack

import numpy as np

from streamprec.counts.aggregation import MIN_AGGREGATED_ROWS
from streamprec.counts.commit import Commit, apply_commit
from streamprec.counts.counters import Counters
from streamprec.counts.from_counts import read_count_table
from streamprec.counts.revert_tracker import Cell, RevertTracker
from streamprec.counts.table import FN, FP, MISSING_INDEX, TP
from streamprec.inputs.arrays import to_short_lists
from streamprec.inputs.batch import Batch, read_batch
from streamprec.inputs.columns import Column
from streamprec.inputs.devices import aggregate_tensors, is_large_on_device
from streamprec.inputs.label_arrays import read_labels
from streamprec.inputs.labels import Label
from streamprec.inputs.settings import Over, Settings, SettingsKeywords
from streamprec.inputs.thresholds import read_threshold
from streamprec.inputs.weights import MAX_WEIGHT, UNIT_WEIGHT, read_weight
from streamprec.metrics import agreement, averages, measures
from streamprec.metrics.averaging_policy import check_is_class, read_positive
from streamprec.summaries.class_count_state import ClassCountState
from streamprec.summaries.class_count_summary import ClassCountSummary
from streamprec.summaries.decorators import mark_measure, measure
from streamprec.summaries.locking import HAS_GIL, lock_for_read, lock_for_write
from streamprec.summaries.state_protocol import RowLists


class AccumulatorState(ClassCountState):
    UNSCORED_WEIGHTS = ("abstained", "skipped")

    def validate_row(self, y_true: object, y_pred: object) -> tuple[Label, Label]:
        counters = self.counters
        t, p = counters.register_pair(y_true, y_pred)
        labels = counters.labels
        if counters.capacity > 256:
            self.limit_label_cache()
        return (labels[t], labels[p]) if t else (self.settings.get_ignored_label(), None)

    def add_row(self, y_true: object, y_pred: object, weight: float) -> None:
        self.counters.add_row(y_true, y_pred, weight)

    def subtract_row(self, y_true: object, y_pred: object, weight: float) -> None:
        if weight == 1.0 and self.counters.decrement(y_true, y_pred):
            return
        emptied_count = self.revert_tracker.emptied_count
        apply_commit(self.prepare_subtraction(y_true, y_pred, weight))
        if self.revert_tracker.emptied_count > emptied_count:
            self.remove_empty_classes()

    def prepare_subtraction(self, y_true: object, y_pred: object, weight: float) -> Commit:
        self.counters.has_running_totals = False
        cells = self.get_cells(*self.counters.find(y_true, y_pred))
        return self.revert_tracker.prepare_removal(cells, y_true, y_pred, weight)

    def replace_rows(self, old_rows: RowLists, new_rows: RowLists) -> bool:
        return self.counters.replace_lists(old_rows, new_rows)

    def get_cells(self, t: int | None, p: int | None) -> list[Cell]:
        """Return the counters of a pair of class indices. None is a class that has no index."""
        counters, labels = self.counters, self.counters.labels
        truth = labels[t or MISSING_INDEX]
        if t == p:
            return [((TP, truth), counters.tp, t)]
        return [((FN, truth), counters.fn, t), ((FP, labels[p or MISSING_INDEX]), counters.fp, p)]

    def parse_batch(
        self,
        y_true: object,
        y_pred: object,
        w: object,
        axis: int | None = None,
        threshold: float | None = None,
        logits: bool = False,
    ) -> Batch:
        return read_labels(
            y_true, y_pred, w, self.settings, axis, read_threshold(threshold, logits)
        )

    def validate_batch(self, batch: Batch) -> Batch:
        t, p = self.counters.register_batch(batch)
        labels = self.counters.labels.copy()
        self.limit_label_cache()
        truths = [self.settings.get_ignored_label(), *labels[1:]]
        return Batch(Column(t, truths), Column(p, labels), batch.weights)

    def validate_tail(self, batch: Batch, row_count: int) -> Batch:
        if batch.row_count < 4 * row_count + MIN_AGGREGATED_ROWS:
            return self.validate_batch(batch)
        # Aggregating the rows validates their labels faster than finding an index for each.
        scratch = Counters(self.settings)
        scratch.example_label = self.counters.example_label
        scratch.prepare_batch(batch)
        self.counters.example_label = scratch.example_label
        self.counters.add_labels(scratch.get_binary_labels())
        return self.validate_batch(batch[-row_count:])

    def prepare_batch(self, batch: Batch) -> Commit:
        return self.counters.prepare_batch(batch)

    def sum_outcomes(self) -> tuple[float, float]:
        counters = self.counters
        if not (counters.has_running_totals and counters.is_exact):
            correct, incorrect = counters.sum_outcomes()
            counters.correct, counters.incorrect = correct, incorrect
            counters.is_exact = not (correct % 1.0 or incorrect % 1.0 or correct + incorrect > 1e15)
            counters.has_running_totals = True
        return counters.correct, counters.incorrect

    def copy(self) -> Self:
        clone = object.__new__(type(self))
        clone.owner_type, clone.settings, clone.policy = self.owner_type, self.settings, self.policy
        clone.counters, clone.revert_tracker = self.counters.copy(), RevertTracker()
        clone.revert_tracker.merge(self.revert_tracker)
        return clone

    def has_equal_counts(self, other: Self) -> bool:
        return self.counters == other.counters


class Accumulator(ClassCountSummary, kind="accumulator"):
    """Counts (truth, prediction) pairs, so that any measure can be read under any average.

    Parameters
    ----------
    classes
        The only labels allowed, in the order they are shown. By default, any that arrive.
    positive
        The class that the "auto" and "binary" averages score.
    ignore
        True labels whose rows are dropped. Include None to drop the rows that have no truth.
    over
        The classes that averages cover: "truth", "seen" (predicted ones too) or a list. By
        default "truth"; but "seen" in a window, a period or a segment.

    >>> acc = Accumulator()
    >>> acc.update("cat", "cat")
    >>> acc.update_many(["cat", "dog", "bird"], ["dog", "dog", "bird"])
    >>> acc.precision("none")
    {'bird': 1.0, 'cat': 1.0, 'dog': 0.5}
    >>> acc
    <Accumulator: total 4, 3 classes, accuracy 0.750; 'auto' is the macro average>
    """

    __slots__ = ()

    state_type = AccumulatorState
    _state: AccumulatorState

    def __init__(
        self,
        *,
        classes: Iterable[Label] | None = None,
        positive: Label = None,
        ignore: Iterable[Label] = (),
        over: Over | None = None,
        **unknown: Never,
    ) -> None:
        self._create_state(Settings(classes, positive, ignore, over, **unknown))

    @staticmethod
    def from_counts(
        counts: Mapping[Label, Iterable[float]], **settings: Unpack[SettingsKeywords]
    ) -> Accumulator:
        """Build an accumulator from every class's `(tp, fp, support)`, as `counts` returns them.

        Misses that no class's false positives account for become abstentions.

        >>> acc = Accumulator.from_counts({"cat": (3, 1, 3), "dog": (1, 0, 3)})
        >>> acc.total, acc.abstained
        (6.0, 1.0)
        """
        accumulator = Accumulator(**settings)
        counters = accumulator._state.counters
        apply_commit(counters.prepare_table(read_count_table(counts, counters.settings)))
        return accumulator

    def update(self, y_true: Label, y_pred: Label, w: float = UNIT_WEIGHT) -> None:
        """Count one pair, `w` times. A missing prediction (None or NaN) is an abstention.

        >>> acc = Accumulator()
        >>> acc.update("cat", "dog", w=2)
        >>> acc.counts()["dog"]
        Counts(tp=0.0, fp=2.0, support=0.0)
        """
        c = self._state.counters  # A short name, so that each increment fits on one line.
        if w is not UNIT_WEIGHT and not (type(w) is float and w == 1.0):
            if not (type(w) is float and 0.0 < w <= MAX_WEIGHT) and not (w := read_weight(w)):
                return
            c.is_exact = False
        # The lock would add half to the time, so known labels are counted without it. That is safe
        # because each increment is one line with no call and no branch, inside which no thread
        # switches, even under a line tracer. While another call has the lock, adding `_status`
        # puts the index out of range, so the line raises before it stores anything.
        try:
            t = c.index_by_label[y_true]
            p = t if y_pred is y_true else c.index_by_label[y_pred]
            if t and HAS_GIL and (not c.has_bools or type(y_true) is bool is type(y_pred)):
                if t == p:
                    c.tp[t], c.correct = c.tp[t + self._status] + w, c.correct + w
                    return
                if c.off_diagonal is None:
                    c.fn[t], c.fp[p], c.incorrect = c.fn[t + self._status] + w, c.fp[p] + w, c.incorrect + w  # fmt: skip  # noqa: E501
                    return
        except LookupError, TypeError:
            pass
        super().update(y_true, y_pred, w)

    def update_many(
        self,
        y_true: Any,
        y_pred: Any,
        w: object = None,
        *,
        axis: int | None = None,
        threshold: float | None = None,
        logits: bool = False,
    ) -> None:
        """Count a batch, all or nothing: iterables, arrays, series or tensors, paired by position.

        `y_pred` holds labels, or a score for each class, of which the highest is the prediction.
        With more than two axes, `axis` names that of the classes. With a `threshold`, `y_pred`
        holds the probability of the positive class, which is predicted where `score >= threshold`.
        With `logits=True`, the scores and the threshold may be any numbers.

        >>> acc = Accumulator()
        >>> acc.update_many([1, 0, 1], [1, 1, 0], w=[3, 1, 1])
        >>> acc.precision()
        0.75
        >>> acc.update_many([1], [[0.2, 0.8]])
        >>> acc.precision()
        0.8
        >>> acc.update_many([0, 1], [0.1, 0.4], threshold=0.5)
        >>> acc.counts()[1].fn
        2.0
        """
        if threshold is not None or logits:
            self._commit_batch(self._state.parse_batch(y_true, y_pred, w, axis, threshold, logits))
            return
        if w is None and axis is None and (lists := to_short_lists(y_true, y_pred)):
            truths, predictions = lists
            if len(truths) == 1:
                self.update(truths[0], predictions[0])
            else:
                self._commit_lists(truths, predictions)
            return
        if w is None and type(y_true).__name__ == "Tensor" and is_large_on_device(y_true, y_pred):
            y_true, y_pred, w = aggregate_tensors(y_true, y_pred)
        self._commit_batch(read_labels(y_true, y_pred, w, self._state.settings, axis))

    @lock_for_write
    def _commit_lists(self, truths: list[Label], predictions: list[Label]) -> Commit | None:
        if self._state.counters.add_lists(truths, predictions):
            return None
        return self._state.prepare_batch(read_batch(truths, predictions, None))

    @mark_measure
    def accuracy(self) -> float:
        """Return the fraction of rows that were correct, or 0.0 if there are none.

        >>> Accumulator.from_counts({"cat": (3, 1, 3), "dog": (1, 0, 2)}).accuracy()
        0.8
        """
        with self._lock:
            counters = self._state.counters
            if (
                counters.has_running_totals
            ):  # A write that changes them in several steps clears this first.
                correct, incorrect = counters.correct, counters.incorrect
                return correct / (correct + incorrect) if correct else 0.0
            return super().accuracy()

    @property
    @lock_for_read
    def abstained(self) -> float:
        """The weight of the rows that had no prediction. They count as misses.

        >>> acc = Accumulator()
        >>> acc.update("cat", None)
        >>> acc.abstained, acc.total
        (1.0, 1.0)
        """
        return self._state.counters.abstained

    @property
    @lock_for_read
    def skipped(self) -> float:
        """The weight of the rows that `ignore` dropped. They are not in `total`.

        >>> acc = Accumulator(ignore=[-100])
        >>> acc.update(-100, 3)
        >>> acc.skipped, acc.total
        (1.0, 0.0)
        """
        return self._state.counters.skipped

    @measure
    def balanced_accuracy(self) -> float:
        """Return the mean recall of the classes that have true rows.

        >>> Accumulator.from_counts({"cat": (3, 1, 3), "dog": (1, 0, 2)}).balanced_accuracy()
        0.75
        """
        counters = self._state.counters
        value = averages.compute_mean(measures.recall, counters, "seen", False, math.nan, 0.0)
        return 0.0 if math.isnan(value) else value

    @measure
    def geometric_mean(self) -> float:
        """Return the G-mean: the geometric mean of the recalls of the classes that have true rows.

        >>> Accumulator.from_counts({"cat": (3, 3, 3), "dog": (1, 0, 4)}).geometric_mean()
        0.5
        """
        tp, _, fn = self._state.counters.class_table
        support = tp + fn
        recalls = tp[support > 0] / support[support > 0]
        if not (len(recalls) and recalls.all()):
            return 0.0
        return math.exp(math.fsum(np.log(recalls).tolist()) / len(recalls))

    @measure
    def kappa(self) -> float:
        """Return Cohen's kappa, or 0.0 where it is undefined.

        >>> Accumulator.from_counts({"cat": (3, 1, 4), "dog": (3, 1, 4)}).kappa()
        0.5
        """
        return agreement.kappa(self._state.counters)

    @measure
    def mcc(self, *, positive: Label = None) -> float:
        """Return Matthews' correlation over all classes, or of `positive` against the rest.

        >>> Accumulator.from_counts({"cat": (3, 1, 4), "dog": (3, 1, 4)}).mcc()
        0.5
        """
        state = self._state
        counters = state.counters
        if positive is None:
            return agreement.mcc(counters)
        if positive is not counters.settings.positive:
            positive = read_positive(counters, positive)
            if not state.policy.is_in_scope:
                check_is_class(counters, positive)
        index = counters.index_by_label.get(positive) or counters.label_indices.get(positive)
        if index is None:
            return 0.0
        tp, fp, fn = counters.tp[index], counters.fp[index], counters.fn[index]
        correct, incorrect = state.sum_outcomes()
        return agreement.binary_mcc(tp, fp, fn, correct + incorrect - (tp + fn) - fp)
