"""`Comparison` and `prequential`, against SciPy and river."""

import math
import random
from datetime import datetime, timedelta
from fractions import Fraction

import numpy as np
import pandas as pd
import polars as pl
import pytest
from river import datasets, dummy, evaluate, linear_model, metrics, naive_bayes, preprocessing, tree
from scipy import stats

from streamprec import Comparison, Confusion, History, Window, prequential
from tests.support import assert_raises_unchanged, count_batch, feed_batch


def generate_batch(row_count=400, class_count=3, seed=0):
    """Return labels and two models' correlated predictions; "new" is slightly more accurate."""
    rng = np.random.default_rng(seed)
    y_true, noise = rng.integers(class_count, size=(2, row_count))
    old = np.where(rng.random(row_count) < 0.7, y_true, noise)
    uniform_draws = rng.random(row_count)
    new = np.select([uniform_draws < 0.3, uniform_draws > 0.95], [y_true, noise], old)
    return y_true, {"old": old, "new": new}


@pytest.mark.parametrize("container", [dict, pd.DataFrame, pl.DataFrame])
def test_per_model_counts_equal_separate_accumulators(container):
    y_true, predictions = generate_batch()
    comparison = feed_batch(Comparison(ignore=[2]), iter(y_true), container(predictions))
    for name, y_pred in predictions.items():
        assert comparison[name] == count_batch(y_true, y_pred, ignore=[2])
    assert comparison.score("f1", "macro") == {
        name: comparison[name].f1("macro") for name in comparison
    }
    frame_models = list(comparison.to_frame()["model"])
    assert frame_models == list(comparison.report().segments) == ["old", "new"]


@pytest.mark.parametrize(("wins", "losses"), [(0, 0), (3, 3), (6, 0), (9, 30), (1000, 1100)])
def test_mcnemar_equals_exact_binomial_p_value(wins, losses):
    comparison = feed_batch(
        Comparison(), [1] * 3, {"a": [1, None, 1], "b": [0, 1, 1]}, [wins, losses, 7]
    )
    discordant_count = wins + losses
    tail = Fraction(
        sum(math.comb(discordant_count, i) for i in range(min(wins, losses) + 1)),
        2**discordant_count,
    )
    expected = pytest.approx(min(1, 2 * tail))
    assert comparison.mcnemar("a", "b") == comparison.mcnemar("b", "a") == expected


def test_difference_matches_scipy_paired_bootstrap():
    y_true, predictions = generate_batch()

    def compute_f1_gain(y_true, new, old):
        return count_batch(y_true, new).f1("macro") - count_batch(y_true, old).f1("macro")

    data = y_true, predictions["new"], predictions["old"]
    expected = stats.bootstrap(
        data, compute_f1_gain, n_resamples=999, paired=True, method="percentile", rng=0
    )
    actual = feed_batch(Comparison(), y_true, predictions).difference("new", "old", "f1", "macro")
    assert actual == pytest.approx(
        (compute_f1_gain(*data), *expected.confidence_interval), abs=0.005
    )
    reversed_predictions = {name: y[::-1] for name, y in predictions.items()}
    reversed_comparison = feed_batch(Comparison(), y_true[::-1], reversed_predictions)
    assert reversed_comparison.difference("new", "old", "f1", "macro") == actual


def test_bootstrap_intervals_cover_the_population_value():
    y_true, predictions = generate_batch(1_000_000)
    old_f1, new_f1 = (count_batch(y_true, predictions[name]).f1("macro") for name in predictions)
    coverage_counts = np.zeros(2)
    for seed in range(1, 121):
        y_true, predictions = generate_batch(seed=seed)
        comparison = feed_batch(Comparison(), y_true, predictions)
        _, low, high = comparison.difference("new", "old", "f1", "macro")
        bounds = feed_batch(Confusion(), y_true, predictions["old"]).interval("f1", "macro")
        coverage_counts += low <= new_f1 - old_f1 <= high, bounds[0] <= old_f1 <= bounds[1]
    assert all(coverage_counts / 120 > 0.89)


