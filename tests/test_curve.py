"""`Curve` against scikit-learn, with exact and with binned scores."""

import math
from fractions import Fraction

import numpy as np
import pytest
from scipy.special import expit, logit
from scipy.stats import binomtest, norm
from sklearn import metrics
from sklearn.calibration import calibration_curve

from streamprec import Curve, Fading, Grouped, History, Window, from_json
from streamprec.metrics.intervals import NoFormulaError
from streamprec.summaries.base import get_state
from tests.support import assert_raises_unchanged, count_batch, feed_batch


def generate_batch(shift=0.0, scale=1.5, row_count=40_000, positive_rate=0.2):
    rng = np.random.default_rng(0)
    y_true = rng.random(row_count) < positive_rate
    return y_true, shift + scale * (rng.normal(size=row_count) + 1.5 * y_true)


def count_curve(y_true, scores, weights=None, **settings):
    return feed_batch(Curve(**settings), y_true, scores, weights)


def parse_error_bound(curve):
    last_word = repr(curve).rpartition(" ")[2][:-1]
    return 0 if last_word == "exact" else float(last_word)


SCORE_DISTRIBUTIONS = pytest.mark.parametrize(
    ("shift", "scale", "positive_rate"),
    [(0, 1.5, 0.2), (-14, 1, 0.002), (13, 1, 0.5), (-99, 20, 0.2), (0, 20, 0.5), (2, 1e-6, 0.5)],
)


@pytest.mark.parametrize("logits", [False, True])
@SCORE_DISTRIBUTIONS
def test_curve_equals_sklearn_up_to_50_000_scores(logits, shift, scale, positive_rate):
    y_true, raw_scores = generate_batch(shift, scale, 50_000, positive_rate)
    scores = raw_scores if logits else expit(raw_scores)
    weights = np.arange(len(raw_scores)) % 3 / 2 + 0.5
    curve = count_curve(y_true, scores, weights, logits=logits)
    assert repr(curve).endswith("exact>")
    assert (curve.average_precision(), curve.roc_auc(), curve.brier()) == pytest.approx(
        [
            metrics.average_precision_score(y_true, scores, sample_weight=weights),
            metrics.roc_auc_score(y_true, scores, sample_weight=weights),
            metrics.brier_score_loss(y_true, expit(raw_scores), sample_weight=weights),
        ],
        rel=1e-9,
    )
    expected = metrics.roc_curve(y_true, scores, sample_weight=weights, drop_intermediate=False)
    assert np.allclose(curve.roc_points(), expected, rtol=1e-9, atol=0)
    precision, recall, thresholds = metrics.precision_recall_curve(
        y_true, scores, sample_weight=weights
    )
    expected = precision[-2::-1], recall[-2::-1], thresholds[::-1]
    assert np.allclose(curve.points(), expected, rtol=1e-9, atol=0)
    assert from_json(curve.to_json()) == curve


@pytest.mark.parametrize("logits", [False, True])
@SCORE_DISTRIBUTIONS
def test_binned_curve_is_within_its_error_bound(logits, shift, scale, positive_rate):
    y_true, raw_scores = generate_batch(shift, scale, 300_000, positive_rate)
    scores = raw_scores if logits else expit(raw_scores)
    curve = count_curve(y_true, scores, logits=logits)
    error = abs(curve.roc_auc() - metrics.roc_auc_score(y_true, scores))
    assert error <= parse_error_bound(curve) < 2.2e-4
    assert curve.average_precision() == pytest.approx(
        metrics.average_precision_score(y_true, scores), abs=3e-4
    )
    assert len(curve.thresholds) <= 70_000
    median = np.median(scores)
    acc, threshold = curve.at(median)
    assert threshold <= median
    assert acc == count_batch(y_true, scores >= threshold)
    assert from_json(curve.to_json()) == curve


@pytest.mark.parametrize("order", ["shuffled", "cluster first", "cluster last", "by class"])
@pytest.mark.parametrize("chunk_count", [1, 300])
def test_roc_auc_is_within_error_bound_when_scores_have_a_narrow_cluster(order, chunk_count):
    y_true, raw_scores = generate_batch(row_count=400_000, positive_rate=0.5)
    scores = np.concatenate((expit(8 * raw_scores[:150_000]), 0.3 + 1e-9 * raw_scores[150_000:]))
    indices = {
        "shuffled": np.random.default_rng(1).permutation(len(raw_scores)),
        "cluster first": np.arange(len(raw_scores))[::-1],
        "cluster last": np.arange(len(raw_scores)),
        "by class": y_true.argsort(),
    }[order]
    curve = Curve()
    for chunk in np.array_split(indices, chunk_count):
        curve.update_many(y_true[chunk], scores[chunk])
    error = abs(curve.roc_auc() - metrics.roc_auc_score(y_true, scores))
    assert error <= parse_error_bound(curve) < 2e-4
    assert len(curve.thresholds) < 200_000


