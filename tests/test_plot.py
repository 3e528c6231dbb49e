import re
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure

from streamprec import (
    Accumulator,
    ClassCurves,
    Comparison,
    Confusion,
    Curve,
    Fading,
    Grouped,
    History,
    Ledger,
    Window,
    plot,
)
from tests.kinds import KINDS, generate_rows
from tests.support import feed_batch


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")


def create_confusion(labels, row_count=6000):
    truth, noise = np.random.default_rng(0).integers(len(labels), size=(2, row_count))
    confusion = Confusion()
    confusion.update_many(
        np.take(labels, truth), np.take(labels, np.where(np.arange(row_count) % 4, truth, noise))
    )
    return confusion


def render_tick_labels(ax):
    ax.figure.canvas.draw()
    return ax.get_yticklabels()


def test_bars_show_ascending_scores_with_their_intervals():
    confusion = create_confusion(list("abc"))
    ax = plot.class_bars(confusion, "recall")
    names = [label.get_text() for label in render_tick_labels(ax)]
    assert [bar.get_width() for bar in ax.patches] == sorted(confusion.recall("none").values())
    intervals = [segment[:, 0] for segment in ax.collections[0].get_segments()]
    assert np.allclose(intervals, [confusion.interval("recall", positive=name) for name in names])


def test_bars_omit_undefined_intervals():
    fading = Fading(5)
    fading.update_many([0, 1], [0, 0])
    assert plot.class_bars(fading).get_title() == "Precision by class"
    with pytest.raises(ValueError, match="interval"):
        plot.class_bars(fading, level=0.9)


@pytest.mark.parametrize("draw", [plot.class_bars, plot.confusion_map])
@pytest.mark.parametrize("class_count", [3, 300])
def test_labels_never_overlap(draw, class_count):
    ax = draw(create_confusion([f"class {i}" for i in range(class_count)]))
    boxes = [label.get_window_extent() for label in render_tick_labels(ax)]
    assert len(boxes) == min(class_count, 25)
    assert all(box.count_overlaps(boxes) == 1 for box in boxes)
    assert ("of 300" in ax.get_title()) == (class_count == 300)


@pytest.mark.parametrize("draw", [plot.class_bars, plot.confusion_map])
def test_dollar_signs_are_not_parsed_as_mathtext(draw):
    labels = [r"$\nonsense{$", "$5 to $9"]  # The first is invalid mathtext.
    assert {
        label.get_text() for label in render_tick_labels(draw(create_confusion(labels)))
    } == set(labels)


def test_the_heat_map_is_normalized_by_true_class():
    confusion = create_confusion(list("abc"))
    fractions = confusion.matrix() / confusion.matrix().sum(axis=1, keepdims=True)
    assert np.allclose(plot.confusion_map(confusion).images[0].get_array(), fractions)


def test_the_curve_marks_its_operating_point():
    curve = Curve()
    curve.update_many([1, 0, 1, 1], [0.9, 0.8, 0.7, 0.1])
    _, ax = pyplot.subplots()
    assert plot.pr_curve(curve, 0.5, ax=ax) is ax
    assert ax.lines[1].get_xydata().tolist() == [[2 / 3, 2 / 3]]


@pytest.mark.parametrize(
    ("draw", "title", "scores"),
    [
        (plot.pr_curve, "Precision-recall curves", ["AP 1.000", "AP 0.500"]),
        (plot.roc_curve, "ROC curves", ["AUC 1.000", "AUC 0.000"]),
        (plot.calibration, "Calibration", ["Brier score 0.040", "Brier score 0.640"]),
    ],
)
def test_several_curves_on_one_axes_get_a_legend_of_plain_text(draw, title, scores):
    good, bad = (feed_batch(Curve(), y_true, [0.2, 0.8]) for y_true in ([0, 1], [1, 0]))
    assert draw(good).get_legend() is None
    ax = draw(good, label="_private")
    assert len(ax.get_legend().get_texts()) == 1
    ax.axhline(0.5, label="target")
    draw(bad, label=r"$\nonsense{$", ax=ax)
    draw(bad, ax=ax)
    ax.figure.canvas.draw()
    legend = ax.get_legend()
    assert [text.get_text() for text in legend.get_texts()] == [
        f"_private ({scores[0]})",
        "target",
        rf"$\nonsense{{$ ({scores[1]})",
        scores[1],
    ]
    assert len({line.get_color() for line in legend.get_lines()}) == 4
    assert ax.get_title() == title


def test_each_operating_point_has_the_color_of_its_curve():
    curve = feed_batch(Curve(), [0, 1], [0.2, 0.8])
    ax = plot.pr_curve(curve, 0.5, label="new", ax=plot.pr_curve(curve, 0.1, label="old"))
    old, old_point, new, new_point = (line.get_color() for line in ax.get_legend().get_lines())
    assert old == old_point != new == new_point


