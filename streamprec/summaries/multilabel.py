"""The summary of a set of true and a set of predicted labels per row."""

import math
from collections.abc import Iterable
from operator import setitem
from typing import Never, Self

import numpy as np

from streamprec.counts.commit import Commit, apply_commit, prepare_sums
from streamprec.counts.label_set_overlap import count_overlap
from streamprec.counts.revert_tracker import Cell
from streamprec.counts.table import MISSING_INDEX
from streamprec.inputs.arrays import Array, Floats
from streamprec.inputs.batch import Batch
from streamprec.inputs.columns import sum_by_key
from streamprec.inputs.label_sets import (
    LabelSets,
    check_unambiguous,
    read_label_set,
    resolve_list_rows,
)
from streamprec.inputs.labels import MAX_CLASSES, Label
from streamprec.inputs.multilabel_batches import (
    MultilabelSettings,
    drop_ignored_cells,
    read_multilabel_batch,
)
from streamprec.inputs.name_suggestions import check_keywords
from streamprec.inputs.saved_arrays import read_counts, read_indices
from streamprec.inputs.settings import AveragedClasses, Over
from streamprec.inputs.thresholds import read_threshold
from streamprec.metrics import averages, intervals, measures
from streamprec.metrics.averaging_policy import STANDALONE, AveragingPolicy
from streamprec.metrics.measures import Formula, divide, read_zero_division
from streamprec.serialization.json_format import StateDict
from streamprec.summaries.class_count_state import ClassCountState
from streamprec.summaries.class_count_summary import ClassCountSummary, Score
from streamprec.summaries.locking import lock_for_read

type Outcome = tuple[int, ...]
"""The numbers of true positives, false positives and false negatives in a row."""

type LabelSetBatch = Batch[LabelSets, LabelSets]

_OUTCOME = 3  # Follows TP, FP and FN in the names of counters.
_MAX_PENDING_ROWS = 4096


