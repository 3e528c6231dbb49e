"""Sums that do not depend on the order of the values, and beat `math.fsum` on long arrays."""

import math

import numpy as np

from streamprec.inputs.arrays import SHORT_LIST_LENGTH, Array, Floats, Indices

_MAX_BLAS_LENGTH = 10_000
"""OpenBLAS uses threads for a longer vector, and waits milliseconds for them if no core is idle."""


def sum_deterministically(values: Floats, bound: float | None = None) -> float:
    """Sum non-negative `values`, with the same rounding in any order.

    An upper `bound` on the sum saves one pass.
    """
    if len(values) < SHORT_LIST_LENGTH:
        return math.fsum(values.tolist())
    estimate = np.add.reduce(values) if bound is None else float(bound)
    if bound is None and estimate < 2.0**52 and not estimate % 1.0:
        return float(estimate)  # Integer counts, whose sum is exact.
    rounded = values + estimate
    rounded -= estimate  # Multiples of one power of two, whose sum is exact.
    return float(np.add.reduce(rounded) + np.add.reduce(values - rounded))


def sum_groups_deterministically(values: Floats, groups: Indices, group_count: int) -> Floats:
    """Like `sum_deterministically`, per group. `values[i]` belongs to the group `groups[i]`."""
    sums: Floats = np.bincount(groups, values, group_count).astype(np.float64, copy=False)
    if sums.max(initial=0.0) < 2.0**52 and np.array_equal(sums, np.floor(sums)):
        return sums
    max_sum = sums.max()  # One bound for all saves a pass, if the sums are of similar size.
    bounds = max_sum if max_sum < 1024 * sums[sums > 0].min() else sums.take(groups)
    rounded = values + bounds
    rounded -= bounds
    sums[:] = np.bincount(groups, rounded, group_count)
    sums += np.bincount(groups, values - rounded, group_count)
    return sums


def sum_products(left: Array, right: Array) -> float:
    is_short = len(left) <= _MAX_BLAS_LENGTH
    return float(left.dot(right) if is_short else np.einsum("i,i", left, right))
