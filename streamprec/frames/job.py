"""Counts in-memory chunks of a frame, on the driver or on a worker."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass

import narwhals as nw
import numpy as np

from streamprec.frames.engines import EagerFrame, NativeFrame, NativeSeries
from streamprec.inputs.arrays import get_library_name, stack_rows, to_array
from streamprec.inputs.columns import Column, read_column, zip_columns
from streamprec.inputs.labels import format_value
from streamprec.inputs.matrices import LabeledMatrix
from streamprec.scopes.frame_counts import BatchOptions, TableCounts
from streamprec.summaries.base import BaseAccumulator, get_state
from streamprec.summaries.class_curves import ClassCurves
from streamprec.summaries.comparison import Comparison
from streamprec.summaries.multilabel import Multilabel

_CARDINALITY_SAMPLE_SIZE = 100_000


@dataclass(frozen=True)
class CountingJob:
    """Specifies what to count. A chunk's columns are named by role: truth, pred0, key0, etc."""

    prototype: BaseAccumulator
    names_by_role: dict[str, Hashable]
    has_tuple_keys: bool
    wall_clock: int
    options: BatchOptions

    def get_roles(self, prefix: str) -> list[str]:
        return [role for role in self.names_by_role if role.rstrip("0123456789") == prefix]

    def create_counts(self) -> TableCounts:
        return TableCounts(self.prototype, self.wall_clock)

    def count_rows(self, frame: EagerFrame) -> TableCounts:
        counts = self.create_counts()
        self._add_rows(counts, frame)
        return counts

    def count_chunks(self, chunks: Iterable[NativeFrame]) -> TableCounts:
        """Count chunks of a lazy frame, in which an id column would make the result unbounded."""
        counts = self.create_counts()
        for chunk in chunks:
            frame = nw.from_native(chunk, eager_only=True)
            if len(frame) >= _CARDINALITY_SAMPLE_SIZE:
                sample = frame[:_CARDINALITY_SAMPLE_SIZE]
                self.check_cardinality(sample, [*self.get_roles("key"), "truth"], 0.98)
            self._add_rows(counts, frame)
        return counts

    def check_cardinality(self, frame: EagerFrame, roles: list[str], max_ratio: float) -> None:
        """Raise if a column's ratio of distinct values to rows is at least `max_ratio`."""
        for role in roles:
            if role in frame.columns and not frame.schema[role].is_nested():
                distinct_count = frame[role].n_unique()
                if distinct_count >= max_ratio * len(frame):
                    raise ValueError(
                        f"The column {format_value(self.names_by_role[role])} has at least "
                        f"{distinct_count:,} distinct values: it looks like ids or scores, not "
                        "classes or segments. If that is intended, collect the frame into memory."
                    )

    def read_keys(self, frame: EagerFrame) -> Column | None:
        columns = [read_column(frame[role].to_native(), "by") for role in self.get_roles("key")]
        if self.has_tuple_keys:
            return zip_columns(columns)
        return columns[0] if columns else None

    def _add_rows(self, counts: TableCounts, frame: EagerFrame) -> None:
        if not len(frame):
            return
        w = frame["weight"].to_native() if "weight" in frame.columns else None
        t = frame["time"].to_native() if "time" in frame.columns else None
        keys = self.read_keys(frame)
        y_true, y_pred = self._read_side(frame, "truth"), self._read_side(frame, "pred")
        if isinstance(y_true, LabeledMatrix) and isinstance(y_pred, LabeledMatrix):
            _pair_columns(y_true, y_pred)
        counts.add_rows(keys, y_true, y_pred, w, t, self.options)

    def _read_side(self, frame: EagerFrame, side: str) -> object:
        """Return the `y_true` or `y_pred` argument, for the `side` "truth" or "pred"."""
        summary_type = get_state(self.prototype).summary_type
        if side not in self.names_by_role:  # The user passed a list of columns.
            roles = self.get_roles(side)
            columns = {self.names_by_role[role]: frame[role].to_native() for role in roles}
            if side == "pred" and issubclass(summary_type, Comparison):
                return columns
            return LabeledMatrix(np.array(list(map(to_array, columns.values()))).T, list(columns))
        column = frame[side]
        if not _is_list_column(column):
            return column.to_native()
        if side == "truth" and issubclass(summary_type, ClassCurves):
            return [row if row is None else set(row) for row in column.to_list()]
        if issubclass(summary_type, Multilabel):
            return column.to_native()
        return _convert_to_matrix(column)


def _pair_columns(y_true: LabeledMatrix, y_pred: LabeledMatrix) -> None:
    """Give the predictions the names of the true columns, in order, if all their own differ."""
    if y_true.shape == y_pred.shape and set(y_true.columns).isdisjoint(y_pred.columns):
        y_pred.columns = y_true.columns


def _is_pandas_object_column(column: nw.Series[NativeSeries]) -> bool:
    return get_library_name(column.to_native()) == "pandas" and column.dtype == nw.Object


def _is_list_column(column: nw.Series[NativeSeries]) -> bool:
    if _is_pandas_object_column(column):
        return isinstance(column.to_native().iloc[0], list | np.ndarray)
    return column.dtype in (nw.List, nw.Array)


def _convert_to_matrix(column: nw.Series[NativeSeries]) -> object:
    """Return score vectors as a matrix, or as a list if any is null or their lengths differ."""
    if _is_pandas_object_column(column):
        return stack_rows(list(column.to_native()))
    vectors = column.to_arrow()
    if vectors.null_count:
        return vectors.to_pylist()
    if hasattr(vectors, "offsets"):  # A variable-length list type.
        lengths = np.asarray(vectors.value_lengths())
        if (lengths != lengths[0]).any():
            return vectors.to_pylist()
    return vectors.flatten().to_numpy(zero_copy_only=False).reshape(len(vectors), -1)
