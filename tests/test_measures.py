"""Every measure and average, against exact fractions and scikit-learn."""

import math

import numpy as np
import pytest
from sklearn import metrics

from streamprec import Accumulator
from tests import reference
from tests.support import count_batch, count_pairs

WEIGHTS = (0.1, 0.7, 1, 2.5)
MANY_LABELS = [f"c{i}" for i in range(90)]


def assert_matches_reference(acc, rows, explicit_labels):
    for measure in reference.MEASURES:
        for average in ("macro", "weighted", "micro", "none"):
            for over, zero_division in [
                ("truth", 0.0),
                ("seen", 1.0),
                ("seen", math.nan),
                (explicit_labels, 1.0),
            ]:
                options = reference.BETA.get(measure, {})
                actual = acc.score(
                    measure, average, over=over, zero_division=zero_division, **options
                )
                expected = reference.compute_score(rows, measure, average, over, zero_division)
                assert actual == pytest.approx(expected, abs=1e-12, nan_ok=True), (measure, average)


def test_scores_equal_exact_reference_after_every_row():
    rows = reference.generate_labels(1, 20, weights=WEIGHTS, abstain=0.15)
    acc = Accumulator()
    for row_count, row in enumerate(rows, 1):
        acc.update(*row)
        assert_matches_reference(acc, rows[:row_count], ["b", "z", "never"])


def test_scores_equal_exact_reference_with_many_classes():
    rows = reference.generate_labels(2, 130, labels=MANY_LABELS, weights=WEIGHTS, abstain=0.1)
    assert_matches_reference(count_batch(*zip(*rows)), rows, ["c1", "z", "never"])


@pytest.mark.filterwarnings("ignore::UserWarning", "ignore::RuntimeWarning")
@pytest.mark.parametrize(
    ("labels", "row_count", "start"), [("abcd", 25, 1), (MANY_LABELS, 300, 298)]
)
def test_scores_equal_sklearn_after_every_row(labels, row_count, start):
    rows = reference.generate_labels(3, row_count, labels=labels, weights=WEIGHTS)
    acc = count_batch(*zip(*rows[: start - 1])) if start > 1 else Accumulator()
    for stop in range(start, row_count + 1):
        acc.update(*rows[stop - 1])
        y_true, y_pred, weights = zip(*rows[:stop])
        for measure in ("precision", "recall", "fbeta", "jaccard"):
            sklearn_metric = getattr(metrics, f"{measure}_score")
            options = reference.BETA.get(measure, {})
            for average in ("macro", "weighted", "micro"):
                expected = sklearn_metric(
                    y_true, y_pred, average=average, sample_weight=weights, **options
                )
                assert acc.score(measure, average, over="seen", **options) == pytest.approx(
                    expected
                )
            expected = sklearn_metric(
                y_true,
                y_pred,
                labels=sorted(set(y_true)),
                average="macro",
                sample_weight=weights,
                **options,
            )
            assert acc.score(measure, "macro", **options) == pytest.approx(expected)
        for measure, sklearn_metric in [
            ("accuracy", metrics.accuracy_score),
            ("balanced_accuracy", metrics.balanced_accuracy_score),
            ("kappa", metrics.cohen_kappa_score),
            ("mcc", metrics.matthews_corrcoef),
        ]:
            expected = np.nan_to_num(sklearn_metric(y_true, y_pred, sample_weight=weights))
            assert acc.score(measure) == pytest.approx(expected, abs=1e-7)


@pytest.mark.parametrize("labels", ["abcd", MANY_LABELS])
def test_kappa_and_mcc_treat_abstention_as_an_extra_class(labels):
    y_true, y_pred, weights = zip(
        *reference.generate_labels(4, 400, labels=labels, weights=WEIGHTS, abstain=0.2)
    )
    acc = count_batch(y_true, y_pred, weights)
    filled_predictions = [label or "none" for label in y_pred]
    assert acc.kappa() == pytest.approx(
        metrics.cohen_kappa_score(y_true, filled_predictions, sample_weight=weights)
    )
    assert acc.mcc() == pytest.approx(
        metrics.matthews_corrcoef(y_true, filled_predictions, sample_weight=weights)
    )
    one_vs_rest = [[label == y_true[0] for label in y] for y in (y_true, y_pred)]
    assert acc.mcc(positive=y_true[0]) == pytest.approx(
        metrics.matthews_corrcoef(*one_vs_rest, sample_weight=weights)
    )


