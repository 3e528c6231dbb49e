"""Growth: each job beside itself at a tenth of the size. Flat is 1x, linear is 0.1x."""

from datetime import timedelta
from functools import partial

import numpy as np

from benchmarks.datasets import generate_labels
from benchmarks.harness import (
    format_bytes,
    format_row,
    format_seconds,
    measure_min_seconds,
    trace_memory,
)
from streamprec import (
    Accumulator,
    Confusion,
    Curve,
    Fading,
    Grouped,
    History,
    TimeWindow,
    Window,
    from_json,
)

BASELINE_NAME = "itself at a tenth"
BATCH_SIZE = 10_000


def count_stream(create_metric, row_count):
    metric = create_metric()
    for batch_index in range(row_count // BATCH_SIZE):
        y_true, y_pred = generate_labels(BATCH_SIZE, 10, seed=batch_index)
        if isinstance(metric, Curve):
            noise = np.random.default_rng(batch_index).random(BATCH_SIZE)
            metric.update_many(y_true % 2, (y_pred % 2 + noise) / 2)
        elif isinstance(metric, TimeWindow):
            metric.update_many(y_true, y_pred, t=batch_index)
        else:
            metric.update_many(y_true, y_pred)
    assert 0 < metric.total <= row_count
    return metric


def count_distinct_labels(create_metric, label_count):
    metric = create_metric()
    metric.update_many(np.arange(label_count), np.arange(label_count)[::-1])
    assert metric.total == label_count
    return metric


def count_distinct_labels_by_period(label_count):
    history = History(timedelta(seconds=1), keep=timedelta(seconds=100_000))
    labels = np.arange(label_count)
    history.update_many(labels, labels.copy(), t=labels // 10)
    assert history.total == label_count
    return history


def revert_labels(label_count):
    accumulator = count_distinct_labels(Accumulator, label_count)
    for label in range(label_count):
        accumulator.revert(label, label_count - 1 - label)
    assert accumulator.total == 0


def update_and_look_up_keys(key_count):
    grouped = Grouped()
    for key in range(key_count):
        grouped.update(key, 1, 1)
        assert grouped[key].total == 1


def sum_grouped_shards(template, key_count):
    shards = [Grouped(template=template) for _ in range(key_count // 10)]
    for index, shard in enumerate(shards):
        shard.update_many(range(10 * index, 10 * index + 10), [1] * 10, [1] * 10)
    assert len(sum(shards)) == key_count


def export_partitions(partition_count):
    grouped = Grouped(template=History(timedelta(seconds=10)))
    grouped.update_many(
        np.arange(partition_count) % 10,
        np.ones(partition_count, int),
        np.ones(partition_count, int),
        t=np.arange(partition_count),
    )
    assert len(grouped.to_frame()) == partition_count


def compare_durations(title, function, small_input, large_input):
    small_seconds = measure_min_seconds(partial(function, small_input), repeat_count=3)
    large_seconds = measure_min_seconds(partial(function, large_input), repeat_count=3)
    return format_row(title, large_seconds, BASELINE_NAME, small_seconds, format_seconds)


def compare_retained_memory(title, build_metric, row_count):
    build_metric(row_count)  # Fills the caches that all instances share.
    small_bytes = trace_memory(partial(build_metric, row_count // 10)).retained_bytes
    large_bytes = trace_memory(partial(build_metric, row_count)).retained_bytes
    return format_row(title, large_bytes, BASELINE_NAME, small_bytes, format_bytes)


def measure_temporary_memory(row_count, class_count, label_stride):
    columns = [column * label_stride for column in generate_labels(row_count, class_count)]
    return trace_memory(partial(Accumulator().update_many, *columns)).peak_bytes


def run_benchmarks():
    for title, function in {
        "reverting 20,000 labels": revert_labels,
        "`update` and a look-up for 20,000 keys": update_and_look_up_keys,
        "`sum` of `Grouped` with 20,000 keys between them": partial(
            sum_grouped_shards, Accumulator()
        ),
        "the same with curves": partial(sum_grouped_shards, Curve()),
        "`to_frame` of 20,000 parts": export_partitions,
    }.items():
        yield compare_durations(title, function, 2000, 20_000)

    title = "`History` memory, 1 million labels in 100,000 periods"
    yield compare_retained_memory(title, count_distinct_labels_by_period, 1_000_000)
    for name, create_metric in {
        "Accumulator": Accumulator,
        "Window": partial(Window, 5000),
        "TimeWindow": partial(TimeWindow, timedelta(seconds=10)),
        "Fading": partial(Fading, 500),
        "Curve": Curve,
    }.items():
        title = f"`{name}` memory after 2 million pairs"
        yield compare_retained_memory(title, partial(count_stream, create_metric), 2_000_000)
    for title, build_metric in {
        "`Accumulator` memory, 1 million classes": partial(count_distinct_labels, Accumulator),
        "`Confusion` memory, 1 million distinct pairs": partial(count_distinct_labels, Confusion),
        "`Window` memory, 1 million pairs held": lambda size: count_stream(
            partial(Window, size), size
        ),
    }.items():
        yield compare_retained_memory(title, build_metric, 1_000_000)

    for description, class_count, label_stride in (
        ("10 classes", 10, 1),
        ("1,000 classes", 1000, 1),
        ("sparse ids", 10, 10**12),
    ):
        small_bytes = measure_temporary_memory(10**6, class_count, label_stride)
        large_bytes = measure_temporary_memory(10**7, class_count, label_stride)
        title = f"scratch memory for 10 million pairs, {description}"
        yield format_row(title, large_bytes, BASELINE_NAME, small_bytes, format_bytes)

    small_metric = count_distinct_labels(Accumulator, 100_000)
    large_metric = count_distinct_labels(Accumulator, 1_000_000)
    for title, function in {
        "`+`": lambda metric: metric + metric,
        "a macro query": lambda metric: metric.f1("macro"),
        "the report": lambda metric: str(metric.report()),
        "to JSON and back": lambda metric: from_json(metric.to_json()),
    }.items():
        yield compare_durations(f"{title}, 1 million classes", function, small_metric, large_metric)