def test_max_points_is_exceeded_for_accuracy_but_not_for_tied_scores():
    y_true, raw_scores = generate_batch(row_count=200_000, positive_rate=0.5)
    scores = np.where(np.arange(len(raw_scores)) % 2, 0.3, expit(raw_scores))
    curve = count_curve(y_true, scores, max_points=16)
    error = abs(curve.roc_auc() - metrics.roc_auc_score(y_true, scores))
    assert error <= parse_error_bound(curve) < 2e-4
    assert len(curve.thresholds) < 30_000


def test_roc_auc_is_exact_when_logits_span_a_narrow_range():
    scores = np.linspace(500, 500.5, 1000)
    assert count_curve(scores > 500.2, scores, logits=True).roc_auc() == 1


def test_infinite_logits_round_trip_and_signed_zeros_tie():
    curve = count_curve([0, 0, 1, 1], [-math.inf, -0.0, 0.0, math.inf], logits=True)
    assert from_json(curve.to_json()).thresholds.tolist() == [-math.inf, 0, math.inf]
    assert count_curve([0, 1], [-0.0, 0.0]).roc_auc() == 0.5


@pytest.mark.parametrize("threshold", [0, 0.001, 0.3, 0.6, 0.99, 1, math.inf])
def test_at_includes_scores_equal_to_the_threshold(threshold):
    y_true, raw_scores = generate_batch()
    scores = expit(raw_scores).round(2)
    assert count_curve(y_true, scores).at(threshold) == (
        count_batch(y_true, scores >= threshold),
        threshold,
    )


@pytest.mark.parametrize("row_count", [2000, 300_000])
def test_log_loss_and_calibration_equal_sklearn(row_count):
    y_true, raw_scores = generate_batch(row_count=row_count)
    positive_fractions, mean_scores = calibration_curve(
        y_true, expit(raw_scores), n_bins=7, strategy="uniform"
    )
    for curve in (
        count_curve(y_true, expit(raw_scores)),
        count_curve(y_true, raw_scores, logits=True),
    ):
        assert curve.log_loss() == pytest.approx(
            metrics.log_loss(y_true, expit(raw_scores)), rel=1e-6
        )
        assert np.allclose(
            curve.calibration(7)[:2],
            (mean_scores, positive_fractions),
            rtol=1e-9 if row_count < 1e4 else 5e-3,
        )
        assert curve.calibration(7)[2].sum() == row_count
    assert count_curve([1, 0], [0, 0]).log_loss() == pytest.approx(metrics.log_loss([1, 0], [0, 0]))


@pytest.mark.parametrize(
    ("query", "sklearn_metric"),
    [
        (["f1"], metrics.f1_score),
        (["accuracy"], metrics.accuracy_score),
        (["mcc"], metrics.matthews_corrcoef),
        (["f1", "macro"], lambda y_true, y_pred: metrics.f1_score(y_true, y_pred, average="macro")),
    ],
)
def test_best_threshold_equals_exhaustive_search(query, sklearn_metric):
    y_true, raw_scores = generate_batch(row_count=500)
    scores = expit(raw_scores).round(1)
    expected = max(
        (sklearn_metric(y_true, scores >= threshold), threshold) for threshold in np.unique(scores)
    )
    assert count_curve(y_true, scores).best_threshold(*query) == pytest.approx(expected)


def test_roc_auc_raises_when_neither_label_is_the_positive_class():
    for y_true, settings in [([2, 4, 4], {}), (["spam", "ham", "ham"], {"positive": "Spam"})]:
        curve = count_curve(y_true, [0.1, 0.9, 0.8], **settings)
        with pytest.raises(ValueError, match="not the positive class"):
            from_json(curve.to_json()).roc_auc()
        grouped = feed_batch(Grouped(template=Curve(**settings)), [0] * 3, y_true, [0.1, 0.9, 0.8])
        assert math.isnan(grouped.roc_auc()[0])
        assert math.isnan(grouped[0].roc_auc())
        with pytest.raises(ValueError, match="not the positive class"):
            grouped.overall().roc_auc()


