"""Calendar periods in a `History`, and `last` and `resample` in a `Grouped`."""

import pickle
from datetime import UTC, date, datetime, timedelta, timezone
from zoneinfo import ZoneInfo

import narwhals as nw
import numpy as np
import pandas as pd
import pytest
from prometheus_client import CollectorRegistry

from streamprec import Accumulator, Confusion, Grouped, History, TimeWindow, from_json, load_all
from streamprec.prometheus import Collector
from tests.calendar_reference import (
    FREQUENCIES,
    count_with_pandas,
    generate_boundary_times,
    get_period_totals,
)
from tests.support import NOW

HOUR, DAY = timedelta(hours=1), timedelta(days=1)
BERLIN = ZoneInfo("Europe/Berlin")
TEMPLATES = {"columnar store": Accumulator(), "dict store": Confusion()}
ZONE_YEARS = [
    ("Europe/Berlin", 2024),
    ("Europe/London", 2024),  # One UTC date has two local midnights.
    ("America/Sao_Paulo", 2018),  # A missing midnight.
    ("America/Havana", 2018),  # A missing and a repeated midnight.
    ("America/Asuncion", 2017),  # A missing midnight on the first day of a quarter.
    ("Pacific/Apia", 2011),  # A skipped day.
    ("Australia/Lord_Howe", 2024),  # A clock change of 30 minutes.
    ("Asia/Kathmandu", 2024),
    ("Pacific/Chatham", 2024),
    ("America/New_York", 1969),  # Before the epoch.
]


def count_times(history, times):
    history.update_many([1] * len(times), [1] * len(times), t=times)
    return history


def generate_hours(start="2024-03-20", end="2024-04-20", tz="UTC"):
    return pd.date_range(start, end, freq="h", tz=tz)


@pytest.mark.parametrize("unit", FREQUENCIES)
@pytest.mark.parametrize(("zone", "year"), ZONE_YEARS)
def test_periods_equal_pandas(zone, year, unit):
    times = generate_boundary_times(zone, f"{year}-01-01", f"{year + 1}-01-10")
    history = count_times(History(unit, tz=zone), times)
    assert get_period_totals(history) == count_with_pandas(times, unit, zone)
    starts = list(history)
    assert {start.tzinfo for start in starts} == {ZoneInfo(zone)}
    # A key is the first instant of its period, as a local time that exists.
    periods = times.tz_convert(zone).tz_localize(None).to_period(FREQUENCIES[unit])
    expected_starts = times[~periods.duplicated()].tz_convert(zone)[1:]
    assert [start.isoformat() for start in starts[1:]] == [t.isoformat() for t in expected_starts]

    by_row = History(unit, tz=zone)
    for t in times.tz_convert(zone).to_pydatetime():
        by_row.update(1, 1, t=t)
    assert by_row.to_json() == history.to_json()


@pytest.mark.parametrize("unit", FREQUENCIES)
def test_naive_periods_equal_pandas(unit):
    times = generate_hours("2023-12-01", "2024-04-10", tz=None)
    history = count_times(History(unit), times)
    assert get_period_totals(history) == count_with_pandas(times, unit, None)
    assert {start.tzinfo for start in history} == {None}


@pytest.mark.parametrize("step", [1, -1], ids=["ascending", "descending"])
def test_many_rows_around_a_skipped_day(step):
    times = generate_hours("2011-12-20", "2012-01-10")[::step]
    history = count_times(History("day", tz="Pacific/Apia"), times)
    assert get_period_totals(history) == count_with_pandas(times, "day", "Pacific/Apia")


def test_a_clock_change_that_spans_midnight():
    # Toronto went from 23:30 to 00:30, and St. John's from 00:01 back to 23:01.
    toronto = History("day", tz="America/Toronto")
    count_times(toronto, [datetime(1919, 3, 31, 4, minute, tzinfo=UTC) for minute in (29, 30)])
    assert list(map(str, toronto)) == ["1919-03-30 00:00:00-05:00", "1919-03-31 00:30:00-04:00"]
    st_johns = History("day", tz="America/St_Johns")
    count_times(st_johns, [datetime(2009, 11, 1, 2, minute, tzinfo=UTC) for minute in (29, 30, 31)])
    assert get_period_totals(st_johns) == {"2009-10-31": 1, "2009-11-01": 2}