@pytest.mark.parametrize("scale", [1e-300, 1e-30, 1e18, 1e299])
@pytest.mark.parametrize("labels", ["abcd", MANY_LABELS])
def test_scores_are_invariant_to_weight_scale(scale, labels):
    y_true, y_pred, _ = zip(*reference.generate_labels(5, 300, labels=labels))
    unweighted, scaled = count_batch(y_true, y_pred), count_batch(y_true, y_pred, scale)
    for measure in reference.MEASURES:
        assert scaled.score(measure, "weighted") == pytest.approx(
            unweighted.score(measure, "weighted")
        )
    assert (scaled.kappa(), scaled.mcc()) == pytest.approx((unweighted.kappa(), unweighted.mcc()))


@pytest.mark.parametrize("class_count", [5, 500])
def test_scores_are_invariant_to_row_order(class_count):
    rows = reference.generate_labels(6, 3000, labels=range(class_count), extra=())
    forward, backward = count_pairs(*zip(*rows)), count_pairs(*zip(*rows[::-1]))
    assert forward.report().to_dict() == backward.report().to_dict()
    assert forward.mcc() == backward.mcc()


def test_over_selects_the_averaged_classes():
    acc = count_pairs("0012", "0311")
    assert acc.precision("macro") == acc.precision("micro") == 1 / 2
    assert acc.precision("macro", over="seen") == 3 / 8
    assert acc.precision("macro", over=range(5)) == 3 / 10
    assert count_pairs("0012", "0311", over="seen").precision("macro") == 3 / 8


def test_declared_classes_are_averaged_only_when_they_have_counts():
    acc = count_pairs("0033", "0333", classes=range(5))
    assert (acc.precision("macro"), acc.recall("macro")) == pytest.approx((5 / 6, 3 / 4))
    assert acc.classes == [0, 1, 2, 3, 4]
    assert count_pairs("0011", "0212", classes=[0, 1, 2]).precision("macro") == pytest.approx(2 / 3)
    assert count_pairs("0011", "0212").precision("macro") == 1


def test_predicted_only_label_is_excluded_from_macro_but_not_micro_average():
    acc = count_pairs("aaab", "aazb")
    assert acc.recall("macro") == acc.balanced_accuracy() == pytest.approx(5 / 6)
    assert acc.jaccard("micro") == 3 / 5


def test_predicting_an_ignored_label_counts_as_abstention():
    acc = count_pairs("01122", "10122", ignore=[0])
    assert (acc.recall("macro"), acc.precision("macro")) == (3 / 4, 1)
    assert (acc.skipped, acc.abstained, acc.total, acc.classes) == (1, 1, 4, [1, 2])


def test_f1_is_computed_from_per_class_counts():
    assert count_pairs("0001", "0111").f1("macro") == 1 / 2
    assert count_pairs("1100", "0010").f1(zero_division=1) == 0


def test_fbeta_equals_precision_or_recall_when_beta_is_extreme():
    acc = count_pairs("1110", "1001")
    assert (acc.fbeta(beta=0), acc.fbeta(beta=1e200)) == (acc.precision(), acc.recall())


def test_precision_is_0_and_specificity_is_1_when_there_are_no_positives():
    for label in (0, -1, False):
        acc = count_pairs([label] * 3, [label] * 3)
        assert (acc.precision(), acc.specificity()) == (0, 1)


def test_precision_pools_counts_across_batches():
    acc = count_batch([1], [1])
    acc.update_many([1, 0, 0, 0], [1, 1, 1, 1])
    assert acc.precision() == 2 / 5


def test_weights_apply_to_precision_and_kappa():
    acc = count_pairs("1010", "1100", [3, 1, 1, 1])
    assert (acc.precision(), acc.kappa()) == (3 / 4, 1 / 4)


def test_none_prediction_lowers_recall_but_not_precision():
    acc = count_pairs("xyx", [None, "y", "x"])
    assert (acc.precision("macro"), acc.recall("macro")) == (1, 3 / 4)
    assert "abstained 1" in str(acc.report())


def test_precision_raises_when_the_positive_class_is_ambiguous():
    acc = count_pairs(["spam", "ham", "spam"], ["spam"] * 3)
    with pytest.raises(ValueError, match=r"'ham', 'spam'.*positive=.*average=.*classes="):
        acc.precision()
    assert acc.precision(positive="spam") == 2 / 3
    assert acc.precision(positive=acc.classes[0]) == 0


def test_auto_average_is_binary_for_two_classes_and_macro_for_more():
    acc = count_pairs("011", "001")
    assert acc.recall() == 1 / 2
    assert "class 1" in repr(acc)
    acc.update(2, 2)
    assert acc.recall() == acc.recall("macro")
    assert acc.recall(positive=1) == 1 / 2
    assert "macro" in repr(acc)
    assert count_pairs("011", "001", classes=[0, 1, 2]).recall() == 3 / 4


