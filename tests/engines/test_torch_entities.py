"""`Entities` on tensors, alone and as a torchmetrics metric."""

import pytest
import torch

from streamprec import Entities, Window
from streamprec.torch import Metric
from tests.support import assert_raises_unchanged, feed_batch

NAMES = {0: "O", 1: "B-PER", 2: "I-PER", 3: "B-LOC", 4: "I-LOC"}


def create_entities():
    return Entities(names=NAMES, ignore=[-100])


def generate_batch(token_count):
    """Return true ids and logits, and a summary that counted the same rows as lists of tags."""
    generator = torch.Generator().manual_seed(token_count)
    target = torch.randint(len(NAMES), (16, token_count), generator=generator)
    noise = torch.rand(*target.shape, len(NAMES), generator=generator)
    logits = (noise + torch.eye(len(NAMES))[target] / 2).bfloat16()
    target[torch.rand(target.shape, generator=generator) < 0.2] = -100
    y_true, y_pred = (
        [[NAMES[i] for i in row[mask].tolist()] for row, mask in zip(ids, target != -100)]
        for ids in (target, logits.argmax(2))
    )
    return target, logits, feed_batch(Entities(), y_true, y_pred)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_tensors_equal_tag_lists(dtype):
    target, logits, expected = generate_batch(12)
    logits = logits.to(dtype).requires_grad_()
    for y_pred in (logits, logits.argmax(2), list(logits)):
        assert feed_batch(create_entities(), target, y_pred) == expected
    row_by_row = create_entities()
    for row in zip(target, logits):
        row_by_row.update(*row)
    assert row_by_row == expected


def test_nan_logit_raises_with_its_row():
    entities, logits = create_entities(), torch.zeros(2, 3, len(NAMES))
    logits[1, 2, 4] = torch.nan
    target = torch.zeros(2, 3, dtype=torch.long)
    assert_raises_unchanged(
        entities, lambda: entities.update_many(target, logits), "Row 1, token 2 of y_pred.*NaN"
    )


@pytest.mark.parametrize("token_count", [1, len(NAMES), 12])
@pytest.mark.parametrize("template", [create_entities(), Window(99, template=create_entities())])
def test_metric_reads_tags_on_last_axis(template, token_count):
    target, logits, expected = generate_batch(token_count)
    metric = Metric("f1", "micro", template)
    assert metric(logits, target).item() == pytest.approx(expected.f1())
    metric.update(logits.argmax(2), target)
    restored = Metric("f1", "micro", template)
    restored.load_state_dict(metric.state_dict())
    assert restored.compute().item() == pytest.approx(expected.f1())
    assert restored.accumulator.total == 2 * len(target)