def test_seconds_have_aware_keys():
    history = count_times(History("month", tz=BERLIN), [NOW])
    start = datetime(2025, 6, 1, tzinfo=BERLIN)
    assert list(history) == [start]
    assert history[start].total == history[start.timestamp()].total == 1


def test_only_the_start_of_a_period_is_a_key():
    history = count_times(History("day", tz=BERLIN), generate_hours())
    start = datetime(2024, 3, 31, tzinfo=BERLIN)
    assert history[start].total == history[pd.Timestamp(start).tz_convert("UTC")].total == 23
    for key in (start + HOUR, start.replace(tzinfo=None), start.timestamp(), start - 99 * DAY, "a"):
        assert key not in history


@pytest.mark.parametrize(
    ("tz", "t", "message"),
    [
        (None, datetime(2024, 1, 1, tzinfo=UTC), "aware datetimes.*Pass tz="),
        (None, 0, "seconds.*Pass tz="),
        ("UTC", datetime(2024, 1, 1), "naive datetimes.*tz='UTC'"),
        ("UTC", date(2024, 1, 1), "naive datetimes"),
    ],
)
def test_a_zone_is_never_assumed(tz, t, message):
    history = History("day", tz=tz)
    for call in (
        lambda: history.update(1, 1, t=t),
        lambda: history.update_many([1], [1], t=[t]),
        lambda: history.revert(1, 1, t=t),
        lambda: history.advance(t),
        lambda: count_times(History(HOUR), [t]).resample("day", tz=tz),
    ):
        with pytest.raises(TypeError, match=message):
            call()
    assert history.to_json() == History("day", tz=tz).to_json()


