"""Confusions, per row."""

from functools import partial

from river import metrics
from torchmetrics.classification import MulticlassConfusionMatrix

from benchmarks.cases import (
    UNVALIDATED_TORCHMETRICS,
    create_batch_case,
    create_torch_case,
    update_pairs,
)
from benchmarks.datasets import generate_batches, generate_pairs
from benchmarks.harness import Case, compare_cases
from streamprec import Confusion

BATCH_SHAPES = [(10, 256, 100), (10, 10**6, 1), (1000, 5000, 20), (1000, 10**6, 1)]


def run_benchmarks():
    pairs = generate_pairs(30_000, 10)
    update = partial(update_pairs, pairs=pairs)
    yield compare_cases(
        "`Confusion.update`",
        Case(Confusion, update, lambda confusion: confusion.matrix()[1, 2]),
        {"river ConfusionMatrix": Case(metrics.ConfusionMatrix, update, lambda cm: cm[1][2])},
        operation_count=len(pairs),
    )
    for class_count, batch_size, batch_count in BATCH_SHAPES:
        batches = generate_batches(batch_size, class_count, batch_count)
        for peer_name, validate_args in (("torchmetrics", True), (UNVALIDATED_TORCHMETRICS, False)):
            peer = create_torch_case(
                partial(MulticlassConfusionMatrix, class_count, validate_args=validate_args),
                batches,
            )
            yield compare_cases(
                f"`Confusion`, {batch_size:,} a call, {class_count:,} classes",
                create_batch_case(Confusion, batches, Confusion.matrix),
                {peer_name: peer._replace(get_result=lambda metric: metric.compute().numpy())},
                operation_count=batch_size * batch_count,
            )