def test_scores_are_defined_when_the_positive_class_has_no_counts():
    acc = count_pairs("ab", "ab", positive="c")
    assert (acc.precision(), acc.precision(zero_division=1), acc.specificity()) == (0, 1, 1)
    assert "no counts yet" in str(acc.report())
    assert count_pairs("aa", "aa").recall(positive="c") == 0


@pytest.mark.parametrize("measure", reference.MEASURES)
def test_empty_accumulator_returns_zero_division(measure):
    acc = Accumulator()
    for average in ("auto", "binary", "macro", "weighted", "micro"):
        assert acc.score(measure, average) == 0
        assert acc.score(measure, average, zero_division=1) == 1
        assert math.isnan(acc.score(measure, average, zero_division=math.nan))
    assert acc.score(measure, None) == {}


def test_kappa_mcc_and_accuracy_are_0_when_undefined():
    for acc in (Accumulator(), count_pairs("aaa", "aaa", [0.1, 0.2, 0.7])):
        assert (acc.kappa(), acc.mcc(), acc.mcc(positive="a")) == (0, 0, 0)
    assert count_pairs("abc", "aaa", [0.1, 0.2, 0.7]).mcc() == 0
    assert Accumulator().accuracy() == Accumulator().balanced_accuracy() == 0


@pytest.mark.parametrize("class_count", [2, 200])
def test_query_results_are_python_floats(class_count):
    acc = count_batch(np.arange(400) % class_count, np.arange(400) // 2 % class_count)
    values = [
        acc.score(measure, average)
        for measure in reference.MEASURES
        for average in ("auto", "macro", "weighted", "micro")
    ]
    values += [*acc.f1("none").values(), *acc.counts()[0], acc.total, acc.abstained, acc.skipped]
    values += [acc.accuracy(), acc.kappa(), acc.mcc(), acc.balanced_accuracy()]
    assert set(map(type, values)) == {float}


def test_classes_are_in_declared_or_sorted_order():
    assert list(count_pairs("cab", "cab").recall("none")) == ["a", "b", "c"]
    assert list(count_pairs("cab", "cab", classes=list("bca")).counts()) == ["b", "c", "a"]
    for unorderable_labels in ([(1, 2), ("a",), (None, 1)], [frozenset({2}), frozenset({1})]):
        assert count_pairs(unorderable_labels, unorderable_labels).classes == sorted(
            unorderable_labels, key=repr
        )


@pytest.mark.parametrize(
    ("query", "message"),
    [
        (lambda acc: acc.precision("binary"), r"'macro'.*over=\[label\]"),
        (lambda acc: acc.precision("binary", positive="a"), "at most two"),
        (lambda acc: acc.precision("mean"), "no average 'mean'"),
        (lambda acc: acc.precision(positive="A"), "'A' is not among"),
        (lambda acc: acc.mcc(positive="A"), "'A' is not among"),
        (lambda acc: acc.precision("macro", positive=1), "1 is a number"),
        (lambda acc: acc.precision("macro", over=[1]), "1 is a number"),
        (lambda acc: acc.precision("macro", over="a"), "over must be"),
        (lambda acc: acc.precision("macro", zero_division="warn"), "zero_division must be"),
        (lambda acc: acc.precision("macro", zero_division=0.5), "zero_division must be"),
        (lambda acc: acc.fbeta("macro", beta=-1), "beta must be"),
        (lambda acc: acc.score("save"), "no measure 'save'"),
        (lambda acc: acc.score("accuracy", "macro"), "takes no average"),
    ],
)
def test_invalid_query_raises_with_a_specific_message(query, message):
    with pytest.raises((TypeError, ValueError), match=message):
        query(count_pairs("abc", "abb"))


def test_geometric_mean_equals_geometric_mean_of_recalls():
    rows = reference.generate_labels(0, 200)
    recalls = reference.compute_score(rows, "recall", "none").values()
    assert count_pairs(*zip(*rows)).geometric_mean() == pytest.approx(math.prod(recalls) ** 0.25)
    assert count_pairs("ab", "aa").geometric_mean() == Accumulator().geometric_mean() == 0


def test_accuracy_is_correct_after_every_weighted_update_and_revert():
    acc, remaining_rows = Accumulator(), []
    for i, row in enumerate(
        reference.generate_labels(0, 300, weights=(0.1, 1, 1, 7.3), abstain=0.1)
    ):
        acc.update(*row)
        remaining_rows.append(row)
        if i % 7 == 6:
            acc.revert(*remaining_rows.pop(i // 3))
        correct_weight = sum(
            weight for y_true, y_pred, weight in remaining_rows if y_true == y_pred
        )
        total_weight = sum(weight for _, _, weight in remaining_rows)
        assert acc.accuracy() == pytest.approx(correct_weight / total_weight, rel=1e-12)
        if i % 50 == 0:
            assert acc.total == acc.copy().total
