"""Parsing of multilabel rows: sets, {label: bool} dicts, and dense or sparse 0/1 matrices."""

import sys
from collections.abc import Collection, Iterable, Mapping, Set
from copy import copy
from itertools import chain, compress, pairwise
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from streamprec.inputs.arrays import (
    Array,
    Indices,
    get_column_names,
    get_library_name,
    get_shape,
    is_scalar,
    read_numbers,
    to_array,
    to_vector,
    unwrap_narwhals,
)
from streamprec.inputs.columns import Column, read_column
from streamprec.inputs.labels import Label, canonicalize, format_value, is_fractional
from streamprec.inputs.settings import Settings, read_label_list

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_FRAME_LIBRARIES = ("pandas", "polars", "pyarrow")
_FLAGS = frozenset({0, 1})
_FLAGS_OR_NONE = frozenset({0, 1, None})


class LabelEntries(NamedTuple):
    """Row `rows[i]` has the label `labels[i]`."""

    rows: Indices
    labels: Column


def read_label_set(row: Any, *, is_truth: bool) -> Collection[Label]:
    """Return the labels of a row: a list for a sequence, and otherwise a set or a tuple."""
    row_type = type(row)
    if row_type is set or row_type is list or (row_type is not dict and isinstance(row, Set)):
        labels: Collection[Label] = row
        return labels
    if isinstance(row, Mapping):
        allowed = _FLAGS if is_truth else _FLAGS_OR_NONE
        flags = list(row.values())
        if not allowed.issuperset(flags):
            flags = list(map(canonicalize, flags))
            if not allowed.issuperset(flags):
                raise _create_flag_error(next(flag for flag in flags if flag not in allowed))
        return tuple(compress(row, flags))
    if isinstance(row, Iterable) and not isinstance(row, str | bytes) and not is_scalar(row):
        return list(row)
    if canonicalize(row) is not None:
        raise TypeError(
            f"A row must be a set of labels, such as {{{format_value(row)}}}, or a dict of bools."
        )
    if is_truth:
        raise ValueError("A row's true labels are missing. Drop the row, or pass an empty set.")
    return ()


def resolve_list_rows(
    rows: list[Collection[Label]], settings: Settings, *, are_labels: bool
) -> None:
    """Replace each list of flags in `rows` by its labels. Raise if a list is ambiguous."""
    classes = settings.classes
    for index, row in enumerate(rows):
        if type(row) is not list or not row or type(row[0]) is str:
            continue
        items = row if set(map(type, row)) == {int} else list(map(canonicalize, row))
        if classes and not are_labels and len(row) == len(classes) and _FLAGS.issuperset(items):
            rows[index] = flagged_classes = tuple(compress(classes, items))
            could_be_labels = len(set(items)) == len(items) and set(items) <= set(classes)
            if could_be_labels and set(flagged_classes) != set(items):
                raise _create_ambiguity_error()
        elif len(set(items)) < len(items):
            integers = [n for n in items if isinstance(n, int) and n not in settings.ignore]
            if len(set(integers)) < len(integers):
                raise ValueError(
                    f"{format_value(row)} repeats an integer, so it is not a set of labels. If "
                    "these are flags, pass a 2-D NumPy array of 0s and 1s to update_many; if they "
                    "are labels, pass sets."
                )


def check_unambiguous(rows: Iterable[Collection[Label]], settings: Settings) -> None:
    """Raise if the lists in `rows` contain only 0 and 1, and `classes` is not declared."""
    if settings.classes is None:
        values = map(canonicalize, chain.from_iterable(row for row in rows if type(row) is list))
        items = (item for item in values if item not in settings.ignore)
        if next(items, None) in _FLAGS and _FLAGS.issuperset(items):
            raise _create_ambiguity_error()


def _create_ambiguity_error() -> ValueError:
    return ValueError(
        "Lists of 0s and 1s are ambiguous. If they are flags, pass a 2-D NumPy array to "
        "update_many; if they are labels, pass sets."
    )


