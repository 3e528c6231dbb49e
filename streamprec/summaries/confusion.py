"""The summary that also counts each (truth, prediction) pair: a sparse confusion matrix."""

from collections.abc import Iterable
from contextlib import suppress
from typing import NoReturn, Self

import numpy as np

from streamprec.counts.aggregation import aggregate_pairs
from streamprec.counts.commit import Commit, apply_commit
from streamprec.counts.off_diagonal import OffDiagonalCounts
from streamprec.counts.revert_tracker import Cell
from streamprec.counts.table import FN, FP, MISSING_INDEX, PAIR_STRIDE, TP, pack_pairs, unpack_pairs
from streamprec.inputs.arrays import Floats, Indices
from streamprec.inputs.batch import Batch
from streamprec.inputs.labels import Label, format_value
from streamprec.inputs.saved_arrays import read_counts, read_indices
from streamprec.metrics.intervals import Interval, NoFormulaError
from streamprec.metrics.signatures import BetaKeywords
from streamprec.reporting.query import Query
from streamprec.serialization.json_format import StateDict
from streamprec.summaries.accumulator import Accumulator, AccumulatorState
from streamprec.summaries.bootstrap import WeightedRows, compute_percentile_interval, sample_scores
from streamprec.summaries.locking import lock_for_read

MAX_MATRIX_CLASSES = 20_000
"""A dense matrix of this many classes takes 3.2 GB."""

_PAIR = 3  # Follows TP, FP and FN in the names of counters.


class ConfusionState(AccumulatorState):
    """The diagonal of the matrix is the counters' tp, and `errors` has the rest."""

    def reset_state(self) -> None:
        super().reset_state()
        self.set_errors(OffDiagonalCounts())

    def set_errors(self, errors: OffDiagonalCounts) -> None:
        self.errors, self.counters.off_diagonal = errors, errors.weight_by_pair

    def list_errors(self, labels: list[Label] | None = None) -> tuple[Indices, Indices, Floats]:
        """Return the truth, the prediction and the weight of each distinct error.

        They are class indices; or positions in `labels` from 1, where 0 is any other label.
        """
        pairs, weights = self.errors.to_arrays()
        (truth, pred), table = unpack_pairs(pairs), self.counters.table
        is_active = (weights > 0) & (table[FN].take(truth) > 0) & (table[FP].take(pred) > 0)
        truth, pred, weights = truth[is_active], pred[is_active], weights[is_active]
        if labels is None:
            return truth, pred, weights
        positions = self.counters.map_to_positions(labels)
        return positions[truth], positions[pred], weights

    def sort_errors(self, labels: list[Label]) -> tuple[Indices, Indices, Floats]:
        truth, pred, weights = self.list_errors(labels)
        order = pack_pairs(truth, pred).argsort()
        return truth[order], pred[order], weights[order]

    def prepare_batch(self, batch: Batch) -> Commit:
        if commit := self.counters.prepare_short_batch(batch):
            return commit
        batch = aggregate_pairs(batch).drop_zero_weights()
        truth, pred = self.counters.register_batch(batch)
        commit, rows = self.counters.prepare_pairs(truth, pred, batch.weights)
        weights = None if batch.weights is None else batch.weights.take(rows)
        pairs = pack_pairs(truth.take(rows), pred.take(rows))
        return commit + self.errors.prepare_pairs(pairs, weights)

    def prepare_merge(self, other: Self) -> Commit:
        truth, pred, weights = other.list_errors()
        commit = super().prepare_merge(other)
        indices = self.counters.find_indices(other.counters.labels)
        pairs = pack_pairs(indices[truth], indices[pred])
        return commit + self.errors.prepare_totals(pairs, weights)

    def get_cells(self, t: int | None, p: int | None) -> list[Cell]:
        cells = super().get_cells(t, p)
        if t == p or t is None or p is None:
            return cells
        errors, labels, pair = self.errors.move_to_dict(), self.counters.labels, t * PAIR_STRIDE + p
        return [*cells, ((_PAIR, labels[t], labels[p]), errors, pair if pair in errors else None)]

    def remove_empty_classes(self) -> None:
        # With few classes and many pairs, the amortized cost is O(1) only if the pairs decide.
        if self.revert_tracker.emptied_count > len(self.errors.move_to_dict()) // 2:
            super().remove_empty_classes()

    def scale_counts(self, factor: float, min_weight: float) -> None:
        pairs, weights = self.errors.to_arrays()
        is_kept = weights * factor >= min_weight
        self.set_errors(OffDiagonalCounts.from_totals(pairs[is_kept], weights[is_kept] * factor))
        super().scale_counts(factor, min_weight)

    def select_classes(self, indices: Indices) -> None:
        truth, pred, weights = self.list_errors()
        counters, new_indices = self.counters.select(indices)
        pairs = pack_pairs(new_indices[truth], new_indices[pred])
        errors = OffDiagonalCounts.from_totals(pairs, weights)
        counters.off_diagonal = errors.weight_by_pair
        apply_commit([*self.prepare_counters(counters), (setattr, self, "errors", errors)])

    def copy(self) -> Self:
        clone = super().copy()
        clone.set_errors(self.errors.copy())
        return clone

    def has_equal_counts(self, other: Self) -> bool:
        if not super().has_equal_counts(other):
            return False
        labels = self.counters.list_seen_classes()
        return all(map(np.array_equal, self.sort_errors(labels), other.sort_errors(labels)))

    def dump_state(self) -> StateDict:
        state = super().dump_state()
        truth, pred, weights = self.sort_errors(state["counts"]["labels"])
        return {**state, "misses": {"truth": truth, "pred": pred, "weights": weights}}

    def load_state(self, state: StateDict) -> None:
        super().load_state(state)
        errors, limit = state["misses"], len(self.counters.labels)
        weights = read_counts(errors["weights"])
        truth = read_indices(errors["truth"], len(weights), limit)
        pred = read_indices(errors["pred"], len(weights), limit)
        self.set_errors(OffDiagonalCounts.from_totals(pack_pairs(truth, pred), weights))