def test_third_class_raises_unless_positive_is_set():
    curve = count_curve([1, 0], [0.9, 0.1])
    assert_raises_unchanged(curve, lambda: curve.update(-100, 0.5), r"ignore=\[label\]")
    assert_raises_unchanged(
        curve, lambda: curve.update_many([1, -100], [0.5, 0.5]), "a curve has two"
    )
    assert_raises_unchanged(curve, lambda: curve.merge(count_curve([-1], [0.5])), "a curve has two")
    curve.revert(0, 0.1)
    curve.update(-1, 0.1)
    assert curve.roc_auc() == count_curve([1, 0, -100], [0.9, 0.1, 0.2], positive=1).roc_auc() == 1


def test_window_is_exact_again_after_binned_scores_expire():
    y_true, raw_scores = generate_batch(row_count=200_000)
    window = Window(80_000, template=Curve())
    for start in range(0, len(raw_scores), 5000):
        scores = expit(raw_scores[start : start + 5000])
        window.update_many(y_true[start : start + 5000], scores.round(3) if start > 9e4 else scores)
        if start == 85_000:
            assert "within" in repr(window)
    assert window.snapshot() == count_curve(y_true[-80_000:], expit(raw_scores[-80_000:]).round(3))


def test_revert_works_on_a_binned_curve():
    y_true, raw_scores = generate_batch(row_count=100_000)
    curve = count_curve(y_true, expit(raw_scores))
    curve = from_json(curve.to_json())
    for row in zip(y_true[:300], expit(raw_scores[:300])):
        curve.revert(*row)
    expected = metrics.roc_auc_score(y_true[300:], raw_scores[300:])
    assert (curve.total, curve.roc_auc()) == pytest.approx((99_700, expected), abs=1e-5)


def test_recall_at_precision_and_precision_at_recall_equal_sklearn():
    y_true, raw_scores = generate_batch(row_count=3000)
    scores = raw_scores.round(1)
    curve = count_curve(y_true, scores, logits=True)
    precision, recall, _ = metrics.precision_recall_curve(y_true, scores)
    value, threshold = curve.recall_at_precision(0.8)
    assert value == recall[precision >= 0.8].max() == curve.at(threshold)[0].recall()
    value, threshold = curve.precision_at_recall(0.9)
    assert value == precision[recall >= 0.9].max() == curve.at(threshold)[0].precision()


def test_queries_return_nan_or_defaults_when_there_are_no_positives():
    for curve in (Curve(), count_curve([0, 0], [0.1, 0.9])):
        assert np.isnan([curve.average_precision(), curve.roc_auc()]).all()
        assert curve.recall_at_precision(0.5) == curve.precision_at_recall(0.5) == (0, math.inf)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_state_is_independent_of_order_batching_and_sharding(dtype):
    y_true, raw_scores = generate_batch(row_count=600_000)
    scores = expit(raw_scores).astype(dtype)
    expected = count_curve(y_true, scores).to_json()
    split_indices = [10, 11, 40_000, 350_000]
    shards = map(count_curve, np.split(y_true, split_indices), np.split(scores, split_indices))
    assert sum(from_json(shard.to_json()) for shard in shards).to_json() == expected
    ascending = Curve()
    for indices in np.array_split(scores.argsort(), 70):
        ascending.update_many(y_true[indices], scores[indices])
        ascending.roc_auc()
    assert ascending.to_json() == expected


def test_any_class_can_be_positive_and_ignored_rows_accept_nan_scores():
    curve = count_curve(
        ["a", "b", "c", "pad"], [0.2, 0.9, 0.4, math.nan], positive="b", ignore=["pad"]
    )
    assert (curve.average_precision(), curve.total) == (1, 3)
    assert count_curve(range(5000), np.arange(5000) == 1, positive=1).average_precision() == 1


@pytest.mark.parametrize(
    ("y_true", "score", "message"),
    [
        (1, 1.01, r"1\.01.*logits=True"),
        (1, -0.1, "not a probability"),
        (1, math.nan, "NaN"),
        (1, None, "missing"),
        (1, "0.5", "number"),
        (1, [0.2, 0.8], "number"),
        (None, 0.5, "missing"),
        ("1", 0.5, "is text"),
        (0.5, 1, "not a label"),
    ],
)
def test_invalid_row_raises_and_leaves_curve_unchanged(y_true, score, message):
    curve = count_curve([1], [0.5])
    assert_raises_unchanged(curve, lambda: curve.update(y_true, score), message)
    assert_raises_unchanged(
        curve, lambda: curve.update_many([0] * 40_000 + [y_true], [0.1] * 40_000 + [score]), message
    )


