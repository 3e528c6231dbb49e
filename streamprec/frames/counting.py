"""Resolves a frame's columns, and counts it in memory, with a group-by, or chunk by chunk."""

from collections.abc import Hashable
from typing import TYPE_CHECKING

import narwhals as nw
import numpy as np

from streamprec.counts.table import FP, CountTable
from streamprec.frames.engines import (
    EagerFrame,
    LazyFrame,
    add_epoch_microseconds,
    get_column_names,
    get_engine_name,
    select_columns,
)
from streamprec.frames.job import CountingJob
from streamprec.frames.periods import build_period_bucket
from streamprec.frames.query_plan import collect_groups
from streamprec.frames.workers import count_lazy_frame
from streamprec.inputs.arrays import read_numbers, unwrap_narwhals
from streamprec.inputs.batch import read_batch
from streamprec.inputs.columns import concatenate_columns
from streamprec.inputs.labels import format_value
from streamprec.inputs.timestamp_checks import read_wall_clock
from streamprec.scopes.frame_counts import BatchOptions, TableCounts, get_period_grid
from streamprec.scopes.grouped import By, get_scope_state
from streamprec.summaries.accumulator import Accumulator
from streamprec.summaries.base import BaseAccumulator, get_state
from streamprec.summaries.confusion import Confusion

if TYPE_CHECKING:
    import dask.dataframe as dd

_ENGINES = ("pandas", "polars", "pyarrow", "duckdb", "dask", "pyspark")
_GROUP_LIMIT = 1_000_000  # A larger result is checked for id columns before it is collected.
_MAX_UNGROUPED_POLARS_ROWS = 100_000  # Polars groups more strings faster than it exports them.


def count_frame(
    frame: object,
    prototype: BaseAccumulator,
    y_true: object,
    y_pred: object,
    w: Hashable,
    by: By,
    t: Hashable,
    options: BatchOptions,
) -> TableCounts:
    """Count a frame. The caller must then call `check_timestamps` on the result."""
    native = unwrap_narwhals(frame)
    engine = get_engine_name(native)
    if engine not in _ENGINES or not hasattr(type(native), "columns"):
        raise TypeError(
            "frame must be a pandas, Polars, Arrow, DuckDB, Dask or Spark frame; got "
            f"{type(native).__name__}. For sequences, use Accumulator.update_many."
        )
    scope = get_scope_state(prototype)
    if scope is not None and not scope.is_timed and engine in ("dask", "pyspark"):
        raise TypeError(
            f"{scope.title} depends on the order of the rows, which is undefined in a Dask or "
            "Spark frame. Use a time-based scope, with t=."
        )
    names_by_role = _assign_roles("truth", y_true) | _assign_roles("pred", y_pred)
    if by is not None:
        names_by_role |= _assign_roles("key", list(by) if isinstance(by, tuple) else by)
    if w is not None:
        names_by_role["weight"] = w
    if t is not None:
        names_by_role["time"] = t
    job = CountingJob(
        prototype, names_by_role, isinstance(by, list | tuple), read_wall_clock(), options
    )
    column_names = get_column_names(native)
    indices = {role: _find_column_index(column_names, name) for role, name in names_by_role.items()}
    selected = select_columns(native, indices)

    rows = nw.from_native(selected)
    is_eager = isinstance(rows, nw.DataFrame)
    prefers_group_by = not is_eager or (
        engine == "polars" and len(rows) > _MAX_UNGROUPED_POLARS_ROWS
    )
    if prefers_group_by and not options:  # Scores would have a group for each row.
        groupable = _prepare_group_by(rows.lazy(), prototype)
        if groupable is not None:
            return _count_with_group_by(groupable, job)
    return job.count_rows(rows) if is_eager else count_lazy_frame(selected, job)


def _assign_roles(role: str, names: object) -> dict[str, Hashable]:
    """Map `role` to a column name or, for a list of names, `role0`, `role1`, etc. to its items."""
    if not isinstance(names, list):
        return {role: names}
    if not names or len(set(map(repr, names))) < len(names):
        raise ValueError(
            f"A list of columns must be non-empty, without duplicates; got {format_value(names)}."
        )
    return {f"{role}{index}": name for index, name in enumerate(names)}


