"""The summary of the true class's rank among a row's scores."""

import math
from collections.abc import Iterable
from operator import setitem
from typing import Any, Literal, Never, Self, SupportsIndex

import numpy as np

from streamprec.counts.commit import Commit, apply_commit
from streamprec.counts.label_index import LabelIndex
from streamprec.counts.revert_tracker import RevertTracker
from streamprec.counts.table import FN, FP, MISSING_INDEX, TP, to_count_table, widen_table
from streamprec.inputs.arrays import Indices, check_length, get_shape, stack_rows, to_vector
from streamprec.inputs.batch import Batch
from streamprec.inputs.columns import Column, read_column
from streamprec.inputs.curve_settings import check_same_settings
from streamprec.inputs.labels import Label, format_value
from streamprec.inputs.matrices import ScoreMatrix, create_column_error, read_score_row
from streamprec.inputs.name_suggestions import check_keywords
from streamprec.inputs.ranking import find_true_ranks, read_small_matrix
from streamprec.inputs.saved_arrays import read_counts
from streamprec.inputs.scores import create_nan_error
from streamprec.inputs.settings import Over, Settings
from streamprec.inputs.weights import to_float_weights
from streamprec.metrics.averaging_policy import IN_SCOPE, STANDALONE
from streamprec.metrics.signatures import Average, PerClass
from streamprec.reporting.layout import format_weight
from streamprec.reporting.query import Query
from streamprec.reporting.tables import DefaultQueries
from streamprec.serialization.json_format import StateDict
from streamprec.summaries.accumulator import Accumulator, AccumulatorState
from streamprec.summaries.decorators import measure
from streamprec.summaries.locking import lock_for_read
from streamprec.summaries.state_protocol import SummaryState
from streamprec.summaries.summary import Summary

MAX_K = 1000


class TopKSettings(Settings):
    def __init__(self, k: int, classes: Iterable[Label] | None, ignore: Iterable[Label]) -> None:
        super().__init__(classes, None, ignore)
        self.k = _read_k(k, MAX_K)
        # A validated row has one of these instead of its scores. A `Window` saves them.
        self.rank_markers = [("rank", rank) for rank in range(self.k + 2)]

    def to_keywords(self) -> StateDict:
        keywords = super().to_keywords()
        return {"k": self.k, "classes": keywords["classes"], "ignore": keywords["ignore"]}

    @property
    def is_default(self) -> bool:
        return False

    def check_compatible(self, other: Settings) -> None:
        super().check_compatible(other)
        check_same_settings(self, other, ["k"])


