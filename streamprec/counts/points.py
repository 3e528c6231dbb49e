"""The data of a curve: the weight of each distinct score, or of each bin if there are too many."""

from collections.abc import Sequence

import numpy as np

from streamprec.counts.aggregation import CHUNK_ROWS
from streamprec.counts.precision_bounds import bound_precision_errors, sum_suffixes
from streamprec.counts.summation import sum_products
from streamprec.inputs.arrays import Array, Floats
from streamprec.inputs.columns import find_run_starts, get_run_lengths, sum_by_key
from streamprec.inputs.scores import to_ranks, to_scores

MAX_AUC_ERROR = 2e-4
"""The maximum error that binning may cause in the ROC AUC."""

MAX_AP_ERROR = 1e-3
"""The maximum error that binning may cause in the average precision."""

EXACT_TOP_COUNT = 1024
"""How many of the highest distinct scores stay exact.

Among them, one misordered row changes the precision of a positive, even of one in a later batch or
another shard.
"""

_DENSITY_FACTOR = 32
"""A bin is refined if it has over `_DENSITY_FACTOR / limit` of the weight in it and above it."""


class Points:
    """Point i holds the ranks that are `upper_ranks[i]` once their low `shifts[i]` bits are set.

    `weights` has two rows, or sides: the negatives and the positives.
    `upper_ranks` is strictly ascending.
    An exact point has the shift 0. Finer points may lie inside a coarse one that was added earlier.
    """

    __slots__ = ("shifts", "upper_ranks", "weights")

    def __init__(self, upper_ranks: Array, shifts: Array, weights: Floats) -> None:
        self.upper_ranks, self.shifts, self.weights = upper_ranks, shifts, weights

    def __len__(self) -> int:
        return len(self.upper_ranks)

    def __getitem__(self, indices: Array | slice) -> Points:
        return Points(self.upper_ranks[indices], self.shifts[indices], self.weights[:, indices])

    def select(self, mask: Array) -> Points:
        """Return `self[mask]`, several times faster than boolean indexing of `weights`."""
        indices = mask.nonzero()[0]
        weights = self.weights.take(indices, axis=1)
        return Points(self.upper_ranks.take(indices), self.shifts.take(indices), weights)

    def get_lower_ranks(self) -> Array:
        lower_ranks: Array = self.upper_ranks >> self.shifts << self.shifts
        return lower_ranks

    def is_exact(self) -> bool:
        return not self.shifts.any()

    def drop_empty(self) -> Points:
        is_used = self.weights[0] + self.weights[1] > 0
        return self if is_used.all() else self.select(is_used)

    def find_containing(self, rank: int) -> list[int]:
        """Return the indices of the points that contain `rank`, the finest first."""
        upper_ranks = sorted(
            {rank | (1 << shift) - 1 for shift in range(self.shifts.max(initial=0) + 1)}
        )
        indices = self.upper_ranks.searchsorted(upper_ranks).tolist()
        return [
            i
            for i, top in zip(indices, upper_ranks)
            if i < len(self)
            and self.upper_ranks.item(i) == top
            and (top ^ rank) >> self.shifts.item(i) == 0
        ]


NO_POINTS = Points(np.zeros(0, np.int64), np.zeros(0, np.int8), np.zeros((2, 0)))


def combine_points(chunks: Sequence[Points], is_presorted: bool = True) -> Points:
    """Sum points that may have duplicates. `is_presorted` only selects the sort algorithm."""
    upper_ranks = np.concatenate([chunk.upper_ranks for chunk in chunks])
    order = upper_ranks.argsort(
        kind="stable" if is_presorted else None
    )  # Merges chunks in one pass.
    shifts = np.concatenate([chunk.shifts for chunk in chunks]).take(order)
    weights = np.concatenate([chunk.weights for chunk in chunks], axis=1).take(order, axis=1)
    return _sum_runs(upper_ranks.take(order), shifts, weights)[0]