class MultilabelState(ClassCountState):
    INTERVAL_AVERAGES = ()
    settings: MultilabelSettings

    def reset_state(self) -> None:
        super().reset_state()
        self._outcomes: dict[Outcome, float] = {}  # Enough for any per-row measure, exactly.
        self._pending_batches: list[tuple[Array, Floats | None]] = []

    def with_policy(self, policy: AveragingPolicy) -> Self:
        # A label that is never true is still a label, as in a slice.
        return super().with_policy(policy._replace(is_slice=True))

    def validate_row(self, y_true: object, y_pred: object) -> tuple[object, object]:
        index_sets, labels = self._locate_row(y_true, y_pred), self.counters.labels
        self.limit_label_cache()
        truth, pred = (frozenset(map(labels.__getitem__, indices)) for indices in index_sets)
        return truth, pred

    def add_row(self, y_true: object, y_pred: object, weight: float) -> None:
        index_sets = self._split_row(y_true, y_pred)
        counters, outcome = self.counters, tuple(map(len, index_sets))
        commit: Commit = [
            (setitem, row, index, row[index] + weight)
            for row, indices in zip((counters.tp, counters.fp, counters.fn), index_sets)
            for index in indices
        ]
        commit.append((setitem, self._outcomes, outcome, self._outcomes.get(outcome, 0.0) + weight))
        apply_commit(commit)

    def subtract_row(self, y_true: object, y_pred: object, weight: float) -> None:
        outcomes, index_sets = self.get_outcomes(), self._split_row(y_true, y_pred)
        counters, outcome = self.counters, tuple(map(len, index_sets))
        cells: list[Cell] = [
            ((row_index, counters.labels[index]), row, index)
            for row_index, row in enumerate((counters.tp, counters.fp, counters.fn))
            for index in index_sets[row_index]
        ]
        cells.append(((_OUTCOME, *outcome), outcomes, outcome if outcome in outcomes else None))
        self.revert_tracker.take(cells, y_true, y_pred, weight)
        if not outcomes.get(outcome):
            outcomes.pop(outcome, None)
        self.remove_empty_classes()

    def _split_row(self, y_true: object, y_pred: object) -> tuple[set[int], set[int], set[int]]:
        """Return the class indices of a row's true positives, false positives and negatives."""
        truth, pred = self._locate_row(y_true, y_pred)
        return truth & pred, pred - truth, truth - pred

    def _locate_row(self, y_true: object, y_pred: object) -> tuple[set[int], set[int]]:
        if self.settings.ignore_values:
            y_true, y_pred = drop_ignored_cells(y_true, y_pred, self.settings)
        truth, pred = read_label_set(y_true, is_truth=True), read_label_set(y_pred, is_truth=False)
        counters = self.counters
        if type(truth) is list or type(pred) is list:
            rows = [truth, pred]
            check_unambiguous(rows, self.settings)
            resolve_list_rows(rows, self.settings, are_labels=False)
            truth, pred = rows
        get_index = counters.label_indices.__getitem__
        try:
            t, p = set(map(get_index, truth)), set(map(get_index, pred))
            if not (MISSING_INDEX in t or MISSING_INDEX in p or counters.has_bools):
                return t, p
        except KeyError, TypeError:
            pass
        labels = self.settings.resolve_classes([*truth, *pred])
        for value in truth:
            self.settings.check_truth(value)
        counters.add_labels(labels)
        indices = list(map(get_index, labels))
        t, p = set(indices[: len(truth)]), set(indices[len(truth) :])
        return t - {MISSING_INDEX}, p - {MISSING_INDEX}

    def parse_batch(
        self,
        y_true: object,
        y_pred: object,
        w: object,
        axis: int | None = None,
        threshold: float | None = None,
        logits: bool = False,
    ) -> LabelSetBatch:
        return read_multilabel_batch(
            y_true, y_pred, w, self.settings, axis, read_threshold(threshold, logits)
        )

    def validate_batch(self, batch: LabelSetBatch) -> LabelSetBatch:
        per_label, _ = count_overlap(batch.truth, batch.pred, None, self.counters)
        self.counters.register_column(per_label.labels)
        self.limit_label_cache()
        return batch

    def prepare_batch(self, batch: LabelSetBatch) -> Commit:
        if batch.row_count * len(self._pending_batches) > _MAX_PENDING_ROWS:
            self.get_outcomes()
        per_label, per_row = count_overlap(batch.truth, batch.pred, batch.weights, self.counters)
        entry = per_row, None if batch.weights is None else batch.weights.astype(float)
        commit = self.counters.prepare_table(per_label)
        if batch.row_count > _MAX_PENDING_ROWS:
            return commit + prepare_sums(self._outcomes, _sum_outcomes([entry]))
        return [*commit, (self._pending_batches.append, entry)]

    def prepare_merge(self, other: Self) -> Commit:
        commit = super().prepare_merge(other)
        return commit + prepare_sums(self._outcomes, other.get_outcomes().items())

    def get_outcomes(self) -> dict[Outcome, float]:
        """Return the weight of the rows with each outcome, after adding the pending batches."""
        batches, outcomes = self._pending_batches, self._outcomes
        if batches:
            outcomes = outcomes.copy()  # A signal handler's query may be doing the same.
            apply_commit(prepare_sums(outcomes, _sum_outcomes(batches)))
            self._pending_batches, self._outcomes = [], outcomes
        return outcomes

    def get_outcome_table(self) -> tuple[Floats, Floats]:
        outcomes = sorted(self.get_outcomes().items())
        table = np.array([outcome for outcome, _ in outcomes], np.float64).reshape(-1, 3).T
        return table, np.array([weight for _, weight in outcomes])

    def sum_outcomes(self) -> tuple[float, float]:
        outcomes = list(self.get_outcomes().items())
        correct = math.fsum(weight for (_, fp, fn), weight in outcomes if not (fp or fn))
        return correct, math.fsum(weight for (_, fp, fn), weight in outcomes if fp or fn)

    def is_empty(self) -> bool:
        return not (self._outcomes or self._pending_batches)

    def scale_counts(self, factor: float, min_weight: float) -> None:
        super().scale_counts(factor, min_weight)
        scaled = ((outcome, weight * factor) for outcome, weight in self.get_outcomes().items())
        self._outcomes = {outcome: w for outcome, w in scaled if w and w >= min_weight}

    def has_equal_counts(self, other: Self) -> bool:
        return self.counters == other.counters and self.get_outcomes() == other.get_outcomes()

    def dump_state(self) -> StateDict:
        (tp, fp, fn), weights = self.get_outcome_table()
        return {**super().dump_state(), "rows": {"tp": tp, "fp": fp, "fn": fn, "weights": weights}}

    def load_state(self, state: StateDict) -> None:
        super().load_state(state)
        rows = state["rows"]
        weights = read_counts(rows["weights"])
        table = [
            read_indices(rows[name], len(weights), MAX_CLASSES + 1) for name in ("tp", "fp", "fn")
        ]
        apply_commit(prepare_sums(self._outcomes, _list_outcomes(np.array(table), weights)))

    def resolve_positive(self, average: str | None, positive: Label) -> Label:
        return None

    def list_averages(self, classes: AveragedClasses) -> tuple[str, ...]:
        names = super().list_averages(classes)
        return names if isinstance(classes, tuple) else (*names, "samples")

    def check_independent_rows(self, average: str | None) -> None:
        if average not in ("none", None):
            raise ValueError(
                "The labels of a row are not independent, so Multilabel has intervals only for "
                "accuracy and for each label. Pass the average 'none'."
            )
        intervals.check_integer_counts(self.get_outcome_table()[1])
        super().check_independent_rows(average)