class TopKState(SummaryState):
    """`table` has a column per class. Its rows are the ranks below k, the rest, and abstentions."""

    settings: TopKSettings

    def reset_state(self) -> None:
        self.index, self.revert_tracker = LabelIndex(self.settings), RevertTracker()
        self.table = np.zeros((self.settings.k + 2, 1))

    @property
    def title(self) -> str:
        return f"TopK({self.settings.k})"

    @property
    def total(self) -> float:
        return self.to_class_counts(None).total

    def to_class_counts(self, k: int | None) -> AccumulatorState:
        """Return counts in which a row is an abstention unless its class is among the top `k`."""
        k = self.settings.k if k is None else _read_k(k, self.settings.k)
        ranks = self.table[:, : len(self.index.labels)]
        table = np.zeros((3, ranks.shape[1]))
        table[TP], table[FN] = ranks[:k].sum(axis=0), ranks[k:].sum(axis=0)
        table[FP, MISSING_INDEX] = table[FN].sum()
        state = AccumulatorState(Accumulator, Settings(self.settings.classes), STANDALONE)
        apply_commit(state.counters.prepare_table(to_count_table(table, self.index.labels)))
        return state

    def _find_rank(self, y_true: object, row: object) -> int:
        settings, k = self.settings, self.settings.k
        if (
            type(row) is tuple
            and len(row) == 2
            and type(row[0]) is str
            and row in settings.rank_markers
        ):
            return int(row[1])
        label = settings.resolve_class(y_true)
        if label is None:
            return 0
        labels, scores = read_score_row(row, settings)
        if not scores:
            return k + 1
        if any(map(math.isnan, scores)):
            raise create_nan_error()
        if hasattr(row, "keys") and not hasattr(row, "shape"):  # An absent label scores 0.
            settings.check_label_types([x for x in labels if x not in settings.ignore], label)
            scores_by_label = dict(zip(labels, scores))
            labels = list(dict.fromkeys([*(settings.classes or labels), label, *labels]))
            scores = [scores_by_label.get(name, 0.0) for name in labels]
        elif label not in labels:
            raise create_column_error(label, labels, len(scores))
        column = labels.index(label)
        true_score = scores[column]
        earlier_ties = scores[:column].count(true_score)
        return min(sum(score > true_score for score in scores) + earlier_ties, k)

    def _locate_row(self, y_true: object, y_pred: object) -> tuple[int, int]:
        rank = self._find_rank(y_true, y_pred)
        class_index, _ = self.index.register_pair(y_true, y_true)
        self._grow_table()
        return rank if class_index else 0, class_index

    def _grow_table(self) -> None:
        if len(self.index.labels) > self.table.shape[1]:
            self.table = widen_table(self.table, 2 * len(self.index.labels))

    def validate_row(self, y_true: object, y_pred: object) -> tuple[object, object]:
        rank, class_index = self._locate_row(y_true, y_pred)
        label = self.index.labels[class_index] if class_index else self.settings.get_ignored_label()
        return label, self.settings.rank_markers[rank]

    def add_row(self, y_true: object, y_pred: object, weight: float) -> None:
        cell = self._locate_row(y_true, y_pred)
        self.table[cell] += weight

    def subtract_row(self, y_true: object, y_pred: object, weight: float) -> None:
        rank, label = self._find_rank(y_true, y_pred), self.index.resolve_pair(y_true, y_true)[0]
        row = self.table[0 if label is None else rank]
        cell = (rank, label), row, self.index.label_indices.get(label)
        self.revert_tracker.take([cell], y_true, y_pred, weight)

    def parse_batch(
        self, y_true: object, y_pred: object, w: object, axis: int | None = None
    ) -> Batch:
        settings, markers = self.settings, self.settings.rank_markers
        is_plain = w is None and axis is None and settings.classes is None
        if is_plain and (columns := read_small_matrix(y_true, y_pred, settings.k)):
            return Batch(Column(columns[0]), Column(columns[1], markers), None)
        y_true, y_pred = stack_rows(y_true), stack_rows(y_pred)
        if len(get_shape(y_pred)) > 1:
            matrix = ScoreMatrix(y_pred, settings, axis)
            labelled = matrix.pair_with_labels(y_true, w, allow_integers=True)
            ranks = np.minimum(find_true_ranks(matrix, labelled), settings.k)
            batch = Batch(labelled.truth, Column(ranks, markers), labelled.weights)
            batch.shape = labelled.shape
            return batch
        truth, rows = read_column(y_true, "y_true"), to_vector(y_pred, "y_pred")
        check_length("y_pred", len(rows), len(truth))
        weights = Batch(truth, truth, None).with_weights(w).weights
        is_counted = [True] * len(truth) if weights is None else weights.tolist()
        row_ranks = [
            self._find_rank(label, row) if counts else 0
            for counts, label, row in zip(is_counted, truth.tolist(), rows)
        ]
        return Batch(truth, Column(np.array(row_ranks, np.intp), markers), weights)

    def _locate_classes(self, batch: Batch) -> Indices:
        self.settings.check_truths(batch.truth)
        class_indices = self.index.register_column(batch.truth)
        self._grow_table()
        return class_indices

    def validate_batch(self, batch: Batch) -> Batch:
        class_indices = self._locate_classes(batch)
        labels = [self.settings.get_ignored_label(), *self.index.labels[1:]]
        return Batch(Column(class_indices, labels), batch.pred, batch.weights)

    def prepare_batch(self, batch: Batch) -> Commit:
        class_indices, ranks = self._locate_classes(batch), batch.pred.codes
        if self.settings.ignore:
            ranks = ranks * (class_indices != MISSING_INDEX)
        cells = ranks * self.table.shape[1] + class_indices
        return [(np.add.at, self.table.ravel(), cells, to_float_weights(batch.weights))]

    def validate_merge(self, other: Self) -> None:
        if other.index.example_label is not None:
            self.index.example_label = self.index.check_label_types([other.index.example_label])

    def prepare_merge(self, other: Self) -> Commit:
        used = np.flatnonzero(other.table.any(axis=0))
        class_indices = self.index.register_column(Column(used, other.index.labels))
        self._grow_table()
        sums = self.table[:, class_indices] + other.table[:, used]
        commit = self.revert_tracker.prepare_merge(other.revert_tracker)
        return [(setitem, self.table, np.s_[:, class_indices], sums), *commit]

    def scale_counts(self, factor: float, min_weight: float) -> None:
        self.table *= factor
        self.table *= self.table >= min_weight

    def is_empty(self) -> bool:
        return not self.table.any()

    def dump_state(self) -> StateDict:
        used = np.flatnonzero(self.table.any(axis=0))
        labels = self.settings.sort_classes(self.index.labels[i] for i in used if i)
        ranks = self.table[:, self.index.find_indices(labels)].T.ravel()
        return {"labels": labels, "places": ranks, "skipped": self.table.item(0, MISSING_INDEX)}

    def load_state(self, state: StateDict) -> None:
        self.index.load_labels(state["labels"])
        class_count, rank_count = len(state["labels"]), len(self.table)
        ranks = read_counts(state["places"], class_count * rank_count)
        self.table = np.zeros((rank_count, class_count + 1))
        self.table[:, 1:] = ranks.reshape(class_count, rank_count).T
        self.table[0, :1] = read_counts([state["skipped"]])

    def get_default_queries(self, average: str, per_class: bool) -> DefaultQueries:
        if per_class:
            return DefaultQueries(
                {"recall": Query("recall", ("none",))}, "recall", levels=("class",)
            )
        scores = {
            "accuracy": Query("accuracy"),
            "top_1": Query("accuracy", (), {"k": 1}),
            "recall": Query("recall", (average,)),
        }
        return DefaultQueries(scores, "accuracy")

    def count_ratio(
        self, measure: str, average: str = "auto", positive: Label = None, k: int | None = None
    ) -> tuple[float, float]:
        self.wrap().score(measure, k=k)  # Validates the arguments.
        return self.to_class_counts(k).with_policy(IN_SCOPE).count_ratio(measure, average, positive)

    def describe(self) -> str:
        accuracy, top_1 = (self.wrap().accuracy(k=k) for k in (None, 1))
        return f"total {format_weight(self.total)}, accuracy {accuracy:.3f}, top-1 {top_1:.3f}"


