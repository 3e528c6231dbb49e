"""Templates, the classes that a scope averages over, and `History`."""

import math
from datetime import UTC, date, datetime, timedelta
from functools import partial
from zoneinfo import ZoneInfo

import numpy as np
import pytest

from streamprec import (
    Accumulator,
    Confusion,
    Curve,
    Fading,
    Grouped,
    History,
    Multilabel,
    TimeWindow,
    Window,
    from_json,
)
from tests import reference
from tests.support import assert_raises_unchanged, count_batch, count_pairs, feed_batch

HOUR, DAY, WEEK = timedelta(hours=1), timedelta(1), timedelta(7)


def test_scope_copies_template_settings_but_not_its_counts():
    template = feed_batch(Curve(positive="b"), ["b"], [0.5])
    window = feed_batch(Window(2, template=template), list("aab"), [0.9, 0.1, 0.8])
    assert window.score("roc_auc") == window.roc_auc() == 1
    assert window.total == 2
    assert template.total == 1
    assert window.snapshot().at(0.6)[0].recall() == 1


@pytest.mark.parametrize(
    ("invalid_call", "message"),
    [
        (lambda: Window(5, template=Curve(), positive=1), r"template=Curve\(positive="),
        (lambda: Grouped(template=Window(5), ignore=[0]), "belong to the template"),
        (lambda: Window(5, template=Fading(5)), "Only Grouped holds other scopes"),
        (lambda: History(5, template=Grouped()), "Only Grouped holds other scopes"),
        (lambda: Grouped(template=Grouped()), "tuples as keys"),
        (lambda: Fading(5, template=Curve), r"such as Curve\(\)"),
        (lambda: Window(5, template=Curve()).precision(), r"score\(name\).*roc_auc"),
        (lambda: Grouped().roc_auc(), r"score\(name\).*precision"),
        (lambda: Window(5).score("auc"), "no measure 'auc'"),
        (lambda: Window(5, template=Curve()).score("auc"), "Did you mean 'roc_auc'"),
        (lambda: Grouped(template=Curve()).score("roc_auc", "macro"), "takes no average"),
        (lambda: Grouped().update("a", 1, 1, t=0), "takes no t"),
        (lambda: Grouped(template=Window(5)).advance(0), "takes no t"),
        (lambda: Grouped(template=TimeWindow(HOUR)).update("a", 1, 1), "needs t="),
        (lambda: Grouped() + Grouped(template=Curve()), r"Grouped\(Curve\) into Grouped"),
        (lambda: History(HOUR) + History(HOUR, DAY), "keep 1 day"),
        (lambda: History(HOUR, timedelta(minutes=90)), "multiple of the period"),
        (lambda: History(HOUR, 5), "keep must be a timedelta"),
        (lambda: History(5, HOUR), "integer number of rows"),
        (lambda: History(0), "at least 1"),
        (lambda: History(HOUR, DAY).last(WEEK), "longer than what is kept"),
        (lambda: History(7 * HOUR).resample(WEEK), "Monday"),
        (lambda: History(5).revert(1, 1), "cannot locate a row"),
        (lambda: Grouped(template=Fading(HOUR)).revert("a", 1, 1, t=0), "cannot revert"),
    ],
)
def test_invalid_scope_usage_raises_descriptive_error(invalid_call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        invalid_call()


@pytest.mark.parametrize("template", [Accumulator(), Confusion(), Curve(), Window(5), History(5)])
def test_label_types_are_validated_across_segments(template):
    grouped = feed_batch(Grouped(template=template), ["eu", "us"], [1, 0], [1, 1])
    for target in (grouped, from_json(grouped.to_json()), grouped.copy()):
        assert_raises_unchanged(target, partial(target.update, "new", "1", 1), "is text")


def test_macro_average_includes_predicted_only_classes_in_window_and_multilabel():
    window = feed_batch(Window(4), list("aabbaaaa"), list("aabbabbb"))
    assert window.precision("macro") == window.snapshot().precision("macro") == 1 / 2
    assert from_json(window.snapshot().to_json()).precision("macro") == 1 / 2
    assert feed_batch(Window(4, over="truth"), list("aaaa"), list("abbb")).precision("macro") == 1
    multilabel = feed_batch(Multilabel(), np.array([[1, 0], [1, 0]]), np.array([[1, 1], [1, 0]]))
    assert multilabel.f1() == 1 / 2


def test_macro_average_excludes_predicted_only_classes_only_in_overall():
    grouped = feed_batch(Grouped(), ["eu"] * 2, list("aa"), list("ab"))
    assert grouped["eu"].precision("macro") == 1 / 2
    assert grouped.overall().precision("macro") == 1
    assert feed_batch(History(9), list("aa"), list("ab")).precision("macro") == {0: 1 / 2}


def test_report_lists_classes_excluded_from_macro_average():
    report = count_pairs("aa", "ab").report()
    assert "leaves out b. Over every class it is: precision 0.500" in str(report)
    assert report.to_dict()["left_out"]["macro"]["recall"] == 1 / 4
    assert "left_out" not in count_pairs("ab", "ab").report().to_dict()


def test_segment_report_resolves_auto_average_from_overall_classes():
    grouped = feed_batch(Grouped(), ["a"] * 4 + ["calm"], [0, 0, 0, 1, 0], [0, 0, 1, 1, 0])
    rows = grouped.report().segments
    assert rows["a"]["precision"] == grouped["a"].precision() == 0.5
    assert list(rows) == ["a", "calm"]
    assert math.isnan(rows["calm"]["f1"])
    assert grouped.report("macro").segments["a"]["precision"] == 0.75


@pytest.mark.parametrize("average", ["macro", "weighted", "micro", "none", "auto"])
@pytest.mark.parametrize("zero_division", [0, 1, math.nan])
@pytest.mark.parametrize("settings", [{}, {"over": "truth"}, {"ignore": ["d"], "over": ["a", "q"]}])
def test_grouped_score_equals_score_of_each_segment(average, zero_division, settings):
    y_true, y_pred, weights = zip(
        *reference.generate_labels(0, 150, weights=(1, 0.1, 7), abstain=0.1)
    )
    keys = np.arange(150) % 40
    grouped = feed_batch(Grouped(positive="b", **settings), keys, y_true, y_pred, weights)
    for measure in [*reference.MEASURES, "accuracy", "balanced_accuracy", "mcc"]:
        is_averaged = measure in reference.MEASURES
        arguments = [average] if is_averaged else []
        keywords = {"zero_division": zero_division} if is_averaged else {}
        actual = grouped.score(measure, *arguments, **keywords)
        for key, segment in grouped.items():
            expected = segment.score(measure, *arguments, **keywords)
            assert actual[key] == pytest.approx(expected, rel=1e-15, nan_ok=True)


def test_boolean_labels_become_integers_when_any_row_has_integer_label():
    grouped = Grouped()
    for row in [("a", 0, True), ("b", False, False), ("a", 1, True)]:
        grouped.update(*row)
    assert repr([grouped.overall().classes, grouped["b"].classes]) == "[[0, 1], [0]]"


def test_rows_of_idle_key_expire():
    grouped = Grouped(template=TimeWindow(HOUR))
    grouped.update("quiet", 1, 1, t=0)
    grouped.update_many(["busy"] * 70, [1] * 70, [0] * 70, t=range(0, 4200, 60))
    assert list(grouped) == ["busy"]
    assert grouped["quiet"].total == 0
    assert grouped.get("quiet") is None
    assert type(grouped["busy"]) is TimeWindow
    assert grouped.overall().total == 60


@pytest.mark.parametrize(
    ("timestamp", "start"),
    [
        (7300.5, 7200),
        (-1, -3600),
        (datetime(2030, 1, 1, 9, 59), datetime(2030, 1, 1, 9)),
        (np.datetime64("2030-01-01T09:59"), datetime(2030, 1, 1, 9)),
        (
            datetime(2030, 1, 1, 9, tzinfo=ZoneInfo("Asia/Kolkata")),
            datetime(2030, 1, 1, 3, tzinfo=UTC),
        ),
    ],
)
def test_history_key_is_period_start(timestamp, start):
    history = History(HOUR)
    history.update(1, 1, t=timestamp)
    assert list(history) == [start]
    assert history[start].total == 1
    for missing_key in (timestamp, "noon", 1e10, datetime(2030, 1, 2)):
        assert missing_key not in history


def test_history_resample_last_and_cumulative_equal_recount():
    y_true, y_pred = np.random.default_rng(0).integers(3, size=(2, 24 * 20))
    timestamps = np.datetime64("2030-01-01") + np.arange(len(y_true)) * np.timedelta64(1, "h")
    order = np.random.default_rng(1).permutation(len(y_true))
    history = feed_batch(History(HOUR), y_true[order], y_pred[order], t=timestamps[order])
    weeks = history.resample(DAY).resample(WEEK)
    assert weeks == feed_batch(History(WEEK), y_true, y_pred, t=timestamps)
    assert [start.strftime("%a %d") for start in weeks] == ["Mon 31", "Mon 07", "Mon 14"]
    assert weeks[date(2030, 1, 7)] == count_batch(y_true[144:312], y_pred[144:312])
    assert history.last(DAY) == count_batch(y_true[-24:], y_pred[-24:])
    assert list(weeks.score("accuracy", cumulative=True).values()) == [
        (y_true == y_pred)[:row_count].mean() for row_count in (144, 312, 480)
    ]
    assert "Showing the last 30 of 480 periods" in str(history.report())


def test_history_without_keep_accepts_gaps_over_ten_years():
    history = feed_batch(
        History(DAY), [1, 1], [1, 1], t=[datetime(2030, 1, 1), datetime(1930, 1, 1)]
    )
    history.update(1, 1, t=datetime(2130, 1, 1))
    assert (len(history + history), history.late) == (3, 0)


def test_revert_has_no_effect_when_period_has_expired():
    history = feed_batch(History(HOUR, 2 * HOUR), [1] * 30, [1] * 30, t=range(0, 18_000, 600))
    before = history.to_json()
    history.revert(1, 1, t=0)
    assert history.to_json() == before
    assert_raises_unchanged(history, lambda: history.revert(1, 1, t=18_000), "Cannot revert")
