"""One pair at a time."""

from functools import partial

import numpy as np
from river import metrics

from benchmarks.cases import (
    get_macro_precision,
    get_river_score,
    update_and_query_macro,
    update_and_query_river,
    update_pairs,
)
from benchmarks.datasets import convert_to_text, generate_labels, generate_pairs
from benchmarks.harness import Case, compare_cases
from streamprec import Accumulator

ROW_COUNT = 50_000


def compare_macro_precision(title, pairs, run, run_river=None, warmup_pairs=()):
    """Time `run(metric, pairs)`. river's metric uses `run_river` if that is given."""
    case = Case(
        lambda: update_pairs(Accumulator(over="seen"), warmup_pairs),
        partial(run, pairs=pairs),
        get_macro_precision,
    )
    peer = Case(
        lambda: update_pairs(metrics.MacroPrecision(), warmup_pairs),
        partial(run_river or run, pairs=pairs),
        get_river_score,
    )
    return compare_cases(title, case, {"river": peer}, operation_count=len(pairs))


def update_weighted_pairs(metric, pairs):
    for y_true, y_pred in pairs:
        metric.update(y_true, y_pred, 0.7)


def update_weighted_and_query(pairs, method_name, metric):
    query = getattr(metric, method_name)
    for y_true, y_pred in pairs:
        metric.update(y_true, y_pred, 0.7)
        score = query()
    return score


def revert_pairs(metric, pairs):
    for y_true, y_pred in pairs:
        metric.revert(y_true, y_pred)


def compare_label_types():
    for title, class_count, convert in [
        ("10 integer classes", 10, np.ndarray.tolist),
        ("10 text classes", 10, convert_to_text),
        ("bools", 2, lambda y: (y > 0).tolist()),
        ("NumPy scalars", 10, list),
        ("100 text classes", 100, convert_to_text),
        ("1,000 text classes", 1000, convert_to_text),
        ("nearly all labels new", 10**7, np.ndarray.tolist),
    ]:
        y_true, y_pred = generate_labels(ROW_COUNT, class_count)
        pairs = list(zip(convert(y_true), convert(y_pred)))
        yield compare_macro_precision(f"`update`, {title}", pairs, update_pairs)


def compare_binary_precision(pairs):
    """Use integer labels only: river's `Precision` is correct only if `pos_val` equals 1."""
    update = partial(update_pairs, pairs=pairs)
    return compare_cases(
        "`update`, 10 integer classes, for the precision of one",
        Case(Accumulator, update, lambda accumulator: accumulator.precision("none")[1]),
        {"river Precision": Case(partial(metrics.Precision, pos_val=1), update, get_river_score)},
        operation_count=len(pairs),
    )


def compare_queries_after_updates():
    pairs = generate_pairs(10_000, 1000)
    yield compare_cases(
        "`update` with a weight, then `accuracy`, 1,000 classes",
        Case(Accumulator, partial(update_weighted_and_query, pairs, "accuracy")),
        {"river": Case(metrics.Accuracy, partial(update_weighted_and_query, pairs, "get"))},
        operation_count=len(pairs),
    )
    for class_count in (2, 10, 60, 100, 1000):
        pairs = generate_pairs(20_000, class_count)
        yield compare_macro_precision(
            f"`update`, then a macro query, {class_count:,} classes",
            pairs[:300],
            update_and_query_macro,
            update_and_query_river,
            warmup_pairs=pairs,
        )


def run_benchmarks():
    yield from compare_label_types()
    pairs = generate_pairs(ROW_COUNT, 10)
    yield compare_binary_precision(pairs)
    yield compare_macro_precision("`update`, fractional weights", pairs, update_weighted_pairs)
    yield compare_macro_precision("`revert`", pairs, revert_pairs, warmup_pairs=pairs * 2)
    yield from compare_queries_after_updates()
