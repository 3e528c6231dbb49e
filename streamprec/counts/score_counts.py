"""Buffer a curve's rows, and aggregate them into points."""

from collections.abc import Iterable
from contextlib import suppress
from operator import delitem
from typing import Any

import numpy as np

from streamprec.counts.commit import Commit, apply_commit, create_reentry_error, prepare_attributes
from streamprec.counts.compaction import compact_chunks
from streamprec.counts.editable_points import MAX_EDITABLE, EditablePoints
from streamprec.counts.points import NO_POINTS, Points, coarsen_points, combine_points, count_points
from streamprec.counts.revert_tracker import RevertTracker, create_revert_error
from streamprec.inputs.arrays import Array
from streamprec.inputs.saved_arrays import read_counts, read_indices
from streamprec.inputs.scores import check_scores, to_rank, to_ranks, to_scores

_BUFFER_SIZE = 1 << 15
_CHUNK_ROWS = 1 << 22
_MAX_INSERTED_ROWS = 16

type ScoreRows = tuple[Array, Array, Array | None]
"""The scores, whether each row is positive, and the weights."""


class ScoreCounts:
    """New rows are buffered, and aggregated when the buffer is full or a query needs them.

    It stores up to twice the points that a query sees, so a query never reduces its accuracy. While
    the points are exact, up to `_MAX_INSERTED_ROWS` rows between two queries are inserted in place.
    """

    def __init__(self, logits: bool, limit: int) -> None:
        self._logits, self._limit = logits, limit
        self._chunks: list[Points] = []
        self._capacity = 2 * limit  # With more points than this, the chunks are coarsened.
        self._row_buffer: list[float] = []  # Flat: score, is_positive, weight, score...
        self._max_buffer_length = min(_BUFFER_SIZE, 3 * limit)
        self._batches: list[ScoreRows] = []
        self._batches_size = 0
        self._cached_points: Points | None = NO_POINTS  # It excludes `_row_buffer`.
        self._tracker = RevertTracker()
        self._is_compacting = False

    def add_row(self, score: float, is_positive: bool, weight: float) -> None:
        if len(self._row_buffer) > self._max_buffer_length:
            self._flush_buffers()
        self._row_buffer += score, is_positive, weight

    def prepare_row(self, score: float, is_positive: bool, weight: float) -> tuple[object, ...]:
        """Return a single commit step that is equivalent to `add_row`."""
        if len(self._row_buffer) > self._max_buffer_length:
            self._flush_buffers()
        return self._row_buffer.extend, (score, is_positive, weight)

    def prepare_batch(
        self, scores: Array, is_positive: Array, weights: Array | None, owns_arrays: bool = False
    ) -> Commit:
        """Prepare to count a batch. With `owns_arrays`, it takes ownership of the arrays."""
        self._cached_points = None
        if len(scores) < _BUFFER_SIZE:
            if not owns_arrays:
                scores = scores.copy()
                weights = None if weights is None else weights.astype(float)
            if self._batches_size + len(scores) > _BUFFER_SIZE:
                self._flush_buffers()
            self._batches_size += len(scores) + 32
            return [(self._batches.append, (scores, is_positive, weights))]
        slices = (slice(start, start + _CHUNK_ROWS) for start in range(0, len(scores), _CHUNK_ROWS))
        return self._prepare_chunks(
            self._count_rows(scores[s], is_positive[s], None if weights is None else weights[s])
            for s in slices
        )

    def prepare_removal(
        self, score: float, is_positive: bool, weight: float, y_true: object
    ) -> Commit:
        rank, side = to_rank(score, self._logits), int(is_positive)
        tracker = self._tracker
        if tracker.emptied_count and tracker.should_compact(sum(map(len, self._chunks))):
            self._compact()
        self._make_editable()
        commit = self._find_removal(rank, side, weight, allow_rounding=False)
        if commit is None:
            self._compact()
            commit = self._find_removal(rank, side, weight, allow_rounding=True)
        if commit is None:
            counts = [p.weights[side, p.find_containing(rank)].sum() for p in self._chunks]
            raise create_revert_error(y_true, score, weight, float(sum(counts)))
        self._cached_points = None
        return commit

    def _find_removal(
        self, rank: int, side: int, weight: float, allow_rounding: bool
    ) -> Commit | None:
        for points in self._chunks:
            rows = points.weight_rows if type(points) is EditablePoints else points.weights
            for i in points.find_containing(rank):
                if allow_rounding or rows[side][i] >= weight:
                    with suppress(ValueError):
                        cell = (points.upper_ranks.item(i), side), rows[side], i
                        commit = self._tracker.prepare_removal([cell], None, None, weight)
                        if type(points) is EditablePoints:
                            points.reduced_index, self._tracker.emptied_count = i, 0
                        return commit
        return None

    def has_weight(self, side: int) -> bool:
        row = int(side)
        if any(chunk.weights[row, :: len(chunk) // 64 + 1].any() for chunk in self._chunks):
            return True  # Fast path: a sample of the points is usually enough.
        return bool(self._compact().weights[row].any())

    def has_only_negatives_at(self, score: float) -> bool:
        """Return whether every row is a negative with `score`."""
        points, rank = self._compact(), to_rank(score, self._logits)
        return points.upper_ranks[:2].tolist() in ([], [rank]) and not points.weights[1].any()

    def is_exact(self) -> bool:
        chunks = self._chunks
        return chunks[0].is_exact() if len(chunks) == 1 else all(c.is_exact() for c in chunks)

    def points(self) -> Points:
        """Return the points for a query. Later updates may overwrite their arrays."""
        if self._cached_points is None or self._row_buffer:
            points = self._compact()
            is_small = type(points) is EditablePoints and len(points.upper_ranks) <= self._limit
            if not is_small:
                points = coarsen_points(points, self._limit, prefers_uniform=True)
            self._cached_points = points
        return self._cached_points

    def prepare_merge(self, other: ScoreCounts) -> Commit:
        points = other._compact()
        self._cached_points = None
        clone = Points(points.upper_ranks.copy(), points.shifts, points.weights.copy())
        return self._prepare_chunks([clone]) + self._tracker.prepare_merge(other._tracker)

    def merge(self, other: ScoreCounts) -> None:
        apply_commit(self.prepare_merge(other))

    def scale(self, factor: float, min_weight: float) -> None:
        points = self._compact()
        weights = points.weights * factor
        weights *= weights >= min_weight
        self._chunks = [Points(points.upper_ranks, points.shifts, weights).drop_empty()]
        self._cached_points, self._tracker = None, RevertTracker()

    def _make_editable(self) -> EditablePoints | None:
        """Return the only chunk, with capacity for a few more points, if it is exact."""
        if len(self._chunks) != 1:
            return None
        (points,) = self._chunks
        if type(points) is EditablePoints:
            points.drop_empty_point()
            if points.get_free_capacity() >= _MAX_INSERTED_ROWS:
                return points
        if len(points) > min(self._capacity, MAX_EDITABLE) or not points.is_exact():
            return None
        editable = EditablePoints(points.drop_empty())
        self._chunks, self._cached_points = [editable], None
        return editable

    def _insert_buffered_rows(self, points: EditablePoints) -> None:
        buffer = self._row_buffer
        self._cached_points = None
        while buffer:
            commit = points.prepare_row(to_rank(buffer[0], self._logits), int(buffer[1]), buffer[2])
            apply_commit([*commit, (delitem, buffer, slice(3))])

    def _flush_buffers(self) -> None:
        """Aggregate the buffered rows and batches into points."""
        batches = self._batches
        if self._row_buffer:
            scores, sides, w = np.fromiter(self._row_buffer, np.float64).reshape(-1, 3).T
            batches = [*batches, (scores.copy(), sides > 0, None if (w == 1).all() else w)]
        if batches:
            rows = batches[0] if len(batches) == 1 else _concatenate_batches(batches)
            commit = self._prepare_chunks([self._count_rows(*rows)])
            commit += prepare_attributes(
                self, _row_buffer=[], _batches=[], _batches_size=0, _cached_points=None
            )
            apply_commit(commit)

    def _count_rows(self, scores: Array, is_positive: Array, weights: Array | None) -> Points:
        return count_points(scores, is_positive, weights, self._logits, self._limit)

    def _prepare_chunks(self, new_chunks: Iterable[Points]) -> Commit:
        chunks, capacity = self._chunks, self._capacity
        for points in new_chunks:
            chunks = [*chunks, points]
            if sum(map(len, chunks)) <= capacity:
                chunks = compact_chunks(chunks, combine_points)
            else:
                combined = combine_points(chunks).drop_empty()
                chunks = [coarsen_points(combined, self._limit, prefers_uniform=False)]
                capacity = len(chunks[0]) + max(len(chunks[0]), self._limit)
        return prepare_attributes(self, _chunks=chunks, _capacity=capacity)

    def _compact(self) -> Points:
        """Combine all rows into one chunk, and return it."""
        if self._is_compacting:  # A signal handler's query would count the buffered rows twice.
            raise create_reentry_error()
        try:
            # Threads may share counts that have nothing buffered, under different locks.
            self._is_compacting = bool(self._row_buffer or self._batches)
            has_few_rows = 0 < len(self._row_buffer) <= 3 * _MAX_INSERTED_ROWS
            if has_few_rows and (editable := self._make_editable()) is not None:
                self._insert_buffered_rows(editable)
            if self._row_buffer or self._batches:
                self._flush_buffers()
            if not self._chunks:
                return NO_POINTS
            points = combine_points(self._chunks) if len(self._chunks) > 1 else self._chunks[0]
            self._chunks = [points.drop_empty()]
            return self._chunks[0]
        finally:
            self._is_compacting = False

    def dump_state(self) -> dict[str, Array]:
        points = self.points()
        negatives, positives = points.weights.copy()
        scores = to_scores(points.get_lower_ranks(), self._logits)
        shifts = points.shifts
        return {"scores": scores, "shifts": shifts, "negatives": negatives, "positives": positives}

    def load_state(self, state: dict[str, Any]) -> None:
        scores = np.array(state["scores"], np.float64)
        check_scores(scores, self._logits)
        shifts = read_indices(state["shifts"], len(scores), 64)
        weights = np.array([read_counts(state[s], len(scores)) for s in ("negatives", "positives")])
        upper_ranks = to_ranks(scores, self._logits) | ~(-1 << shifts)
        self._chunks = [combine_points([Points(upper_ranks, shifts.astype(np.int8), weights)])]
        self._cached_points = None


def _concatenate_batches(batches: list[ScoreRows]) -> ScoreRows:
    scores, sides, weights = zip(*batches)
    if all(w is None for w in weights):
        return np.concatenate(scores), np.concatenate(sides), None
    filled = [np.ones(len(s)) if w is None else w for s, w in zip(scores, weights)]
    return np.concatenate(scores), np.concatenate(sides), np.concatenate(filled)
