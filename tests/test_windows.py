"""Window, TimeWindow and Fading, compared with a recount of the rows expected in scope."""

import gc
import math
import random
import weakref
from datetime import UTC, datetime, timedelta, timezone
from functools import partial
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from streamprec import Accumulator, Confusion, Fading, History, TimeWindow, Window, from_json
from tests import reference
from tests.support import assert_counts, assert_raises_unchanged, count_batch

MINUTE, SECOND = timedelta(minutes=1), timedelta(seconds=1)
WEIGHTS = {
    "unit": (1,),
    "fractional": (0.1, 0.2, 0.7, 1),
    "extreme": (1e18, 1, 0.1, 1e-300, 1e300, 5e-324),
}


@pytest.mark.parametrize("weights", WEIGHTS.values(), ids=WEIGHTS)
@pytest.mark.parametrize("size", [1, 7, 30])
def test_window_equals_recount_of_last_rows(size, weights):
    rng = random.Random(size)
    rows = reference.generate_labels(0, 50, range(9), ())
    rows += reference.generate_labels(1, 700, range(80), (), weights, abstain=0.1)
    window = Window(size)
    index = 0
    while index < len(rows):
        batch_size = rng.choice([1, 1, 1, 5, 45])
        if batch_size == 1:
            window.update(*rows[index])
        else:
            window.update_many(*zip(*rows[index : index + batch_size]))
        index += batch_size
        assert_counts(window, reference.compute_counts(rows[:index][-size:]), rel=1e-15)


@pytest.mark.parametrize("weight", [1, 2])
def test_large_window_equals_recount_after_buffer_grows(weight):
    y_true, y_pred = np.random.default_rng(0).integers(5, size=(2, 9000))
    window = Window(5000, ignore=[0])
    for row in zip(y_true[:1500], y_pred[:1500]):
        window.update(*row, weight)
    window.update_many(y_true[1500:], y_pred[1500:], weight)
    expected = count_batch(y_true[-5000:], y_pred[-5000:], weight, ignore=[0])
    assert window == window.snapshot() == from_json(window.to_json()) == expected


def test_window_drops_classes_of_evicted_rows():
    window = Window(2)
    for row in zip("aabb", "ccbb", [0.1, 0.2, 1, 1]):
        window.update(*row)
    assert window.precision("macro", over="seen") == 1


class Label:
    pass


@pytest.mark.parametrize(
    "create_scope", [lambda: Window(10), lambda: Fading(2), lambda: TimeWindow(MINUTE)]
)
def test_expired_labels_are_garbage_collected(create_scope):
    acc = create_scope()
    referenced_labels = weakref.WeakSet()
    for index in range(3000):
        label = Label()
        referenced_labels.add(label)
        keywords = {"t": index} if isinstance(acc, TimeWindow) else {}
        acc.update(label, label, **keywords)
    gc.collect()
    assert len(referenced_labels) < 400
    assert acc.accuracy() == 1


@pytest.mark.parametrize("create_scope", [partial(Window, 9), partial(Fading, 9)])
def test_auto_average_depends_only_on_settings(create_scope):
    with pytest.raises(ValueError, match="'auto' would change meaning"):
        create_scope().precision()
    for settings, query_keywords, expected in [
        ({"positive": 1}, {}, 0),
        ({"classes": [0, 1, 2]}, {}, 1),
        ({}, {"positive": 1}, 0),
    ]:
        acc = create_scope(**settings)
        acc.update_many([0, 2], [0, 2])
        assert acc.precision(**query_keywords) == expected


def test_snapshot_is_independent_accumulator():
    window = Window(5, positive="a")
    window.update("a", "b")
    snapshot = window.snapshot()
    snapshot.update("a", "a")
    assert type(snapshot) is Accumulator
    assert snapshot.recall() == 1 / 2
    assert window.total == 1


@pytest.mark.parametrize("weights", WEIGHTS.values(), ids=WEIGHTS)
@pytest.mark.parametrize("batch_size", [1, 17])
def test_time_window_equals_recount_of_unexpired_rows(weights, batch_size):
    rng = random.Random(0)
    rows = reference.generate_labels(0, 340, range(100), (), weights, abstain=0.1)
    delays = [0, 0, 0, 9, 58, 70]
    # An idle period of 300 seconds follows every 100 rows.
    timestamps = [
        index // 100 * 300 + index - 200 - rng.choice(delays) for index in range(len(rows))
    ]
    window = TimeWindow(MINUTE, 5 * SECOND)
    expected_late = 0

    def is_expired(index, row_count):
        return timestamps[index] // 5 <= max(timestamps[:row_count]) // 5 - 12

    for start in range(0, len(rows), batch_size):
        stop = start + batch_size
        if batch_size == 1:
            window.update(*rows[start], t=timestamps[start])
        else:
            window.update_many(*zip(*rows[start:stop]), t=timestamps[start:stop])
        for index, (_, _, weight) in enumerate(rows[start:stop], start):
            if is_expired(index, index + 1):
                expected_late += weight
        if stop % 17 == 0:
            rows_in_scope = [rows[index] for index in range(stop) if not is_expired(index, stop)]
            assert_counts(window, reference.compute_counts(rows_in_scope))
            assert window.late == pytest.approx(expected_late)


