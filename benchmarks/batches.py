"""Integer batches, per pair."""

import numpy as np

from benchmarks.cases import (
    create_accumulator_case,
    create_river_case,
    create_torch_peers,
    create_unvalidated_peers,
)
from benchmarks.datasets import generate_batches, generate_labels
from benchmarks.harness import compare_cases


def compare_small_batches():
    batch_count = 100
    for class_count in (2, 10, 1000, 100_000):
        for batch_size in (1, 32, 1000):
            batches = generate_batches(batch_size, class_count, batch_count)
            warmup = generate_batches(5 * class_count + 100, class_count, 1, seed=1) + batches
            peers = create_torch_peers(batches, class_count, warmup)
            peers["river"] = create_river_case(batches, warmup)
            yield compare_cases(
                f"{batch_size:,} a call, {class_count:,} classes",
                create_accumulator_case(batches, warmup),
                peers,
                operation_count=batch_size * batch_count,
            )


def compare_large_batches():
    for class_count in (2, 10, 1000, 1_000_000):
        for batch_size in (10_000, 200_000, 10_000_000):
            batch_count = max(1, 500_000 // batch_size)
            batches = generate_batches(batch_size, class_count, batch_count)
            warmup = generate_batches(5 * class_count, class_count, 1, seed=1)
            title = f"{batch_size:,} a call, {class_count:,} classes"
            yield compare_cases(
                title,
                create_accumulator_case(batches, warmup),
                create_torch_peers(batches, class_count, warmup),
                operation_count=batch_size * batch_count,
            )
            if class_count <= 1000 and batch_size != 200_000:
                yield compare_cases(
                    title,
                    create_accumulator_case(batches),
                    create_unvalidated_peers(batches, class_count),
                    operation_count=batch_size * batch_count,
                )
    for class_count in (2, 900):
        batches = generate_batches(3_000_000, class_count, 1)
        yield compare_cases(
            f"3,000,000 a call, {class_count} classes",
            create_accumulator_case(batches),
            create_unvalidated_peers(batches, class_count),
            operation_count=3_000_000,
        )


def compare_imbalanced_classes():
    y_true, y_pred = generate_labels(1_000_000, 10)
    is_minority = np.arange(len(y_true)) % 100 == 0
    batches = [(np.where(is_minority, y_true, 0), np.where(is_minority, y_pred, 0))]
    return compare_cases(
        "1,000,000 a call, one class has 99%",
        create_accumulator_case(batches),
        create_torch_peers(batches, 10),
        operation_count=len(y_true),
    )


def compare_new_labels():
    for batch_size, batch_count in ((1_000_000, 1), (1000, 300)):
        batches = generate_batches(batch_size, 1_000_000, batch_count)
        yield compare_cases(
            f"{batch_size:,} a call, nearly all labels new",
            create_accumulator_case(batches),
            create_torch_peers(batches, 1_000_000),
            operation_count=batch_size * batch_count,
        )


def run_benchmarks():
    yield from compare_small_batches()
    yield from compare_large_batches()
    yield compare_imbalanced_classes()
    yield from compare_new_labels()
