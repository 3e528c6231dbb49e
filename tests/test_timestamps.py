"""A timed scope counts valid rows in any order, and raises for a timestamp that is an outlier."""

import random
from datetime import UTC, datetime, timedelta
from functools import partial
from itertools import pairwise

import numpy as np
import pytest

from streamprec import Fading, Grouped, History, Ledger, TimeWindow, from_json
from tests.kinds import KINDS, assert_same_counts, generate_rows
from tests.support import NOW, assert_raises_unchanged, feed_batch

MINUTE, HOUR, DAY = timedelta(minutes=1), timedelta(hours=1), timedelta(days=1)
HOUR_SECONDS = 3600
DAY_SECONDS = 86_400
LAST_YEAR = NOW - 365 * DAY_SECONDS
SCOPES = {
    "window": partial(TimeWindow, HOUR),
    "history": partial(History, HOUR / 6, HOUR),
    "fading": partial(Fading, HOUR / 16),
    "grouped": lambda **limits: Grouped(template=TimeWindow(HOUR, **limits)),
}


def create_row(scope, y_pred):
    return ("eu", 1, y_pred) if isinstance(scope, Grouped) else (1, y_pred)


def add_rows(scope, timestamps, y_pred=1):
    for timestamp in timestamps:
        scope.update(*create_row(scope, y_pred), t=timestamp)
    return scope


def add_batch(scope, timestamps, y_pred=1):
    columns = [[value] * len(timestamps) for value in create_row(scope, y_pred)]
    return feed_batch(scope, *columns, t=timestamps)


parametrize_scopes = pytest.mark.parametrize("create_scope", SCOPES.values(), ids=SCOPES)
parametrize_feeds = pytest.mark.parametrize("feed", [add_rows, add_batch])


def order_with_late_labels(rng, rows):
    """A third of the rows arrive up to 200 seconds after their timestamp."""

    def draw_arrival_time(row):
        is_delayed = rng.random() < 1 / 3
        delay = rng.uniform(0, 200)
        return row.t + delay if is_delayed else row.t

    return sorted(rows, key=draw_arrival_time)


ORDERS = {
    "late labels": order_with_late_labels,
    "backfill": lambda rng, rows: rows[-9:] + rows[:-9],
    "descending": lambda rng, rows: rows[::-1],
    "shuffled": lambda rng, rows: rng.sample(rows, len(rows)),
    "by key": lambda rng, rows: sorted(rows, key=lambda row: (repr(row.key), row.t)),
}
TIMED_KIND_NAMES = [
    name
    for name, kind in KINDS.items()
    if kind.scope.is_timed and name.startswith(("acc", "curve"))
]


@pytest.mark.parametrize("reorder_rows", ORDERS.values(), ids=ORDERS)
@pytest.mark.parametrize("kind_name", TIMED_KIND_NAMES)
@pytest.mark.parametrize("seed", range(2))
def test_rows_in_any_order_equal_recount(seed, kind_name, reorder_rows):
    kind = KINDS[kind_name]
    rng = random.Random(seed)
    rows = [row._replace(t=NOW - 200 + row.t) for row in generate_rows(seed, weights=(1, 2))]
    rows = reorder_rows(rng, rows)
    interleaved = kind.create()
    split_indices = sorted(rng.sample(range(1, len(rows)), 6))
    for start, stop in pairwise([0, *split_indices, len(rows)]):
        feed = rng.choice([kind.feed_rows, kind.feed_batch])
        feed(interleaved, rows[start:stop])
        assert_same_counts(interleaved, kind.recount(rows[:stop]))
        interleaved = from_json(interleaved.to_json())
    batched = kind.feed_batch(kind.create(), rows)
    assert_same_counts(batched, kind.recount(rows))
    assert interleaved.late == batched.late == kind.create_filled(rows).late


@parametrize_feeds
def test_window_keeps_last_hour_when_timestamps_descend(feed):
    window = TimeWindow(HOUR)
    timestamps = [NOW - 600 * i for i in range(144)]
    if feed is add_batch:
        window.update_many([1] * 144, [1] * 6 + [0] * 138, t=timestamps)
    else:
        feed(window, timestamps[:6])
        feed(window, timestamps[6:], y_pred=0)
    assert (window.accuracy(), window.total, window.late) == (1, 6, 138)


@parametrize_feeds
def test_late_rows_do_not_move_clock_back(feed):
    window = feed(TimeWindow(HOUR), [LAST_YEAR] * 50, y_pred=0)
    feed(window, [LAST_YEAR + 14 * HOUR_SECONDS] * 8)
    feed(window, [LAST_YEAR] * 10, y_pred=0)
    assert (window.total, window.accuracy(), window.late) == (8, 1, 10)
    assert "late 10" in repr(window)
    assert "late 10" in str(window.report())


