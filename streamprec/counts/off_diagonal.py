"""The off-diagonal cells of a confusion matrix, keyed by two class indices packed into one."""

from collections import defaultdict
from itertools import repeat

import numpy as np

from streamprec.counts.commit import Commit, apply_commit, prepare_attributes
from streamprec.inputs.arrays import Array, Floats, Indices
from streamprec.inputs.columns import sum_by_key

_SMALL_BATCH_SIZE = 2048


class OffDiagonalCounts:
    """Single pairs go in a dict, and batches in arrays. A pair's weight is the sum."""

    def __init__(self) -> None:
        self.weight_by_pair: dict[int, float] = defaultdict(float)
        self._chunks: list[tuple[Indices, Floats]] = []  # Immutable, so copies share them.
        self._pending_size = 0  # The size of all but the first chunk, whose pairs are distinct.

    @staticmethod
    def from_totals(pairs: Indices, weights: Floats) -> OffDiagonalCounts:
        counts = OffDiagonalCounts()
        apply_commit(counts.prepare_totals(pairs, weights))
        return counts

    def prepare_pairs(self, pairs: Indices, weights: Array | None) -> Commit:
        if not self._chunks or (weights is None and len(pairs) > _SMALL_BATCH_SIZE):
            pairs, weights = sum_by_key(pairs, weights)
        weights = np.ones(len(pairs)) if weights is None else weights.astype(float)
        chunks = [*self._chunks, (pairs, weights)]
        pending_size = self._pending_size + len(pairs) + 32 if self._chunks else 0
        if pending_size > 4 * _SMALL_BATCH_SIZE + len(chunks[0][0]):
            chunks, pending_size = [_sum_chunks(chunks)], 0
        return prepare_attributes(self, _chunks=chunks, _pending_size=pending_size)

    def to_arrays(self) -> tuple[Indices, Floats]:
        """Return the distinct pairs and their weights, some of which may be 0."""
        if self._pending_size:
            self._chunks, self._pending_size = [_sum_chunks(self._chunks)], 0
        if self._chunks and not self.weight_by_pair:
            return self._chunks[0]
        weight_by_pair = (
            np.fromiter(self.weight_by_pair, np.intp),
            np.fromiter(self.weight_by_pair.values(), np.float64),
        )
        return _sum_chunks([*self._chunks, weight_by_pair]) if self._chunks else weight_by_pair

    def prepare_totals(self, pairs: Indices, weights: Floats) -> Commit:
        """Add distinct pairs. A few go in the dict, so that a copy rounds as its original does."""
        if len(pairs) > _SMALL_BATCH_SIZE:
            return self.prepare_pairs(pairs, weights)
        return self._prepare_singles(pairs, weights)

    def move_to_dict(self) -> dict[int, float]:
        """Move every weight into `weight_by_pair`, where it can be updated in place."""
        if self._chunks:
            commit = self._prepare_singles(*_sum_chunks(self._chunks))
            apply_commit(commit + prepare_attributes(self, _chunks=[], _pending_size=0))
        return self.weight_by_pair

    def _prepare_singles(self, pairs: Indices, weights: Floats) -> Commit:
        keys = pairs.tolist()
        old_weights = np.fromiter(
            map(self.weight_by_pair.get, keys, repeat(0.0)), np.float64, len(keys)
        )
        return [(self.weight_by_pair.update, zip(keys, (old_weights + weights).tolist()))]

    def copy(self) -> OffDiagonalCounts:
        clone = OffDiagonalCounts()
        clone.weight_by_pair.update(self.weight_by_pair)
        clone._chunks, clone._pending_size = self._chunks.copy(), self._pending_size
        return clone


def _sum_chunks(chunks: list[tuple[Indices, Floats]]) -> tuple[Indices, Floats]:
    pairs, weights = map(np.concatenate, zip(*chunks))
    return sum_by_key(pairs, weights)
