"""Exact points that support in-place updates, for a curve that is queried after every row."""

from bisect import bisect_left
from operator import setitem
from typing import Any

import numpy as np

from streamprec.counts.commit import Commit, apply_commit, prepare_attributes
from streamprec.counts.points import Points

MAX_EDITABLE = 1 << 17
"""An insertion moves all higher points. With more points than this, sorting is faster."""


class EditablePoints(Points):
    """Points whose arrays are prefixes of preallocated buffers.

    `weight_rows` holds the buffers of the negative and the positive weights. `reduced_index` is the
    point that last lost weight, which may be empty until `drop_empty_point` runs.
    """

    __slots__ = ("_buffers", "_tops", "reduced_index", "weight_rows")

    def __init__(self, points: Points) -> None:
        size = len(points)
        capacity = size + size // 8 + 32
        upper_ranks, weights = np.zeros(capacity, np.int64), np.zeros((2, capacity))
        upper_ranks[:size], weights[:, :size] = points.upper_ranks, points.weights
        self._buffers = upper_ranks, np.zeros(capacity, np.int8), weights
        # Python reads and moves the items of a memoryview several times faster than an array's.
        self._tops = upper_ranks.data
        self.weight_rows: tuple[Any, ...] = weights[0].data, weights[1].data
        self.reduced_index: int | None = None
        apply_commit(self._prepare_resize(size))

    def is_exact(self) -> bool:
        return True

    def drop_empty(self) -> Points:
        self.drop_empty_point()
        return self

    def get_free_capacity(self) -> int:
        return len(self._tops) - len(self.upper_ranks)

    def find_containing(self, rank: int) -> list[int]:
        size = len(self.upper_ranks)
        i = bisect_left(self._tops, rank, 0, size)
        return [i] if i < size and self._tops[i] == rank else []

    def prepare_row(self, rank: int, side: int, weight: float) -> Commit:
        size = len(self.upper_ranks)
        i = bisect_left(self._tops, rank, 0, size)
        if i < size and self._tops[i] == rank:
            return [(setitem, self.weight_rows[side], i, self.weight_rows[side][i] + weight)]
        return [
            *self._prepare_move(slice(i, size), slice(i + 1, size + 1)),
            (setitem, self._tops, i, rank),
            (setitem, self.weight_rows[side], i, weight),
            (setitem, self.weight_rows[1 - side], i, 0.0),
        ]

    def drop_empty_point(self) -> None:
        i, size = self.reduced_index, len(self.upper_ranks)
        if i is not None and not (self.weight_rows[0][i] or self.weight_rows[1][i]):
            commit = self._prepare_move(slice(i + 1, size), slice(i, size - 1))
            apply_commit([*commit, (setattr, self, "reduced_index", None)])
        self.reduced_index = None

    def _prepare_move(self, source: slice, target: slice) -> Commit:
        """Prepare to move the last points from `source` to `target`, and to resize the arrays."""
        moves = [(setitem, row, target, row[source]) for row in (self._tops, *self.weight_rows)]
        return [*moves, *self._prepare_resize(target.stop)]

    def _prepare_resize(self, size: int) -> Commit:
        upper_ranks, shifts, weights = self._buffers
        return prepare_attributes(
            self, upper_ranks=upper_ranks[:size], shifts=shifts[:size], weights=weights[:, :size]
        )