def test_invalid_shape_query_or_merge_raises_and_leaves_curve_unchanged():
    curve = count_curve([1], [0.5])
    assert_raises_unchanged(curve, lambda: curve.update_many([0, 1], np.eye(2)), r"scores\[:, 1\]")
    assert_raises_unchanged(curve, lambda: curve.update_many([0, 1], [0.5]), "scores has 1")
    assert_raises_unchanged(curve, lambda: curve.update_many([0, 1], 0.5), "one item per row")
    assert_raises_unchanged(curve, lambda: curve.at(2), "threshold must be")
    assert_raises_unchanged(curve, lambda: curve.recall_at_precision(99), "from 0 to 1")
    assert_raises_unchanged(curve, lambda: curve.merge(Curve(logits=True)), "logits=False and True")


@pytest.mark.parametrize("logits", [False, True])
def test_areas_equal_sklearn_after_every_update_and_revert(logits):
    rng = np.random.default_rng(0)
    boundary_scores = (
        [-np.inf, -3.5, -0.0, 0.0, 5e-324, np.inf] if logits else [-0.0, 1e-300, 0.5, 1.0]
    )
    scores = rng.permutation(
        [*boundary_scores * 3, *rng.random(40).round(1), *rng.random(60)]
    ).tolist()
    rows = list(zip([0, 1, *(rng.random(len(scores) - 2) < 0.4).tolist()], scores))
    remaining_rows = rows[:2]
    curve = feed_batch(Curve(logits=logits), *zip(*remaining_rows))
    for i, row in enumerate(rows[2:]):
        curve.update(*row)
        remaining_rows.append(row)
        if i % 3 == 0:
            curve.revert(*remaining_rows.pop(rng.integers(2, len(remaining_rows))))
        y_true, remaining_scores = zip(*remaining_rows)
        assert curve == feed_batch(Curve(logits=logits), y_true, remaining_scores)
        ranks = np.unique(remaining_scores, return_inverse=True)[1]
        assert curve.roc_auc() == pytest.approx(metrics.roc_auc_score(y_true, ranks))
        assert curve.average_precision() == pytest.approx(
            metrics.average_precision_score(y_true, ranks)
        )


def test_copy_is_unaffected_by_later_updates_and_queries():
    curve, snapshots = Curve(), []
    for score in (0.9, 0.7, 0.5, 0.3):
        curve.update(1, score)
        snapshots.append((curve.thresholds.tolist(), curve.copy()))
    assert all(clone.thresholds.tolist() == thresholds for thresholds, clone in snapshots)


@pytest.mark.parametrize("weight", [1e-200, 1e200])
def test_areas_are_correct_when_weights_are_extreme(weight):
    curve = feed_batch(Curve(), [1, 0, 1, 0], [0.9, 0.8, 0.7, 0.1], weight)
    assert (curve.roc_auc(), curve.average_precision()) == pytest.approx((3 / 4, 5 / 6))


def generate_tied_batch(seed, row_count=200):
    """Return labels, probabilities in steps of 1/16, and integer weights."""
    rng = np.random.default_rng(seed)
    y_true = rng.random(row_count) < 0.3
    scores = np.round(expit(rng.normal(size=row_count) * 2 + 2 * y_true - 1) * 16) / 16
    return y_true, scores, rng.integers(4, size=row_count)


@pytest.mark.parametrize("level", [0.8, 0.95])
@pytest.mark.parametrize("seed", range(3))
def test_auc_interval_equals_pairwise_delong(seed, level):
    y_true, scores, weights = generate_tied_batch(seed)
    positives, negatives = (scores[rows].repeat(weights[rows]) for rows in (y_true, ~y_true))
    wins = (np.sign(positives[:, None] - negatives) + 1) / 2
    variance = sum(means.var(ddof=1) / len(means) for means in (wins.mean(0), wins.mean(1)))
    auc = wins.mean()
    expected = expit(norm.interval(level, logit(auc), variance**0.5 / (auc * (1 - auc))))
    actual = count_curve(y_true, scores, weights).interval("roc_auc", level=level)
    assert actual == pytest.approx(expected, rel=1e-10)


@pytest.mark.parametrize(
    ("positive_count", "negative_count", "auc", "max_coverage"),
    [
        (100, 300, 0.5, 0.975),
        (100, 300, 0.9, 0.975),
        (25, 25, 0.8, 0.98),
        (30, 300, 0.98, 1),
        (5, 200, 0.95, 1),
        (1, 50, 0.8, 1),
    ],
)
def test_auc_interval_coverage(positive_count, negative_count, auc, max_coverage):
    rng = np.random.default_rng(0)
    y_true = np.repeat([1, 0], [positive_count, negative_count])
    samples = rng.normal(size=(1000, len(y_true))) + y_true * norm.ppf(auc) * 2**0.5
    bounds = [count_curve(y_true, scores, logits=True).interval("roc_auc") for scores in samples]
    assert 0.925 <= np.mean([low <= auc <= high for low, high in bounds]) <= max_coverage


