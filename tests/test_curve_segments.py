"""Batches that a `Grouped` or a `History` splits into many curves."""

import numpy as np
import pytest
from sklearn.metrics import average_precision_score, roc_auc_score

from streamprec import Curve, Grouped, History
from streamprec.scopes.dict_store import _sort_codes


@pytest.mark.parametrize("code_count", [2, 1 << 22, (1 << 22) + 1, 1 << 31])
def test_sort_codes_equals_a_stable_argsort(code_count):
    codes = np.random.default_rng(0).choice([0, code_count // 2, code_count - 1], 1000)
    sorted_codes, order = _sort_codes(codes, code_count)
    assert order.tolist() == codes.argsort(kind="stable").tolist()
    assert sorted_codes.tolist() == sorted(codes)


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("logits", [False, True])
def test_segments_equal_sklearn(dtype, is_weighted, logits):
    rng = np.random.default_rng(0)
    keys, scores = rng.integers(4, size=4000), rng.random(4000).astype(dtype)
    y_true = (rng.random(4000) < scores / 10).astype(int)
    weights = rng.random(4000) if is_weighted else np.ones(4000)
    grouped = Grouped(template=Curve(logits=logits))
    grouped.update_many(keys, y_true, scores, weights if is_weighted else None)
    expected = [
        average_precision_score(y_true[rows], scores[rows], sample_weight=weights[rows])
        for rows in keys == np.arange(4)[:, None]
    ]
    assert list(grouped.average_precision().values()) == pytest.approx(expected)


def test_cumulative_auc_stays_within_the_limit_once_scores_are_binned():
    rng = np.random.default_rng(0)
    scores = rng.random(10_000)
    y_true = rng.random(10_000) < scores
    history = History(1000, template=Curve(max_points=512))
    history.update_many(y_true, scores)
    expected = [roc_auc_score(y_true[:stop], scores[:stop]) for stop in range(1000, 10_001, 1000)]
    actual = list(history.score("roc_auc", cumulative=True).values())
    assert actual == pytest.approx(expected, abs=2e-4)


def test_large_batch_of_logits_accepts_a_bin_edge_below_the_range_of_float16():
    rng = np.random.default_rng(0)
    scores = rng.normal(size=40_000).astype("f2")
    scores[::2] = np.finfo("f2").min
    y_true = rng.random(40_000) < 0.3
    curve = Curve(logits=True, max_points=16)
    with np.errstate(all="raise"):
        curve.update_many(y_true, scores)
    assert curve.roc_auc() == pytest.approx(roc_auc_score(y_true, scores), abs=2e-4)
