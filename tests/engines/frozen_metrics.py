"""The torch metrics that every later release must load, as pickles and as state dicts.

`python -m tests.engines.frozen_metrics` writes the fixtures of the current format version.
"""

import json
import pickle
import random
from functools import partial

import torch

from streamprec import Accumulator, Multilabel, TopK, Window
from streamprec.torch import Metric
from tests.frozen import FIXTURES

CLASS_COUNT = 4


def generate_multiclass_batch(seed):
    """Return logits and labels. Each row has an offset, which a softmax would remove."""
    draw_uniform = random.Random(seed).random  # Only its sequence is stable across Python versions.
    labels = torch.tensor([int(draw_uniform() * CLASS_COUNT) for _ in range(60)])
    noise = torch.tensor([[draw_uniform() for _ in range(CLASS_COUNT + 1)] for _ in labels])
    return 2 * noise[:, 1:] + 4 * noise[:, :1] + torch.eye(CLASS_COUNT)[labels], labels


def generate_binary_batch(seed):
    logits, labels = generate_multiclass_batch(seed)
    return logits[:, 1] - logits[:, 0], (labels == 1).long()


def generate_multilabel_batch(seed):
    logits, labels = generate_multiclass_batch(seed)
    return (logits > 3).long(), torch.eye(CLASS_COUNT)[labels].long()


METRICS = {
    "f1": (partial(Metric, "f1", "macro", ignore=[3]), generate_multiclass_batch),
    "f1-window": (partial(Metric, "f1", "macro", Window(80)), generate_multiclass_batch),
    "f1-multilabel": (partial(Metric, "f1", "macro", Multilabel()), generate_multilabel_batch),
    "top_2": (partial(Metric, "accuracy", template=TopK(2)), generate_multiclass_batch),
    "roc_auc-binary": (partial(Metric, "roc_auc", logits=True), generate_binary_batch),
    "roc_auc-macro": (partial(Metric, "roc_auc", "macro", logits=True), generate_multiclass_batch),
    # Added in format version 3.
    "f1-threshold": (
        partial(Metric, "f1", "binary", logits=True, threshold=0.3),
        generate_binary_batch,
    ),
    "recall-vector": (
        partial(Metric, "recall", "none", classes=range(CLASS_COUNT)),
        generate_multiclass_batch,
    ),
}


def compute_results(metric, generate_batch):
    """Return the scores and the total, before and after one more batch."""
    before = [*metric.compute().reshape(-1).tolist(), metric.accumulator.total]
    metric.update(*generate_batch(1))
    return [*before, *metric.compute().reshape(-1).tolist(), metric.accumulator.total]


def write_fixtures():
    version = json.loads(Accumulator().to_json())["version"]
    directory = FIXTURES / f"v{version}" / "torch"
    directory.mkdir(parents=True)
    for name, (create_metric, generate_batch) in METRICS.items():
        metric = create_metric()
        metric.update(*generate_batch(0))
        (directory / f"{name}.pickle").write_bytes(pickle.dumps(metric))
        torch.save(metric.state_dict(), directory / f"{name}.pt")
        results = compute_results(metric, generate_batch)
        (directory / f"{name}.answers").write_text(json.dumps(results))


if __name__ == "__main__":
    write_fixtures()
