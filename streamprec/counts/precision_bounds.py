"""Bounds on the error that binning causes in a curve's average precision.

Every array of weights has a row of negatives and a row of positives, and a column per point.
"""

import numpy as np

from streamprec.inputs.arrays import Array, Floats

_TINY = float(np.finfo(np.float64).tiny)


def sum_suffixes(weights: Floats) -> Floats:
    """Return the sum of `weights[:, i:]` for each i, including the empty suffix at the end."""
    sums = np.zeros((2, weights.shape[1] + 1))
    np.cumsum(weights[:, ::-1], axis=1, out=sums[:, -2::-1])
    return sums


def bound_precision_errors(reported: Floats, minimum: Floats, maximum: Floats) -> Floats:
    """Bound the error of each precision whose true (fp, tp) is in [`minimum`, `maximum`].

    `reported` is the (fp, tp) that the curve uses.
    """
    precision = _compute_precision(reported[0], reported[1])
    highest = _compute_precision(minimum[0], maximum[1])
    lowest = _compute_precision(maximum[0], minimum[1])
    highest -= precision
    precision -= lowest
    errors: Floats = np.maximum(highest, precision, out=highest)
    return errors


def bound_average_precision_error(weights: Floats, bottoms: Array, upper_ranks: Array) -> float:
    """Bound the error of the average precision, if point i spans `bottoms[i]` to `upper_ranks[i]`.

    `upper_ranks` is ascending, and the ranges may overlap.
    """
    positive_weight = weights[1].sum()
    if not positive_weight:
        return 0.0
    suffix_sums, order = sum_suffixes(weights), bottoms.argsort(kind="stable")
    minimum = sum_suffixes(weights[:, order])[:, bottoms[order].searchsorted(upper_ranks)]
    maximum = suffix_sums[:, upper_ranks.searchsorted(bottoms)]
    errors = bound_precision_errors(suffix_sums[:, :-1], minimum, maximum)
    return float(weights[1] / positive_weight @ errors)


def _compute_precision(fp: Floats, tp: Floats) -> Floats:
    """Return 1 where both are 0: a positive with no row above it counts only itself."""
    tp = tp + _TINY
    tp /= tp + fp
    return tp
