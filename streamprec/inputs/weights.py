"""Validation of sample weights."""

from typing import Final

import numpy as np

from streamprec.inputs.arrays import Array, Floats, find_min_max, read_numbers, read_real
from streamprec.inputs.labels import format_value

UNIT_WEIGHT: Final = 1.0
"""The default weight. Hot paths compare with it by identity to skip validation."""

MAX_WEIGHT: Final = 1e300
"""Low enough that sums of weights do not overflow."""


def read_weight(w: object) -> float:
    weight = w if type(w) is float else read_real(w, "A weight")
    if not 0.0 <= weight <= MAX_WEIGHT:
        raise ValueError(
            f"A weight must be finite, from 0 to {MAX_WEIGHT}, but got {format_value(w)}. "
            "Fix or drop that row."
        )
    return weight


def read_weights(w: object, row_count: int) -> Array:
    """Validate a batch of weights, or broadcast a scalar. Keep the dtype, to avoid a copy."""
    weights = read_numbers(w, row_count, "w")
    if len(weights):
        for extreme in find_min_max(weights):
            read_weight(extreme)
    return weights


def to_float_weights(weights: Array | None) -> Floats | float:
    """Return weights in a form that `np.add.at` adds at full speed and full precision."""
    return UNIT_WEIGHT if weights is None else weights.astype(np.float64, copy=False)
