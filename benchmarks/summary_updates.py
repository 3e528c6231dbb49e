"""One row at a time, into the other summaries and scopes."""

from collections import Counter, defaultdict
from datetime import timedelta
from functools import partial

import numpy as np
from river import metrics, utils

from benchmarks.cases import get_river_score, update_and_query_river, update_pairs
from benchmarks.datasets import (
    generate_indicator_dicts,
    generate_labels,
    generate_pairs,
    generate_scores,
)
from benchmarks.harness import Case, compare_cases
from streamprec import ClassCurves, Comparison, Curve, Grouped, History, TimeWindow, Window
from streamprec import river as streamprec_metrics

ROW_COUNT = 10_000


def compare_with_river(title, create_metric, get_result, create_peer, pairs, run=update_pairs):
    update = partial(run, pairs=pairs)
    return compare_cases(
        title,
        Case(create_metric, update, get_result),
        {"river": Case(create_peer, update, get_river_score)},
        operation_count=len(pairs),
    )


def compare_multiple_models():
    rows = [
        (y_true, {"a": y_pred, "b": y_true, "c": y_pred // 2})
        for y_true, y_pred in generate_pairs(ROW_COUNT, 10)
    ]

    def update_river(metrics_by_model):
        joint_counts = Counter()  # A paired test needs the joint distribution.
        for y_true, predictions in rows:
            for name, y_pred in predictions.items():
                metrics_by_model[name].update(y_true, y_pred)
            joint_counts[y_true, *predictions.values()] += 1

    case = Case(
        Comparison, partial(update_pairs, pairs=rows), lambda comparison: comparison["c"].accuracy()
    )
    peer = Case(
        partial(defaultdict, metrics.Accuracy),
        update_river,
        lambda metrics_by_model: metrics_by_model["c"].get(),
    )
    peers = {"river and a `Counter`": peer}
    return compare_cases("`Comparison.update`, 3 models", case, peers, operation_count=ROW_COUNT)


def compare_class_curves():
    labels, _ = generate_labels(ROW_COUNT, 5)
    probabilities = np.random.default_rng(0).dirichlet(np.ones(5), ROW_COUNT).tolist()
    rows = [(label, dict(enumerate(row))) for label, row in zip(labels.tolist(), probabilities)]

    def update_river(metrics_by_class):
        for y_true, scores in rows:
            for label, score in scores.items():
                metrics_by_class[label].update(label == y_true, score)

    peer = Case(
        partial(defaultdict, metrics.ROCAUC),
        update_river,
        lambda metrics_by_class: np.mean([metric.get() for metric in metrics_by_class.values()]),
    )
    return compare_cases(
        "`ClassCurves.update`, 5 classes",
        Case(ClassCurves, partial(update_pairs, pairs=rows), ClassCurves.roc_auc),
        {"a dict of river ROCAUC": peer},
        operation_count=ROW_COUNT,
        tolerance=1e-3,
    )


def compare_grouped_time_windows():
    period = timedelta(hours=3)
    keys, _ = generate_labels(ROW_COUNT, 20, seed=1)
    timestamps = np.datetime64("1970-01-01", "us") + np.arange(ROW_COUNT) * np.timedelta64(
        100, "ms"
    )
    rows = list(zip(keys.tolist(), generate_pairs(ROW_COUNT, 10), timestamps.tolist()))

    def update_grouped(grouped):
        for key, (y_true, y_pred), timestamp in rows:
            grouped.update(key, y_true, y_pred, t=timestamp)

    def update_river(metrics_by_key):
        for key, (y_true, y_pred), timestamp in rows:
            metrics_by_key[key].update(y_true, y_pred, t=timestamp)

    create_grouped = partial(Grouped, template=TimeWindow(period))
    peer = Case(
        partial(defaultdict, partial(utils.TimeRolling, metrics.Accuracy, period=period)),
        update_river,
        lambda metrics_by_key: metrics_by_key[3].get(),
    )
    return compare_cases(
        "`Grouped.update`, in a `TimeWindow`",
        Case(create_grouped, update_grouped, lambda grouped: grouped[3].accuracy()),
        {"a dict of river TimeRolling": peer},
        operation_count=ROW_COUNT,
    )


def compare_history():
    pairs = generate_pairs(ROW_COUNT, 10)

    def update_river(metrics_by_period):
        for index, (y_true, y_pred) in enumerate(pairs):
            metrics_by_period[index // 1000].update(y_true, y_pred)

    case = Case(
        partial(History, 1000),
        partial(update_pairs, pairs=pairs),
        lambda history: history[3000].accuracy(),
    )
    peer = Case(
        partial(defaultdict, metrics.Accuracy),
        update_river,
        lambda metrics_by_period: metrics_by_period[3].get(),
    )
    peers = {"a dict of river metrics": peer}
    return compare_cases("`History.update`, count-based", case, peers, operation_count=ROW_COUNT)


def compare_roc_auc():
    labels, scores = generate_scores(ROW_COUNT)
    pairs = list(zip((labels > 0).tolist(), scores.tolist()))
    yield compare_with_river(
        '`river.Metric("roc_auc")`',
        partial(streamprec_metrics.Metric, "roc_auc", template=Curve()),
        get_river_score,
        metrics.ROCAUC,
        [(y_true, {False: 1 - score, True: score}) for y_true, score in pairs],
    )
    yield compare_with_river(
        "`Window.update`, of a `Curve`",
        partial(Window, 1000, template=Curve()),
        Window.roc_auc,
        partial(utils.Rolling, metrics.ROCAUC, 1000),
        pairs,
    )


def compare_river_wrappers():
    yield compare_with_river(
        "`river.MacroF1` in river's `Rolling`, and `get`",
        partial(utils.Rolling, streamprec_metrics.MacroF1, 1000),
        get_river_score,
        partial(utils.Rolling, metrics.MacroF1, 1000),
        generate_pairs(ROW_COUNT, 10),
        run=update_and_query_river,
    )
    indicators = generate_indicator_dicts(600, np.random.default_rng(0))
    yield compare_with_river(
        "`river.F1` in river's `SampleAverage`, which clones it",
        partial(metrics.multioutput.SampleAverage, streamprec_metrics.F1()),
        get_river_score,
        partial(metrics.multioutput.SampleAverage, metrics.F1()),
        list(zip(indicators[:300], indicators[300:])),
    )


def run_benchmarks():
    yield compare_multiple_models()
    yield compare_class_curves()
    yield compare_grouped_time_windows()
    yield compare_history()
    yield from compare_roc_auc()
    yield from compare_river_wrappers()