def test_rows_with_equal_timestamps_are_both_counted():
    window = TimeWindow(MINUTE)
    for _ in range(2):
        window.update(1, 1, t=datetime(2030, 1, 1))
    assert window.total == 2


def test_bucket_expires_exactly_at_its_boundary():
    window = TimeWindow(SECOND)  # The bucket width, 1/60 s, is not an integer in microseconds.
    for offset, expected_total in [(0, 1), (0.999999, 2), (1, 2), (1.983334, 2)]:
        window.update(1, 1, t=1.9e9 + offset)
        assert window.total == expected_total


def test_aware_datetimes_are_compared_in_utc():
    window = TimeWindow(30 * MINUTE)
    paris = ZoneInfo("Europe/Paris")
    ambiguous_time = datetime(2030, 10, 27, 2, 30, tzinfo=paris)  # Daylight saving time ends.
    window.update(1, 1, t=ambiguous_time)
    window.update(1, 1, t=ambiguous_time.astimezone(timezone(timedelta(hours=-7))))
    assert window.total == 2
    window.update(1, 1, t=ambiguous_time.replace(fold=1))
    assert window.total == 1


@pytest.mark.parametrize("zone", [None, ZoneInfo("Asia/Kolkata")])
@pytest.mark.parametrize(
    "create_container",
    [
        list,
        pd.Series,
        pd.DatetimeIndex,
        pl.Series,
        pa.array,
        lambda timestamps: list(pd.Series(timestamps)),
        lambda timestamps: pd.Series(pd.arrays.ArrowExtensionArray(pa.array(timestamps))),
        lambda timestamps: pd.Series(timestamps).dt.as_unit("ns"),
    ],
)
def test_update_many_accepts_timestamps_in_any_container(create_container, zone):
    timestamps = [datetime(2030, 1, 1, tzinfo=zone) + i * 7 * SECOND for i in range(20)]
    row_by_row, batched = TimeWindow(MINUTE), TimeWindow(MINUTE)
    for label, timestamp in enumerate(timestamps):
        row_by_row.update(label, label, t=timestamp)
    batched.update_many(range(20), range(20), t=create_container(timestamps))
    assert batched.to_json() == row_by_row.to_json()


@pytest.mark.parametrize("cls", [TimeWindow, Fading])
@pytest.mark.parametrize(
    ("valid", "invalid", "message"),
    [
        (1.9e9, 2.9e9, r"max_gap.*advance"),
        (1.9e9, 1.9e12, "milliseconds"),
        (1.9e9, 1.9e18, "not a time in seconds"),
        (1.9e9, math.nan, "not a time|needs t="),
        (1.9e9, None, "needs t="),
        (1.9e9, "noon", "needs t="),
        (1.9e9, datetime(2030, 1, 1), "cannot mix"),
        (datetime(2030, 1, 1), datetime(2030, 1, 1, tzinfo=UTC), "cannot mix"),
        (datetime(2030, 1, 1), pd.NaT, "needs t="),
    ],
)
def test_update_raises_when_timestamp_is_invalid(cls, valid, invalid, message):
    acc = cls(MINUTE)
    acc.update(1, 1, t=valid)
    assert_raises_unchanged(acc, lambda: acc.update(2, 2, t=invalid), message)
    assert_raises_unchanged(
        acc, lambda: acc.update_many([2, 2], [2, 2], t=[valid, invalid]), message
    )


@pytest.mark.parametrize("cls", [TimeWindow, Fading])
def test_advance_never_moves_clock_back(cls):
    acc = cls(MINUTE)
    acc.update(1, 1, t=100)
    acc.advance(0)
    assert acc.total == pytest.approx(1)
    acc.advance(1.9e10)
    assert (acc.total, acc.classes) == (0, [])


@pytest.mark.parametrize("cls", [TimeWindow, Fading])
def test_merge_raises_when_duration_or_timestamp_type_differs(cls):
    acc, aware = cls(MINUTE), cls(MINUTE)
    acc.update(1, 1, t=0)
    aware.update(2, 2, t=datetime(2030, 1, 1, tzinfo=UTC))
    assert_raises_unchanged(acc, lambda: acc.merge(aware), "cannot mix")
    assert_raises_unchanged(acc, lambda: acc.merge(cls(2 * MINUTE)), "0:02:00.*0:01:00")


