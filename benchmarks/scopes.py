"""Summaries in scopes."""

from datetime import datetime, timedelta
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
from river import metrics, utils
from sklearn.metrics import precision_score

from benchmarks.cases import (
    create_rolling_precision,
    get_macro_precision,
    get_river_score,
    update_and_query_macro,
    update_and_query_river,
    update_columns,
)
from benchmarks.datasets import generate_labels, generate_pairs, generate_timestamps
from benchmarks.harness import Case, compare_cases, create_call_case
from streamprec import Fading, Grouped, History, TimeWindow, Window

ROW_COUNT = 2_000_000
HOUR = timedelta(hours=1)


def compare_window_queries():
    for class_count in (2, 10, 100):
        pairs = generate_pairs(5000, class_count)
        run = partial(update_and_query_macro, pairs=pairs)
        run_river = partial(update_and_query_river, pairs=pairs)
        yield compare_cases(
            f"`Window`, a pair and a macro query, {class_count} classes",
            Case(partial(Window, 1000), run, get_macro_precision),
            {"river Rolling": Case(create_rolling_precision, run_river, get_river_score)},
            operation_count=len(pairs),
        )


def compare_time_window_queries():
    rows = list(zip(generate_pairs(30_000, 10), generate_timestamps(30_000)))

    def create_case(create_window, query):
        def update_and_query(window):
            for (y_true, y_pred), timestamp in rows:
                window.update(y_true, y_pred, t=timestamp)
                query(window)

        return Case(create_window, update_and_query, query)

    for rows_per_bucket in (250, 1):
        period = timedelta(seconds=60 * rows_per_bucket)
        create_peer = partial(utils.TimeRolling, metrics.MacroPrecision, period=period)
        yield compare_cases(
            f"`TimeWindow`, a pair and a macro query, {rows_per_bucket} a bucket",
            create_case(partial(TimeWindow, period), get_macro_precision),
            {"river TimeRolling": create_case(create_peer, get_river_score)},
            operation_count=len(rows),
        )


def compare_shuffled_rows():
    """Compare with pandas: river's `TimeRolling` keeps an expired row until its clock advances."""
    row_count = 24 * 3600
    y_true, y_pred = generate_labels(row_count, 10)
    timestamps = np.random.default_rng(1).permutation(row_count).astype("datetime64[s]")
    frame = pd.DataFrame({"t": y_true, "p": y_pred, "time": timestamps})

    def score_with_streamprec():
        return update_columns(TimeWindow(HOUR), y_true, y_pred, t=timestamps).precision("macro")

    def score_with_sklearn():
        last_hour = frame[frame.time > frame.time.max() - HOUR]
        return precision_score(last_hour.t, last_hour.p, average="macro")

    return compare_cases(
        "`TimeWindow.update_many`, a shuffled day into an hour, then a macro query",
        create_call_case(score_with_streamprec),
        {"pandas with scikit-learn": create_call_case(score_with_sklearn)},
        operation_count=row_count,
        tolerance=1e-3,  # streamprec 0.2.0 drops about 0.5% of the last hour's rows.
    )


def compare_late_fading_rows():
    key_count = 2000
    half_life = timedelta(minutes=1)
    now = datetime(2020, 1, 1)
    pairs = generate_pairs(200, 10)

    def create_grouped():
        columns = range(key_count), *generate_labels(key_count, 10)
        return update_columns(Grouped(template=Fading(half_life)), *columns, t=now)

    def create_case(age):
        timestamp = now - age
        expected_total = key_count + len(pairs) * 0.5 ** (age / half_life)

        def update_grouped(grouped):
            for key, (y_true, y_pred) in enumerate(pairs):
                grouped.update(key, y_true, y_pred, t=timestamp)

        # The total depends on `age`, so the result is its ratio to `expected_total`.
        return Case(create_grouped, update_grouped, lambda grouped: grouped.total / expected_total)

    return compare_cases(
        "`Grouped.update`, in a `Fading` of a minute with 2,000 keys, a row an hour old",
        create_case(HOUR),
        {"itself with current rows": create_case(timedelta(0))},
        operation_count=len(pairs),
    )


def compute_period_f1_with_polars(frame, period_start):
    rows = frame.lazy().with_columns(period=period_start)
    partition = ["key", "period"]
    true_counts = rows.group_by(*partition, label="t").agg(
        n=pl.len(), tp=(pl.col("t") == pl.col("p")).sum()
    )
    predicted_counts = rows.group_by(*partition, label="p").agg(n=pl.len(), tp=pl.lit(0, pl.UInt32))
    all_counts = pl.concat([true_counts, predicted_counts])
    class_counts = all_counts.group_by(*partition, "label").agg(pl.sum("n", "tp"))
    class_f1 = 2 * pl.col("tp") / pl.col("n")
    return class_counts.group_by(partition).agg(f1=class_f1.mean()).collect()


def compare_period_scores(description, template, timestamps, period_start):
    keys = np.random.default_rng(2).integers(100, size=ROW_COUNT)
    y_true, y_pred = generate_labels(ROW_COUNT, 10)
    frame = pl.DataFrame({"key": keys, "t": y_true, "p": y_pred, "time": timestamps})

    def sum_period_f1():
        grouped = Grouped(template=template)
        grouped.update_many(keys, y_true, y_pred, t=timestamps)
        return sum(sum(f1_by_period.values()) for f1_by_period in grouped.f1("macro").values())

    peer = create_call_case(lambda: compute_period_f1_with_polars(frame, period_start)["f1"].sum())
    return compare_cases(
        f"2 million rows into 100 keys by {description}, and each macro F1",
        create_call_case(sum_period_f1),
        {"a Polars query": peer},
    )


def generate_sorted_timestamps(day_count):
    offsets = np.random.default_rng(1).integers(day_count * 86_400 * 10**6, size=ROW_COUNT)
    return np.datetime64("2025-01-01") + np.sort(offsets).astype("timedelta64[us]")


def compare_grouped_history():
    hour = pl.col("time").dt.truncate("1h")
    return compare_period_scores("720 hours", History(HOUR), generate_sorted_timestamps(30), hour)


def compare_calendar_history():
    zone = "Europe/Berlin"
    timestamps = pl.Series(generate_sorted_timestamps(365)).dt.replace_time_zone("UTC")
    for unit, interval in (("day", "1d"), ("month", "1mo")):
        start = pl.col("time").dt.convert_time_zone(zone).dt.truncate(interval)
        template = History(unit, tz=zone)
        yield compare_period_scores(f"a year's {unit}s in Berlin", template, timestamps, start)


def run_benchmarks():
    yield from compare_window_queries()
    yield from compare_time_window_queries()
    yield compare_shuffled_rows()
    yield compare_late_fading_rows()
    yield compare_grouped_history()
    yield from compare_calendar_history()