def test_intervals_have_nonzero_width_when_a_small_sample_has_no_errors():
    y_true = [0, 1] * 5
    low, high = feed_batch(Confusion(), y_true, y_true).interval("recall", "weighted")
    assert (low, high) == pytest.approx((stats.binomtest(10, 10).proportion_ci().low, 1), abs=0.1)
    actual = feed_batch(Comparison(), y_true, {"old": y_true, "new": y_true}).difference(
        "new", "old"
    )
    assert actual == pytest.approx((0, -0.3, 0.3), abs=0.05)


def test_bootstrap_interval_keeps_coverage_when_errors_are_rare():
    pairs = np.divmod(np.arange(9), 3)
    probabilities = (np.eye(3) * 0.96 + 0.04 / 3).ravel() / 3
    population_f1 = feed_batch(Confusion(), *pairs, probabilities).f1("macro")
    coverage_count = 0
    for counts in np.random.default_rng(0).multinomial(40, probabilities, 60):
        low, high = feed_batch(Confusion(), *pairs, counts).interval("f1", "macro")
        coverage_count += low <= population_f1 <= high
    assert coverage_count >= 57


def test_confusion_provides_intervals_for_measures_without_a_closed_form():
    y_true, predictions = generate_batch()
    confusion = feed_batch(Confusion(), y_true, predictions["old"])
    for query in [("kappa",), ("recall", "weighted"), ("goodness", "micro"), ("geometric_mean",)]:
        low, high = confusion.interval(*query)
        assert low + 0.02 < confusion.score(*query) < high - 0.02 < low + 0.2
    per_class = confusion.interval("specificity", "none")
    assert per_class[1] == confusion.interval("specificity", positive=1)
    acc = count_batch(y_true, predictions["old"])
    assert confusion.interval("recall", "macro") == acc.interval("recall", "macro")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda comparison: comparison.update(1, 1), "under its name"),
        (lambda comparison: comparison.update(1, {"old": 1}), "every model's in every row"),
        (lambda comparison: comparison.update(7, {"old": 7, "new": "7"}), "is text"),
        (lambda comparison: comparison.update_many([7], {"old": [7], "new": [0.5]}), "not a label"),
        (
            lambda comparison: comparison.update_many([7], {"old": [7], "new": [7, 7]}),
            "y_pred has 2",
        ),
        (
            lambda comparison: comparison.merge(feed_batch(Comparison(), [1], {"other": [1]})),
            "the models are",
        ),
        (lambda comparison: comparison.revert(0, {"old": 7, "new": 0}), "Cannot revert"),
        (lambda comparison: comparison.mcnemar("old", "newer"), "Name two of the models"),
        (lambda comparison: comparison.difference("old", "new", "f1", "none"), "one number"),
        (lambda comparison: comparison.difference("old", "new", "auc"), "no measure"),
        (lambda comparison: comparison.kappa_t(), "named 'no change'"),
        (lambda _: Comparison().update(1, {f"m{i}": 1 for i in range(33)}), "limit of 32"),
        (
            lambda _: feed_batch(Comparison(), [1], {"a": [1], "b": [0]}, 0.5).mcnemar("a", "b"),
            "without weights",
        ),
    ],
)
def test_invalid_call_raises_and_leaves_comparison_unchanged(call, message):
    comparison = feed_batch(Comparison(), *generate_batch())
    assert_raises_unchanged(comparison, lambda: call(comparison), message)


def test_mcnemar_and_difference_work_in_window_and_history():
    y_true, predictions = generate_batch()
    expected = feed_batch(
        Comparison(), y_true[200:], {name: y[200:] for name, y in predictions.items()}
    )
    window = feed_batch(Window(200, template=Comparison()), y_true, predictions)
    history = feed_batch(History(200, template=Comparison()), y_true, predictions)
    assert window.mcnemar("old", "new") == expected.mcnemar("old", "new")
    assert history.score("difference", "old", "new")[200] == expected.difference("old", "new")