class LabelSets:
    """One side of a batch: either a `matrix` with a column per label, or a list of `rows`."""

    def __init__(self, container: object, name: str) -> None:
        container = unwrap_narwhals(container)
        shape = get_shape(container)
        self.matrix: Array | csr_array | None = None
        self.rows: list[Collection[Label]] = []
        self.names: list[Label] | None = None
        self.is_list_column = len(shape) < 2 and get_library_name(container) in _FRAME_LIBRARIES
        if len(shape) > 2:
            raise ValueError(
                f"{name} has shape {shape}, but needs a row per sample and a column per label. "
                "Name the labels' axis with axis=."
            )
        if len(shape) < 2:
            is_truth = name == "y_true"
            self.rows = [
                read_label_set(row, is_truth=is_truth) for row in _list_rows(container, name)
            ]
        elif get_library_name(container) == "scipy":
            sparse = sys.modules["scipy.sparse"].csr_array(container, copy=True)
            sparse.sum_duplicates()
            sparse.data = read_flags(sparse.data)
            sparse.eliminate_zeros()
            self.matrix = sparse
        else:
            self.names = get_column_names(container)
            matrix = to_array(container)
            if hasattr(matrix, "mask") and np.any(matrix.mask):
                raise _create_flag_error(None)
            self.matrix = np.asarray(matrix)

    def __len__(self) -> int:
        return len(self.rows) if self.matrix is None else self.matrix.shape[0]

    def __getitem__(self, rows: Array | slice) -> LabelSets:
        subset = copy(self)
        if self.matrix is not None:
            subset.matrix = self.matrix[rows]
        elif isinstance(rows, slice):
            subset.rows = self.rows[rows]
        else:
            subset.rows = list(map(self.rows.__getitem__, rows.tolist()))
        return subset

    def tolist(self) -> list[frozenset[Label]]:
        rows, labels = self.to_entries()
        items = labels.map_values(canonicalize).tolist()
        row_bounds = rows.searchsorted(np.arange(len(self) + 1)).tolist()
        return [frozenset(items[start:stop]) for start, stop in pairwise(row_bounds)]

    def to_entries(self) -> LabelEntries:
        if self.matrix is None:
            sizes = np.fromiter(map(len, self.rows), np.intp, len(self))
            labels = read_column(list(chain.from_iterable(self.rows)), "labels")
            return LabelEntries(np.repeat(np.arange(len(self)), sizes), labels)
        is_dense = isinstance(self.matrix, np.ndarray)
        rows, columns = (read_flags(self.matrix) if is_dense else self.matrix).nonzero()
        return LabelEntries(rows.astype(np.intp), Column(columns, self.names))


def _list_rows(container: Any, name: str) -> Iterable[object]:
    if get_library_name(container) in ("polars", "pyarrow"):
        # NumPy would convert integers to floats if there is a null.
        rows: list[object] = (getattr(container, "to_pylist", None) or container.to_list)()
        return rows
    return to_vector(container, name)


def align_columns(truth: LabelSets, pred: LabelSets, classes: tuple[Label, ...] | None) -> None:
    """Set the `names` of an unnamed matrix to `classes`, or else to those of the other side."""
    if not classes and truth.names and pred.names and set(truth.names).isdisjoint(pred.names):
        raise ValueError(
            f"y_true has the columns {format_value(truth.names)} and y_pred has "
            f"{format_value(pred.names)}, so no label could match. Give both the same column "
            "names, or pass arrays with the same column order."
        )
    names = list(classes) if classes else truth.names or pred.names
    label_count = None if names is None else len(names)
    for side in (truth, pred):
        if side.matrix is None or side.names is not None:
            continue
        if label_count is not None and side.matrix.shape[1] != label_count:
            raise ValueError(
                f"A matrix has {side.matrix.shape[1]:,} columns, but there are {label_count:,} "
                "labels. Give y_true, y_pred and classes the same labels."
            )
        label_count = side.matrix.shape[1]
        side.names = names


def read_flags(values: Array) -> Array:
    """Return 0s and 1s as booleans."""
    if values.dtype.kind == "b":
        return values
    if values.dtype.kind in "iu":
        if 0 <= np.bitwise_or.reduce(values, axis=None) <= 1:
            return values.astype(np.uint8, copy=False).view(np.bool_)
    elif values.dtype.kind != "f":
        values = np.frompyfunc(canonicalize, 1, 1)(values)
    flags: Array = values == 1
    is_invalid = values != flags
    if is_invalid.any():
        raise _create_flag_error(canonicalize(values[is_invalid][0]))
    return flags


def read_ignore_values(values: Iterable[Label]) -> frozenset[Label]:
    ignore_values = frozenset(read_label_list("ignore_values", values))
    for value in ignore_values:
        if value in _FLAGS or not isinstance(value, int | float | None):
            raise ValueError(
                "ignore_values must list numbers other than 0 and 1, such as -100, or None for "
                f"missing cells, not {format_value(value)}."
            )
    return ignore_values


def find_ignored_cells(truth: Array, ignore_values: frozenset[Label]) -> Array:
    """Return the mask of the cells whose value is in `ignore_values`. None matches NaN."""
    if truth.dtype.kind not in "biuf":
        truth = read_numbers(truth.ravel(), 0, "y_true").reshape(truth.shape)
    is_ignored = np.zeros(truth.shape, np.bool_)
    for value in ignore_values:
        is_ignored |= truth != truth if value is None else truth == value
    return is_ignored


def _create_flag_error(value: object) -> ValueError:
    if is_fractional(value):
        advice = "For scores, pass threshold=0.5 with a batch; for logits, threshold=0, logits=True"
    else:
        advice = (
            f"If it marks an unknown truth, pass ignore_values=[{value!r:.60}] to the constructor"
        )
    return ValueError(
        f"Each label must be marked 0 or 1, but one is {format_value(value)}. {advice}."
    )
