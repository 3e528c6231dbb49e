"""Dictionary encoding of a batch of labels, so that each distinct value is validated once."""

import sys
from collections import defaultdict
from collections.abc import Callable
from datetime import datetime
from itertools import count
from operator import itemgetter
from typing import TYPE_CHECKING, Any

import numpy as np

from streamprec.inputs.arrays import (
    SHORT_LIST_LENGTH,
    Array,
    Indices,
    find_min_max,
    get_library_name,
    to_array,
    to_vector,
    unwrap_narwhals,
)
from streamprec.inputs.labels import Label, canonicalize, check_class_count

if TYPE_CHECKING:
    import pandas as pd
    import polars as pl
    import pyarrow as pa

_CHUNK_SIZE = 4096
_CACHE_CHUNK_SIZE = 1 << 15
_ROW_INDICES = np.arange(SHORT_LIST_LENGTH)
_BOOL_TYPES = frozenset({bool, np.bool_})
_PRIMITIVE_TYPES = frozenset({*_BOOL_TYPES, int, float, str, type(None)})


class Column:
    """Row i is `values[codes[i]]`, or the integer `codes[i]` if `values` is None."""

    __slots__ = ("codes", "has_identity_codes", "values")

    def __init__(
        self, codes: Array, values: list[Label] | None = None, has_identity_codes: bool = False
    ) -> None:
        self.codes = codes
        self.values = values
        self.has_identity_codes = (
            has_identity_codes  # Row i is `values[i]`: a short list is not deduplicated.
        )

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: Array | slice) -> Column:
        return Column(self.codes[rows], self.values)

    def tolist(self) -> list[Label]:
        codes: list[int] = self.codes.tolist()
        return codes if self.values is None else list(map(self.values.__getitem__, codes))

    def map_values(self, function: Callable[[Label], object]) -> Column:
        codes, values = self.factorize()
        return Column(codes, list(map(function, values)))

    def factorize(self) -> tuple[Indices, list[Label]]:
        """Return consecutive codes from 0, and the values that occur in the rows."""
        if len(self.codes) < SHORT_LIST_LENGTH // 4:
            codes, distinct = factorize(self.codes.tolist())
        else:
            codes, integers = factorize_integers(self.codes)
            check_class_count(len(integers))
            distinct = integers.tolist()
        values = self.values
        return codes, distinct if values is None else [values[code] for code in distinct]


def read_column(container: Any, name: str) -> Column:
    """Encode a batch without validating its values, because rows may be dropped later."""
    container_type = type(container)
    if container_type is np.ndarray and container.ndim == 1:
        return _encode_array(container)
    if container_type is list:
        return _encode_list(container)
    if container_type is Column:
        column: Column = container
        return column
    if container_type.__name__ == "Tensor" and container.ndim == 1:
        return _encode_array(to_array(container))
    container = unwrap_narwhals(container)
    encode = _ENCODER_BY_LIBRARY.get(get_library_name(container))
    if encode and hasattr(container, "__array__"):
        shape: tuple[int, ...] = getattr(container, "shape", (0,))  # Arrow arrays have none.
        if len(shape) == 1:
            return encode(container)
        if shape[1] == 1:
            names = getattr(container, "column_names", None) or container.columns
            return encode(container[names[0]])
    items = to_vector(container, name)
    return _encode_list(items) if isinstance(items, list) else _encode_array(items)


def concatenate_columns(*columns: Column) -> Column:
    if all(column.values is columns[0].values for column in columns):
        return Column(np.concatenate([column.codes for column in columns]), columns[0].values)
    chunks: list[Array] = []
    values: list[Label] = []
    for column in columns:
        if column.values is not None and len(column.values) <= len(column):
            codes, column_values = column.codes, column.values
        else:
            codes, column_values = column.factorize()
        # `take` also maps a code of -1 to the last value.
        chunks.append(np.arange(len(values), len(values) + len(column_values)).take(codes))
        values += column_values
    return Column(np.concatenate(chunks), values)


