"""The contents and the text and HTML formatting of `Report` and `SegmentReport`."""

import copy
import pickle

import numpy as np
import pytest
from scipy.stats import binomtest
from sklearn.metrics import classification_report

from streamprec import Accumulator, Comparison, Confusion, Grouped, History
from tests import reference
from tests.kinds import KINDS, SUMMARIES, generate_rows
from tests.support import count_batch, count_pairs, feed_batch


def test_report_equals_sklearn_classification_report():
    y_true, y_pred, weights = zip(*reference.generate_labels(0, 200, weights=(0.5, 2)))
    actual = count_batch(y_true, y_pred, weights).report(over="seen").to_dict()
    expected = classification_report(
        y_true, y_pred, sample_weight=weights, output_dict=True, zero_division=0
    )
    rows = actual["classes"] | {
        f"{name} avg": actual["averages"][name] for name in ("macro", "weighted")
    }
    assert actual["accuracy"] == pytest.approx(expected.pop("accuracy"))
    assert rows.keys() == expected.keys()
    for name, row in rows.items():
        assert (row["precision"], row["recall"], row["f1"]) == pytest.approx(
            tuple(expected[name].values())[:3]
        )


def test_class_named_macro_avg_is_distinct_from_the_macro_average():
    report = count_pairs(["macro avg", "b"], ["macro avg", "macro avg"]).report()
    assert report.to_dict()["classes"]["macro avg"]["precision"] == 1 / 2
    assert report.to_dict()["averages"]["macro"]["precision"] == 1 / 4
    assert str(report).count("macro avg") == 2


def test_report_escapes_html_and_control_characters_in_labels():
    labels = ["<script>alert(1)</script>", "\x1b[2J", "two\nlines", "\u202eesrever"]
    acc = count_pairs(labels, labels, positive=labels[1])
    assert "<script>" not in acc.report()._repr_html_()
    assert "&lt;script&gt;" in acc.report()._repr_html_()
    assert all(line.isprintable() for line in f"{acc.report()}\n{acc!r}".split("\n"))


def test_columns_are_aligned_when_labels_have_wide_characters():
    lines = str(count_pairs(["猫猫", "abcd"], ["猫猫", "abcd"]).report()).splitlines()
    assert lines[2].replace("abcd", "猫猫") == lines[3]


def test_text_report_lists_lowest_scoring_classes_when_truncated():
    y_true = np.arange(500)
    acc = count_batch(y_true, np.where(y_true == 432, 7, y_true), classes=range(600))
    lines = str(acc.report()).splitlines()
    assert len(lines) < 45
    assert [line.split()[0] for line in lines[2:4]] == ["432", "7"]
    assert len(acc.report().to_dict()["classes"]) == 600


@pytest.mark.parametrize(
    "acc",
    [
        Accumulator(),
        count_pairs("ab", "ba"),
        count_pairs("a", [None]),
        Accumulator(classes=["a", 1], over=[]),
    ],
)
def test_repr_and_report_do_not_raise_for_edge_case_states(acc):
    assert "'auto'" in repr(acc)
    assert "'auto'" in str(acc.report())


def compute_wilson_interval(success_count, trial_count, level=0.95):
    return pytest.approx(list(binomtest(success_count, trial_count).proportion_ci(level, "wilson")))


def test_segment_report_shows_wilson_intervals():
    grouped = feed_batch(Grouped(), ["eu", "eu", "us"], [1, 1, 0], [1, 0, 0], [30, 10, 5])
    report = grouped.report(level=0.9)
    data = report.to_dict()
    assert data["level"] == 0.9
    assert data["segments"]["eu"]["recall_interval"] == compute_wilson_interval(30, 40, 0.9)
    assert data["overall"]["accuracy_interval"] == compute_wilson_interval(35, 45, 0.9)
    assert data["segments"]["us"]["recall_interval"] == [0, 1]  # It has no positives.
    for text in (str(report), report._repr_html_()):
        assert "0.750 [0.624, 0.844]" in text
        assert "90% confidence" in text
        assert "nan" not in text
    data["overall"]["accuracy_interval"].clear()
    assert report.overall["accuracy_interval"]
    assert "level" not in grouped.report().to_dict()


def test_comparison_report_shows_the_intervals_of_each_model():
    both = feed_batch(Comparison(), [1, 1], {"old": [0, 1], "new": [1, 1]}, [20, 80])
    segments = both.report(intervals=True).segments
    assert segments["old"]["recall_interval"] == compute_wilson_interval(80, 100)
    assert segments["new"]["recall_interval"] == compute_wilson_interval(100, 100)


@pytest.mark.parametrize("summary_type", [Accumulator, Confusion])
def test_a_score_without_a_closed_form_interval_has_no_bounds(summary_type):
    history = feed_batch(History(3, template=summary_type()), list("abcabc"), list("abbcbc"))
    report = history.report(intervals=True)
    assert report.segments[3]["recall_interval"] == pytest.approx(
        history[3].interval("recall", "macro")
    )
    assert "f1_interval" not in report.segments[3]
    assert "No closed form for: f1." in str(report)


@pytest.mark.parametrize("summary_name", SUMMARIES)
def test_intervals_do_not_change_the_other_values_of_a_report(summary_name):
    kind = KINDS[f"{summary_name}, all time, keyed"]
    assert "confidence" in str(kind.create().report(intervals=True))
    grouped = kind.create_filled(generate_rows(0))
    segments = grouped.report(intervals=True).segments
    for key, expected in grouped.report().segments.items():
        actual = {name: segments[key][name] for name in expected}
        assert actual == pytest.approx(expected, nan_ok=True)


def test_segment_report_raises_for_an_invalid_level_or_fractional_counts():
    with pytest.raises(ValueError, match="level must lie between 0 and 1"):
        Grouped().report(level=95)
    with pytest.raises(ValueError, match="integer counts"):
        feed_batch(Grouped(), ["eu", "us"], [1, 1], [1, 1], 0.5).report(intervals=True)


def test_a_segment_report_pickled_without_a_level_loads():
    expected = feed_batch(Grouped(), ["eu"], [1], [1]).report()
    old_report = copy.copy(expected)
    del vars(old_report)["level"]
    actual = pickle.loads(pickle.dumps(old_report))
    assert (str(actual), actual.to_dict()) == (str(expected), expected.to_dict())
