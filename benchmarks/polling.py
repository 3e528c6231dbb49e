"""Scopes that are queried while rows arrive."""

from datetime import timedelta
from functools import partial
from itertools import batched

from river import metrics, utils

from benchmarks.datasets import generate_pairs
from benchmarks.harness import Case, compare_cases
from streamprec import Grouped, TimeWindow, Window

RIVER_METRICS = [
    metrics.MacroPrecision,
    metrics.MacroRecall,
    metrics.MacroF1,
    metrics.Accuracy,
    metrics.CohenKappa,
]


def compare_five_measures(class_count):
    chunks = list(batched(generate_pairs(10_000, class_count), 100, strict=True))

    def poll_window(window):
        for chunk in chunks:
            for y_true, y_pred in chunk:
                window.update(y_true, y_pred)
            scores = [window.precision("macro"), window.recall("macro"), window.f1("macro")]
            scores += window.accuracy(), window.kappa()
        return scores

    def create_rolling_metrics():
        return [utils.Rolling(metric_class, window_size=1000) for metric_class in RIVER_METRICS]

    def poll_river(rolling_metrics):
        for chunk in chunks:
            for y_true, y_pred in chunk:
                for metric in rolling_metrics:
                    metric.update(y_true, y_pred)
            scores = [metric.get() for metric in rolling_metrics]
        return scores

    return compare_cases(
        f"five measures of a `Window(1000)` every 100 rows, {class_count} classes",
        Case(partial(Window, 1000), poll_window),
        {"five of river's Rolling": Case(create_rolling_metrics, poll_river)},
        operation_count=10_000,
    )


def compare_total_polling(batch_size):
    """Time a row and a read of `total` with ten times the keys. A constant cost gives 1x."""
    pairs = generate_pairs(2000, 10)

    def create_case(key_count):
        def create_grouped():
            grouped = Grouped(template=TimeWindow(timedelta(hours=1)))
            grouped.update_many(range(key_count), [0] * key_count, [0] * key_count, t=0)
            return grouped

        def update_and_poll(grouped):
            for second, rows in enumerate(batched(pairs, batch_size, strict=True)):
                if batch_size == 1:
                    grouped.update(second % key_count, *rows[0], t=second)
                else:
                    grouped.update_many([second % key_count] * batch_size, *zip(*rows), t=second)
                total = grouped.total
            return total - key_count

        return Case(create_grouped, update_and_poll)

    return compare_cases(
        f"`total` of 10,000 keys in a `TimeWindow`, after each batch of {batch_size}",
        create_case(10_000),
        {"itself with 1,000 keys": create_case(1000)},
        operation_count=len(pairs) // batch_size,
    )


def run_benchmarks():
    for class_count in (2, 10, 100):
        yield compare_five_measures(class_count)
    for batch_size in (1, 20):
        yield compare_total_polling(batch_size)
