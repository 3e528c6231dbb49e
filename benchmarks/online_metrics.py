"""Windows, river metrics and models, per pair."""

from datetime import timedelta
from functools import partial

import numpy as np
from river import metrics, utils
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import get_scorer
from torcheval.metrics import MulticlassPrecision

from benchmarks.cases import (
    create_batch_case,
    create_rolling_precision,
    create_torch_case,
    get_macro_precision,
    get_river_score,
    update_and_query_river,
    update_batches,
    update_pairs,
)
from benchmarks.datasets import (
    generate_batches,
    generate_labels,
    generate_pairs,
    generate_timestamps,
)
from benchmarks.harness import Case, compare_cases, create_call_case, create_expression_case
from streamprec import Fading, Scorer, TimeWindow, Window
from streamprec import river as streamprec_metrics

ROW_COUNT = 30_000
BATCH_SIZE = 250
RIVER_METRICS = [
    ("MacroF1", 10),
    ("WeightedPrecision", 10),
    ("MicroRecall", 10),
    ("Precision", 2),
    ("F1", 2),
    ("MCC", 2),
    ("CohenKappa", 2),
    ("CohenKappa", 10),
    ("BalancedAccuracy", 10),
    ("Accuracy", 10),
    ("Accuracy", 1000),
]
create_window = partial(Window, 1000)


def update_weighted_and_query(rows, query, window):
    for y_true, y_pred, weight in rows:
        window.update(y_true, y_pred, weight)
        query(window)


def update_timestamped_pairs(rows, window):
    for (y_true, y_pred), timestamp in rows:
        window.update(y_true, y_pred, t=timestamp)


def update_timestamped_batches(batches, window):
    for batch, timestamps in batches:
        window.update_many(*batch, t=timestamps)


def compare_row_windows(pairs, batches):
    update = partial(update_pairs, pairs=pairs)
    update_many = partial(update_batches, batches=batches)
    runs = {"update`": update, "update_many`, 250 a call": update_many}
    peers = {"river Rolling": Case(create_rolling_precision, update, get_river_score)}
    for suffix, run in runs.items():
        case = Case(create_window, run, get_macro_precision)
        yield compare_cases(f"`Window.{suffix}", case, peers, operation_count=ROW_COUNT)

    # The window validates every row, so the peer also reads every row.
    large_batches = [tuple(np.tile(column, 2000) for column in generate_labels(1000, 10))]
    create_peer = partial(MulticlassPrecision, num_classes=10, average="macro")
    yield compare_cases(
        "`Window(1000).update_many`, 2,000,000 a call",
        create_batch_case(create_window, large_batches),
        {"torcheval": create_torch_case(create_peer, large_batches)},
        operation_count=2_000_000,
    )
    for suffix, run in runs.items():
        yield compare_cases(
            f"`Fading.{suffix}",
            Case(partial(Fading, 500), run, get_macro_precision),
            peers,
            operation_count=ROW_COUNT,
            tolerance=0.03,  # river has no fading metric, and its window only approximates one.
        )


def compare_weighted_windows():
    row_count = 5000
    for class_count in (2, 10):
        pairs = generate_pairs(row_count, class_count)
        weights = np.random.default_rng(0).random(row_count).tolist()
        rows = [(*pair, weight) for pair, weight in zip(pairs, weights)]
        run = partial(update_weighted_and_query, rows, get_macro_precision)
        run_river = partial(update_weighted_and_query, rows, get_river_score)
        yield compare_cases(
            f"`Window`, fractional weights and a query each, {class_count} classes",
            Case(create_window, run, get_macro_precision),
            {"river Rolling": Case(create_rolling_precision, run_river, get_river_score)},
            operation_count=row_count,
        )


def compare_time_windows(pairs, batches):
    timestamps = generate_timestamps(ROW_COUNT)
    timestamp_batches = np.split(np.array(timestamps, "datetime64[us]"), len(batches))
    update = partial(update_timestamped_pairs, list(zip(pairs, timestamps)))
    update_many = partial(update_timestamped_batches, list(zip(batches, timestamp_batches)))
    for rows_per_bucket in (250, 1):
        period = timedelta(seconds=60 * rows_per_bucket)
        create_peer = partial(utils.TimeRolling, metrics.MacroPrecision, period=period)
        for suffix, run in {"update`": update, "update_many`, 250 a call": update_many}.items():
            yield compare_cases(
                f"`TimeWindow.{suffix}, {rows_per_bucket} a bucket",
                Case(partial(TimeWindow, period, over="seen"), run, get_macro_precision),
                {"river TimeRolling": Case(create_peer, update, get_river_score)},
                operation_count=ROW_COUNT,
            )


def compare_window_queries():
    query_count = 200
    columns = generate_labels(1000, 10)
    rolling = update_pairs(create_rolling_precision(), generate_pairs(1000, 10))
    peer = create_expression_case("rolling.get()", query_count, rolling=rolling)
    for scope, keywords in (
        (create_window(), {}),
        (TimeWindow(timedelta(hours=1)), {"t": np.arange(1000)}),
        (Fading(1e12), {}),
    ):
        scope.update_many(*columns, **keywords)
        yield compare_cases(
            f"`{type(scope).__name__}`, a macro query",
            create_expression_case('scope.precision("macro")', query_count, scope=scope),
            {"river Rolling": peer},
            operation_count=query_count,
        )


def compare_river_metrics():
    for name, class_count in RIVER_METRICS:
        pairs = generate_pairs(10_000, class_count)
        runs = {"`update` and `get`": partial(update_and_query_river, pairs=pairs)}
        if name in ("MacroF1", "Precision"):
            runs["`update`"] = partial(update_pairs, pairs=pairs)
        for title, run in runs.items():
            yield compare_cases(
                f"`river.{name}` {title}, {class_count:,} classes",
                Case(getattr(streamprec_metrics, name), run, get_river_score),
                {"river": Case(getattr(metrics, name), run, get_river_score)},
                operation_count=len(pairs),
            )


def compare_scorers():
    y, _ = generate_labels(200_000, 5)
    X = np.random.default_rng(0).normal(size=(len(y), 5)) + np.eye(5)[y]
    model = LogisticRegression().fit(X[:1000], y[:1000])
    return compare_cases(
        "`Scorer`, the model's own time included",
        create_call_case(partial(Scorer("f1", "macro"), model, X, y)),
        {"scikit-learn": create_call_case(partial(get_scorer("f1_macro"), model, X, y))},
        operation_count=len(y),
    )


def run_benchmarks():
    pairs = generate_pairs(ROW_COUNT, 10)
    batches = generate_batches(BATCH_SIZE, 10, ROW_COUNT // BATCH_SIZE)
    yield from compare_row_windows(pairs, batches)
    yield from compare_weighted_windows()
    yield from compare_time_windows(pairs, batches)
    yield from compare_window_queries()
    yield from compare_river_metrics()
    yield compare_scorers()
