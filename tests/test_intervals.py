"""Confidence intervals: their values, their coverage and the unsupported cases."""

import numpy as np
import pytest
from scipy.stats import binomtest

from streamprec import Accumulator, Comparison, Confusion, Fading, Grouped, Multilabel, Window
from tests.support import count_batch, count_pairs, feed_batch


@pytest.mark.parametrize("method", ["to_frame", "report"])
@pytest.mark.parametrize("intervals", [0.9, 95, "no"])
def test_intervals_that_is_not_a_bool_raises(method, intervals):
    for target in (Accumulator(), Grouped(), Comparison()):
        with pytest.raises(TypeError, match="level="):
            getattr(target, method)(intervals=intervals)


@pytest.mark.parametrize(("correct_count", "row_count"), [(0, 5), (5, 5), (1, 3), (81, 263)])
@pytest.mark.parametrize("level", [0.8, 0.95])
def test_single_ratio_interval_equals_wilson_interval(correct_count, row_count, level):
    acc = count_pairs([1, 1], [1, 0], [correct_count, row_count - correct_count])
    expected = pytest.approx(
        tuple(binomtest(correct_count, row_count).proportion_ci(level, "wilson")), abs=1e-12
    )
    assert acc.interval("accuracy", level=level) == expected
    for average in ("auto", "binary", "micro", "macro"):
        assert acc.interval("recall", average, level=level) == expected
    assert acc.interval("recall", "none", level=level) == {1: expected}


@pytest.mark.parametrize(
    ("class_count", "row_count", "diagonal_mass", "max_coverage"),
    [
        (2, 200, 0.7, 0.98),
        (5, 500, 0.6, 0.98),
        (10, 2000, 0.85, 0.98),
        (30, 3000, 0.7, 0.98),
        (10, 200, 0.95, 0.995),
        (100, 2000, 0.95, 0.995),
    ],  # The last two cases have about one error per class.
)
def test_95_percent_intervals_have_nominal_coverage(
    class_count, row_count, diagonal_mass, max_coverage
):
    rng = np.random.default_rng(0)
    joint = (diagonal_mass * np.eye(class_count) + (1 - diagonal_mass) / class_count) * np.linspace(
        1, 3, class_count
    )[:, None]
    joint /= joint.sum()
    diagonal = joint.diagonal()
    true_values = {
        ("accuracy", "auto"): diagonal.sum(),
        ("precision", "macro"): (diagonal / joint.sum(axis=0)).mean(),
        ("recall", "macro"): (diagonal / joint.sum(axis=1)).mean(),
    }
    pairs = np.divmod(np.arange(class_count**2), class_count)
    samples = [
        count_batch(*pairs, weights)
        for weights in rng.multinomial(row_count, joint.ravel(), size=1000)
    ]
    for query, true_value in true_values.items():
        low, high = np.array([acc.interval(*query) for acc in samples]).T
        assert 0.92 <= np.mean((low <= true_value) & (true_value <= high)) <= max_coverage, query


@pytest.mark.parametrize("summary_type", [Accumulator, Confusion])
def test_specificity_of_one_class_has_a_wilson_interval(summary_type):
    summary = feed_batch(summary_type(), list("aabcc"), ["a", "b", "a", "c", None], [9, 1, 4, 6, 2])
    expected = pytest.approx(tuple(binomtest(8, 12).proportion_ci(method="wilson")))
    assert summary.interval("specificity", positive="a") == expected
    assert summary.interval("specificity", "none")["a"] == expected


@pytest.mark.parametrize("class_count", [3, 14])
@pytest.mark.parametrize(
    ("measure", "average", "keywords"),
    [
        ("accuracy", "auto", {}),
        *((name, "auto", {"positive": 1}) for name in ("precision", "f1", "specificity")),
        *((name, "none", {}) for name in ("recall", "jaccard", "specificity")),
        ("precision", "micro", {"level": 0.8}),
        ("precision", "macro", {"zero_division": 1.0}),
        ("precision", "macro", {"zero_division": np.nan}),
        ("recall", "macro", {"over": "truth"}),
        ("recall", "macro", {"over": [0, 1]}),
    ],
)
def test_vectorized_intervals_equal_those_of_each_summary(class_count, measure, average, keywords):
    rng = np.random.default_rng(0)
    keys = rng.geometric(0.3, 600)  # From hundreds of rows down to one.
    y_true, noise = rng.integers(class_count, size=(2, 600))
    y_pred = np.where(rng.random(600) < 0.05, None, np.where(rng.random(600) < 0.7, y_true, noise))
    actual, expected = (
        feed_batch(Grouped(template=template), keys, y_true, y_pred).interval(
            measure, average, **keywords
        )
        for template in (Accumulator(), Confusion())
    )
    assert list(actual) == list(expected)
    for key, bounds in expected.items():
        if average == "none":
            assert actual[key] == {label: pytest.approx(pair) for label, pair in bounds.items()}
        else:
            assert type(actual[key]) is tuple
            assert actual[key] == pytest.approx(bounds)


def create_fading():
    return feed_batch(Fading(5), [1, 1], [1, 1])


