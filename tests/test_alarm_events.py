"""`Alarm`: its events against a reference implementation, its error rates, and its recovery."""

import copy
import io
import math
import pickle
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, date, datetime, timedelta

import numpy as np
import pytest
from scipy.optimize import brentq
from sklearn.metrics import confusion_matrix

from streamprec import (
    Accumulator,
    Alarm,
    Comparison,
    Confusion,
    Curve,
    Grouped,
    History,
    TimeWindow,
    TopK,
    from_json,
    load,
    load_all,
)
from streamprec.serialization.json_format import write_json
from streamprec.summaries.base import get_state
from tests.support import assert_raises_unchanged, feed_batch

SECOND, HOUR = timedelta(seconds=1), timedelta(hours=1)
NO_DELAY = timedelta(0)
parametrize_stores = pytest.mark.parametrize("summary_type", [Accumulator, Confusion])


def create_alarm(measure="precision", **keywords):
    return Alarm(measure, **{"baseline": 0.8, "drop": 0.1, "label_delay": NO_DELAY} | keywords)


def create_history(keep=None, period=SECOND, **keywords):
    keep = keep and keep * period
    return Grouped(template=History(period, keep, **{"positive": 1} | keywords))


def add_period(history, t, true_positives, key="app"):
    """Add 1,000 positive predictions: enough for one period to decide either test."""
    weights = [true_positives, 1000 - true_positives]
    history.update_many([key] * 2, [1, 0], [1, 1], weights, t=t)


def find_expected_events(ratios, baseline, drop, run_length=1e7):
    """Return (index, status) for a list of (successes, trials), with none of streamprec's code."""

    def compute_log_likelihood(rate, successes, trials):
        return successes * math.log(rate) + (trials - successes) * math.log(1 - rate)

    rates, statistic, events = [baseline, baseline - drop], 0, []
    drift = np.subtract(*(compute_log_likelihood(rate, baseline, 1) for rate in rates))
    threshold = brentq(lambda h: (math.exp(h) - h - 1) / drift - run_length, 0, 50)
    for index, ratio in enumerate(ratios):
        null, alternative = (compute_log_likelihood(rate, *ratio) for rate in rates)
        statistic = max(0, statistic + alternative - null)
        if statistic > threshold:
            events.append((index, "firing" if rates[0] == baseline else "resolved"))
            rates, statistic = rates[::-1], 0
    return events


def simulate_events(precisions, rows_per_period, **keywords):
    """Return the events of a matrix of precisions, with a row per key and a column per period."""
    true_positives = np.random.default_rng(0).binomial(rows_per_period, precisions)
    keys, periods = np.indices(precisions.shape).reshape(2, -1)
    history = create_history()
    for y_true, weights in ((1, true_positives), (0, rows_per_period - true_positives)):
        ones = np.ones_like(keys)
        history.update_many(keys, ones * y_true, ones, weights.ravel(), t=periods)
    history.advance(precisions.shape[1])
    return create_alarm(drop=0.05, **keywords).check_history(history)


def test_false_alarms_are_at_least_rows_per_false_alarm_apart():
    events = simulate_events(np.full((10, 1000), 0.8), 50, rows_per_false_alarm=5000)
    max_count = 10 * 1000 * 50 / 5000
    assert max_count / 5 < sum(event.status == "firing" for event in events) <= max_count


def test_each_incident_fires_once_and_resolves_once_after_a_short_delay():
    events = simulate_events(np.tile(np.repeat([0.8, 0.75, 0.8], [10, 30, 30]), (100, 1)), 200)
    for key in range(100):
        assert [event.status for event in events if event.key == key] == ["firing", "resolved"]
    for status, change_period in (("firing", 10), ("resolved", 40)):
        delays = [event.period + 1 - change_period for event in events if event.status == status]
        assert min(delays) >= 1
        assert 1300 < 200 * np.mean(delays) < 2000


