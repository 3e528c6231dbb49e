"""Conversion of containers to lists and NumPy arrays, without importing their libraries."""

import math
from collections.abc import Iterable, Mapping, Set
from contextlib import suppress
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from streamprec.inputs.labels import Label, canonicalize, format_value

type Array = NDArray[Any]
type Floats = NDArray[np.float64]
type Indices = NDArray[np.intp]

SHORT_LIST_LENGTH = 256
"""Below this row count, a Python loop is faster than vectorized code."""

SHORT_ARRAY_LENGTH = 64
"""The same threshold for rows that are already in an array."""

CANONICAL_TYPES = frozenset({int, str, bool})
"""The label types that `canonicalize` returns unchanged."""

_NON_BATCH_TYPES = (str, bytes, bytearray, Set, Mapping)
_LIBRARIES = frozenset({"dask", "narwhals", "pandas", "polars", "pyarrow", "pyspark", "scipy"})


def get_library_name(container: object) -> str:
    """Return the package that defines the class of `container`, or one of its base classes."""
    container_type: type = type(container)
    return _find_library_name(container_type)


@lru_cache
def _find_library_name(container_type: type) -> str:
    packages = [base.__module__.partition(".")[0] for base in container_type.__mro__]
    return next((name for name in packages if name in _LIBRARIES), packages[0])


def unwrap_narwhals(container: Any) -> Any:
    """Unwrap a narwhals series or frame."""
    return container.to_native() if get_library_name(container) == "narwhals" else container


def is_scalar(value: object) -> bool:
    """Return whether `value` is a single value rather than a batch."""
    ndim: int | None = getattr(value, "ndim", None)
    return not isinstance(value, Iterable) if ndim is None else ndim == 0


def get_shape(container: object) -> tuple[int, ...]:
    """Return the shape of an array, tensor or frame, or () if `container` has none."""
    return tuple(getattr(container, "shape", ()))


def get_column_names(container: object) -> list[Label] | None:
    names = getattr(container, "column_names", getattr(container, "columns", None))
    return None if names is None else list(names)


def to_short_lists(y_true: Any, y_pred: Any) -> tuple[list[Label], list[Label]] | None:
    """Return a short batch of int, str or bool labels as two lists, or None for other batches."""
    container_type = type(y_true)
    if container_type is not type(y_pred):
        return None
    if (
        container_type is list
        and 0 < len(y_true) == len(y_pred) < SHORT_LIST_LENGTH
        and type(y_true[0]) in CANONICAL_TYPES
        and type(y_pred[0]) in CANONICAL_TYPES
    ):
        return y_true, y_pred
    if (
        container_type is np.ndarray
        and y_true.ndim == 1 == y_pred.ndim
        and len(y_true) == len(y_pred) < SHORT_ARRAY_LENGTH
        and y_true.dtype.kind in "iubU"
        and y_pred.dtype.kind in "iubU"
    ):
        return y_true.tolist(), y_pred.tolist()
    return None


def stack_rows(container: Any) -> Any:
    """Convert a list of numeric rows of equal shape to an array. Return other input unchanged."""
    if type(container) is list and container and _is_row(container[0]):
        with suppress(ValueError):
            array = np.array(container)
            return array if array.ndim > 1 and array.dtype.kind in "biuf" else container
    return container


def _is_row(item: object) -> bool:
    return isinstance(item, list) or (isinstance(item, np.ndarray) and item.ndim > 0)


def flatten_array(container: Any) -> ArrayLike:
    """Flatten an array-like. A tensor stays on its device."""
    is_tensor = hasattr(type(container), "detach")
    return container.reshape(-1) if is_tensor else np.ravel(to_array(container))


def to_array(container: Any) -> Array:
    """Convert an array-like of any shape. A masked array stays masked."""
    if hasattr(type(container), "detach"):
        if container.element_size() < 4 and container.is_floating_point():
            container = container.float()  # NumPy has no bfloat16.
        needs_force = not container.is_cpu or container.requires_grad  # force=True is 2x slower.
        return container.numpy(force=needs_force)  # type: ignore[no-any-return]
    array: Array = np.asanyarray(container)
    return array


def to_vector(container: Any, name: str) -> list[Any] | Array:
    """Return `container` as a list or a 1-D array. `name` is the parameter to name in errors."""
    if (
        hasattr(type(container), "is_null")
        and hasattr(container, "to_pylist")
        and len(container) < SHORT_LIST_LENGTH
    ):
        return list(container.to_pylist())  # Arrow would import pandas to make an array.
    if hasattr(container, "__array__") and not isinstance(container, str | bytes):
        array = to_array(container)
        if array.ndim == 1:
            return array
        if array.ndim == 2 and array.shape[1] == 1:
            return (array.A if isinstance(array, np.matrix) else array)[:, 0]
        if array.ndim and not len(array):
            return []
        if array.ndim:
            raise ValueError(
                f"{name} has shape {array.shape}, but needs one value per row, in the shape of "
                "y_true or flat."
            )
    elif isinstance(container, Iterable) and not isinstance(container, _NON_BATCH_TYPES):
        return container if type(container) is list else list(container)
    raise TypeError(
        f"{name} must be a list, array or other sequence with one item per row, not "
        f"{format_value(container)}. For a single row, call update()."
    )


def check_length(name: str, length: int, row_count: int) -> None:
    if length != row_count:
        raise ValueError(
            f"y_true has {row_count:,} rows but {name} has {length:,}. Pass one of each per row."
        )


def read_real(value: object, name: str) -> float:
    """Convert a number of any type to a float. A missing value becomes NaN."""
    if type(value) is float:
        return value
    number = canonicalize(value) if is_scalar(value) else value
    if number is None:
        return math.nan
    if not isinstance(number, int | float):
        raise TypeError(f"{name} must be a number, not {format_value(value)}.")
    try:
        return float(number)
    except OverflowError:
        return math.inf if number > 0 else -math.inf


def read_numbers(container: object, row_count: int, name: str) -> Array:
    """Convert a batch of numbers, or broadcast a scalar. Missing values become NaN."""
    if is_scalar(container):
        return np.broadcast_to(read_real(container, name), row_count)
    items = to_vector(container, name)
    if isinstance(items, list):
        if set(map(type, items)) <= {float, np.float64}:
            return np.array(items, np.float64)
    elif type(items) is np.ndarray and items.dtype.kind in "biuf":
        return items
    return np.array([read_real(item, f"Each item of {name}") for item in items], np.float64)


def find_min_max(array: Array) -> tuple[Any, Any]:
    """Return the minimum and maximum of a non-empty array. Both are NaN if it contains NaN."""
    if array.size < 8192:  # `min` and `max` have several microseconds of overhead.
        return array.item(array.argmin()), array.item(array.argmax())
    return array.min().item(), array.max().item()
