"""Every object is thread-safe, with or without a line tracer."""

import pickle
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from enum import Enum

import numpy as np
import pytest

from streamprec import Accumulator, Confusion, Curve, Grouped, Ledger, from_json
from tests.kinds import KINDS, Row, assert_same_counts
from tests.support import count_pairs, feed_batch


@pytest.fixture(autouse=True)
def shorten_switch_interval():
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    yield
    sys.setswitchinterval(interval)


@pytest.fixture(params=["no tracer", "settrace", "sys.monitoring"])
def tracer(request):
    """A debugger or a coverage tool lets threads switch between any two lines."""

    def trace_line(*_):
        return trace_line

    monitoring = sys.monitoring
    tool_id = 4
    if request.param == "settrace":
        threading.settrace(trace_line)
    elif request.param == "sys.monitoring":
        monitoring.use_tool_id(tool_id, "test")
        monitoring.register_callback(tool_id, monitoring.events.LINE, trace_line)
        monitoring.set_events(tool_id, monitoring.events.LINE)
    yield
    threading.settrace(None)
    monitoring.free_tool_id(tool_id)


def run_concurrently(*jobs):
    with ThreadPoolExecutor(len(jobs)) as pool:
        for future in [pool.submit(job) for job in jobs]:
            future.result(timeout=120)


@pytest.mark.parametrize("cls", [Accumulator, Confusion])
def test_concurrent_updates_and_reverts_lose_no_count(cls):
    acc = cls()

    def update_and_revert():
        for i in range(10_000):
            acc.update(0, 1)
            label = i % 300 + 2
            acc.update(label, label)
            acc.revert(label, label)

    def run_queries():
        for _ in range(300):
            counts = acc.counts()
            assert not counts or counts[0].support == counts[1].fp
            assert acc.precision("micro") <= 6 / 7

    run_concurrently(*[update_and_revert] * 6, run_queries, run_queries)
    assert acc.total == 60_000
    assert acc.accuracy() == 0
    assert acc == feed_batch(cls(), [0], [1], 60_000)


def test_concurrent_updates_of_existing_keys_and_curve_lose_no_count():
    grouped = Grouped()
    curve = Curve(max_points=500)

    def update_and_revert():
        for i in range(4000):
            grouped.update(i % 2, 0, 1)
            curve.update(1, i % 99 / 99)
            if i % 100 == 0:
                grouped.revert(0, 0, 1)
                curve.revert(1, i % 99 / 99)

    def run_queries():
        for _ in range(100):
            for counts in [grouped.copy().overall().counts(), *grouped.counts().values()]:
                assert not counts or counts[0].support == counts[1].fp
            assert len(set(map(len, curve.points()))) == 1

    run_concurrently(*[update_and_revert] * 5, run_queries, run_queries)
    assert grouped.total == curve.total == 5 * 3960


def test_concurrent_inserts_lose_no_key():
    grouped = Grouped()

    def add_keys():
        for key in range(5000):
            grouped.update(key, 0, 1)

    run_concurrently(*[add_keys] * 8)
    assert len(grouped) == 5000
    assert grouped.total == 40_000


@pytest.mark.usefixtures("tracer")
@pytest.mark.parametrize("name", [name for name in KINDS if name.startswith(("acc", "curve"))])
def test_concurrent_updates_merges_and_saves_equal_recount_in_every_scope(name):
    kind = KINDS[name]
    row = Row("a", "b", 1, 0, "eu")
    acc = kind.create()
    shard = kind.create_filled([row] * 30)

    def add_rows():
        kind.feed_rows(acc, [row] * 300)

    def add_batches():
        for _ in range(10):
            kind.feed_batch(acc, [row] * 30)

    def run_queries():
        for _ in range(10):
            acc.score(*kind.summary.score_arguments)
            assert from_json(acc.to_json()).total <= pickle.loads(pickle.dumps(acc)).total + 1e-9

    def merge_shards():
        for _ in range(10):
            if kind.scope.supports_merge:
                acc.merge(shard)
            else:
                kind.feed_rows(acc, [row] * 30)

    run_concurrently(add_rows, add_batches, merge_shards, run_queries)
    assert_same_counts(acc, kind.recount([row] * 900))


Color = Enum("Color", [f"color_{i}" for i in range(80)])  # Its `__hash__` is Python code.


@pytest.mark.usefixtures("tracer")
@pytest.mark.parametrize("labels", [list(range(80)), list(Color)], ids=["integers", "enums"])
@pytest.mark.parametrize("create_target", [Accumulator, Confusion, Grouped, Curve])
def test_concurrent_updates_merges_and_queries_lose_no_count(create_target, labels):
    target = create_target(positive=labels[0])
    shard = create_target(positive=labels[0])

    def create_row(index):
        y_pred = 0.5 if create_target is Curve else labels[index % 3]
        key = [index % 2] if create_target is Grouped else []
        return [*key, labels[index % 80], y_pred]

    def update_and_revert():
        for index in range(600):
            target.update(*create_row(index))
            if index % 6 == 0:
                target.revert(*create_row(index))

    def merge_and_query():
        for _ in range(40):
            target.merge(shard)
            target.update_many(*zip(create_row(1), create_row(2)))
            assert target.copy().total >= 3

    shard.update(*create_row(0))
    run_concurrently(*[update_and_revert] * 3, merge_and_query)
    assert target.total == 3 * 500 + 40 * 3


def test_merges_in_opposite_directions_do_not_deadlock():
    left, right = Accumulator(), Accumulator()

    def merge_repeatedly(target, source):
        for _ in range(3000):
            target.merge(source)

    run_concurrently(lambda: merge_repeatedly(left, right), lambda: merge_repeatedly(right, left))
    assert left == right == Accumulator()


def test_ledger_counts_shard_once_when_added_from_many_threads():
    ledger = Ledger()
    shard = count_pairs("1", "1")

    def add_shards():
        for batch_id in range(300):
            ledger.add("a", batch_id, shard)

    run_concurrently(*[add_shards] * 6)
    assert ledger.overall().total == 300


def test_threads_query_copies_that_share_merged_curves():
    rng, row_count = np.random.default_rng(0), 50_000
    columns = rng.integers(0, 20, row_count), rng.integers(0, 2, row_count), rng.random(row_count)
    ledger = Ledger()
    ledger.add("source", 0, feed_batch(Grouped(template=Curve()), *columns))
    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(lambda _: ledger.overall().total, range(40))) == {row_count}
