"""`streamprec.torch.Metric` compared with torchmetrics' own metrics."""

import copy
import io
import os
from functools import partial

import pytest
import torch
from torch import distributed, multiprocessing
from torchmetrics import MetricCollection, classification

from streamprec import Accumulator, ClassCurves, Confusion, Multilabel, TopK, Window
from streamprec.torch import Metric
from tests.support import assert_raises_unchanged, feed_batch

DEVICES = ["cpu", "cuda"] if torch.cuda.is_available() else ["cpu"]

generator = torch.Generator().manual_seed(0)
MASK = torch.randint(5, (6, 8, 7), generator=generator)  # The sixth class never occurs.
LOGITS = torch.randn(6, 6, 8, 7, generator=generator) + torch.eye(6)[MASK].movedim(-1, 1)
PADDED = MASK.where(torch.rand(MASK.shape, generator=generator) > 0.2, 255)
ROW_LOGITS, TRUTH = LOGITS.movedim(1, -1).reshape(-1, 6), MASK.reshape(-1)
FLAGS = (torch.rand(ROW_LOGITS.shape, generator=generator) < ROW_LOGITS.sigmoid()).long()

CASES = {
    "segmentation": (
        lambda: Metric("jaccard", "macro", ignore=[255]),
        lambda: classification.MulticlassJaccardIndex(6, ignore_index=255),
        (LOGITS, PADDED),
    ),
    "predicted masks": (
        lambda: Metric("f1", "weighted"),
        lambda: classification.MulticlassF1Score(6, average="weighted"),
        (LOGITS.argmax(1), MASK),
    ),
    "padded tokens": (
        lambda: Metric("accuracy", ignore=[255]),
        lambda: classification.MulticlassAccuracy(6, average="micro", ignore_index=255),
        (LOGITS.argmax(1)[..., 0], PADDED[..., 0]),
    ),
    "ties in half precision": (
        lambda: Metric("precision", "macro"),
        lambda: classification.MulticlassPrecision(6),
        (ROW_LOGITS.round().bfloat16(), TRUTH),
    ),
    "top 3": (
        lambda: Metric("accuracy", template=TopK(3)),
        lambda: classification.MulticlassAccuracy(6, top_k=3, average="micro"),
        (ROW_LOGITS, TRUTH),
    ),
    "macro AUC": (
        lambda: Metric("roc_auc", "macro"),
        lambda: classification.MulticlassAUROC(5),
        (ROW_LOGITS[:, :5].softmax(1), TRUTH),
    ),
    "mean average precision": (
        lambda: Metric("average_precision", "macro", ClassCurves(logits=True)),
        lambda: classification.MultilabelAveragePrecision(6),
        (ROW_LOGITS, FLAGS),
    ),
    "binary masks": (
        lambda: Metric("roc_auc"),
        classification.BinaryAUROC,
        (LOGITS[:, 0].sigmoid(), (MASK == 0).long()),
    ),
    "multilabel": (
        lambda: Metric("f1", "macro", Multilabel()),
        lambda: classification.MultilabelF1Score(6),
        ((ROW_LOGITS > 0).long(), FLAGS),
    ),
}


@pytest.mark.parametrize(("create", "create_reference", "data"), CASES.values(), ids=CASES)
@pytest.mark.parametrize("device", DEVICES)
def test_batch_and_epoch_scores_equal_torchmetrics(create, create_reference, data, device):
    collection = MetricCollection({"actual": create(), "expected": create_reference()}).to(device)
    data = [tensor.to(device) for tensor in data]
    for batch in zip(*(tensor.chunk(2) for tensor in data)):
        assert torch.allclose(*collection(*batch).values())
    assert torch.allclose(*collection.compute().values())
    collection.reset()
    collection.update(*data)
    assert torch.allclose(*copy.deepcopy(collection).compute().values())


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32])
@pytest.mark.parametrize("create_summary", [Accumulator, Confusion, partial(TopK, 3), ClassCurves])
def test_tied_scores_on_a_device_count_as_in_numpy(create_summary, dtype, device):
    scores, weights = (
        (ROW_LOGITS.softmax(1) * 4).round().div(4).to(device, dtype),
        TRUTH.to(device) + 1,
    )
    expected = feed_batch(
        create_summary(), TRUTH.numpy(), scores.float().cpu().numpy(), TRUTH.numpy() + 1
    )
    summary = feed_batch(create_summary(), TRUTH.to(device), scores.requires_grad_(), weights)
    assert summary == expected
    assert_raises_unchanged(
        summary, lambda: summary.update_many(TRUTH.to(device), scores * torch.nan), "NaN"
    )


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("dtype", [torch.int8, torch.int64, torch.bool])
def test_a_large_batch_of_labels_on_a_device_counts_as_in_numpy(dtype, device):
    truth, pred = (labels.repeat(200).to(dtype) for labels in (TRUTH, ROW_LOGITS.argmax(1)))
    expected = feed_batch(Accumulator(), truth.numpy(), pred.numpy())
    assert feed_batch(Accumulator(), truth.to(device), pred.to(device)) == expected