def test_merged_time_window_uses_later_clock():
    earlier, later = TimeWindow(MINUTE), TimeWindow(MINUTE)
    earlier.update_many(["ab"] * 2, ["ab"] * 2, t=[0, 50])
    later.update("c", "c", t=100)
    assert (earlier + later).total == (later + earlier).total == 2


@pytest.mark.parametrize(
    "invalid_call",
    [
        lambda: Window(0),
        lambda: Window(2.5),
        lambda: Window(MINUTE),
        lambda: TimeWindow(60),
        lambda: TimeWindow(-MINUTE),
        lambda: TimeWindow(MINUTE, 7 * SECOND),
        lambda: TimeWindow(MINUTE, 2 * MINUTE),
        lambda: TimeWindow(timedelta(365), SECOND),
        lambda: Fading(0),
        lambda: Fading(math.inf),
        lambda: Fading("1"),
        lambda: Fading(5).update(1, 1, t=0),
        lambda: Fading(5).advance(1),
    ],
)
def test_invalid_size_period_or_half_life_raises(invalid_call):
    with pytest.raises((TypeError, ValueError), match=r"size|period|step|half_life"):
        invalid_call()


@pytest.mark.parametrize("half_life", [500, 3e6])
def test_fading_equals_explicit_weights_over_ten_million_rows(half_life):
    row_count = 10_000_000
    y_true, y_pred = np.random.default_rng(0).integers(4, size=(2, row_count), dtype=np.int8)
    fading = Fading(half_life)
    for start in range(0, row_count - 10_000, 999_000):
        fading.update_many(y_true[start : start + 999_000], y_pred[start : start + 999_000])
    for row in zip(y_true[-10_000:].tolist(), y_pred[-10_000:].tolist()):
        fading.update(*row)
    weights = 0.5 ** (np.arange(row_count - 1, -1, -1) / half_life)
    matrix = np.bincount(y_true * 4 + y_pred, weights).reshape(4, 4)
    tp = matrix.diagonal()
    fp = matrix.sum(axis=0) - tp
    support = matrix.sum(axis=1)
    expected = {label: (tp[label], fp[label], support[label]) for label in range(4)}
    assert_counts(fading, expected, rel=1e-9)


@pytest.mark.parametrize("start", [-1000, 1.9e9])
def test_timed_fading_equals_explicit_weights(start):
    rng = random.Random(0)
    rows = reference.generate_labels(0, 300, weights=(0.1, 3), abstain=0.1)
    timestamps = [start + i - rng.choice([0, 0, 25]) for i in range(len(rows))]
    fading = Fading(10 * SECOND)
    for row, timestamp in zip(rows, timestamps):
        fading.update(*row, t=timestamp)
    decayed_rows = [
        (y_true, y_pred, weight * 0.5 ** ((max(timestamps) - timestamp) / 10))
        for (y_true, y_pred, weight), timestamp in zip(rows, timestamps)
    ]
    assert_counts(fading, reference.compute_counts(decayed_rows))


@pytest.mark.parametrize("weight", [1e-200, 1, 1e300])
def test_decayed_class_is_removed_after_40_to_48_half_lives(weight):
    fading = Fading(10)
    fading.update("old", "wrong", weight)
    fading.update_many(["new"] * 390, ["new"] * 390, weight)
    assert fading.classes == ["new", "old", "wrong"]
    for _ in range(90):
        fading.update("new", "new", weight)
    assert (fading.recall("macro"), fading.classes) == (1, ["new"])
    assert fading.total == pytest.approx(weight / (1 - 0.5**0.1))


def test_window_validates_every_row_when_batch_exceeds_size():
    window = Window(10)
    labels = [1, 0] * 5000
    assert_raises_unchanged(
        window, lambda: window.update_many([None, *labels], [1, *labels]), "missing"
    )
    assert_raises_unchanged(
        window, lambda: window.update_many([1, *labels], ["a", *labels]), "never match"
    )
    window.update_many(labels, [0] * 9990 + labels[:10])
    assert (window.total, window.accuracy()) == (10, 1)
    assert_raises_unchanged(
        window, lambda: window.update_many(["a"] * 9999, ["a"] * 9999), "never match"
    )


def test_batch_after_copy_expires_old_periods_in_both():
    history = History(2, keep=4, template=Confusion())
    history.update_many([0] * 4, [1] * 4)
    for target in (history.copy(), history):
        target.update_many([1] * 4, [1] * 4)
        assert list(target) == [4, 6]
        assert target.overall().accuracy() == 1


def test_timed_batch_after_merge_expires_the_merged_rows():
    window, shard = (TimeWindow(MINUTE, template=Confusion()) for _ in range(2))
    shard.update_many([0] * 5, [1] * 5, t=0)
    window.merge(shard).update_many([1], [1], t=100)
    assert (window.total, from_json(window.to_json()).total) == (1, 1)