def test_empty_accumulators_draw_empty_axes():
    for ax in (
        plot.class_bars(Accumulator()),
        plot.pr_curve(Curve()),
        plot.confusion_map(Confusion()),
    ):
        ax.figure.canvas.draw()
        assert ax.get_title()


def test_over_time_draws_a_line_for_each_key_and_model_and_breaks_at_gaps():
    grouped = Grouped(template=History(timedelta(hours=1), template=Comparison()))
    timestamps = [datetime(2030, 1, 1, hour) for hour in (0, 1, 5, 0)]
    grouped.update_many(
        ["$a$"] * 3 + ["_b"], [1] * 4, {"old": [1, 0, 1, 1], "new": [1] * 4}, t=timestamps
    )
    ax = plot.over_time(grouped, "recall")
    ax.figure.canvas.draw()
    names = [text.get_text() for text in ax.get_legend().get_texts()]
    assert names == ["$a$, old", "$a$, new", "_b, old", "_b, new"]
    assert np.array_equal(ax.lines[0].get_ydata(), [1, 0, np.nan, 1], equal_nan=True)
    assert (len(ax.collections), ax.get_title()) == (4, "Recall, with 95% intervals")
    assert "2 of 4 lines" in plot.over_time(grouped, limit=2).get_title()


@pytest.mark.parametrize(
    ("convert_hour", "xlabel"),
    [
        (lambda hour: 3600.0 * hour, "Seconds"),
        (lambda hour: datetime(2030, 1, 1, hour), ""),
        (lambda hour: datetime(2030, 1, 1, hour, tzinfo=UTC), "UTC"),
    ],
)
def test_a_gap_starts_at_the_end_of_the_previous_period(convert_hour, xlabel):
    timestamps = list(map(convert_hour, (0, 1, 3)))
    ax = plot.over_time(feed_batch(History(timedelta(hours=1)), [1] * 3, [1] * 3, t=timestamps))
    assert list(ax.lines[0].get_xdata()) == list(map(convert_hour, range(4)))
    assert np.array_equal(ax.lines[0].get_ydata(), [1, 1, np.nan, 1], equal_nan=True)
    assert ax.get_xlabel() == xlabel


def test_over_time_resamples_only_for_an_explicit_level():
    history = feed_batch(History(3, template=Confusion()), list("abcabc"), list("abbcbc"))
    assert plot.over_time(history).get_title() == "F1"
    assert plot.over_time(history, level=0.9).get_title() == "F1, with 90% intervals"
    with pytest.raises(ValueError, match="no interval"):
        plot.over_time(feed_batch(History(3), list("abc"), list("abb")), level=0.9)
    assert plot.over_time(feed_batch(History(1), [1], [1], 0.5)).get_title() == "F1"


def test_over_time_draws_learning_curves_and_any_summary():
    history = feed_batch(History(2), [1, 1, 1, 1], [0, 0, 1, 1])
    ax = plot.over_time(history, "accuracy", cumulative=True)
    assert ax.lines[0].get_ydata().tolist() == [0, 0.5]
    assert (ax.get_title(), ax.get_xlabel()) == ("Accuracy so far, with 95% intervals", "Rows")
    curves = feed_batch(Grouped(template=History(2, template=Curve())), [0] * 2, [0, 1], [0.1, 0.9])
    assert plot.over_time(curves).get_title() == "Average precision"
    assert not plot.over_time(History(2), "accuracy").lines
    with pytest.raises(TypeError, match="needs a History"):
        plot.over_time(Accumulator())


def test_the_roc_curve_and_calibration_show_the_values_of_the_curve():
    curve = feed_batch(Curve(), [0, 1, 0, 1], [0.1, 0.15, 0.8, 0.9])
    assert np.array_equal(plot.roc_curve(curve, 0.5).lines[1].get_data(), curve.roc_points()[:2])
    assert np.allclose(plot.calibration(curve, 2).lines[1].get_data(), [(0.125, 0.85), (0.5, 0.5)])
    assert "nan" in plot.roc_curve(Curve()).get_title() + plot.calibration(Curve()).get_title()


@pytest.mark.parametrize("draw", [plot.class_bars, plot.confusion_map])
def test_names_replace_labels(draw):
    ax = draw(create_confusion([0, 1]), names={0: "cat", 1: "dog"})
    assert {label.get_text() for label in render_tick_labels(ax)} == {"cat", "dog"}


