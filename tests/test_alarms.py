"""The false-alarm rate and the delay of `History.alarms`, by seeded simulation."""

import numpy as np
import pytest

from streamprec import Comparison, Curve, Grouped, History, TopK
from tests.support import feed_batch

ALARM_OPTIONS = {"baseline": 0.8, "drop": 0.05}


def simulate_history(precisions, rows_per_period=200, seed=0):
    """Return a History with one period for each expected precision in `precisions`."""
    true_positives = np.random.default_rng(seed).binomial(rows_per_period, precisions)
    weights = np.stack([true_positives, rows_per_period - true_positives], axis=1).ravel()
    history = History(np.timedelta64(1, "s"), positive=1)
    return feed_batch(
        history,
        [1, 0] * len(precisions),
        [1, 1] * len(precisions),
        weights,
        t=np.arange(len(precisions)).repeat(2),
    )


@pytest.mark.parametrize(("rows_per_period", "min_fraction"), [(10, 0.5), (200, 0.05)])
def test_false_alarm_count_is_within_bounds_when_precision_is_constant(
    rows_per_period, min_fraction
):
    history = simulate_history([0.8] * 20_000, rows_per_period)
    alarms = history.alarms(
        "precision", **ALARM_OPTIONS, rows_per_false_alarm=rows_per_period * 100
    )
    assert min_fraction * 200 * 0.3 <= len(alarms) <= 200


def test_alarm_is_raised_promptly_and_repeats_when_precision_drops():
    delays = []
    for seed in range(40):
        alarms = simulate_history([0.8] * 20 + [0.75] * 60, seed=seed).alarms(
            "precision", **ALARM_OPTIONS
        )
        assert len(alarms) >= 3
        delays.append(alarms[0] - 19)
    assert min(delays) >= 1
    assert 1200 < 200 * np.mean(delays) < 1900


def test_monetary_weights_raise_and_omitting_them_avoids_false_alarms():
    rng = np.random.default_rng(0)
    baseline_row_count = 100_000
    precisions = np.repeat([0.8, 0.7], [baseline_row_count, 10_000])
    y_true = rng.random(len(precisions)) < precisions
    amounts = rng.lognormal(4, 1, len(y_true)).round(2)

    def find_alarms(weights):
        history = feed_batch(History(1000, positive=True), y_true, np.ones_like(y_true), weights)
        return history.alarms("precision", **ALARM_OPTIONS)

    with pytest.raises(ValueError, match=r"alarms need.*without weights.*Do not round"):
        find_alarms(amounts)
    assert find_alarms(None)[0] == baseline_row_count
    assert find_alarms(amounts.round())[10] < baseline_row_count


def test_alarms_monitor_the_requested_measure_and_class():
    history = feed_batch(History(400), [1, 0, 0, 2] * 100, [1, 1, 0, 2] * 100)
    has_alarms = [
        bool(history.alarms(measure, *args, **kwargs, baseline=0.9, drop=0.2))
        for measure, args, kwargs in [
            ("precision", [], {"positive": 1}),
            ("recall", [], {"positive": 1}),
            ("recall", ["micro"], {}),
            ("accuracy", [], {}),
            ("accuracy", [], {"positive": 2}),
        ]
    ]
    assert has_alarms == [True, False, True, True, False]


def test_alarms_support_grouped_comparison_and_top_k():
    grouped = Grouped(template=History(100, template=Comparison()))
    grouped.update_many(["eu"] * 100, [1] * 100, {"old": [1] * 100, "new": [0] * 100})
    assert grouped.alarms("accuracy", **ALARM_OPTIONS) == {"eu": {"old": [], "new": [0]}}
    top_k = feed_batch(History(100, template=TopK(2)), [1] * 100, [[0.6, 0.4]] * 100)
    assert top_k.alarms("accuracy", **ALARM_OPTIONS) == []
    assert top_k.alarms("accuracy", k=1, **ALARM_OPTIONS) == [0]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: History(5).alarms("f1", positive=1, **ALARM_OPTIONS), "no ratio"),
        (lambda: History(5).alarms("recall", "macro", **ALARM_OPTIONS), "no single ratio"),
        (lambda: History(5).alarms("recall", **ALARM_OPTIONS), "positive="),
        (lambda: History(5).alarms("accuracy", baseline=1, drop=0.1), "between 0 and 1"),
        (lambda: History(5).alarms("accuracy", baseline=0.8, drop=5), "between 0 and baseline"),
        (lambda: History(5, template=Curve()).alarms("roc_auc", **ALARM_OPTIONS), "ratio of rows"),
        (
            lambda: feed_batch(History(5), [1], [1], 0.5).alarms("accuracy", **ALARM_OPTIONS),
            "without weights",
        ),
        (lambda: History(5, 10).alarms("accuracy", **ALARM_OPTIONS), r"Use Alarm\("),
        (lambda: Grouped(template=History(5, 10)).alarms("accuracy", **ALARM_OPTIONS), "Alarm"),
        (lambda: Grouped().alarms("accuracy", **ALARM_OPTIONS), "need periods"),
    ],
)
def test_alarms_raises_when_arguments_or_state_are_invalid(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()
