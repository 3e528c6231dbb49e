"""Score matrices as tensors, per row."""

from functools import partial

import torch
from torcheval import metrics as torcheval
from torchmetrics import classification as torchmetrics

from benchmarks.cases import UNVALIDATED_TORCHMETRICS
from benchmarks.datasets import generate_logit_batches
from benchmarks.harness import Case, compare_cases, format_bytes, format_row, trace_memory
from streamprec import Accumulator, ClassCurves, Multilabel, TopK
from streamprec.torch import Metric


def create_summary_case(create_summary, batches, query):
    def update_and_query(summary):
        for scores, y_true in batches:
            summary.update_many(y_true, scores)
        return query(summary)

    return Case(create_summary, update_and_query)


def create_metric_case(create_metric, batches):
    def update_and_compute(metric):
        for batch in batches:
            metric.update(*batch)
        return float(metric.compute())

    return Case(create_metric, update_and_compute)


def compare_logits(class_count, batch_size, batch_count):
    batches = generate_logit_batches(batch_size, class_count, batch_count)
    shape = f"{class_count:,} classes, {batch_size:,} a call"
    create_f1 = partial(torcheval.MulticlassF1Score, num_classes=class_count, average="macro")
    yield compare_cases(
        f"macro F1 from logits, {shape}",
        create_summary_case(Accumulator, batches, lambda accumulator: accumulator.f1("macro")),
        {"torcheval": create_metric_case(create_f1, batches)},
        operation_count=batch_size * batch_count,
    )
    top_k_factories = {
        "torcheval": partial(torcheval.MulticlassAccuracy, k=5),
        UNVALIDATED_TORCHMETRICS: partial(
            torchmetrics.MulticlassAccuracy, class_count, 5, "micro", validate_args=False
        ),
    }
    for peer_name, create_peer in top_k_factories.items():
        yield compare_cases(
            f"top-5, {shape}",
            create_summary_case(partial(TopK, 5), batches, TopK.accuracy),
            {peer_name: create_metric_case(create_peer, batches)},
            operation_count=batch_size * batch_count,
            tolerance=1e-4,
        )


def compare_class_curves(class_count, batch_size, batch_count):
    row_count = batch_size * batch_count
    batches = [
        (logits.softmax(1), y_true)
        for logits, y_true in generate_logit_batches(batch_size, class_count, batch_count)
    ]
    peer_factories = {
        "torchmetrics, exact": partial(
            torchmetrics.MulticlassAveragePrecision, class_count, validate_args=False
        ),
        "torcheval, exact": partial(torcheval.MulticlassAUPRC, num_classes=class_count),
    }
    return compare_cases(
        f"`ClassCurves`, then macro average precision, {class_count:,} classes, {row_count:,} rows",
        create_summary_case(ClassCurves, batches, ClassCurves.average_precision),
        {name: create_metric_case(factory, batches) for name, factory in peer_factories.items()},
        operation_count=row_count,
        tolerance=2e-3,
    )


def compare_segmentation_masks():
    generator = torch.Generator().manual_seed(0)
    mask = torch.randint(21, (8, 256, 256), generator=generator)
    batches = [(torch.randn(8, 21, 256, 256, generator=generator), mask.where(mask != 3, 255))]
    create_peer = partial(
        torchmetrics.MulticlassAccuracy, 21, average="micro", ignore_index=255, validate_args=False
    )
    return compare_cases(
        "`torch.Metric` on (8, 21, 256, 256) logits, with an ignored index",
        create_metric_case(partial(Metric, "accuracy", ignore=[255]), batches),
        {UNVALIDATED_TORCHMETRICS: create_metric_case(create_peer, batches)},
        operation_count=mask.numel(),
    )


def compare_thresholds(batch_size, batch_count):
    generator = torch.Generator().manual_seed(0)
    tasks = {
        "binary": ((), partial(Metric, "f1", "binary"), torchmetrics.BinaryF1Score),
        "14 labels": (
            (14,),
            partial(Metric, "f1", "macro", Multilabel()),
            partial(torchmetrics.MultilabelF1Score, 14),
        ),
    }
    for task, (row_shape, create_metric, create_peer) in tasks.items():
        scores = torch.rand(batch_count, batch_size, *row_shape, generator=generator)
        batches = list(zip(scores, torch.bernoulli(scores, generator=generator).long()))
        peer = create_metric_case(partial(create_peer, validate_args=False), batches)
        yield compare_cases(
            f"`torch.Metric`, F1 of probabilities, {task}, {batch_size:,} a call",
            create_metric_case(create_metric, batches),
            {UNVALIDATED_TORCHMETRICS: peer},
            operation_count=batch_size * batch_count,
        )


def build_class_curves(batch_count):
    curves = ClassCurves()
    for logits, y_true in generate_logit_batches(50_000, 10, batch_count):
        curves.update_many(y_true, logits.softmax(1))
    return curves


def run_benchmarks():
    yield from compare_logits(class_count=10, batch_size=256, batch_count=100)
    yield from compare_logits(class_count=10, batch_size=500_000, batch_count=1)
    yield from compare_logits(class_count=1000, batch_size=256, batch_count=20)
    yield from compare_logits(class_count=1000, batch_size=20_000, batch_count=1)
    yield compare_segmentation_masks()
    yield from compare_thresholds(batch_size=256, batch_count=100)
    yield from compare_thresholds(batch_size=100_000, batch_count=3)
    yield compare_class_curves(class_count=10, batch_size=1000, batch_count=500)
    yield compare_class_curves(class_count=1000, batch_size=1000, batch_count=50)
    small_bytes = trace_memory(partial(build_class_curves, 10)).retained_bytes
    large_bytes = trace_memory(partial(build_class_curves, 100)).retained_bytes
    title = "`ClassCurves` memory at 5 million rows"
    yield format_row(title, large_bytes, "itself at a tenth", small_bytes, format_bytes)