def draw_or_follow_advice(plot_name, source, ax):
    """Return the call that drew `source`, or None if the error suggests no call."""
    try:
        getattr(plot, plot_name)(source, ax=ax)
    except TypeError as error:
        message = str(error)
    else:
        return f"plot.{plot_name}(x)"
    assert message.startswith(f"plot.{plot_name} needs"), message
    if not (match := re.search(r"[Cc]all (plot\.\w+\(\S+)\)\.", message)):
        return None
    eval(f"{match[1]}, ax=ax)", {"plot": plot, "x": source, "ax": ax})
    return f"{match[1]})"


@pytest.mark.parametrize("kind_name", KINDS)
def test_every_plot_draws_or_suggests_a_valid_call(kind_name):
    kind, ax = KINDS[kind_name], Figure().add_subplot()
    source = kind.create_filled(generate_rows(0, 20))
    calls = [draw_or_follow_advice(name, source, ax) for name in plot.__all__]
    has_a_plot = "history" in kind_name or not kind_name.startswith("custom")
    assert all(calls) if has_a_plot else not any(calls)


@pytest.mark.parametrize(
    ("kind_name", "plot_name", "expected"),
    [
        ("curve, window", "pr_curve", "plot.pr_curve(x)"),
        ("confusion, time window", "confusion_map", "plot.confusion_map(x)"),
        ("top k, all time", "class_bars", "plot.class_bars(x)"),
        ("accumulator, all time, keyed", "class_bars", "plot.class_bars(x.overall())"),
        ("comparison, all time", "class_bars", "plot.class_bars(x['old'])"),
        ("class curves, history on rows", "roc_curve", "plot.roc_curve(x.overall()['a'])"),
        ("curve, all time", "class_bars", "plot.pr_curve(x)"),
    ],
)
def test_the_advice_selects_a_summary_for_the_same_plot(kind_name, plot_name, expected):
    source = KINDS[kind_name].create_filled(generate_rows(0))
    assert draw_or_follow_advice(plot_name, source, Figure().add_subplot()) == expected


def test_a_ledger_and_an_unsupported_object_get_advice():
    ledger, ax = Ledger(), Figure().add_subplot()
    ledger.add("worker", 0, feed_batch(History(timedelta(hours=1)), [1], [1], t=0))
    assert draw_or_follow_advice("over_time", ledger, ax) == "plot.over_time(x.overall())"
    assert draw_or_follow_advice("pr_curve", [0.1, 0.9], ax) is None


def test_bars_of_class_curves_omit_undefined_areas():
    curves = feed_batch(
        ClassCurves(), [1, 1, 2], [[0.1, 0.6, 0.3], [0.2, 0.2, 0.6], [0.1, 0.4, 0.5]]
    )
    ax = plot.class_bars(curves)
    assert ax.get_title() == "Average precision by class"
    assert [bar.get_width() for bar in ax.patches] == pytest.approx([1 / 2, 5 / 6])
    with pytest.raises(ValueError, match="Pass level=None"):
        plot.class_bars(curves, level=0.9)
    with pytest.raises(ValueError, match="Choose from: average_precision, roc_auc"):
        plot.class_bars(curves, "precision")


def test_bars_of_a_window_show_its_own_scores():
    window = feed_batch(Window(3), list("zaab"), list("zacb"))
    widths = [bar.get_width() for bar in plot.class_bars(window, "recall").patches]
    assert widths == sorted(window.recall("none").values()) == [0, 0.5, 1]


@pytest.mark.parametrize(
    ("draw", "source"),
    [
        (plot.class_bars, Confusion()),
        (plot.confusion_map, Confusion()),
        (plot.over_time, History(2)),
    ],
)
def test_an_invalid_limit_raises_before_a_figure_is_created(draw, source):
    with pytest.raises(ValueError, match="limit must be a positive integer, not 0"):
        draw(source, limit=0)
    assert not pyplot.get_fignums()


def test_over_time_needs_one_number_per_period():
    with pytest.raises(TypeError, match="one number per period"):
        plot.over_time(feed_batch(History(2), [0, 1], [0, 1]), "recall", "none")
    history = feed_batch(History(6, template=Comparison()), [1] * 6, {"a": [1] * 6, "b": [0] * 6})
    ax = plot.over_time(history, "mcnemar", one="a", other="b")
    assert ax.lines[0].get_ydata().tolist() == [2 / 2**6]


def test_over_time_finds_the_gaps_between_calendar_months():
    starts = [datetime(2030, month, 1, tzinfo=ZoneInfo("Europe/Berlin")) for month in (2, 3, 4, 5)]
    history = History("month", tz="Europe/Berlin")
    history.update_many([1] * 3, [1] * 3, t=[*starts[:2], starts[3]])
    ax = plot.over_time(history)
    assert (list(ax.lines[0].get_xdata()), ax.get_xlabel()) == (starts, "Europe/Berlin")
    assert np.isnan(ax.lines[0].get_ydata()).tolist() == [False, False, True, False]