def count_points(
    scores: Array, is_positive: Array, weights: Array | None, logits: bool, limit: int
) -> Points:
    """Count a batch. A large one is binned directly, on the grid that a sample of it requires."""
    chunks: list[Points] = []
    totals, shift = None, 64
    while len(scores):
        if len(scores) > 4 * limit:
            sample = np.sort(to_ranks(scores[:: len(scores) // (3 * limit) + 1], logits))
            shift = max(min(_find_rank_shift(sample, limit), shift - 2), 0)
        else:
            shift = 0
        points = _count_on_grid(scores, is_positive, weights, logits, shift)
        if not shift:
            chunks.append(points)
            break
        totals = points.weights.sum(axis=1) if totals is None else totals
        is_refined = _select_refined(points, chunks, totals, limit, prefers_uniform=False)
        # The sample's k-th highest score is a lower bound on the batch's k-th highest.
        is_refined |= points.upper_ranks >= sample[find_run_starts(sample)[-EXACT_TOP_COUNT:][0]]
        chunks.append(points.select(~is_refined))
        rows = _find_rows_in_bins(scores, logits, points.select(is_refined))
        scores, is_positive = scores[rows], is_positive[rows]
        weights = None if weights is None else weights[rows]
    return chunks[0] if len(chunks) == 1 else combine_points([NO_POINTS, *chunks])


def coarsen_points(points: Points, limit: int, prefers_uniform: bool) -> Points:
    """Bin to about `limit` points. The highest scores stay exact, and inaccurate bins are refined.

    With `prefers_uniform`, no bin is refined if the whole grid is accurate enough. That result
    depends only on the set of scores, not on earlier calls.
    """
    shift = _find_grid_shift(points, limit)
    if not shift:
        return points
    totals = points.weights.sum(axis=1)
    points, exact_top = _split_exact_top(points, shift)
    chunks = [exact_top]
    while shift > 0 and len(points):
        bins, starts = _bin_points(points, shift)
        is_refined = _select_refined(bins, chunks, totals, limit, prefers_uniform)
        if not is_refined.any():
            return combine_points([bins, *chunks])
        chunks.append(bins.select(~is_refined))
        points = points.select(is_refined.repeat(get_run_lengths(starts, len(points))))
        # Reusing the existing bins makes this idempotent, so a copy equals its original.
        shift = min(_find_grid_shift(points, limit), shift - 2) if len(points) > limit else 0
        prefers_uniform = False
    return combine_points([*chunks, points])


def bound_auc_error(points: Points, lower_ranks: Array, upper_ranks: Array) -> float:
    """Bound the error of the ROC AUC, given the lowest and highest rank of each point.

    A pair in one bin counts as a tie, with an error of at most 0.5. A pair in two overlapping bins
    may be misordered.
    """
    negatives, positives = _normalize_weights(points.weights, points.weights.sum(axis=1))
    order = lower_ranks.argsort(kind="stable")
    below = np.append(0.0, negatives.cumsum())[upper_ranks.searchsorted(lower_ranks)]
    cumulative = np.append(0.0, negatives[order].cumsum())
    not_above = cumulative[lower_ranks[order].searchsorted(upper_ranks, "right")]
    ties = negatives * np.where(lower_ranks == upper_ranks, 1.0, 0.5)
    return max(float(positives @ (not_above - below - ties)), 0.0)


def _count_on_grid(
    scores: Array, is_positive: Array, weights: Array | None, logits: bool, shift: int
) -> Points:
    if len(scores) < 512 or (logits and not shift):
        sides = np.array([~is_positive, is_positive], np.float64)
        shifts = np.full(len(scores), shift, np.int8)
        upper_ranks = to_ranks(scores, logits) | (1 << shift) - 1
        points = Points(upper_ranks, shifts, sides if weights is None else sides * weights)
        return combine_points([points], is_presorted=False)
    # Packing `is_positive` into the lowest bit avoids an argsort, which is several times slower.
    codes: Array = np.empty(len(scores), np.int32 if shift > 32 else np.int64)
    for start in range(0, len(scores), CHUNK_ROWS // 4):
        rows = slice(start, start + CHUNK_ROWS // 4)
        ranks = to_ranks(scores[rows], logits)
        ranks >>= shift
        codes[rows] = ranks
    codes += codes
    codes += is_positive
    codes, totals = sum_by_key(codes, weights)
    sides = np.empty((2, len(codes)))
    sides[0], sides[1] = totals, codes & 1
    sides[1] *= sides[0]
    sides[0] -= sides[1]
    upper_ranks = codes.astype(np.int64, copy=False) >> 1
    if shift:
        upper_ranks = upper_ranks << shift | (1 << shift) - 1
    return _sum_runs(upper_ranks, np.full(len(upper_ranks), shift, np.int8), sides)[0]


def _sum_runs(upper_ranks: Array, shifts: Array, weights: Floats) -> tuple[Points, Array]:
    """Sum adjacent points with equal `upper_ranks`. Also return the start index of each run."""
    starts = find_run_starts(upper_ranks)
    if len(starts) == len(upper_ranks):
        return Points(upper_ranks, shifts, weights), starts
    sums, max_shifts = weights.take(starts, axis=1), shifts.take(starts)
    duplicates = (upper_ranks[1:] == upper_ranks[:-1]).nonzero()[0]
    runs = duplicates - np.arange(len(duplicates))
    for side in (0, 1):
        np.add.at(sums[side], runs, weights[side, 1:].take(duplicates))
    np.maximum.at(max_shifts, runs, shifts[1:].take(duplicates))
    return Points(upper_ranks.take(starts), max_shifts, sums), starts


def _bin_points(points: Points, shift: int) -> tuple[Points, Array]:
    """Return the bins of the grid `shift`, and the index of the first point of each."""
    upper_ranks = points.upper_ranks | (1 << shift) - 1
    return _sum_runs(upper_ranks, np.maximum(points.shifts, shift), points.weights)


def _split_exact_top(points: Points, shift: int) -> tuple[Points, Points]:
    """Split off the highest cells of a grid, as long as they hold `EXACT_TOP_COUNT` exact points.

    More rows can only move the split upwards, so it does not depend on their order.
    """
    start = max(len(points) - EXACT_TOP_COUNT, 0)
    if len(coarse_indices := points.shifts[start:].nonzero()[0]):
        start += coarse_indices.item(-1) + 1
    if start:
        start = int(
            points.upper_ranks.searchsorted(
                points.upper_ranks[start - 1] | (1 << shift) - 1, "right"
            )
        )
    return points[:start], points[start:]


def _find_rows_in_bins(scores: Array, logits: bool, bins: Points) -> Array:
    """Return the indices of the scores that lie in `bins`, which all have the same shift."""
    shift = bins.shifts.item(0)
    # The bins are usually the highest, so one comparison excludes most rows.
    with np.errstate(all="ignore"):  # `min_score` is rounded to the dtype of `scores`.
        min_score = to_scores(bins[:1].get_lower_ranks(), logits).item()
        candidates = (scores >= min_score).nonzero()[0]
    cells = to_ranks(scores[candidates], logits) >> shift
    rows: Array = candidates[np.isin(cells, bins.upper_ranks >> shift)]
    return rows


def _find_grid_shift(points: Points, limit: int) -> int:
    return max(_find_rank_shift(points.upper_ranks, limit), int(points.shifts.max(initial=0)))


def _find_rank_shift(ranks: Array, limit: int) -> int:
    """Return how many low bits to drop from sorted `ranks` to leave at most `limit` values."""
    if len(ranks) <= limit:
        return 0
    # Adjacent ranks stay distinct until the highest bit in which they differ is dropped.
    differences = (ranks[1:] ^ ranks[:-1]).view(np.uint64)
    differences.partition(-limit)
    return int(differences[-limit]).bit_length()


def _select_sides(totals: Floats) -> tuple[int, int]:
    """Return the row indices of the negatives and positives. An empty side uses the other row."""
    return (0 if totals[0] else 1), (1 if totals[1] else 0)


def _normalize_weights(weights: Floats, totals: Floats) -> tuple[Floats, Floats]:
    """Return each point's fraction of each side. An empty side is assumed to match the other."""
    negative, positive = _select_sides(totals)
    return weights[negative] / (totals[negative] or 1), weights[positive] / (totals[positive] or 1)


def _sum_weights_above(bins: Points, others: Sequence[Points]) -> Floats:
    """Return the weights that rank above each bin, in `bins` and in `others`."""
    above = sum_suffixes(bins.weights)[:, 1:]
    for other in others:
        # `other` is usually the shorter, so search for its ranks in `bins`.
        starts = np.append(0, bins.upper_ranks.searchsorted(other.upper_ranks, "right"))
        above += sum_suffixes(other.weights).repeat(get_run_lengths(starts, len(bins)), axis=1)
    return above


def _bound_bin_errors(bins: Points, above: Floats, totals: Floats) -> Floats:
    """Bound the error of the precision of a positive in each bin."""
    minimum, maximum = above, above + bins.weights
    if (sides := _select_sides(totals)) != (0, 1):
        minimum, maximum = minimum.take(sides, axis=0), maximum.take(sides, axis=0)
    return bound_precision_errors(maximum, minimum, maximum)


def _select_refined(
    bins: Points, others: Sequence[Points], totals: Floats, limit: int, prefers_uniform: bool
) -> Array:
    """Mask the bins to refine, so that the rest cause at most half of each maximum error.

    A dense bin is refined even if its error is small, since its weight may be growing.
    `others` holds the remaining points of the curve.
    """
    negatives, positives = _normalize_weights(bins.weights, totals)
    above = _sum_weights_above(bins, others)
    errors = _bound_bin_errors(bins, above, totals)
    if (
        prefers_uniform
        and sum_products(negatives, positives) / 2 <= MAX_AUC_ERROR
        and sum_products(positives, errors) <= MAX_AP_ERROR
    ):
        return np.zeros(len(bins), np.bool_)
    weights = bins.weights[0] + bins.weights[1]
    is_refined: Array = weights > (weights + above[0] + above[1]) * (_DENSITY_FACTOR / limit)
    auc_excess = negatives * positives - MAX_AUC_ERROR / 2 * (negatives + positives)
    ap_excess = positives * (errors - MAX_AP_ERROR / 2)
    for excess in (auc_excess, ap_excess):
        if sum_products(excess, ~is_refined) > 0:
            is_refined |= excess > 0
    return is_refined