def _find_column_index(column_names: list[Hashable], name: object) -> int:
    if type(name).__name__ in ("Expr", "Expression", "Column", "Series", "list"):
        raise TypeError(
            f"Name each column, as in by='shop', rather than passing {format_value(name)}. "
            "To score an expression, add it to the frame first."
        )
    indices = [
        i for i, other in enumerate(column_names) if isinstance(name, Hashable) and other == name
    ]
    if len(indices) != 1:
        problem = "several columns" if indices else "no column"
        listing = ", ".join(map(format_value, column_names[:50]))
        raise ValueError(f"The frame has {problem} named {format_value(name)}. It has: {listing}.")
    return indices[0]


def _prepare_group_by(frame: LazyFrame, prototype: BaseAccumulator) -> LazyFrame | None:
    """Return `frame`, with the period bucket for a timed scope, if a group-by can count it."""
    schema = frame.collect_schema()
    has_labels = all(side in schema and not schema[side].is_nested() for side in ("truth", "pred"))
    if not (has_labels and issubclass(get_state(prototype).summary_type, Accumulator)):
        return None
    if get_engine_name(frame) == "dask" and _contains_vectors(frame.to_native()["pred"]):
        return None
    if get_scope_state(prototype) is None:
        return frame
    grid = get_period_grid(prototype)
    if grid is None or (timed_frame := add_epoch_microseconds(frame)) is None:
        return None
    return timed_frame.with_columns(period=build_period_bucket(nw.col("period"), grid))


def _contains_vectors(column: dd.Series) -> bool:
    """Sample an object column, whose dtype does not distinguish score vectors from labels."""
    sample = column.partitions[0].compute().head(100) if column.dtype == object else ()
    return not all(isinstance(value, Hashable) for value in sample)


def _count_with_group_by(frame: LazyFrame, job: CountingJob) -> TableCounts:
    state, keys = get_state(job.prototype), job.get_roles("key")
    group_keys = [*keys, "period"] if state.is_timed else keys
    can_reduce = not (state.is_timed or issubclass(state.summary_type, Confusion))
    groups = collect_groups(frame, group_keys, state.settings, can_reduce, _GROUP_LIMIT)
    if len(groups) == _GROUP_LIMIT:
        if "weight" in job.names_by_role or np.median(groups["weight"].to_numpy()) < 1.5:
            job.check_cardinality(groups, [*keys, "truth", "pred"], 0.25)
        groups = collect_groups(frame, group_keys, state.settings, can_reduce, limit=None)
        if len(groups) < _GROUP_LIMIT:
            raise ValueError(
                f"A result of over {_GROUP_LIMIT:,} groups needs a second read of the frame, "
                f"which returned only {len(groups):,}."
            )
    if "outcome" in groups.columns:
        return _read_class_counts(groups, job)
    counts = job.count_rows(groups)
    if state.is_timed:
        counts.add_times(groups.filter(nw.col("weight") > 0)["first_time"].to_native())
    return counts


def _read_class_counts(groups: EagerFrame, job: CountingJob) -> TableCounts:
    """Read a reduced result. An FP row has its class in `pred`, and a TP or FN row in `truth`."""
    batch = read_batch(*(groups[name].to_native() for name in ("truth", "pred", "weight")))
    weighted_rows, keys = batch.find_weighted_rows(), job.read_keys(groups)
    outcomes = read_numbers(groups["outcome"].to_native(), batch.row_count, "outcome")
    batch, outcomes = batch[weighted_rows], outcomes[weighted_rows].astype(np.intp)
    get_state(job.prototype).settings.check_truths(batch.truth[outcomes != FP])

    row_indices = np.arange(batch.row_count)
    label_indices = np.where(outcomes == FP, row_indices + batch.row_count, row_indices)
    labels = concatenate_columns(batch.truth, batch.pred)[label_indices]
    table = np.zeros((3, batch.row_count))
    table[outcomes, row_indices] = batch.weights
    counts = job.create_counts()
    counts.add_table(None if keys is None else keys[weighted_rows], CountTable(labels, table))
    return counts