def generate_delayed_rows():
    """Return columns in which the label 1 arrives up to 3 seconds late, and the label 0 at once."""
    rng = np.random.default_rng(1)
    t = np.sort(rng.uniform(0, 60, 30_000))
    keys = np.where(t > 10, rng.choice(["app", "web", "shop"], len(t)), "app")
    is_degraded = np.where(keys == "app", (t > 15) & (t < 35), (keys == "web") & (t > 40))
    y_true = (rng.random(len(t)) < np.where(is_degraded, 0.68, 0.8)).astype(int)
    return keys, y_true, t, t + y_true * rng.uniform(0, 3, len(t))


@parametrize_stores
@pytest.mark.parametrize(
    ("keep", "poll_interval", "restore"),
    [
        (None, 100, None),
        (None, 0.7, None),
        (6, 1, None),
        (12, 7, None),
        (8, 2.5, lambda target: from_json(target.to_json())),
        (8, 2.5, lambda target: pickle.loads(pickle.dumps(target))),
    ],
)
def test_events_do_not_depend_on_keep_polling_rate_or_restarts(
    summary_type, keep, poll_interval, restore
):
    keys, y_true, t, arrival = generate_delayed_rows()
    baselines, expected = {"app": 0.8, "shop": 0.78, "web": 0.81}, []
    for key, baseline in baselines.items():
        periods = t[keys == key].astype(int)
        ratios = zip(np.bincount(periods, y_true[keys == key])[:56], np.bincount(periods))
        expected += [(key, *event) for event in find_expected_events(ratios, baseline, 0.1)]
    assert len(expected) == 3

    history = Grouped(template=History(SECOND, keep and keep * SECOND, template=summary_type()))
    alarm, events = create_alarm(baseline=baselines, label_delay=3 * SECOND, positive=1), []
    for poll_index in np.unique(arrival // poll_interval):
        rows = arrival // poll_interval == poll_index
        history.update_many(keys[rows], y_true[rows], np.ones(rows.sum(), int), t=t[rows])
        events += alarm.check_history(history)
        if restore:
            history, alarm = restore(history), restore(alarm)
    assert events == sorted(expected, key=lambda event: event[1])
    assert alarm.firing_keys == ["web"]


def test_label_delay_prevents_false_alarms_from_delayed_labels():
    history = create_history()
    alarms = [create_alarm(label_delay=delay) for delay in (NO_DELAY, 2 * SECOND)]
    for t in range(10):
        history.update("app", 0, 1, 200, t=t)
        history.update("app", 1, 1, 800, t=t - 2)
        events = [alarm.check_history(history) for alarm in alarms]
        assert events[1] == []
    assert [alarm.firing_keys for alarm in alarms] == [["app"], []]


def test_period_is_consumed_when_the_clock_reaches_its_end_plus_label_delay():
    start, delay = datetime(2024, 1, 1, tzinfo=UTC), timedelta(minutes=90)
    history, alarm = History(HOUR, positive=1), create_alarm(label_delay=delay)
    assert alarm.check_history(history) == []
    history.update(0, 1, 1000, t=start)
    history.update(0, 1, t=start + HOUR + delay - timedelta.resolution)
    assert alarm.check_history(history) == []
    history.advance(start + HOUR + delay)
    assert alarm.check_history(history) == [(None, start, "firing")]


@pytest.mark.parametrize("measure", ["precision", "recall", "specificity", "accuracy"])
def test_each_measure_matches_the_reference_in_a_count_based_history(measure):
    rng = np.random.default_rng(2)
    y_true = rng.integers(2, size=(30, 400))
    y_pred = y_true ^ (rng.random(y_true.shape) > np.repeat([0.8, 0.68, 0.8], 10)[:, None])
    tn, fp, fn, tp = np.array([confusion_matrix(*pair).ravel() for pair in zip(y_true, y_pred)]).T
    successes, failures = {
        "precision": (tp, fp),
        "recall": (tp, fn),
        "specificity": (tn, fp),
        "accuracy": (tp + tn, fp + fn),
    }[measure]
    expected = find_expected_events(zip(successes, successes + failures), 0.8, 0.1)
    assert len(expected) == 2
    history, alarm = History(400, 1200, positive=1), create_alarm(measure, label_delay=None)
    events = []
    for batch in zip(y_true.reshape(-1, 300), y_pred.reshape(-1, 300)):
        events += alarm.check_history(feed_batch(history, *batch))
    assert events == [(None, 400 * index, status) for index, status in expected]


def test_each_count_based_key_has_its_own_cursor():
    history, alarm = create_history(2, period=100), create_alarm(label_delay=None)
    history.update_many(["app"] * 199 + ["web"] * 99, [1] * 100 + [0] * 198, [1] * 298)
    assert alarm.check_history(history) == []
    alarm = from_json(alarm.to_json())
    history.update_many(["app", "web"], [0, 0], [1, 1])
    assert alarm.check_history(history) == [("web", 0, "firing"), ("app", 100, "firing")]
    history.update_many(["shop"] * 300, [0] * 300, [1] * 300)
    assert_raises_unchanged(alarm, lambda: alarm.check_history(history), "0 of the key 'shop'")
    assert alarm.check_history(history, resync=True) == [("shop", 100, "firing")]


def test_comparison_has_a_key_per_model_and_top_k_takes_k():
    def check(history, **keywords):
        return create_alarm("accuracy", label_delay=None, **keywords).check_history(history)

    template, y_pred = History(100, template=Comparison()), {"old": [1] * 100, "new": [0] * 100}
    grouped = feed_batch(Grouped(template=template), ["eu"] * 100, [1] * 100, y_pred)
    assert check(grouped) == [(("eu", "new"), 0, "firing")]
    assert check(grouped["eu"]) == [("new", 0, "firing")]
    top_k = feed_batch(History(100, template=TopK(2)), [1] * 100, [[0.6, 0.4]] * 100)
    assert (check(top_k), check(top_k, k=1)) == ([], [(None, 0, "firing")])


def test_key_without_baseline_raises_and_loses_no_event():
    history, alarm = create_history(), create_alarm(baseline={"app": 0.8})
    add_period(history, 0, 500)
    add_period(history, 1, 500, "web")
    history.advance(2)
    assert_raises_unchanged(alarm, lambda: alarm.check_history(history), r"set_baseline\('web'")
    assert_raises_unchanged(alarm, lambda: alarm.set_baseline("web", 80), "between 0 and 1")
    alarm.set_baseline("web", 0.9)
    assert alarm.check_history(history) == [("app", 0, "firing"), ("web", 1, "firing")]


def test_idle_key_keeps_firing_until_it_recovers_or_is_reset():
    history, alarm = create_history(3), create_alarm()
    for key in ("app", "shop"):
        add_period(history, 0, 500, key)
    for t in range(1, 10):
        add_period(history, t, 800, "web")
        alarm.check_history(history)
    assert (list(history), alarm.firing_keys) == (["web"], ["app", "shop"])
    alarm.reset_key("shop")
    add_period(history, 9, 900)
    history.advance(10)
    assert (alarm.check_history(history), alarm.firing_keys) == ([("app", 9, "resolved")], [])


@parametrize_stores
def test_first_check_starts_at_the_oldest_kept_period(summary_type):
    history = Grouped(template=History(SECOND, 3 * SECOND, template=summary_type(positive=1)))
    for t in range(10):
        add_period(history, t, 500)
    assert create_alarm().check_history(history) == [("app", 7, "firing")]


def test_expired_period_raises_and_resync_preserves_the_firing_status():
    history, alarm = create_history(3), create_alarm()
    for t in range(2):
        add_period(history, t, 500)
    assert alarm.check_history(history) == [("app", 0, "firing")]
    for t, true_positives in ((2, 500), (3, 900), (4, 900)):
        add_period(history, t, true_positives)
    message = r"period 1\.0: it has expired.*resync=True"
    assert_raises_unchanged(alarm, lambda: alarm.check_history(history), message)
    assert alarm.check_history(history, resync=True) == [("app", 3, "resolved")]
    assert alarm.check_history(history) == []


@pytest.mark.parametrize("is_replayed", [True, False])
def test_history_from_an_older_checkpoint_raises_until_replay_or_resync(is_replayed):
    history, alarm = create_history(), create_alarm()
    add_period(history, 0, 800)
    restored = history.copy()
    add_period(history, 1, 500)
    history.advance(2)
    assert alarm.check_history(history) == [("app", 1, "firing")]
    assert_raises_unchanged(alarm, lambda: alarm.check_history(restored), "behind the alarm")
    if is_replayed:
        add_period(restored, 1, 500)
    else:
        assert alarm.check_history(restored, resync=True) == []
    add_period(restored, 2, 900)
    restored.advance(3)
    assert alarm.check_history(restored)[-1].status == "resolved"
    assert alarm.firing_keys == []


@pytest.mark.parametrize(
    ("other", "t", "message"),
    [
        (create_history(period=HOUR), 5, "length=3600000000"),
        (create_history(), datetime(2024, 1, 1), "timestamp_type='naive"),
        (create_history(positive=0), 5, "positive=0"),
        (Grouped(template=History(SECOND, positive=1), by="country"), 5, "country"),
        (History(SECOND, positive=1), 5, "kind='history'"),
    ],
)
def test_different_history_raises(other, t, message):
    history, alarm = create_history(), create_alarm()
    add_period(history, 0, 800)
    alarm.check_history(history)
    alarm = from_json(alarm.to_json())
    other.advance(t)
    assert_raises_unchanged(alarm, lambda: alarm.check_history(other, resync=True), message)


@pytest.mark.parametrize("outlier_index", [0, 1, 4])
@pytest.mark.parametrize("is_reverted", [False, True])
def test_future_timestamp_does_not_close_periods(outlier_index, is_reverted):
    history, alarm, events = create_history(), create_alarm(label_delay=1.5 * SECOND), []
    future = time.time() + 1e8
    for t in range(12):
        if t == outlier_index:
            history.update("app", 1, 1, t=future)
            if is_reverted:
                history.revert("app", 1, 1, t=future)
            events += alarm.check_history(history)
        history.update("app", 0, 1, 200 if t < 6 else 2000, t=t + 0.9)
        history.update("app", 1, 1, 800, t=t - 1)
        events += alarm.check_history(history)
    assert events == [("app", 6, "firing")]


@pytest.mark.parametrize("keep", [None, 8])
@pytest.mark.parametrize(
    ("start_hours", "step_hours", "limits"), [(-3, 1, {"max_clock_skew": None}), (1000, 5, {})]
)
def test_simulation_may_cross_the_present_or_run_in_the_future(
    caplog, keep, start_hours, step_hours, limits
):
    history, alarm = create_history(keep, period=HOUR, **limits), create_alarm()
    start = datetime.now(UTC) + start_hours * HOUR
    for index in range(10):
        add_period(history, start + index * step_hours * HOUR, 800 if index < 8 else 500)
        alarm.check_history(history)
    assert (alarm.firing_keys, caplog.text) == (["app"], "")


@pytest.fixture
def set_wall_clock(monkeypatch):
    def set_time(now):
        wall_clock_ns = int(now.timestamp()) * 10**9
        monkeypatch.setattr("streamprec.inputs.timestamp_checks.time_ns", lambda: wall_clock_ns)

    return set_time


@pytest.fixture(params=["UTC0", "JST-9", "PST8"])
def local_zone(request, monkeypatch):
    with monkeypatch.context() as context:
        context.setenv("TZ", request.param)
        time.tzset()
        yield
    time.tzset()


@pytest.mark.parametrize("keep", [None, 90])
@pytest.mark.parametrize("is_first_row", [False, True])
@pytest.mark.parametrize(
    ("unit", "lead_hours", "start", "end"),
    [
        ("day", 20, datetime(2025, 1, 15, tzinfo=UTC), datetime(2025, 1, 16, tzinfo=UTC)),
        ("month", 600, datetime(2025, 1, 1, tzinfo=UTC), datetime(2025, 2, 1, tzinfo=UTC)),
    ],
)
def test_accepted_future_row_does_not_close_the_present_period(
    set_wall_clock, caplog, keep, is_first_row, unit, lead_hours, start, end
):
    history = Grouped(template=History(unit, keep, tz="UTC", positive=1))
    alarm, now = create_alarm(label_delay=2 * HOUR), datetime(2025, 1, 15, 12, tzinfo=UTC)
    set_wall_clock(now)
    if not is_first_row:
        add_period(history, now - HOUR, 800)
    history.update("app", 1, 1, t=now + lead_hours * HOUR)
    assert alarm.check_history(history) == []
    add_period(history, now, 100)
    for t, expected in ((end + HOUR, []), (end + 2 * HOUR, [("app", start, "firing")])):
        set_wall_clock(t)
        assert alarm.check_history(history) == expected
    assert caplog.text.count("ahead of the wall clock") == 1


@pytest.mark.parametrize("lead_hours", [1, 5])
def test_future_naive_row_is_compared_with_local_time(local_zone, set_wall_clock, lead_hours):
    history, alarm = create_history(168, period=HOUR), create_alarm(label_delay=6 * HOUR)
    set_wall_clock(now := datetime(2025, 1, 15, 12))
    for age in range(24, -1, -1):
        history.update("app", 0, 1, 200, t=now - age * HOUR)
        history.update("app", 1, 1, 800 * (age > 6), t=now - age * HOUR)
    add_period(history, now - 7 * HOUR, 100, "web")
    history.update("app", 0, 0, t=now + lead_hours * HOUR)
    assert alarm.check_history(history) == [("web", now - 7 * HOUR, "firing")]


@pytest.mark.parametrize("lag", [0, 2, 4, 20])
def test_shard_that_lags_by_more_than_label_delay_logs_a_warning(caplog, lag):
    fast, slow = create_history(168), create_history(168)
    alarm = create_alarm(label_delay=2 * SECOND)
    for t in range(1001, 1011 + 5 * lag):
        add_period(fast, t, 800)
        fast.update("app", 1, 1, t=t - 4)  # One missed row is below the limit of the warning.
        add_period(slow, t - lag, 800, "web")
        alarm.check_history(fast + slow)
        alarm = from_json(alarm.to_json())
    assert ("never checked" in caplog.text) == (lag > 2)


def test_rows_behind_a_wrong_timestamp_in_a_replay_log_a_warning(caplog):
    history, alarm = create_history(), create_alarm()
    for t in (0, 1, 5000, 2, 3):
        add_period(history, t, 800)
        alarm.check_history(history)
    assert caplog.text.count("never checked 1000 rows, which arrived in the period 2.0") == 1


def test_saved_samples_grow_logarithmically():
    history, alarm = create_history(), create_alarm()
    for t in range(200):
        add_period(history, t, 800)
        alarm.check_history(history)
    assert len(alarm.__getstate__()[1]["samples"]["keys"]) <= math.log2(200) + 2


@pytest.mark.parametrize(("period", "t"), [(HOUR, 0), (10, None)])
def test_history_resampled_from_one_with_keep_raises(period, t):
    alarm = create_alarm(label_delay=None if t is None else HOUR)
    complete, partial = (create_history(keep, period) for keep in (None, 24))
    for history in (complete, partial):
        add_period(history, t, 800)
    resampled = from_json(partial.resample(2 * period).to_json()).resample(24 * period)
    assert resampled == complete.resample(24 * period)
    assert_raises_unchanged(alarm, lambda: alarm.check_history(resampled), "resampled from")
    with pytest.raises(ValueError, match="complete history"):
        resampled.alarms("precision", baseline=0.8, drop=0.1)
    assert alarm.check_history(complete.resample(24 * period)) == []


@pytest.mark.parametrize("is_batch", [False, True])
@pytest.mark.parametrize(
    ("times", "restore", "has_expired"),
    [
        ([3, 4, 23], copy.copy, True),
        ([3, 4, 23], lambda history: history.copy() + history.copy(), True),
        (range(24), lambda history: from_json(history.to_json()), True),
        ([3, 4, 23], lambda history: from_json(history.to_json()), True),
        (range(18, 24), lambda history: from_json(history.to_json()), False),
        (range(18, 24), copy.copy, False),
        ([22, 23, 0], copy.copy, False),  # A late row never was in the history.
    ],
)
def test_rows_that_expire_after_a_check_of_an_empty_history_raise(
    is_batch, times, restore, has_expired
):
    history, alarm = History(SECOND, 6 * SECOND, positive=1), create_alarm()
    assert alarm.check_history(history) == []
    if is_batch:
        history.update_many([1] * len(times), [1] * len(times), t=list(times))
    else:
        for t in times:
            history.update(1, 1, t=t)
    history, alarm = restore(history), from_json(alarm.to_json())
    if has_expired:
        assert_raises_unchanged(alarm, lambda: alarm.check_history(history), "has expired")
    assert alarm.check_history(history, resync=has_expired) == alarm.check_history(history) == []


@pytest.mark.parametrize("measure", ["precision", "specificity"])
@pytest.mark.parametrize(
    ("settings", "positive", "warning_count"),
    [
        ({}, "Fraud", 1),
        ({"positive": "Fraud"}, None, 1),
        ({}, "fraud", 0),
        ({"classes": ["fine", "fraud", "rare"]}, "rare", 0),
    ],
)
def test_unseen_positive_logs_one_warning(caplog, measure, settings, positive, warning_count):
    history, alarm = History(SECOND, **settings), create_alarm(measure, positive=positive)
    for t in range(4):
        history.update_many(["fine", "fraud"], ["fine", "fraud"], t=t)
        assert alarm.check_history(history) == []
    assert caplog.text.count("has the true label positive=") == warning_count


@parametrize_stores
def test_fractional_weight_names_its_partition_and_resync_skips_only_that(summary_type):
    history = Grouped(template=History(SECOND, template=summary_type(positive=1)))
    alarm = create_alarm()
    history.update("app", 1, 1, 0.5, t=0)
    add_period(history, 0, 100, "web")
    add_period(history, 1, 100)
    history.advance(2)
    message = r"period 0\.0 of the key 'app'.*integer counts.*resync=True"
    assert_raises_unchanged(alarm, lambda: alarm.check_history(history), message)
    expected = [("web", 0, "firing"), ("app", 1, "firing")]
    assert alarm.check_history(history, resync=True) == expected
    history.update("app", 1, 1, 0.5, t=1)  # In a consumed period, it blocks nothing.
    history.advance(9)
    assert alarm.check_history(history) == []


def test_concurrent_checks_return_each_event_once():
    history, alarm = create_history(), create_alarm()

    def poll_until_done():
        events = []
        while not writer.done():
            events += alarm.check_history(history)
            from_json(alarm.to_json())
        return events + alarm.check_history(history)

    with ThreadPoolExecutor(4) as pool:
        writer = pool.submit(lambda: [add_period(history, t, t % 2 * 1000) for t in range(101)])
        pollers = [pool.submit(poll_until_done) for _ in range(3)]
    events = sorted(event for poller in pollers for event in poller.result())
    assert events == [("app", t, "resolved" if t % 2 else "firing") for t in range(100)]


def test_save_load_and_copy_preserve_the_state(tmp_path):
    keys = [None, 7, ("eu", date(2024, 1, 1))]
    history, alarm = create_history(), create_alarm()
    alarm.set_baseline(7, 0.9)
    for key, true_positives in zip(keys, (745, 500, 500)):
        add_period(history, 0, true_positives, key)
    history.advance(1)
    assert len(alarm.check_history(history)) == 2
    alarm.save(tmp_path / "alarm.json")
    alarm.save(buffer := io.BytesIO())
    clones = [load(tmp_path / "alarm.json"), from_json(buffer.getvalue()), copy.copy(alarm)]
    assert clones == [alarm] * 3
    assert alarm != create_alarm()
    add_period(history, 1, 735, None)  # It fires only with the statistic of the previous period.
    history.advance(2)
    for clone in [alarm, *clones]:
        assert clone.check_history(history) == [(None, 1, "firing")]
        assert set(clone.firing_keys) == set(keys)
    with pytest.raises(ValueError, match=r"alarm\.json' has the kind 'alarm'"):
        load_all(tmp_path)


@pytest.mark.parametrize(
    "fields",
    [
        {"statistics": {"keys": ["app"], "values": [-1]}},
        {"cursors": {"keys": [None], "values": []}},
        {"baselines": {"keys": ["app"], "values": [2]}},
        {"samples": {"keys": ["app"], "values": [1]}},
        {"parameters": {}},
    ],
)
def test_corrupt_state_raises(fields):
    with pytest.raises(ValueError, match="damaged"):
        from_json(write_json("alarm", create_alarm().__getstate__()[1] | fields))


@pytest.mark.parametrize(
    ("history", "keywords", "message"),
    [
        (None, {"measure": "f1"}, "measure='f1' is no ratio"),
        (create_history(), {"k": 3}, "k=3 does not apply to an alarm on Accumulator"),
        (None, {"baseline": {}}, "empty mapping"),
        (None, {"baseline": {"app": 0.05}}, "between 0 and baseline"),
        (None, {"label_delay": 60}, "label_delay must be a timedelta"),
        (None, {"label_delay": -HOUR}, "label_delay must be"),
        (Accumulator(), {}, "must be a History"),
        (Grouped(template=TimeWindow(HOUR)), {}, "must be a History"),
        (History(HOUR, template=Curve()), {}, "ratio of rows"),
        (History(HOUR), {}, "positive="),
        (History(HOUR), {"measure": "specificity", "average": "micro"}, "no single ratio"),
        (create_history(), {"label_delay": None}, r"needs Alarm\(label_delay"),
        (create_history(period=10), {}, "is count-based"),
        (create_history(1), {}, "at least 2 periods"),
        (create_history(7), {"label_delay": 6 * SECOND}, "at least 8 periods"),
    ],
)
def test_invalid_arguments_raise_before_any_row(history, keywords, message):
    with pytest.raises((TypeError, ValueError), match=message):
        create_alarm(**keywords).check_history(history)


@parametrize_stores
def test_select_periods_matches_a_filter_of_all_partitions(summary_type):
    rng = np.random.default_rng(3)
    history = Grouped(template=History(SECOND, 25 * SECOND, template=summary_type()))
    for end in range(-10, 30):
        keys, y_true, y_pred = rng.integers(4, size=(3, 12))
        history.update_many(keys, y_true, y_pred, t=rng.integers(end - 8, end + 1, 12))
        history.update(5, y_true[0], y_pred[0], t=end - 3)
        start, stop = rng.integers(end - 35, end + 5, 2).tolist()
        store = get_state(history).segments.store.select_periods(range(start, stop))
        actual = {
            (key, period): store.copy_partition(key, period).wrap().counts()
            for key in store.get_keys()
            for period in store.select_key(key).get_periods()
        }
        assert actual == {
            (key, period): summary.counts()
            for key, segment in history.items()
            for period, summary in segment.items()
            if start <= period < stop
        }


def test_a_calendar_month_closes_after_its_local_end():
    history = History("month", tz="Europe/Berlin", keep=3)
    alarm = Alarm("accuracy", baseline=0.9, drop=0.1, label_delay=timedelta(hours=1))
    history.update_many([1, 1], [0, 1], w=500, t=datetime(2025, 3, 15, tzinfo=UTC))
    history.advance(datetime(2025, 3, 31, 22, 59, tzinfo=UTC))  # April starts at 22:00 UTC.
    assert alarm.check_history(history) == []
    history.advance(datetime(2025, 3, 31, 23, tzinfo=UTC))
    (event,) = alarm.check_history(history)
    assert (str(event.period), event.status) == ("2025-03-01 00:00:00+01:00", "firing")