@pytest.mark.parametrize(
    ("scores", "weights", "successes"),
    [((0.9, 0.1), (50, 80), 50), ((0.1, 0.9), (80, 50), 0), ((0.5, 0.5), (50, 80), 25)],
)
def test_auc_interval_without_variance_is_that_of_a_proportion(scores, weights, successes):
    expected = binomtest(successes, 50).proportion_ci(method="wilson")
    assert count_curve([1, 0], scores, weights).interval("roc_auc") == pytest.approx(expected)


def test_auc_interval_without_both_classes_is_the_unit_interval():
    assert Curve().interval("roc_auc") == count_curve([1], [0.5]).interval("roc_auc") == (0, 1)


def test_auc_interval_rejects_invalid_arguments():
    with pytest.raises(ValueError, match=r"integer counts.*0\.5"):
        count_curve([1, 0], [0.9, 0.1], [0.5, 1]).interval("roc_auc")
    with pytest.raises(ValueError, match=r"level.*95"):
        Curve().interval("roc_auc", level=95)
    with pytest.raises(NoFormulaError, match="'calibration_error'"):
        get_state(Curve()).compute_interval("calibration_error", "auto", 0.95, bins=5)


@pytest.mark.parametrize("bins", [1, 4, 15])
def test_calibration_error_equals_exact_reference(bins):
    y_true, scores, weights = generate_tied_batch(0)
    residuals = [Fraction(0)] * bins
    for label, score, weight in zip(y_true.tolist(), map(Fraction, scores), weights.tolist()):
        residuals[max(math.ceil(score * bins) - 1, 0)] += weight * (score - label)
    expected = sum(map(abs, residuals)) / int(weights.sum())
    actual = count_curve(y_true, scores, weights).score("calibration_error", bins=bins)
    assert actual == pytest.approx(float(expected))
    assert math.isnan(Curve().calibration_error(bins=bins))


@pytest.mark.parametrize(("fp_cost", "fn_cost"), [(1, 1), (5, 100), (1e6, 1), (0, 1), (1, 0)])
@pytest.mark.parametrize("seed", range(3))
def test_minimize_cost_equals_exhaustive_search(seed, fp_cost, fn_cost):
    y_true, scores, weights = generate_tied_batch(seed)
    costs = {
        threshold: np.average(
            np.where(scores >= threshold, fp_cost * ~y_true, fn_cost * y_true), weights=weights
        )
        for threshold in [math.inf, *np.unique(scores)[::-1]]
    }
    threshold = min(costs, key=costs.get)
    actual = count_curve(y_true, scores, weights).minimize_cost(fp_cost=fp_cost, fn_cost=fn_cost)
    assert actual == pytest.approx((costs[threshold], threshold))


def test_minimize_cost_cannot_exclude_an_infinite_logit():
    curve = count_curve([0, 1], [math.inf, 0.0], logits=True)
    assert curve.minimize_cost(fp_cost=10, fn_cost=1) == (5.0, 0.0)
    actual = Curve().minimize_cost(fp_cost=1, fn_cost=1)
    assert actual == pytest.approx((math.nan, math.inf), nan_ok=True)


@pytest.mark.parametrize("cost", [-1, math.nan, math.inf, None, "5"])
def test_invalid_cost_raises(cost):
    with pytest.raises((TypeError, ValueError), match="fn_cost must be"):
        Curve().minimize_cost(fp_cost=1, fn_cost=cost)


def test_scopes_forward_interval_calibration_error_and_cost():
    y_true, scores, _ = generate_tied_batch(0)
    recent = count_curve(y_true[100:], scores[100:])
    window, history, fading = (
        feed_batch(scope(100, template=Curve()), y_true, scores)
        for scope in (Window, History, Fading)
    )
    assert window.interval("roc_auc") == recent.interval("roc_auc")
    assert history.interval("roc_auc")[100] == recent.interval("roc_auc")
    for name, keywords in (
        ("calibration_error", {"bins": 5}),
        ("minimize_cost", {"fp_cost": 1, "fn_cost": 3}),
    ):
        expected = recent.score(name, **keywords)
        assert getattr(window, name)(**keywords) == expected
        assert history.score(name, **keywords)[100] == expected
        faded = fading.snapshot().score(name, **keywords)
        assert fading.score(name, **keywords) == pytest.approx(faded)