class Confusion(Accumulator, kind="confusion"):
    """An `Accumulator` that also counts each distinct (truth, prediction) pair.

    >>> confusion = Confusion()
    >>> confusion.update_many(["cat", "cat", "dog"], ["cat", "dog", "dog"])
    >>> confusion.most_confused(), confusion.precision("macro")
    ([('cat', 'dog', 1.0)], 0.75)
    """

    __slots__ = ()

    state_type = ConfusionState
    _state: ConfusionState

    @staticmethod
    def from_counts(counts: object, **settings: object) -> NoReturn:
        """Raise `TypeError`: per-class counts do not determine a confusion matrix.

        >>> Confusion.from_counts({"cat": (3, 0, 4)})
        Traceback (most recent call last):
        TypeError: Counts per class hold no pairs. Use update_many, with the counts as w.
        """
        raise TypeError("Counts per class hold no pairs. Use update_many, with the counts as w.")

    @lock_for_read
    def matrix(self, classes: Iterable[Label] | None = None) -> Floats:
        """Return the dense matrix, in the order of `classes`. Rows are truth, columns predictions.

        Abstentions are in no column. Pass some of the classes to get just their rows and columns.

        >>> confusion = Confusion()
        >>> confusion.update_many([0, 0, 1], [0, 1, 1])
        >>> confusion.matrix().tolist()
        [[1.0, 1.0], [0.0, 1.0]]
        """
        state = self._state
        labels = self.classes if classes is None else list(state.resolve_classes(list(classes)))
        if len(labels) > MAX_MATRIX_CLASSES:
            raise ValueError(
                f"A dense matrix of {len(labels):,} classes is over the limit of "
                f"{MAX_MATRIX_CLASSES:,}. Pass the classes to show, or use most_confused()."
            )
        truth, pred, weights = state.list_errors(labels)
        is_included = (truth != MISSING_INDEX) & (pred != MISSING_INDEX)
        matrix = np.diag(state.counters.get_columns(labels)[TP])
        matrix[truth[is_included] - 1, pred[is_included] - 1] = weights[is_included]
        return matrix

    @lock_for_read
    def most_confused(self, n: int = 5) -> list[tuple[Label, Label, float]]:
        """Return the `n` most frequent errors as (truth, prediction, weight), without abstentions.

        >>> confusion = Confusion()
        >>> confusion.update_many(["a", "b", "b"], ["b", "a", "a"])
        >>> confusion.most_confused(1)
        [('b', 'a', 2.0)]
        """
        if not isinstance(n, int | np.integer) or n < 0:
            raise ValueError(f"n must be an integer of 0 or more, not {format_value(n)}.")
        labels = self.classes
        truth, pred, weights = self._state.list_errors(labels)
        rows = (pred != MISSING_INDEX).nonzero()[0]
        if 0 < n < len(rows):
            rows = rows[weights[rows] >= np.partition(weights[rows], -n)[-n]]
        rows = rows[np.lexsort((pred[rows], truth[rows], -weights[rows]))[:n]]
        return [(labels[truth[i] - 1], labels[pred[i] - 1], weights.item(i)) for i in rows]

    def _compute_interval(
        self, measure: str, average: str | None, level: float, keywords: BetaKeywords
    ) -> Interval | dict[Label, Interval]:
        with suppress(NoFormulaError):
            return super()._compute_interval(measure, average, level, keywords)
        state, labels = self._state, self.classes
        truth, pred, weights = state.sort_errors(labels)
        query = state.resolve_query(measure, average, keywords)
        lower, upper = sample_scores(state, query, labels, WeightedRows((truth, pred), weights))
        if average not in ("none", None):
            minimum = -1.0 if measure in ("kappa", "mcc") else 0.0
            return compute_percentile_interval(lower, upper, level, minimum)
        return {
            label: compute_percentile_interval(
                [scores.get(label) for scores in lower],
                [scores.get(label) for scores in upper],
                level,
            )
            for label in Query(measure, ("none",), keywords).evaluate(self)
        }
