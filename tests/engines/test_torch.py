import os
from functools import partial

import numpy as np
import pytest
import torch
from torch import distributed, multiprocessing

import streamprec.torch
from streamprec import Accumulator, Curve, Multilabel, TopK, evaluate_model, load
from streamprec.inputs.devices import aggregate_tensors
from streamprec.river import MacroF1
from streamprec.torch import all_gather
from tests.support import (
    assert_doctests_pass,
    assert_raises_unchanged,
    count_batch,
    count_pairs,
    feed_batch,
)

TRUTH, PRED = np.random.default_rng(0).integers(5, size=(2, 3000))


@pytest.mark.parametrize(
    "dtype", [torch.uint8, torch.int32, torch.int64, torch.float16, torch.bfloat16, torch.float32]
)
@pytest.mark.parametrize("row_count", [10, 3000])
def test_tensors_count_like_arrays(dtype, row_count):
    truth, pred = (
        torch.tensor(y[:row_count]).to(dtype).requires_grad_(dtype.is_floating_point)
        for y in (TRUTH, PRED)
    )
    assert count_batch(truth, pred[:, None], truth) == count_batch(
        TRUTH[:row_count], PRED[:row_count], TRUTH[:row_count]
    )


def test_scalar_tensors_count_as_their_values():
    truth, pred = list(torch.tensor(TRUTH[:50])), list(torch.tensor(PRED[:50]))
    assert (
        count_pairs(truth, pred, truth)
        == count_batch(truth, pred, truth)
        == count_batch(TRUTH[:50], PRED[:50], TRUTH[:50])
    )


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32])
def test_the_device_path_matches_the_cpu_path(dtype, monkeypatch):
    logits = torch.randn(4, 6, 9, 5, generator=torch.Generator().manual_seed(0)).round().to(dtype)
    mask = torch.tensor(TRUTH[:180]).reshape(4, 9, 5)
    expected = [
        feed_batch(create(), mask, logits, axis=1) for create in (Accumulator, partial(TopK, 3))
    ]
    assert expected[0] == count_batch(mask, logits.float().argmax(1))
    monkeypatch.setattr(torch.Tensor, "is_cpu", False)
    for acc in expected:
        clone = acc.copy()
        clone.reset()
        assert feed_batch(clone, mask, logits.requires_grad_(), axis=1) == acc
        add_nan_batch = partial(feed_batch, clone, mask, logits * torch.nan, axis=1)
        assert_raises_unchanged(clone, add_nan_batch, "NaN")


def test_curve_multilabel_and_evaluate_model_accept_tensors():
    curve, multilabel = Curve(logits=True), Multilabel()
    curve.update_many(
        torch.tensor([True, False]),
        torch.tensor([2.0, -1], dtype=torch.bfloat16, requires_grad=True),
    )
    multilabel.update_many(torch.eye(2), torch.ones(2, 2) > 0)
    assert (curve.roc_auc(), multilabel.precision()) == (1, 0.5)
    predict = partial(torch.argmax, dim=1)
    assert evaluate_model(predict, torch.eye(3), torch.arange(3), chunk_size=2).accuracy() == 1


@pytest.mark.parametrize(
    "labels", [np.arange(5, dtype=np.int8) * 30 - 60, np.arange(5) * 10**6, np.arange(5) * 10**17]
)
def test_device_aggregation_preserves_every_count(labels):
    truth, pred = labels[TRUTH], labels[PRED]
    aggregated = aggregate_tensors(torch.tensor(truth), torch.tensor(pred))
    assert count_batch(*aggregated) == count_batch(truth, pred)


ROWS = [(2**53 + 1, 2**53, 0.5), (1, None, 2), (1, 1, 1), (7, 1, 3)]


def run_rank(rank, directory):
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    distributed.init_process_group(
        "gloo", f"file://{directory}/rendezvous", rank=rank, world_size=2
    )
    shard = count_batch(*zip(*ROWS[rank::2]))
    empty_on_rank_0 = count_batch(*zip(*ROWS)) if rank else Accumulator()
    for name, acc in [("first", shard), ("again", shard), ("idle", empty_on_rank_0)]:
        all_gather(acc).save(f"{directory}/{name}-{rank}.json")
    gathered = all_gather({"both": [shard, empty_on_rank_0], rank: shard})
    assert gathered["both"] == [count_batch(*zip(*ROWS))] * 2
    assert gathered[0] + gathered[1] == gathered["both"][0]
    metric = MacroF1()
    metric.update_many(*zip(*ROWS[rank::2]))
    all_gather(metric).accumulator.save(f"{directory}/river-{rank}.json")
    rank_0_group = distributed.new_group([0])
    if rank:
        with pytest.raises(ValueError, match="Rank 1 is not in this group"):
            all_gather(shard, rank_0_group)
    else:
        assert all_gather(shard, rank_0_group) == shard
    distributed.destroy_process_group()


def test_two_ranks_gather_the_same_counts_every_time(tmp_path):
    multiprocessing.spawn(run_rank, (tmp_path,), nprocs=2)
    assert [load(path) for path in tmp_path.glob("*.json")] == [count_batch(*zip(*ROWS))] * 8


def test_outside_a_job_a_river_metric_is_copied():
    metric = MacroF1()
    metric.update(1, 1)
    all_gather(metric).update(1, 0)
    assert all_gather(metric).get() == 1


def test_docstrings():
    assert_doctests_pass(streamprec.torch.gather)
    assert_doctests_pass(streamprec.torch.metric)