def test_macro_interval_adds_per_class_margins_in_quadrature():
    acc = count_pairs("0011", "0110", [8, 2, 15, 5])
    bounds = [
        binomtest(correct_count, row_count).proportion_ci(method="wilson")
        for correct_count, row_count in [(8, 10), (15, 20)]
    ]
    margins = np.array(bounds) - [[0.8], [0.75]]
    assert acc.interval("recall", "macro") == pytest.approx(
        0.775 + np.hypot(*margins) * [-0.5, 0.5]
    )


def test_interval_is_0_to_1_when_the_denominator_is_zero():
    assert Accumulator().interval("precision") == Accumulator().interval("accuracy") == (0, 1)
    assert count_pairs("0", "0").interval("precision") == (0, 1)


def test_report_intervals_equal_interval_queries():
    window = Window(10)
    window.update_many(list("aabb"), list("abbb"))
    report = window.report(intervals=True, level=0.9)
    report_dict = report.to_dict()
    class_interval = report_dict["classes"]["b"]["precision_interval"]
    assert tuple(class_interval) == window.interval("precision", positive="b", level=0.9)
    macro_interval = report_dict["averages"]["macro"]["recall_interval"]
    assert tuple(macro_interval) == window.interval("recall", "macro", level=0.9)
    assert "90% confidence" in str(report)


@pytest.mark.parametrize(
    ("query", "message"),
    [
        (lambda: count_pairs("1", "1").interval("f1", "macro"), "no interval.*Confusion"),
        (lambda: count_pairs("1", "1").interval("recall", "weighted"), "'weighted'"),
        (lambda: count_pairs("1", "1").interval("specificity", "micro"), "'micro'"),
        (lambda: count_pairs("1", "1", [0.5]).interval("specificity"), "without weights"),
        (lambda: count_pairs("1", "1").interval("recall", level=95), "level"),
        (lambda: count_pairs("1", "1", [0.5]).interval("recall"), "without weights"),
        (lambda: count_pairs("1", "1", [0.5]).report(intervals=True), "without weights"),
        (lambda: create_fading().interval("accuracy"), "use a Window"),
    ],
)
def test_interval_raises_when_query_or_state_is_unsupported(query, message):
    with pytest.raises(ValueError, match=message):
        query()


@pytest.mark.parametrize("row_count", [100, 2000])
@pytest.mark.parametrize("probabilities", [(0.3, 0.1, 0.1, 0.5), (0.04, 0.01, 0.05, 0.9)])
def test_f1_interval_has_nominal_coverage(row_count, probabilities):
    population_f1 = (
        2 * probabilities[0] / (2 * probabilities[0] + probabilities[1] + probabilities[2])
    )
    coverage_count = 0
    for counts in np.random.default_rng(0).multinomial(row_count, probabilities, 1000):
        low, high = count_batch([1, 0, 1, 0], [1, 1, 0, 0], counts, positive=1).interval("f1")
        coverage_count += low <= population_f1 <= high
    assert 930 <= coverage_count <= 975


@pytest.mark.parametrize(
    ("summary_type", "format_labels", "run_query"),
    [
        (Accumulator, np.asarray, lambda summary: summary.interval("recall")),
        (Accumulator, np.asarray, lambda summary: summary.report(intervals=True)),
        (Confusion, np.asarray, lambda summary: summary.interval("mcc")),
        (
            Multilabel,
            lambda labels: [{label} for label in labels],
            lambda summary: summary.interval("accuracy"),
        ),
    ],
)
def test_fractional_weights_raise_and_the_error_suggests_omitting_them(
    summary_type, format_labels, run_query
):
    y_true, y_pred = format_labels([1, 1, 0]), format_labels([1, 0, 0])
    with pytest.raises(ValueError, match=r"without weights.*Do not round"):
        run_query(feed_batch(summary_type(), y_true, y_pred, [19.99, 250.5, 3.25]))
    assert run_query(feed_batch(summary_type(), y_true, y_pred))


def test_interval_has_nominal_coverage_unweighted_but_not_with_rounded_weights():
    rng = np.random.default_rng(0)
    y_true = np.ones(200, int)
    coverage_counts = np.zeros(2)
    for _ in range(300):
        y_pred = (rng.random(200) < 0.8).astype(int)
        amounts = rng.lognormal(4, 1, 200)
        for i, weights in enumerate((None, amounts.round())):
            low, high = count_batch(y_true, y_pred, weights).interval("accuracy")
            coverage_counts[i] += low <= 0.8 <= high
    assert coverage_counts[0] >= 0.92 * 300
    assert coverage_counts[1] <= 0.3 * 300


def test_paired_tests_raise_for_fractional_weights_and_are_exact_without_weights():
    y_true = [1] * 12
    predictions = {"old": [0] * 9 + [1] * 3, "new": [1] * 9 + [0] * 3}
    weighted = feed_batch(Comparison(), y_true, predictions, 19.99)
    for run_test in (weighted.mcnemar, weighted.difference):
        with pytest.raises(ValueError, match="without weights"):
            run_test("new", "old")
    unweighted = feed_batch(Comparison(), y_true, predictions)
    assert unweighted.mcnemar("new", "old") == pytest.approx(binomtest(9, 12).pvalue)
    assert unweighted.difference("new", "old")[0] == 0.5
