"""Engine-specific implementations of the operations that narwhals does not provide uniformly."""

# cloudpickle evaluates the annotations of the closures that it sends to workers.
from __future__ import annotations

import sys
from collections.abc import Hashable
from typing import TYPE_CHECKING

import narwhals as nw
import numpy as np

from streamprec.inputs.arrays import get_library_name, unwrap_narwhals
from streamprec.inputs.weights import MAX_WEIGHT

if TYPE_CHECKING:
    import dask.dataframe as dd
    import pandas as pd
    import polars as pl
    import pyarrow as pa
    from duckdb import DuckDBPyRelation
    from pyspark.sql import DataFrame as SparkFrame

type NativeLazyFrame = pl.LazyFrame | DuckDBPyRelation | dd.DataFrame | SparkFrame
type NativeEagerFrame = pd.DataFrame | pl.DataFrame | pa.Table
type NativeFrame = NativeEagerFrame | NativeLazyFrame
type NativeSeries = pd.Series | pl.Series | pa.ChunkedArray
type EagerFrame = nw.DataFrame[NativeEagerFrame]
type LazyFrame = nw.LazyFrame[NativeLazyFrame]

# Unlike NumPy's dtypes, these store a null without a cast to float, which is inexact above 2**53.
_NULLABLE_DTYPES = {"i": "Int64", "u": "UInt64", "b": "boolean"}


def get_engine_name(frame: object) -> str:
    return get_library_name(unwrap_narwhals(frame)).strip("_")


def get_column_names(frame: NativeFrame) -> list[Hashable]:
    engine = get_engine_name(frame)
    if engine == "polars":
        return list(frame.collect_schema())
    return list(frame.column_names if engine == "pyarrow" else frame.columns)


def select_columns(frame: NativeFrame, indices: dict[str, int]) -> NativeFrame:
    """Select columns by index and name them by role. Engines parse `.`, `*` and `^` in names.

    String columns get a binary collation, so that distinct labels never compare equal.
    """
    engine = get_engine_name(frame)
    if engine == "duckdb":
        dtypes, expressions = frame.types, []
        for role, index in indices.items():
            collation = ' COLLATE "binary"' if str(dtypes[index]) == "VARCHAR" else ""
            expressions.append(f'#{index + 1}{collation} "{role}"')
        return frame.project(", ".join(expressions))
    if engine == "pyspark":
        return _select_spark_columns(frame, indices)
    if engine == "polars":
        return frame.select(sys.modules["polars"].nth(i).alias(role) for role, i in indices.items())
    if engine == "pyarrow":
        return sys.modules["pyarrow"].table({role: frame.column(i) for role, i in indices.items()})
    names = {role: frame.columns[index] for role, index in indices.items()}

    def select_from_partition(partition: pd.DataFrame) -> pd.DataFrame:
        # The index is dropped because its name could collide with a role.
        columns = {role: partition[name].reset_index(drop=True) for role, name in names.items()}
        return type(partition)(columns, copy=False)

    if engine == "dask":
        return frame[list(dict.fromkeys(names.values()))].map_partitions(select_from_partition)
    return select_from_partition(frame)


def _select_spark_columns(frame: SparkFrame, indices: dict[str, int]) -> SparkFrame:
    if frame.isStreaming:
        raise TypeError("frame is a streaming DataFrame. Use streamprec.spark.foreach_batch.")
    dtypes = [dtype for _, dtype in frame.dtypes]
    expressions = []
    for role, index in indices.items():
        collation = " COLLATE UTF8_BINARY" if "collate" in dtypes[index] else ""
        expressions.append(f"c{index}{collation} AS `{role}`")
    selected = frame.toDF(*(f"c{index}" for index in range(len(dtypes)))).selectExpr(*expressions)
    for role, index in indices.items():
        if dtypes[index] == "vector":
            from pyspark.ml.functions import vector_to_array

            selected = selected.withColumn(role, vector_to_array(selected[role]))
    return selected


def add_epoch_microseconds(frame: LazyFrame) -> LazyFrame | None:
    """Add `time` in epoch microseconds as the column `period`, or return None if unsupported.

    The result does not depend on the session's time zone.
    """
    engine, dtype = get_engine_name(frame), frame.collect_schema()["time"]
    if engine == "dask" or not (dtype.is_numeric() or dtype in (nw.Datetime, nw.Date)):
        return None
    if dtype.is_numeric():
        return frame.with_columns(period=(nw.col("time").cast(nw.Float64) * 1e6).round())
    native = frame.to_native()
    if engine == "duckdb":
        native = native.project('*, epoch_us("time") AS period')
    elif engine == "polars":
        native = native.with_columns(period=sys.modules["polars"].col("time").dt.epoch("us"))
    elif getattr(dtype, "time_zone", None):
        native = native.selectExpr("*", "unix_micros(time) AS period")
    else:
        naive = "timestampdiff(MICROSECOND, TIMESTAMP_NTZ'1970-01-01', cast(time AS TIMESTAMP_NTZ))"
        native = native.selectExpr("*", f"{naive} AS period")
    result: LazyFrame = nw.from_native(native)
    return result


def group_dask_pairs(
    frame: LazyFrame, group_columns: list[str], float_columns: list[str], float_labels: list[float]
) -> LazyFrame:
    """Do what `query_plan._group_pairs` does, and persist the result on the workers.

    Through narwhals, every operation would first hash all of the frame's in-memory data.
    """
    native = frame.to_native()
    nullable_dtypes = {
        name: _NULLABLE_DTYPES[dtype.kind]
        for name, dtype in native.dtypes[group_columns].items()
        if isinstance(dtype, np.dtype) and dtype.kind in _NULLABLE_DTYPES
    }
    options = {"dropna": False, "observed": True, "sort": False}

    # A closure is pickled by value, so the workers need only pandas.
    def group_partition(partition: pd.DataFrame) -> pd.DataFrame:
        for name in float_columns:
            column = partition[name]
            is_score = (column % 1 > 0).fillna(False) & ~column.isin(float_labels)
            partition = partition.assign(**{name: column.mask(is_score, float("inf"))})
        if "weight" in partition:
            w = partition["weight"].astype(float)
            partition = partition.assign(weight=w.where((w >= 0) & (w <= MAX_WEIGHT), float("inf")))
            totals = partition.groupby(group_columns, **options)["weight"].sum()
        else:
            totals = partition.groupby(group_columns, **options).size()
        return totals.reset_index(name="weight").astype(nullable_dtypes)

    sums = native.map_partitions(group_partition).groupby(group_columns, **options)["weight"].sum()
    pairs: LazyFrame = nw.from_native(sums.reset_index().persist())
    return pairs
