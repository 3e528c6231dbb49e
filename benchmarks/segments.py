"""Segments, 10 classes."""

from collections import defaultdict
from datetime import timedelta
from functools import partial

import numpy as np
import pandas as pd
from river import metrics
from scipy.stats import norm
from sklearn.metrics import precision_score

from benchmarks.datasets import generate_labels, generate_pairs
from benchmarks.harness import Case, compare_cases, create_call_case
from streamprec import Grouped, History, accumulate

RIVER_PEER = "a dict of river metrics"
create_river_metrics = partial(defaultdict, metrics.MacroPrecision)


def generate_frame(row_count, segment_count):
    y_true, y_pred = generate_labels(row_count, 10)
    keys = np.random.default_rng(1).integers(segment_count, size=row_count)
    return pd.DataFrame({"key": keys, "t": y_true, "p": y_pred})


def compare_segment_scores(row_count, segment_count):
    frame = generate_frame(row_count, segment_count)

    def score_with_streamprec():
        grouped = accumulate(frame, "t", "p", by="key", over="seen")
        return list(grouped.score("precision", "macro").values())

    def score_with_sklearn():
        scores = frame.groupby("key").apply(
            lambda group: precision_score(group.t, group.p, average="macro", zero_division=0)
        )
        return scores.tolist()

    return compare_cases(
        f"scores of {segment_count:,} segments, {row_count:,} rows",
        create_call_case(score_with_streamprec),
        {"pandas with scikit-learn": create_call_case(score_with_sklearn)},
    )


def compare_interval_frames(segment_count, period_count):
    """Time a frame of recall and specificity with their bounds, from counts that are in memory."""
    rng, row_count = np.random.default_rng(0), 2_000_000
    frame = pd.DataFrame(rng.integers(2, size=(row_count, 2)), columns=["t", "p"])
    frame["key"] = rng.integers(segment_count, size=row_count)
    frame["time"] = 3600 * rng.integers(period_count, size=row_count)
    grouped = Grouped(template=History(timedelta(hours=1)))
    grouped.update_many(frame["key"], frame["t"], frame["p"], t=frame["time"])
    counts = frame.groupby(["key", "time", "t", "p"]).size()

    def bound_with_streamprec():
        scores = grouped.to_frame(measures=["recall", "specificity"], intervals=True)
        return scores.filter(regex="_low|_high").sum().tolist()

    def bound_with_pandas():
        table, z, sums = counts.unstack(["t", "p"], fill_value=0), norm.ppf(0.975), []
        for label in (1, 0):
            correct, total = table[label, label], table[label].sum(axis=1)
            center = correct + z**2 / 2
            radius = z * np.sqrt(correct * (total - correct) / total + z**2 / 4)
            sums += [((center + sign * radius) / (total + z**2)).sum() for sign in (-1, 1)]
        return sums

    return compare_cases(
        f"`to_frame(intervals=True)`, {segment_count:,} segments by {period_count:,} periods",
        create_call_case(bound_with_streamprec),
        {"pandas, from its counts": create_call_case(bound_with_pandas)},
    )


def compare_batch_updates(row_count, segment_count):
    frame = generate_frame(row_count, segment_count)

    def update_grouped(grouped):
        grouped.update_many(frame["key"], frame["t"], frame["p"])

    def count_with_pandas(state):
        state["counts"] = frame.groupby(["key", "t", "p"]).size()

    def get_pandas_accuracy(state):
        return state["counts"].reset_index(name="n").query("t == p").n.sum() / row_count

    return compare_cases(
        f"`Grouped.update_many`, {segment_count:,} segments, {row_count:,} rows",
        Case(Grouped, update_grouped, lambda grouped: grouped.overall().accuracy()),
        {"pandas group-by": Case(dict, count_with_pandas, get_pandas_accuracy)},
    )


def compare_single_updates(rows):
    def update_grouped(grouped):
        for key, y_true, y_pred in rows:
            grouped.update(key, y_true, y_pred)

    def update_river(metrics_by_key):
        for key, y_true, y_pred in rows:
            metrics_by_key[key].update(y_true, y_pred)

    peer = Case(create_river_metrics, update_river, lambda metrics_by_key: metrics_by_key[3].get())
    return compare_cases(
        "`Grouped.update`",
        Case(Grouped, update_grouped, lambda grouped: grouped[3].precision("macro")),
        {RIVER_PEER: peer},
        operation_count=len(rows),
    )


def compare_queries_after_updates(row_count, class_count):
    rows = [(i % 20, *pair) for i, pair in enumerate(generate_pairs(row_count, class_count))]

    def update_and_query_grouped(grouped):
        for key, y_true, y_pred in rows:
            grouped.update(key, y_true, y_pred)
            score = grouped[key].f1("macro")
        return score

    def update_and_query_river(metrics_by_key):
        for key, y_true, y_pred in rows:
            metrics_by_key[key].update(y_true, y_pred)
            score = metrics_by_key[key].get()
        return score

    return compare_cases(
        f"`Grouped.update`, then that key's macro F1, {class_count} classes",
        Case(Grouped, update_and_query_grouped),
        {RIVER_PEER: Case(partial(defaultdict, metrics.MacroF1), update_and_query_river)},
        operation_count=len(rows),
    )


def run_benchmarks():
    for segment_count in (1000, 20):
        yield compare_segment_scores(1_000_000, segment_count)
    yield compare_interval_frames(100, 720)
    for row_count, segment_count in ((1000, 20), (1_000_000, 100), (1_000_000, 50_000)):
        yield compare_batch_updates(row_count, segment_count)
    rows = generate_frame(30_000, 20).to_numpy().tolist()
    yield compare_single_updates(rows)
    for class_count in (2, 10, 100):
        yield compare_queries_after_updates(10_000, class_count)