def round_trip_state_dict(module):
    torch.save(module.state_dict(), file := io.BytesIO())
    return torch.load(io.BytesIO(file.getvalue()), weights_only=True)


def test_the_state_dict_loads_with_weights_only():
    metric, restored = (Metric("f1", "macro", Window(50)) for _ in range(2))
    metric(ROW_LOGITS, TRUTH)
    restored.load_state_dict(round_trip_state_dict(metric))
    assert (restored.compute(), restored.accumulator.total) == (metric.compute(), 50)
    with pytest.raises(ValueError, match="another kind"):
        Metric("roc_auc").load_state_dict(round_trip_state_dict(metric))


def test_a_model_saves_the_counts_once_they_are_persistent():
    model, restored = (MetricCollection({"f1": Metric("f1", "macro")}) for _ in range(2))
    model.update(ROW_LOGITS, TRUTH)
    assert not round_trip_state_dict(model)
    model.persistent(True)
    restored.load_state_dict(round_trip_state_dict(model))
    assert restored.compute() == model.compute()


@pytest.mark.parametrize(
    ("create_metric", "message"),
    [
        (lambda: Metric("f1"), "one number"),
        (lambda: Metric("iou", "macro"), "Did you mean 'jaccard'"),
        (lambda: Metric("f1", "macro", ignore_index=255), "Did you mean 'ignore'"),
        (lambda: Metric("accuracy", template=TopK(2), k=3), "larger k"),
    ],
)
def test_invalid_arguments_raise_at_construction(create_metric, message):
    with pytest.raises((TypeError, ValueError), match=message):
        create_metric()


@pytest.mark.parametrize("template", [None, Window(500)])
def test_a_metric_built_on_the_meta_device_works_after_to_empty(template):
    with torch.device("meta"):
        metric = Metric("f1", "macro", template)
    torch.nn.ModuleList([metric]).to_empty(device="cpu")
    expected = classification.MulticlassF1Score(6)(ROW_LOGITS, TRUTH)
    for _ in range(2):
        assert torch.allclose(metric(ROW_LOGITS, TRUTH), expected)
        assert torch.allclose(metric.clone().compute(), expected)
        metric.reset()


def run_rank(rank, directory):
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    distributed.init_process_group(
        "gloo", f"file://{directory}/rendezvous", rank=rank, world_size=2
    )
    metric, resumed = Metric("f1", "macro"), Metric("f1", "macro")
    metric.update(ROW_LOGITS[rank:200:2], TRUTH[rank:200:2])
    assert metric.compute() == metric.compute()
    with metric.sync_context():
        gathered_state = round_trip_state_dict(metric)
    rank_0_state = [round_trip_state_dict(metric)]
    distributed.broadcast_object_list(rank_0_state)
    if rank:
        with pytest.raises(ValueError, match="would count twice"):
            resumed.load_state_dict(rank_0_state[0])
    resumed.load_state_dict(gathered_state)
    resumed.update(ROW_LOGITS[200 + rank :: 2], TRUTH[200 + rank :: 2])
    assert torch.allclose(resumed.compute(), classification.MulticlassF1Score(6)(ROW_LOGITS, TRUTH))
    distributed.destroy_process_group()


def test_two_ranks_resume_in_mid_epoch_without_counting_twice(tmp_path):
    multiprocessing.spawn(run_rank, (tmp_path,), nprocs=2)
    assert list(tmp_path.iterdir()) in ([], [tmp_path / "rendezvous"])