@parametrize_feeds
def test_backfill_does_not_expire_current_rows(feed):
    history = feed(History(DAY, keep=30 * DAY), [NOW] * 9)
    feed(history, [NOW - day * DAY_SECONDS for day in range(90, 0, -1)])
    assert (history.last(DAY).total, history.total, history.late) == (9, 9 + 29, 61)


@pytest.mark.parametrize("seed", range(10))
def test_grouped_window_keeps_last_hour_when_batch_is_sorted_by_key(seed):
    rng = np.random.default_rng(seed)
    keys = rng.integers(8, size=3000)
    timestamps = NOW - rng.integers(DAY_SECONDS, size=3000)
    order = np.lexsort((timestamps, keys))
    grouped = Grouped(template=TimeWindow(HOUR))
    grouped.update_many(keys[order], [1] * 3000, [1] * 3000, t=timestamps[order])
    is_recent = timestamps // 60 > timestamps.max() // 60 - 60
    assert [grouped[key].total for key in range(8)] == np.bincount(keys[is_recent]).tolist()


@parametrize_feeds
@pytest.mark.parametrize(
    ("create_scope", "offset"),
    [
        (partial(History, DAY, keep=30 * DAY), 28 * DAY_SECONDS),
        (partial(Fading, HOUR), 12 * HOUR_SECONDS),
        *((create_scope, 55 * 60) for create_scope in SCOPES.values()),
    ],
)
def test_update_raises_atomically_when_timestamp_is_future_outlier(create_scope, offset, feed):
    scope = feed(create_scope(), [NOW - 60, NOW])
    message = rf"t={NOW + offset}.*max_clock_skew=0:10:00.*t={NOW}.*advance\(t\)"
    assert_raises_unchanged(scope, lambda: feed(scope, [NOW + offset]), message)
    empty = create_scope()
    assert_raises_unchanged(empty, lambda: add_batch(empty, [NOW + offset, NOW]), message)


@parametrize_feeds
@parametrize_scopes
@pytest.mark.parametrize(
    ("start", "days", "parameter"), [(NOW, 2, "max_clock_skew"), (LAST_YEAR, 31, "max_gap")]
)
def test_forward_gap_is_accepted_after_advance_or_with_larger_limit(
    create_scope, feed, start, days, parameter
):
    later = start + days * DAY_SECONDS
    scope = feed(create_scope(), [start])
    assert_raises_unchanged(
        scope, lambda: feed(scope, [later]), f"t={later}.*{parameter}.*t={start}"
    )
    scope.advance(later)
    relaxed = [feed(create_scope(**{parameter: limit}), [start]) for limit in (None, 40 * DAY)]
    for target in (scope, *relaxed):
        assert feed(from_json(target.to_json()), [later]).total == pytest.approx(1)


@parametrize_feeds
@parametrize_scopes
def test_rows_expire_when_idle_period_is_within_max_gap(create_scope, feed):
    scope = feed(create_scope(), [LAST_YEAR, LAST_YEAR + 30 * DAY_SECONDS])
    assert scope.total == pytest.approx(1)


@parametrize_scopes
def test_old_outlier_in_batch_raises_only_when_next_row_stays_in_scope(create_scope):
    long_batch = [0, *range(LAST_YEAR, LAST_YEAR + DAY_SECONDS, 60)]
    assert add_batch(create_scope(), long_batch).total > 1
    assert add_batch(add_batch(create_scope(), [LAST_YEAR]), [0]).total == pytest.approx(1)
    scope = create_scope()
    assert_raises_unchanged(scope, lambda: add_batch(scope, [LAST_YEAR, 0]), "max_gap")


@parametrize_feeds
@parametrize_scopes
def test_current_row_raises_when_first_row_was_in_future(create_scope, feed):
    scope = feed(create_scope(), [NOW + DAY_SECONDS])
    assert_raises_unchanged(
        scope, lambda: feed(scope, [NOW]), rf"t={NOW}.*{NOW + DAY_SECONDS}.*reset\(\)"
    )
    scope.reset()
    assert feed(scope, [NOW]).total == pytest.approx(1)


@parametrize_feeds
@parametrize_scopes
@pytest.mark.parametrize("start", [NOW - 1800, NOW + 1000 * DAY_SECONDS])
def test_gapless_stream_is_accepted_when_it_extends_into_future(create_scope, feed, start):
    timestamps = [start + 60 * i for i in range(200)]
    expected = feed(create_scope(max_clock_skew=None, max_gap=None), timestamps)
    assert_same_counts(feed(create_scope(), timestamps), expected)


