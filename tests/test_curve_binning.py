"""The average precision of a curve with more distinct scores than `max_points`."""

from functools import cache

import numpy as np
import pytest
from scipy.special import expit
from sklearn.metrics import average_precision_score

from streamprec import ClassCurves, Curve, from_json
from streamprec.counts.points import EXACT_TOP_COUNT, Points
from streamprec.counts.precision_bounds import bound_average_precision_error
from streamprec.metrics.curves import average_precision
from tests.support import feed_batch

ROW_COUNT = 600_000


@cache
def generate_clustered_rows(positive_count, negative_count, higher_count=0):
    """Return shuffled rows whose positives all lie in a cluster of negatives within 1e-5 of 0.9.

    `higher_count` negatives score above the cluster, and the other negatives below it.
    """
    rng = np.random.default_rng(0)
    y_true = np.arange(ROW_COUNT) < positive_count
    cluster_size = positive_count + negative_count
    scores = 0.89 * expit(4 * rng.normal(size=ROW_COUNT) - 4)
    scores[:cluster_size] = 0.9 + 1e-6 * (rng.normal(size=cluster_size) + 3 * y_true[:cluster_size])
    scores[cluster_size:][:higher_count] = rng.uniform(0.91, 1, higher_count)
    order = rng.permutation(ROW_COUNT)
    return y_true[order], scores[order]


def count_curve(y_true, scores, weights=None):
    return feed_batch(Curve(), y_true, scores, weights)


def count_class_curves(y_true, scores, weights=None):
    return feed_batch(
        ClassCurves(), y_true.astype(int), np.column_stack((1 - scores, scores)), weights
    )


def get_positive_curve(summary):
    return summary if isinstance(summary, Curve) else summary[1]


CLUSTERS = pytest.mark.parametrize("cluster", [(64, 180), (1500, 3000), (300, 300, 2000)], ids=str)
SUMMARIES = pytest.mark.parametrize("count_rows", [count_curve, count_class_curves])


@SUMMARIES
@CLUSTERS
@pytest.mark.parametrize("weighted", [False, True])
def test_average_precision_is_within_bound_for_rare_positives_in_one_batch(
    count_rows, cluster, weighted
):
    y_true, scores = generate_clustered_rows(*cluster)
    weights = np.random.default_rng(1).exponential(size=ROW_COUNT) if weighted else None
    curve = get_positive_curve(count_rows(y_true, scores, weights))
    expected = average_precision_score(y_true, scores, sample_weight=weights)
    assert curve.average_precision() == pytest.approx(expected, abs=1e-3)
    error_bound = float(repr(curve).partition("AP within ")[2].partition(",")[0])
    assert abs(curve.average_precision() - expected) - 1e-12 <= error_bound < 1.1e-3
    assert len(curve.thresholds) < (80_000 if count_rows is count_curve else 12_000)
    assert from_json(curve.to_json()) == curve.copy() == curve


@SUMMARIES
@CLUSTERS
@pytest.mark.parametrize("order", ["shuffled", "positives last", "positives first", "ascending"])
def test_average_precision_is_accurate_for_rare_positives_in_merged_batches(
    count_rows, cluster, order
):
    y_true, scores = generate_clustered_rows(*cluster)
    indices = {
        "shuffled": np.arange(ROW_COUNT),
        "positives last": y_true.argsort(kind="stable"),
        "positives first": (~y_true).argsort(kind="stable"),
        "ascending": scores.argsort(),
    }[order]
    summary = sum(count_rows(y_true[rows], scores[rows]) for rows in np.split(indices, 60))
    expected = average_precision_score(y_true, scores)
    assert get_positive_curve(summary).average_precision() == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize(
    ("count_rows", "shard_count"), [(count_curve, 6), (count_class_curves, 100)]
)
def test_saved_shards_without_positives_keep_their_highest_scores(count_rows, shard_count):
    y_true, scores = generate_clustered_rows(64, 180)
    shard_rows = np.split(y_true.argsort(kind="stable"), shard_count)
    merged = sum(from_json(count_rows(y_true[i], scores[i]).to_json()) for i in shard_rows)
    expected = average_precision_score(y_true, scores)
    assert get_positive_curve(merged).average_precision() == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize("seed", range(4))
def test_highest_scores_are_exact_regardless_of_order_and_sharding(seed):
    rng = np.random.default_rng(seed)
    y_true = rng.random(100_000) < 0.1
    scores = (rng.normal(size=len(y_true)) + 4 * y_true).round(4 + seed)

    def count_rows(rows):
        return feed_batch(Curve(logits=True, max_points=4096), y_true[rows], scores[rows])

    expected = count_rows(slice(None))
    assert np.array_equal(expected.thresholds[-900:], np.unique(scores)[-900:])
    assert len(expected.thresholds) <= 4096 + EXACT_TOP_COUNT
    for indices in (rng.permutation(len(y_true)), scores.argsort(), (-scores).argsort()):
        shards = map(count_rows, np.split(indices, [700, 9000, 30_000, 60_000]))
        assert sum(from_json(shard.to_json()) for shard in shards) == expected


@pytest.mark.parametrize("seed", range(50))
def test_error_bound_holds_when_bins_overlap(seed):
    rng = np.random.default_rng(seed)
    ranks = rng.integers(256, size=40)
    y_true = rng.random(40) < 0.4
    row_weights = rng.exponential(size=40)
    row_shifts = rng.integers(1 + seed % 5, size=40)
    upper_bounds, point_indices = np.unique(ranks | ((1 << row_shifts) - 1), return_inverse=True)
    shifts = np.zeros(len(upper_bounds), np.int8)
    point_weights = np.zeros((2, len(upper_bounds)))
    np.maximum.at(shifts, point_indices, row_shifts)
    np.add.at(point_weights, (y_true.astype(int), point_indices), row_weights)
    lower_bounds = Points(upper_bounds, shifts, point_weights).get_lower_ranks()
    bound = bound_average_precision_error(point_weights, lower_bounds, upper_bounds)
    expected = average_precision_score(y_true, ranks, sample_weight=row_weights)
    error = abs(average_precision(point_weights) - expected)
    assert error <= bound + 1e-12
    assert bound < (0.25 if shifts.any() else 1e-12)