class TopK(Summary[Literal["accuracy", "recall"]], kind="top_k"):
    """Counts how often the true class was among the `k` highest scores, or any fewer.

    A row's scores are a vector, or a {label: score} in which an absent label scores 0. An empty
    dict abstains. Ties go to the first column. `classes` and `ignore` are as in `Accumulator`.

    >>> top = TopK(2)
    >>> top.update_many([0, 1], [[0.7, 0.2, 0.1], [0.5, 0.4, 0.1]])
    >>> top.accuracy(), top.accuracy(k=1), top.recall("none", k=1)
    (1.0, 0.5, {0: 1.0, 1: 0.0})
    """

    __slots__ = ()

    state_type = TopKState
    _state: TopKState

    def __init__(
        self,
        k: int,
        *,
        classes: Iterable[Label] | None = None,
        ignore: Iterable[Label] = (),
        **unknown: Never,
    ) -> None:
        check_keywords(unknown, ("k", "classes", "ignore"))
        self._create_state(TopKSettings(k, classes, ignore))

    def update_many(
        self, y_true: object, y_pred: object, w: object = None, *, axis: int | None = None
    ) -> None:
        """Count a batch of scores, all or nothing. `axis` is that of the classes.

        >>> top = TopK(1)
        >>> top.update_many(["cat", "dog"], [{"cat": 0.9, "dog": 0.1}, {}])
        >>> top.accuracy(), top.abstained
        (0.5, 1.0)
        """
        self._commit_batch(self._state.parse_batch(y_true, y_pred, w, axis).drop_zero_weights())

    @property
    @lock_for_read
    def abstained(self) -> float:
        """The weight of the rows that had no scores. They count as misses."""
        return float(self._state.table[-1].sum())

    @measure
    def accuracy(self, *, k: int | None = None) -> float:
        """Return the fraction of rows whose true class was among the `k` highest.

        >>> top = TopK(2)
        >>> top.update(1, [0.6, 0.3, 0.1])
        >>> top.accuracy(), top.accuracy(k=1)
        (1.0, 0.0)
        """
        counts: Accumulator = self._state.to_class_counts(k).wrap()
        return counts.accuracy()

    @measure
    def recall(
        self,
        average: Average | PerClass = "macro",
        *,
        k: int | None = None,
        over: Over | None = None,
        zero_division: float = 0.0,
    ) -> Any:
        """Return that fraction for each true class, under "macro", "weighted", "micro" or "none".

        >>> top = TopK(1)
        >>> top.update_many([0, 1, 1], [[0.6, 0.4]] * 3)
        >>> top.recall("macro")
        0.5
        """
        counts: Accumulator = self._state.to_class_counts(k).wrap()
        average = "macro" if average == "auto" else average
        return counts.recall(average, over=over, zero_division=zero_division)


def _read_k(k: object, max_k: int) -> int:
    if isinstance(k, bool) or not isinstance(k, SupportsIndex) or not 1 <= int(k) <= max_k:
        advice = " Build a TopK with a larger k." if max_k < MAX_K else ""
        raise ValueError(
            f"k must be an integer from 1 to {max_k:,}, not {format_value(k)}.{advice}"
        )
    return int(k)