@parametrize_scopes
@pytest.mark.parametrize("seed", range(30))
def test_batch_raises_only_when_max_clock_skew_or_max_gap_is_exceeded(create_scope, seed):
    rng = random.Random(seed)
    clock = NOW - rng.choice([0, 100 * DAY_SECONDS])
    steps = [1, 300, 5000, 20 * DAY_SECONDS, 20 * DAY_SECONDS, 45 * DAY_SECONDS]
    timestamps = (clock - 5000 + np.cumsum(rng.choices(steps, k=6))).tolist()
    rng.shuffle(timestamps)
    ordered = sorted([clock, *(t for t in timestamps if t > clock)])
    exceeds_max_clock_skew = any(
        earlier <= NOW + 600 < later and later - earlier > 600
        for earlier, later in pairwise(ordered)
    )
    exceeds_max_gap = any(
        later - earlier > 30 * DAY_SECONDS and ordered[-1] - later < 3000
        for earlier, later in pairwise(ordered)
    )
    scope = add_rows(create_scope(), [clock])
    if exceeds_max_clock_skew or exceeds_max_gap:
        assert_raises_unchanged(scope, lambda: add_batch(scope, timestamps), "would expire")
    else:
        assert add_batch(scope, timestamps).total >= 1 - 1e-9


def test_naive_datetimes_allow_14_more_hours_of_clock_skew():
    now = datetime.fromtimestamp(NOW, UTC)
    naive = add_rows(
        TimeWindow(HOUR), [now.replace(tzinfo=None) + hours * HOUR for hours in (0, 14)]
    )
    assert naive.total == 1
    aware = add_rows(TimeWindow(HOUR), [now])
    assert_raises_unchanged(aware, lambda: add_rows(aware, [now + 14 * HOUR]), "max_clock_skew")


@parametrize_scopes
def test_merge_raises_when_one_clock_is_in_future(create_scope):
    current = add_rows(create_scope(), [NOW])
    future = add_rows(create_scope(), [NOW + 365 * DAY_SECONDS])
    ledger = Ledger()
    ledger.add("a", 0, current)
    assert_raises_unchanged(current, lambda: current.merge(future), "max_clock_skew")
    assert_raises_unchanged(future, lambda: future.merge(current), "max_clock_skew")
    assert_raises_unchanged(ledger, lambda: ledger.add("a", 1, future), "max_clock_skew")
    simulated = add_rows(create_scope(max_clock_skew=None), [NOW + 365 * DAY_SECONDS])
    assert (current + simulated).total == (simulated + current).total == pytest.approx(1)


@parametrize_scopes
def test_merge_of_past_shards_raises_only_when_gap_exceeds_ten_years(create_scope):
    current = add_rows(create_scope(), [NOW])
    last_year = add_rows(create_scope(), [LAST_YEAR])
    at_epoch = add_rows(create_scope(), [0])
    assert (current + last_year).total == (last_year + current).total == pytest.approx(1)
    assert_raises_unchanged(current, lambda: current.merge(at_epoch), "ten years")
    assert_raises_unchanged(at_epoch, lambda: at_epoch.merge(current), "ten years")


@parametrize_feeds
def test_history_without_keep_accepts_any_timestamp_and_last_skips_future(feed):
    history = feed(History(HOUR), [NOW - hour * HOUR_SECONDS for hour in range(48)])
    feed(history, [NOW + 365 * DAY_SECONDS, 0])
    assert (history.total, history.late, history.last(DAY).total) == (50, 0, 24)
    assert history.resample(DAY).last(DAY).total == 13
    assert feed(History(HOUR), [NOW + DAY_SECONDS]).last(DAY).total == 1
    simulation = feed(History(HOUR, max_clock_skew=None), [NOW, NOW, NOW + 2 * DAY_SECONDS])
    assert simulation.last(DAY).total == 1


def test_fully_decayed_row_adds_no_key():
    grouped = Grouped(template=Fading(MINUTE))
    grouped.update("eu", 1, 1, t=NOW)
    grouped.update("us", 1, 0, t=NOW - HOUR_SECONDS)
    grouped.update_many(["us"], [1], [0], t=NOW - HOUR_SECONDS)
    assert grouped.accuracy() == {"eu": 1}


@pytest.mark.parametrize(
    ("create_scope", "message"),
    [
        (lambda: TimeWindow(HOUR, max_gap=30), "max_gap must be a timedelta"),
        (lambda: Fading(HOUR, max_clock_skew=-HOUR), "max_clock_skew must be from"),
        (lambda: Fading(100, max_gap=DAY), "is count-based"),
        (lambda: History(100, max_clock_skew=None), "is count-based"),
    ],
)
def test_constructor_raises_when_timestamp_limit_is_invalid(create_scope, message):
    with pytest.raises((TypeError, ValueError), match=message):
        create_scope()
