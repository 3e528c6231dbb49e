"""`torch.Metric` on a CUDA device, per batch."""

from functools import partial

import torch
from torcheval import metrics as torcheval
from torchmetrics import classification as torchmetrics

from benchmarks.cases import UNVALIDATED_TORCHMETRICS
from benchmarks.harness import Case, compare_cases
from streamprec import TopK
from streamprec.torch import Metric

TOLERANCE = 1e-3
create_f1 = partial(Metric, "f1", "macro")


def generate_cuda_batches(shape, batch_count):
    """Return (logits, labels) pairs. The class axis of `shape` is 1."""
    options = {"generator": torch.Generator("cuda").manual_seed(0), "device": "cuda"}
    batches = []
    for _ in range(batch_count):
        labels = torch.randint(shape[1], (shape[0], *shape[2:]), **options)
        logits = torch.randn(shape, **options).scatter_(1, labels[:, None], 2.0, reduce="add")
        batches.append((logits, labels))
    return batches


def return_batch(*batch):
    return batch


def create_cuda_case(create_metric, batches, run_model):
    def create_state():
        metric = create_metric().to("cuda")
        torch.cuda.synchronize()
        return metric

    def update_and_compute(metric):
        for batch in batches:
            metric.update(*run_model(*batch))
        return float(metric.compute())  # The conversion synchronizes with the device.

    return Case(create_state, update_and_compute)


def compare_metrics(title, create_metric, peer_factories, batches, run_model=return_batch):
    peers = {
        name: create_cuda_case(create_peer, batches, run_model)
        for name, create_peer in peer_factories.items()
    }
    case = create_cuda_case(create_metric, batches, run_model)
    return compare_cases(title, case, peers, operation_count=len(batches), tolerance=TOLERANCE)


def create_f1_factories(class_count):
    return {
        UNVALIDATED_TORCHMETRICS: partial(
            torchmetrics.MulticlassF1Score, class_count, validate_args=False
        ),
        "torcheval": partial(torcheval.MulticlassF1Score, num_classes=class_count, average="macro"),
    }


def compare_logits(row_count, class_count, batch_count):
    batches = generate_cuda_batches((row_count, class_count), batch_count)
    shape = f"{row_count:,} rows of {class_count:,}"
    f1_factories = create_f1_factories(class_count)
    yield compare_metrics(f"macro F1, {shape}", create_f1, f1_factories, batches)
    top_k_factories = {
        UNVALIDATED_TORCHMETRICS: partial(
            torchmetrics.MulticlassAccuracy, class_count, 5, "micro", validate_args=False
        ),
        "torcheval": partial(torcheval.MulticlassAccuracy, k=5),
    }
    create_top_k = partial(Metric, "accuracy", None, TopK(5))
    yield compare_metrics(f"top-5, {shape}", create_top_k, top_k_factories, batches)


def compare_segmentation_masks():
    batches = generate_cuda_batches((8, 21, 512, 512), 5)
    create_peer = partial(
        torchmetrics.MulticlassAccuracy, 21, average="micro", ignore_index=255, validate_args=False
    )
    return compare_metrics(
        "accuracy of (8, 21, 512, 512) logits, with an ignored index",
        partial(Metric, "accuracy", ignore=[255]),
        {UNVALIDATED_TORCHMETRICS: create_peer},
        [(logits, labels.where(labels != 3, 255)) for logits, labels in batches],
    )


def compare_roc_auc(row_count, batch_count):
    batches = generate_cuda_batches((row_count, 2), batch_count)
    return compare_metrics(
        f"ROC AUC, {row_count:,} rows",
        partial(Metric, "roc_auc"),
        {
            UNVALIDATED_TORCHMETRICS: partial(torchmetrics.BinaryAUROC, validate_args=False),
            "torcheval": torcheval.BinaryAUROC,
        },
        [(logits.softmax(1)[:, 1].contiguous(), labels) for logits, labels in batches],
    )


def compare_training_steps():
    """Time complete steps. The learning rate is 0, so that every case scores the same outputs."""
    torch.manual_seed(0)
    layers = [
        torch.nn.TransformerEncoderLayer(512, 8, dropout=0, batch_first=True) for _ in range(6)
    ]
    model = torch.nn.Sequential(*layers, torch.nn.Flatten(), torch.nn.Linear(64 * 512, 10)).cuda()
    optimizer = torch.optim.SGD(model.parameters(), lr=0.0)
    inputs = torch.randn(256, 64, 512, device="cuda")
    batches = [(inputs, labels) for _, labels in generate_cuda_batches((256, 10), 20)]

    def run_step(features, labels):
        with torch.autocast("cuda", torch.bfloat16):
            logits = model(features).float()
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(logits, labels).backward()
        optimizer.step()
        return logits.detach(), labels

    def run_without_metric(_):
        for batch in batches:
            logits, labels = run_step(*batch)
        return float(torch.nn.functional.cross_entropy(logits, labels))

    title = "a transformer's training step with macro F1"
    yield compare_metrics(title, create_f1, create_f1_factories(10), batches, run_step)
    yield compare_cases(
        title,
        create_cuda_case(create_f1, batches, run_step)._replace(get_result=run_without_metric),
        {"the step alone": Case(torch.cuda.synchronize, run_without_metric)},
        operation_count=len(batches),
        tolerance=TOLERANCE,
    )


def run_benchmarks():
    yield from compare_logits(256, class_count=10, batch_count=200)
    yield from compare_logits(256, class_count=1000, batch_count=200)
    yield from compare_logits(65_536, class_count=10, batch_count=20)
    yield from compare_logits(1_000_000, class_count=10, batch_count=5)
    yield from compare_logits(50_000, class_count=1000, batch_count=5)
    yield compare_segmentation_masks()
    yield compare_roc_auc(256, batch_count=200)
    yield compare_roc_auc(1_000_000, batch_count=5)
    yield from compare_training_steps()