@pytest.mark.parametrize(
    ("period", "options", "message"),
    [
        ("year", {}, "'day', 'week', 'month', 'quarter'.*not 'year'"),
        ("day", {"tz": "Berlin"}, "tz='Berlin' is not in"),
        ("day", {"tz": "Europe"}, "tz='Europe' is not in"),
        ("day", {"tz": ""}, "tz='' is not in"),
        ("day", {"tz": timezone(HOUR)}, "IANA"),
        (DAY, {"tz": "UTC"}, "tz= needs a calendar period"),
        ("month", {"keep": 31 * DAY}, "keep must be an integer number of months"),
        ("week", {"keep": DAY}, "multiple of the period"),
        ("day", {"keep": 0}, "at least 1 day"),
        ("day", {"keep": 10**12}, r"period \* keep"),
    ],
)
def test_invalid_arguments_raise(period, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        History(period, **options)


def test_keep_and_last_count_periods():
    times = generate_hours(end="2024-04-01 12:00")
    history = count_times(History("day", keep=3, tz=BERLIN), times)
    assert get_period_totals(history) == {"2024-03-30": 24, "2024-03-31": 23, "2024-04-01": 15}
    assert history.last(2).total == history.last(2 * DAY).total == 38
    history.update(1, 1, t=datetime(2024, 3, 29, 23, 59, tzinfo=BERLIN))
    history.revert(1, 1, t=datetime(2024, 3, 30, tzinfo=BERLIN))
    assert (history.late, history.total) == (1, 61)
    assert repr(history).startswith("<History(day in Europe/Berlin, keep 3 days): 3 periods")
    with pytest.raises(ValueError, match=r"longer than what is kept \(3 days\)"):
        history.last(4)


@pytest.mark.parametrize(("unit", "frequency"), [("month", "MS"), ("quarter", "QS")])
def test_consecutive_periods_are_not_a_gap(unit, frequency):
    history = History(unit, keep=1, tz=BERLIN)
    for start in pd.date_range("2020-01-01", "2025-01-01", freq=frequency, tz=BERLIN):
        history.update(1, 1, t=start)
    assert get_period_totals(history) == {"2025-01-01": 1}
    with pytest.raises(ValueError, match="max_clock_skew"):
        history.update(1, 1, t=datetime(9999, 12, 31, 23, tzinfo=UTC))
    with pytest.raises(ValueError, match="max_gap"):
        history.update(1, 1, t=datetime(2025, 6, 1, tzinfo=UTC))


@pytest.mark.parametrize("unit", FREQUENCIES)
@pytest.mark.parametrize("zone", ["America/New_York", "Asia/Tokyo"])
def test_the_limits_of_datetime_are_counted(zone, unit):
    times = [t.replace(tzinfo=UTC) for t in (datetime.min, datetime(2024, 1, 9), datetime.max)]
    history, by_row = count_times(History(unit, tz=zone), times), History(unit, tz=zone)
    for t in times:
        by_row.update(1, 1, t=t)
    assert by_row.to_json() == history.to_json()
    assert {start.year: history[start].total for start in history} == {1: 1, 2024: 1, 9999: 1}
    assert history.last(1).total == 1
    assert history.resample(unit) == history
    for backend in ("pandas", "polars", "pyarrow"):
        assert len(history.to_frame(backend=backend)) == 3


def test_a_merge_needs_the_same_unit_and_zone():
    times = generate_hours()
    left = count_times(History("day", tz="Europe/Berlin"), times[::2])
    right = count_times(History("day", tz=BERLIN), times[1::2])
    assert left + right == count_times(History("day", tz=BERLIN), times)
    for other in (History("day", tz=UTC), History("day"), History("week", tz=BERLIN), History(DAY)):
        with pytest.raises(ValueError, match=r"Cannot merge .* History\(day in Europe/Berlin\)"):
            left.merge(other)


@pytest.mark.parametrize("template", TEMPLATES.values(), ids=TEMPLATES)
def test_a_saved_history_continues(template):
    times = generate_hours()
    expected = count_times(History("week", keep=3, tz=BERLIN, template=template), times)
    history = count_times(History("week", keep=3, tz=BERLIN, template=template), times[:600])
    for loaded in (from_json(history.to_json()), pickle.loads(pickle.dumps(history))):
        assert count_times(loaded, times[600:]).to_json() == expected.to_json()


@pytest.mark.parametrize("backend", ["pandas", "polars", "pyarrow"])
@pytest.mark.parametrize("zone", ["America/Havana", "America/Sao_Paulo"])
def test_a_frame_has_local_starts(zone, backend):
    history = count_times(History("day", tz=zone), generate_hours("2018-11-02", "2018-11-07"))
    periods = nw.from_native(history.to_frame(backend=backend))["period"]
    assert periods.dtype.time_zone == zone
    assert [t.isoformat() for t in periods.to_list()] == [t.isoformat() for t in history]


@pytest.mark.parametrize("template", TEMPLATES.values(), ids=TEMPLATES)
@pytest.mark.parametrize(
    ("source", "target"),
    [
        ({"period": HOUR}, {"period": "day", "tz": BERLIN}),
        ({"period": HOUR / 4}, {"period": "month", "tz": "Asia/Kathmandu"}),
        ({"period": "day", "tz": BERLIN}, {"period": "week", "tz": "Europe/Paris"}),
        ({"period": "month", "tz": BERLIN}, {"period": "quarter", "tz": BERLIN}),
        ({"period": "day", "tz": UTC}, {"period": 7 * DAY}),
    ],
)
def test_resample_equals_counting_again(source, target, template):
    history = count_times(History(**source, template=template), generate_hours())
    expected = count_times(History(**target, template=template), generate_hours())
    assert history.resample(**target).to_json() == expected.to_json()


def test_resample_keeps_the_zone_by_default():
    days = count_times(History("day", tz=BERLIN), generate_hours())
    assert list(days.resample("month")) == [datetime(2024, m, 1, tzinfo=BERLIN) for m in (3, 4)]


@pytest.mark.parametrize(
    ("source", "target", "message"),
    [
        ({"period": HOUR}, {"period": "day", "tz": "Asia/Kolkata"}, "2024-03-20 18:00.*straddles"),
        ({"period": DAY}, {"period": "day", "tz": BERLIN}, "straddles"),
        ({"period": "week", "tz": UTC}, {"period": "month"}, "boundary at 2024-05-01"),
        ({"period": "month", "tz": UTC}, {"period": "day"}, "straddles"),
        ({"period": "day", "tz": BERLIN}, {"period": DAY}, "straddles"),
        ({"period": "day", "tz": BERLIN}, {"period": 7}, "a timedelta or a calendar unit"),
    ],
)
def test_resample_never_splits_a_period(source, target, message):
    history = count_times(History(**source), generate_hours(end="2024-05-10"))
    with pytest.raises((TypeError, ValueError), match=message):
        history.resample(**target)


@pytest.mark.parametrize("template", TEMPLATES.values(), ids=TEMPLATES)
@pytest.mark.parametrize(
    ("period", "tz", "span", "longer_period"),
    [(HOUR, None, DAY, 2 * DAY), ("day", BERLIN, 2, "week"), (10, None, 30, 50)],
)
def test_grouped_last_and_resample_equal_each_history(period, tz, span, longer_period, template):
    times = generate_hours()
    keys, y_true, y_pred = np.random.default_rng(0).integers(3, size=(3, len(times)))
    grouped = Grouped(template=History(period, tz=tz, template=template), by="shop")
    grouped.update_many(keys, y_true, y_pred, t=None if period == 10 else times)
    saved = grouped.to_json()
    last, resampled = grouped.last(span), grouped.resample(longer_period)
    assert dict(last) == {key: history.last(span) for key, history in grouped.items()}
    assert dict(resampled) == {key: h.resample(longer_period) for key, h in grouped.items()}
    for result in (last, resampled):
        assert result.by == "shop"
        assert from_json(result.to_json()) == result
        with pytest.raises((TypeError, ValueError), match="text"):
            result.update(
                0, "a", "a", t=times[-1] if result is resampled and period != 10 else None
            )
    last.update(0, 1, 1)
    assert grouped.to_json() == saved


def test_grouped_last_averages_over_the_classes_seen():
    grouped = Grouped(template=History(HOUR))
    grouped.update_many(["eu", "eu"], ["a", "a"], ["a", "b"], t=0)
    last = grouped.last(HOUR)
    for result in (last, from_json(last.to_json()), last + Grouped()):
        assert result.overall().precision("macro") == 0.5  # Over the true classes it would be 1.


def test_grouped_last_and_resample_validate_without_rows():
    for method in (Grouped.last, Grouped.resample):
        for template in (None, TimeWindow(HOUR)):
            with pytest.raises(TypeError, match="need periods"):
                method(Grouped(template=template), HOUR)
        with pytest.raises(ValueError, match="multiple of the period"):
            method(Grouped(template=History(10)), 15)
        assert len(method(Grouped(template=History(HOUR)), DAY)) == 0


def test_prometheus_scores_the_last_day_of_saved_shards(tmp_path):
    for name, t, y_pred in (("old", NOW - 3 * 86_400, 0), ("new", NOW, 1)):
        shard = Grouped(template=History(HOUR), by="shop")
        shard.update_many(["eu", name], [1, 1], [y_pred] * 2, t=t)
        shard.save(tmp_path / f"{name}.json")
    registry = CollectorRegistry()
    registry.register(Collector(lambda: load_all(tmp_path).last(DAY)))
    samples = [sample for metric in registry.collect() for sample in metric.samples]
    accuracies = {s.labels["shop"]: s.value for s in samples if s.name.endswith("accuracy")}
    assert accuracies == {"eu": 1, "new": 1}
