"""`accumulate` on 10 million rows, 10 classes."""

import subprocess
import sys
from functools import partial

import dask.dataframe as dd
import duckdb
import numpy as np
import polars as pl
import pyarrow as pa

from benchmarks.datasets import generate_labels
from benchmarks.harness import compare_cases, create_call_case, format_bytes, format_row
from streamprec import accumulate


def compute_accuracy(groups):
    """Return the accuracy of `groups`, an iterable of (y_true, y_pred, weight)."""
    groups = list(groups)
    correct_weight = sum(weight for y_true, y_pred, weight in groups if y_true == y_pred)
    return correct_weight / sum(weight for _, _, weight in groups)


def score_with_pandas(frame, weight_column):
    groups = frame.groupby(["t", "p"], dropna=False)
    weights = groups[weight_column].sum() if weight_column else groups.size()
    if hasattr(weights, "compute"):  # Dask is lazy.
        weights = weights.compute()
    return compute_accuracy((*pair, weight) for pair, weight in weights.items())


def score_with_arrow(table, weight_column):
    aggregation = (weight_column, "sum") if weight_column else ([], "count_all")
    groups = table.group_by(["t", "p"]).aggregate([aggregation])
    return compute_accuracy(row.values() for row in groups.to_pylist())


def score_with_polars(frame, weight_column):
    aggregation = pl.sum(weight_column) if weight_column else pl.len()
    return compute_accuracy(frame.lazy().group_by("t", "p").agg(aggregation).collect().rows())


def score_with_duckdb(relation, weight_column):
    aggregation = f"sum({weight_column})" if weight_column else "count(*)"
    return compute_accuracy(relation.aggregate(f"t, p, {aggregation}").fetchall())


def score_with_streamprec(frame, weight_column):
    return accumulate(frame, "t", "p", weight_column).accuracy()


def measure_peak_memory(row_count):
    """Return the peak resident bytes of a process that accumulates a `Curve` from DuckDB."""
    query = f"SELECT range % 2 AS t, range % 1000003 / 1000003 AS s FROM range({row_count})"
    script = (
        "import duckdb, streamprec\n"
        f"frame = duckdb.sql({query!r})\n"
        "curve = streamprec.accumulate(frame, 't', 's', template=streamprec.Curve())\n"
        f"assert curve.total == {row_count}\n"
        "print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"
    )
    return 1024 * int(subprocess.check_output([sys.executable, "-c", script]).split()[-1])


def compare_engines(title, table):
    weight_column = "w" if "w" in table.column_names else None
    with duckdb.connect() as connection:
        connection.from_arrow(table).create("log")
        pandas_frame = table.to_pandas()
        polars_frame = pl.from_arrow(table)
        engines = {
            "pandas": (pandas_frame, score_with_pandas),
            "Arrow": (table, score_with_arrow),
            "Polars": (polars_frame, score_with_polars),
            "lazy Polars": (polars_frame.lazy(), score_with_polars),
            "DuckDB": (connection.table("log"), score_with_duckdb),
            "Dask": (dd.from_pandas(pandas_frame, npartitions=8).persist(), score_with_pandas),
        }
        for engine, (frame, score_with_engine) in engines.items():
            peer = create_call_case(partial(score_with_engine, frame, weight_column))
            yield compare_cases(
                f"{engine}, {title}",
                create_call_case(partial(score_with_streamprec, frame, weight_column)),
                {"its bare group-by": peer},
            )


def run_benchmarks():
    baseline_bytes = measure_peak_memory(10**7)
    peak_bytes = measure_peak_memory(10**8)
    title = "DuckDB, memory for a `Curve` of 100 million rows"
    yield format_row(title, peak_bytes, "itself at 10 million", baseline_bytes, format_bytes)

    y_true, y_pred = generate_labels(10_000_000, 10)
    class_names = pa.array([f"class-{index}" for index in range(10)])
    weights = np.random.default_rng(0).random(len(y_true))
    tables = {
        "integers": pa.table({"t": y_true, "p": y_pred}),
        "text": pa.table({"t": class_names.take(y_true), "p": class_names.take(y_pred)}),
        "weights": pa.table({"t": y_true, "p": y_pred, "w": weights}),
    }
    for title, table in tables.items():
        yield from compare_engines(title, table)