class Multilabel(ClassCountSummary, kind="multilabel"):
    """Scores rows that have a set of true and a set of predicted labels.

    It has the measures of `Accumulator`, with "auto" as "macro" and one more average, "samples":
    the mean over the rows. `ignore` drops labels from both sets, rather than rows. A cell
    of the truth whose value is in `ignore_values`, such as -100, is left out with its prediction.

    A row is a set, or a {label: bool} dict. A batch is a sequence of rows, or a 0/1 matrix, which
    may be SciPy sparse. Its columns are its names if it is a frame, else `classes`, else 0, 1, 2...

    >>> tags = Multilabel()
    >>> tags.update({"a", "b"}, {"a"})
    >>> tags.update({"b": True, "c": False}, {"b": True, "c": True})
    >>> tags.recall("none"), tags.precision("samples")
    ({'a': 1.0, 'b': 0.5, 'c': 0.0}, 0.75)
    """

    __slots__ = ()

    state_type = MultilabelState
    _state: MultilabelState

    def __init__(
        self,
        *,
        classes: Iterable[Label] | None = None,
        ignore: Iterable[Label] = (),
        over: Over | None = None,
        ignore_values: Iterable[Label] = (),
        **unknown: Never,
    ) -> None:
        check_keywords(unknown.keys() - {"_mixed"}, ("classes", "ignore", "over", "ignore_values"))
        self._create_state(MultilabelSettings(classes, ignore, over, ignore_values, **unknown))
        self._state.with_policy(STANDALONE)

    def update_many(
        self,
        y_true: object,
        y_pred: object,
        w: object = None,
        *,
        axis: int | None = None,
        threshold: float | None = None,
        logits: bool = False,
    ) -> None:
        """Count a batch, all or nothing. With more than two axes, `axis` names that of the labels.

        With a `threshold`, `y_pred` holds probabilities, and a label is predicted where
        `score >= threshold`. With `logits=True`, the scores and the threshold may be any numbers.

        >>> tags = Multilabel()
        >>> tags.update_many([{0}, {0, 1}], [[0.9, 0.6], [0.8, 0.7]], threshold=0.5)
        >>> tags.precision("none")
        {0: 1.0, 1: 0.5}
        """
        batch = self._state.parse_batch(y_true, y_pred, w, axis, threshold, logits)
        self._commit_batch(batch.drop_zero_weights())

    @lock_for_read
    def _score(
        self, formula: Formula, average: str | None, positive: Label, over: Over | None, zero: float
    ) -> Score:
        if average == "binary" or positive is not None:
            raise ValueError("Multilabel has no positive class. For one label, pass over=[label].")
        if formula is measures.specificity and self._state.settings.ignore_values:
            raise ValueError(
                "specificity needs each label's true negatives, which are not counted with "
                "ignore_values=. Count that label's known cells in an Accumulator."
            )
        if average != "samples":
            return super()._score(
                formula, "macro" if average == "auto" else average, None, over, zero
            )
        if formula is measures.specificity or isinstance(self._state.resolve_classes(over), tuple):
            raise ValueError(
                "'samples' covers every label of each row and no true negatives, so it takes "
                "neither specificity nor a list in over=. To leave labels out, use ignore=."
            )
        zero = read_zero_division(zero)
        (tp, fp, fn), weights = self._state.get_outcome_table()
        return averages.average_values(divide(*formula(tp, fp, fn, 0.0), zero), weights, zero)


def _sum_outcomes(batches: list[tuple[Array, Floats | None]]) -> list[tuple[Outcome, float]]:
    """Return the weight of each distinct outcome among the rows of some batches."""
    per_row = np.concatenate([table for table, _ in batches], axis=1)
    weights = np.concatenate([np.ones(table.shape[1]) if w is None else w for table, w in batches])
    shape = (int(per_row.max()) + 1,) * 3
    codes, totals = sum_by_key(np.ravel_multi_index(tuple(per_row), shape), weights)
    return _list_outcomes(np.array(np.unravel_index(codes, shape)), totals)


def _list_outcomes(table: Array, weights: Array) -> list[tuple[Outcome, float]]:
    return [(outcome, w) for outcome, w in zip(zip(*table.tolist()), weights.tolist()) if w]