def zip_columns(columns: list[Column]) -> Column:
    """Return the column whose values are tuples of the given columns' values."""
    codes = np.zeros(len(columns[0].codes), np.intp)
    tuples: list[tuple[Label, ...]] = [()]
    for column in columns:
        column_codes, values = column.factorize()
        codes, distinct = factorize_integers(codes * len(values) + column_codes)
        tuples = [(*tuples[i // len(values)], values[i % len(values)]) for i in distinct.tolist()]
    return Column(codes, tuples)


def factorize_integers(integers: Array) -> tuple[Indices, Array]:
    """Return consecutive codes from 0, which may alias `integers`, and the sorted values."""
    if len(integers) and (presence := _build_presence_mask(integers)):
        minimum, (offsets,), is_present = presence
        distinct = is_present.nonzero()[0]
        if len(distinct) < len(is_present):
            offsets = (is_present.cumsum() - 1).take(offsets)
        return offsets, distinct + minimum
    distinct = _sort_and_deduplicate(integers)
    if len(distinct) < 1024:
        return distinct.searchsorted(integers), distinct
    return np.unique(integers, return_inverse=True)[1], distinct


def sort_distinct(*arrays: Array) -> Array:
    """Return `np.unique` of the concatenated integer arrays, several times faster."""
    is_long = sum(map(len, arrays)) > _CHUNK_SIZE
    if is_long and (presence := _build_presence_mask(*filter(len, arrays))):
        minimum, _, is_present = presence
        return is_present.nonzero()[0] + minimum
    return _sort_and_deduplicate(arrays[0] if len(arrays) == 1 else np.concatenate(arrays))


def _build_presence_mask(*arrays: Array) -> tuple[int, list[Indices], Array] | None:
    """Return the minimum, each array's offsets from it, and a mask of the offsets that occur.

    Return None if the range of the integers is too large for a mask.
    """
    minima, maxima = zip(*map(find_min_max, arrays))
    minimum, maximum = min(minima), max(maxima)
    if maximum - minimum >= 4 * sum(map(len, arrays)):
        return None
    is_present = np.zeros(maximum - minimum + 1, np.bool_)
    offset_arrays = []
    for array in arrays:
        if minimum:
            offsets = np.subtract(array, minimum, dtype=np.intp)
        else:
            offsets = array.astype(np.intp, copy=False)
        # With at most two values, the minimum and the maximum are all of them.
        is_present[offsets if maximum - minimum > 1 else slice(None)] = True
        offset_arrays.append(offsets)
    return minimum, offset_arrays, is_present


def _sort_and_deduplicate(integers: Array) -> Array:
    ordered = np.sort(integers)
    return ordered[find_run_starts(ordered)]


def find_run_starts(first: Array, *others: Array) -> Indices:
    """Return the start index of each run of equal rows in sorted columns."""
    is_first = np.empty(len(first), np.bool_)
    is_first[:1] = True
    np.not_equal(first[1:], first[:-1], out=is_first[1:])
    for column in others:
        is_first[1:] |= column[1:] != column[:-1]
    return is_first.nonzero()[0]


def get_run_lengths(starts: Indices, end: int) -> Indices:
    lengths = np.empty_like(starts)
    lengths[:-1] = starts[1:]
    lengths[-1:] = end
    lengths -= starts
    return lengths


def concatenate_ranges(starts: Indices, lengths: Indices) -> Indices:
    """Return the indices in each `range(start, start + length)`, in order."""
    indices: Indices = (starts + lengths - lengths.cumsum()).repeat(lengths)
    return indices + np.arange(len(indices))


def sum_by_key(integers: Array, weights: Array | None) -> tuple[Array, Array]:
    """Return the sorted distinct integers, and the total weight or row count of each."""
    float_weights = None if weights is None else weights.astype(np.float64, copy=False)
    minimum, maximum = find_min_max(integers) if len(integers) else (0, 0)
    if maximum - minimum < 4 * len(integers) + 256:
        totals = np.zeros(maximum - minimum + 1)
        for start in range(0, len(integers), _CACHE_CHUNK_SIZE):
            rows = slice(start, start + _CACHE_CHUNK_SIZE)
            offsets = np.subtract(integers[rows], minimum, dtype=np.intp)
            np.add.at(totals, offsets, 1.0 if float_weights is None else float_weights[rows])
        distinct = (totals > 0).nonzero()[0]
        return distinct + minimum, totals[distinct]
    if float_weights is None:
        ordered = np.sort(integers)
        starts = find_run_starts(ordered)
        return ordered[starts], get_run_lengths(starts, len(ordered))
    order = integers.argsort()
    ordered = integers[order]
    starts = find_run_starts(ordered)
    return ordered[starts], np.add.reduceat(float_weights[order], starts)


def factorize(items: list[Label]) -> tuple[Indices, list[Label]]:
    """Return consecutive codes from 0, and the distinct items in order of first occurrence."""
    code_by_item: dict[Label, int] = defaultdict(count().__next__)
    codes = np.empty(len(items), np.intp)
    if len(items) < SHORT_LIST_LENGTH:
        codes[:] = list(map(code_by_item.__getitem__, items))
        return codes, list(code_by_item)
    for start in range(0, len(items), _CHUNK_SIZE):
        chunk = items[start : start + _CHUNK_SIZE]
        # `itemgetter` looks up a chunk in one C loop, and `bytearray` unboxes small
        # integers three times as fast as NumPy does.
        lookups = itemgetter(*chunk)(code_by_item) if len(chunk) > 1 else (code_by_item[chunk[0]],)
        if len(code_by_item) <= 256:
            codes[start : start + _CHUNK_SIZE] = np.frombuffer(bytearray(lookups), np.uint8)
        else:
            codes[start : start + _CHUNK_SIZE] = np.fromiter(lookups, np.intp, len(lookups))
    return codes, list(code_by_item)


def _encode_list(items: list[Label]) -> Column:
    if len(items) < SHORT_LIST_LENGTH:
        return Column(_ROW_INDICES[: len(items)], items, True)
    try:
        codes, values = factorize(items)
    except TypeError:  # An unhashable item is validated later, unless its row is dropped.
        return Column(np.arange(len(items)), items)
    value_types = set(map(type, values))
    if not value_types <= _PRIMITIVE_TYPES and any(map(_has_time_zone, values)):
        codes, values = factorize(list(map(canonicalize, items)))
    has_bools = not _BOOL_TYPES.isdisjoint(value_types)
    if has_bools and not set(map(type, items)) <= {*_BOOL_TYPES, type(None)}:
        # A dict keeps the first of True and 1, but the class must be 1 in either order.
        codes, typed_values = factorize([(type(item), item) for item in items])
        values = [value for _, value in typed_values]
    return Column(codes, values)


def _has_time_zone(value: object) -> bool:
    """Return whether `value` has an aware datetime, which can equal a different instant."""
    if type(value) is tuple:
        return any(map(_has_time_zone, value))
    return isinstance(value, datetime) and value.tzinfo is not None


def _encode_array(array: Array) -> Column:
    if type(array) is not np.ndarray and hasattr(array, "mask"):
        return _mask_missing(_encode_array(np.ma.getdata(array)), np.ma.getmaskarray(array))
    kind = array.dtype.kind
    if kind == "i" or (kind == "u" and array.itemsize < 8):
        return Column(array)
    if kind == "u" and array.max(initial=0) < 2**63:
        return Column(array.view(array.dtype.str.replace("u", "i")))
    if kind == "b":
        return Column(array.view(np.uint8), [False, True])
    if kind == "f":
        return _encode_floats(array)
    return _encode_list(list(array) if kind in "mM" else array.tolist())


def _encode_floats(array: Array) -> Column:
    if len(array) < SHORT_LIST_LENGTH:
        return _encode_list(array.tolist())
    with np.errstate(invalid="ignore"):
        integers = array.astype(np.int64)
    is_inexact = integers != array
    if not is_inexact.any():
        return Column(integers)
    missing = np.isnan(array)
    if np.array_equal(is_inexact, missing):
        return _mask_missing(Column(integers * ~missing), missing)
    values, codes = np.unique(array, return_inverse=True)
    return Column(codes, values.tolist())


def _mask_missing(column: Column, missing: Array) -> Column:
    if not missing.any():
        return column
    codes, values = column.factorize()
    return Column((codes + 1) * ~missing, [None, *values])


def _encode_pandas(series: pd.Series) -> Column:
    if isinstance(series.dtype, np.dtype):
        return _encode_array(series.values)
    array = getattr(series, "array", series)
    if hasattr(series.dtype, "pyarrow_dtype"):
        return _encode_arrow(array.__arrow_array__())
    if hasattr(array, "categories") and len(array.categories) <= max(len(array), SHORT_LIST_LENGTH):
        codes, values = array.codes, array.categories
    elif len(array) < SHORT_LIST_LENGTH:
        return _encode_list(array.tolist())
    else:
        codes, values = array.factorize()
    return Column(codes, [*values.tolist(), None])  # pandas codes a missing value as -1.


def _encode_polars(series: pl.Series) -> Column:
    polars, dtype = sys.modules["polars"], series.dtype
    if len(series) < SHORT_LIST_LENGTH:
        return _encode_list(series.to_list())
    if dtype in (polars.String, polars.Categorical, polars.Enum):
        if dtype != polars.Enum:
            series = series.cast(polars.Enum(series.unique().drop_nulls().cast(polars.String)))
        values = [*series.dtype.categories.to_list(), None]
        return Column(series.to_physical().fill_null(len(values) - 1).to_numpy(), values)
    if dtype.is_float() or (dtype.is_integer() and "128" not in str(dtype)):
        # Nulls would convert integers to floats, which lose precision above 2**53.
        filled = _encode_array(series.fill_null(0).to_numpy())
        return _mask_missing(filled, series.is_null().to_numpy()) if series.has_nulls() else filled
    if dtype == polars.Boolean:
        return _encode_array(series.to_numpy())
    return _encode_list(series.to_list())


def _encode_arrow(array: pa.Array | pa.ChunkedArray) -> Column:
    try:
        return _encode_with_arrow_kernels(array)
    except sys.modules["pyarrow"].ArrowException:  # Its kernels cover only the common types.
        return _encode_list(array.to_pylist())


def _encode_with_arrow_kernels(array: pa.Array | pa.ChunkedArray) -> Column:
    types = sys.modules["pyarrow"].types
    is_short = len(array) < SHORT_LIST_LENGTH
    if is_short and types.is_dictionary(array.type):
        array = array.cast(array.type.value_type)  # Much faster than decoding row by row.
    if is_short or types.is_nested(array.type) or types.is_null(array.type):
        return _encode_list(array.to_pylist())
    is_number = types.is_integer(array.type) or types.is_floating(array.type)
    if (is_number or types.is_boolean(array.type)) and not array.null_count:
        return _encode_array(_arrow_to_numpy(array))
    encoded = array.dictionary_encode()
    if hasattr(encoded, "chunks"):
        encoded = encoded.chunk(0) if encoded.num_chunks == 1 else encoded.combine_chunks()
    values = [*encoded.dictionary.to_pylist(), None]
    codes = encoded.indices
    if codes.null_count:
        codes = codes.cast("int64").fill_null(len(values) - 1)
    return Column(_encode_array(_arrow_to_numpy(codes)).codes, values)


def _arrow_to_numpy(array: pa.Array) -> Array:
    """Prefer DLPack: Arrow's conversion imports pandas, a quarter of a short CLI run's time."""
    supports_dlpack = hasattr(array, "__dlpack__") and array.type.bit_width > 1
    return np.from_dlpack(array) if supports_dlpack else np.asarray(array)


_ENCODER_BY_LIBRARY = {"pandas": _encode_pandas, "polars": _encode_polars, "pyarrow": _encode_arrow}
