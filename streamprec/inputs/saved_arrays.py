"""Validation of the numeric arrays in a saved state, which may be corrupt."""

from collections.abc import Sequence

import numpy as np

from streamprec.inputs.arrays import Array, Floats, Indices
from streamprec.inputs.labels import format_value


def read_counts(values: Sequence[float] | Array, length: int | None = None) -> Floats:
    if isinstance(values, np.ndarray) or set(map(type, values)) <= {int, float}:
        counts = np.array(values, np.float64)
        if _is_vector_of_length(counts, length) and np.all((counts >= 0) & (counts < np.inf)):
            return counts
    raise ValueError(
        f"Expected {length or 'some'} counts of 0 or more, but got {format_value(values)}."
    )


def read_integers(values: Sequence[float] | Array, length: int | None = None) -> Array:
    integers = np.asarray(values)
    has_integers = integers.size == 0 or integers.dtype.kind in "iu"
    if not (has_integers and _is_vector_of_length(integers, length)):
        raise ValueError(f"Expected {length or 'some'} integers, but got {format_value(values)}.")
    return integers.astype(np.int64)


def read_indices(values: Sequence[float] | Array, length: int, limit: int) -> Indices:
    indices = read_counts(values, length)
    if np.any((indices >= limit) | (indices != np.floor(indices))):
        raise ValueError(f"Expected integers below {limit}, but got {format_value(values)}.")
    return indices.astype(np.intp)


def _is_vector_of_length(array: Array, length: int | None) -> bool:
    return array.ndim == 1 and length in (None, len(array))
