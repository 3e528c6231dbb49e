"""Curves, per row."""

from functools import partial

import numpy as np
import pandas as pd
import torch
from river import metrics
from sklearn.metrics import average_precision_score, roc_auc_score
from torcheval.metrics import BinaryBinnedAUPRC

from benchmarks.cases import get_river_score, update_batches, update_pairs
from benchmarks.datasets import generate_scores, split_columns
from benchmarks.harness import Case, compare_cases, create_call_case
from streamprec import Curve, Grouped, History, Window

QUERY_COUNT = 1000


def create_query_case(create_metric, pairs, query):
    """Time the last `QUERY_COUNT` of `pairs`, with a call to `query` after each update."""

    def create_state():
        metric = update_pairs(create_metric(), pairs[:-QUERY_COUNT])
        query(metric)
        return metric

    def update_and_query(metric):
        for y_true, score in pairs[-QUERY_COUNT:]:
            metric.update(y_true, score)
            query(metric)

    return Case(create_state, update_and_query, query)


def compute_average_precision(batches):
    return update_batches(Curve(), batches).average_precision()


def compute_binned_average_precision(tensors):
    metric = BinaryBinnedAUPRC(threshold=201)
    for batch in tensors:
        metric.update(*batch)
    return float(metric.compute())


def compare_batches(y_true, scores):
    for batch_size, batch_count in ((256, 1000), (2_000_000, 1)):
        row_count = batch_size * batch_count
        batches = split_columns((y_true[:row_count], scores[:row_count]), batch_count)
        tensors = [
            (torch.from_numpy(batch_scores).float(), torch.from_numpy(batch_labels))
            for batch_labels, batch_scores in batches
        ]
        peer = create_call_case(partial(compute_binned_average_precision, tensors))
        yield compare_cases(
            f"`Curve`, {batch_size:,} a call, then average precision",
            create_call_case(partial(compute_average_precision, batches)),
            {"torcheval, 201 thresholds": peer},
            operation_count=row_count,
            tolerance=0.02,
        )
    yield compare_cases(
        "`Curve`, 2,000,000 a call, then average precision",
        create_call_case(partial(compute_average_precision, [(y_true, scores)])),
        {"scikit-learn": create_call_case(partial(average_precision_score, y_true, scores))},
        operation_count=len(y_true),
        tolerance=1e-4,
    )


def compare_single_updates(pairs):
    def update_then_query(query, metric):
        return query(update_pairs(metric, pairs))

    yield compare_cases(
        "`Curve.update`, and the AUC at the end",
        Case(Curve, partial(update_then_query, Curve.roc_auc)),
        {"river ROCAUC": Case(metrics.ROCAUC, partial(update_then_query, get_river_score))},
        operation_count=len(pairs),
    )
    yield compare_cases(
        "`Curve.update`, then the AUC, at 20,000 scores",
        create_query_case(Curve, pairs, Curve.roc_auc),
        {"river ROCAUC": create_query_case(metrics.ROCAUC, pairs, get_river_score)},
        operation_count=QUERY_COUNT,
    )
    for window_size in (100, 1000, 10_000):
        create_window = partial(Window, window_size, template=Curve())
        create_peer = partial(metrics.RollingPRAUC, window_size)
        yield compare_cases(
            f"a pair into a `Window` of {window_size:,}, then average precision",
            create_query_case(create_window, pairs, Window.average_precision),
            {"river RollingPRAUC": create_query_case(create_peer, pairs, get_river_score)},
            operation_count=QUERY_COUNT,
            tolerance=0.1,  # river interpolates linearly between the points of the curve.
        )


def compare_segments(segment_count, y_true, scores):
    keys = np.random.default_rng(1).integers(segment_count, size=len(y_true))
    frame = pd.DataFrame({"key": keys, "t": y_true, "s": scores})

    def score_with_streamprec():
        grouped = Grouped(template=Curve())
        grouped.update_many(keys, y_true, scores)
        return list(grouped.average_precision().values())

    def score_with_sklearn():
        groups = frame.groupby("key")
        return groups.apply(lambda group: average_precision_score(group.t, group.s)).tolist()

    return compare_cases(
        f"average precision of {segment_count} segments, {len(y_true):,} rows",
        create_call_case(score_with_streamprec),
        {"pandas with scikit-learn": create_call_case(score_with_sklearn)},
    )


def compare_cumulative_auc(period_count, y_true, scores, period_rows=1000):
    row_count = period_count * period_rows

    def score_with_streamprec():
        history = History(period_rows, template=Curve())
        history.update_many(y_true[:row_count], scores[:row_count])
        return list(history.score("roc_auc", cumulative=True).values())

    def score_with_sklearn():
        stops = range(period_rows, row_count + 1, period_rows)
        return [roc_auc_score(y_true[:stop], scores[:stop]) for stop in stops]

    return compare_cases(
        f"cumulative AUC of {period_count} periods of {period_rows:,} rows",
        create_call_case(score_with_streamprec),
        {"scikit-learn on each prefix": create_call_case(score_with_sklearn)},
    )


def run_benchmarks():
    y_true, scores = generate_scores(2_000_000)
    yield from compare_batches(y_true, scores)
    pairs = list(zip((y_true[:20_000] > 0).tolist(), scores[:20_000].tolist()))
    yield from compare_single_updates(pairs)
    yield compare_segments(400, y_true[:400_000], scores[:400_000])
    yield compare_segments(500, y_true, scores)
    for period_count in (20, 200):
        yield compare_cumulative_auc(period_count, y_true, scores)
