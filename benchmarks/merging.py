"""Merging, with 1,000 classes."""

from datetime import datetime, timedelta

from river import metrics

from benchmarks.cases import update_columns, update_pairs
from benchmarks.datasets import convert_to_text, generate_labels
from benchmarks.harness import compare_cases, create_call_case
from streamprec import Accumulator, Confusion, Grouped, Ledger, Multilabel, TimeWindow

CLASS_COUNT = 1000


def merge_dicts(shards):
    merged = {}
    for shard in shards:
        for label, (tp, fp, support) in shard.items():
            counts = merged.get(label)
            if counts is None:
                merged[label] = [tp, fp, support]
            else:
                counts[0] += tp
                counts[1] += fp
                counts[2] += support
    return sum(counts[2] for counts in merged.values())


def merge_with_ledger(shards):
    ledger = Ledger()
    for index, shard in enumerate(shards):
        ledger.add("worker", index, shard)
    return ledger.overall().total


def merge_river_matrices(left, right):
    merged = metrics.ConfusionMatrix()
    for matrix in (left, right):
        for y_true, row in matrix.data.items():
            for y_pred, weight in row.items():
                merged.update(y_true, y_pred, weight)
    return merged.total_weight


def compare_shard_merges():
    distinct_shards = []
    for seed in range(100):
        y_true, y_pred = map(convert_to_text, generate_labels(5000, CLASS_COUNT, seed))
        distinct_shards.append(update_columns(Accumulator(), y_true, y_pred))
    shards = distinct_shards * 10
    dict_shards = [shard.counts() for shard in distinct_shards] * 10
    peers = {"a dict merge": create_call_case(lambda: merge_dicts(dict_shards))}
    for title, merge_shards in {
        "`sum` of 1,000 shards": lambda: sum(shards).total,
        "`merge` of 1,000 shards": lambda: Accumulator().merge(*shards).total,
        "`Ledger.add` of 1,000 shards": lambda: merge_with_ledger(shards),
    }.items():
        yield compare_cases(title, create_call_case(merge_shards), peers)


def compare_additions():
    row_count = 20_000
    period = timedelta(hours=1)
    y_true, y_pred = map(convert_to_text, generate_labels(row_count, CLASS_COUNT))
    timestamps = [datetime(2030, 1, 1) + index * period / row_count for index in range(row_count)]
    keys = [index % 20 for index in range(row_count)]
    true_sets = [{label} for label in y_true]
    predicted_sets = [{label} for label in y_pred]
    matrix = update_pairs(metrics.ConfusionMatrix(), zip(y_true, y_pred))
    peer = create_call_case(lambda: merge_river_matrices(matrix, matrix))
    for metric in (
        update_columns(Confusion(), y_true, y_pred),
        update_columns(Multilabel(), true_sets, predicted_sets),
        update_columns(TimeWindow(period), y_true, y_pred, t=timestamps),
        update_columns(Grouped(), keys, y_true, y_pred),
    ):
        yield compare_cases(
            f"`{type(metric).__name__}` `+`",
            create_call_case(lambda metric=metric: (metric + metric).total),
            {"river's matrices, cell by cell": peer},
        )


def run_benchmarks():
    yield from compare_shard_merges()
    yield from compare_additions()