def create_models():
    return {
        "tree": tree.HoeffdingTreeClassifier(),
        "bayes": naive_bayes.GaussianNB(),
        "logistic": preprocessing.StandardScaler() | linear_model.LogisticRegression(),
    }


def generate_timed_samples():
    rng = random.Random(0)
    return [
        (x | {"at": i / 2, "wait": rng.randrange(9)}, y, {"w": 1 + i % 2})
        for i, (x, y) in enumerate(datasets.Phishing().take(300))
    ]


@pytest.mark.parametrize("timing", [{}, {"delay": 25}, {"delay": "wait", "moment": "at"}])
def test_prequential_equals_river_when_abstentions_are_excluded(timing):
    history = prequential(generate_timed_samples(), create_models(), every=100, **timing)
    assert [partition.total for partition in history.values()] == [100] * 3
    for name, model in (create_models() | {"no change": dummy.NoChangeClassifier()}).items():
        river_accuracy = metrics.Accuracy()
        evaluate.progressive_val_score(generate_timed_samples(), model, river_accuracy, **timing)
        acc = history.overall()[name]
        assert acc.accuracy() * 300 / (300 - acc.abstained) == pytest.approx(river_accuracy.get())
        assert acc.total - acc.abstained == river_accuracy.cm.total_weight


def test_kappa_t_and_kappa_m_use_the_baseline_accuracies():
    labels = list("aaabbbbbaa")
    comparison = prequential(
        [({}, y) for y in labels], {"prior": dummy.PriorClassifier()}
    ).overall()
    assert comparison.accuracy() == {"prior": 0.3, "no change": 0.7, "majority": 0.3}
    assert comparison.kappa_t()["prior"] == pytest.approx((0.3 - 0.7) / (1 - 0.7))
    assert comparison.kappa_m()["no change"] == pytest.approx((0.7 - 0.3) / (1 - 0.3))


def test_prequential_partitions_by_day_and_prints_progress(capsys):
    start = datetime(2030, 1, 1)
    samples = (({"at": start + timedelta(minutes=i)}, i % 2) for i in range(10_000))
    history = prequential(
        samples, dummy.PriorClassifier(), timedelta(1), moment="at", progress=True
    )
    assert (len(history), history[start].total, history.total) == (7, 1440, 10_000)
    assert "10000 samples" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("models", "message"),
    [
        ({"a": naive_bayes.GaussianNB}, "not a river classifier"),
        ({"majority": naive_bayes.GaussianNB()}, "name of a baseline"),
        (dict.fromkeys("ab", naive_bayes.GaussianNB()), "learn twice"),
    ],
)
def test_prequential_raises_when_models_are_invalid(models, message):
    with pytest.raises((TypeError, ValueError), match=message):
        prequential([], models)


def test_abstentions_appear_in_scores_frame_and_report():
    y_true = [1, 0] * 5
    predictions = {"full": [1, 0] * 5, "partial": [None, 0] * 5}
    comparison = feed_batch(Comparison(), y_true, predictions)
    window = feed_batch(Window(10, template=Comparison()), y_true, predictions)
    for target in (comparison, window):
        assert target.abstained == {"full": 0, "partial": 5}
        assert target.scores()["partial/abstained"] == 5
        assert target.to_frame()["abstained"].tolist() == [0, 5]
        header, _, _, partial_row, *_ = str(target.report()).splitlines()
        assert (header.split()[-1], partial_row.split()[-1]) == ("abstained", "5")
    without_abstentions = feed_batch(Comparison(), y_true, {"a": y_true, "b": y_true})
    assert "abstained" not in str(without_abstentions.report())
