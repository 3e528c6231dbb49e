"""Scenarios that deliver real signals. `test_signals.py` runs each in a separate process."""

import faulthandler
import os
import random
import signal
import sys
import threading
import time
from collections import Counter

import numpy as np
import pytest

from streamprec import Accumulator, Curve, Ledger, from_json
from tests.kinds import KINDS, flatten_counts, generate_rows

ROWS = generate_rows(0, 90, weights=[1, 2])
OLD_ROWS = ROWS[:40]
NEW_ROWS = ROWS[40:]


def generate_operations(kind):
    """Yield (name, create_target, operation) for each operation that `kind` supports."""

    def create_scope():
        # A batch, a query and single rows, so that each store has both cached and pending work.
        target = kind.feed_batch(kind.create(), OLD_ROWS[:30])
        target.score(*kind.summary.score_arguments)
        return kind.feed_rows(target, OLD_ROWS[30:])

    yield "batch", create_scope, lambda target: kind.feed_batch(target, NEW_ROWS)
    yield "query", create_scope, lambda target: target.score(*kind.summary.score_arguments)
    yield "save", create_scope, lambda target: target.to_json()
    if kind.scope.supports_merge:
        shard = kind.create_filled(NEW_ROWS)
        yield "merge", create_scope, lambda target: target.merge(shard)

        def create_ledger():
            ledger = Ledger()
            ledger.add("a", 0, create_scope())
            return ledger

        yield "ledger", create_ledger, lambda ledger: ledger.add("a", 1, shard)


def read_state(target):
    if isinstance(target, Ledger):
        return {"latest": target.latest("a"), **read_state(target.overall())}
    return {"late": getattr(target, "late", 0), "total": target.total, **flatten_counts(target)}


def run_with_alarm(operation, target, handler, delay):
    """Run `operation` with SIGALRM after `delay` seconds. Return whether it was interrupted."""
    signal.signal(signal.SIGALRM, handler)
    try:
        try:
            signal.setitimer(signal.ITIMER_REAL, delay)
            operation(target)
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)
    except KeyboardInterrupt:
        return True
    return False


def generate_cases(summary_name, repeat_count):
    """Yield (case_id, target, operation, delay, states before and after the operation)."""
    rng = random.Random(0)
    for kind_name, kind in KINDS.items():
        if not kind_name.startswith(f"{summary_name},"):
            continue
        for operation_name, create_target, operation in generate_operations(kind):
            before = read_state(create_target())
            target = create_target()
            start = time.thread_time()
            operation(target)
            duration = time.thread_time() - start
            states = [pytest.approx(before), pytest.approx(read_state(target))]
            for _ in range(repeat_count):
                delay = 1e-6 + rng.random() * duration
                yield (kind_name, operation_name), create_target(), operation, delay, states


def check_interrupts(summary_name):
    interrupt_counts = Counter()
    for case_id, target, operation, delay, (before, after) in generate_cases(summary_name, 3):
        is_interrupted = run_with_alarm(operation, target, signal.default_int_handler, delay)
        _, operation_name = case_id
        interrupt_counts[operation_name] += is_interrupted
        if read_state(target) != after:
            assert read_state(target) == before, case_id
            operation(target)
            assert read_state(target) == after, case_id
    assert min(interrupt_counts.values()) > 0, interrupt_counts


def check_saving_handler(summary_name):
    outcomes = []

    def save_target(*_):
        try:
            outcomes.append(target.to_json())
        except RuntimeError as error:
            outcomes.append(error)

    for case_id, target, operation, delay, states in generate_cases(summary_name, 2):
        outcome_count = len(outcomes)
        run_with_alarm(operation, target, save_target, delay)
        assert read_state(target) == states[1], case_id
        for outcome in outcomes[outcome_count:]:
            if isinstance(outcome, RuntimeError):
                assert "signal handler" in str(outcome), case_id
            else:
                assert read_state(from_json(outcome)) in states, case_id
    assert {type(outcome) for outcome in outcomes} == {str, RuntimeError}


def check_large_curve_batches():
    """A handler queries every millisecond while batches are counted, binned and queried."""
    rng = np.random.default_rng(0)
    y_true = rng.integers(2, size=60_000)
    scores = rng.random(60_000)
    curve = Curve(max_points=2000)
    totals = []

    def query_curve(*_):
        try:
            curve.roc_auc()
            totals.append(curve.total)
        except RuntimeError:
            totals.append(None)
        signal.setitimer(signal.ITIMER_REAL, 1e-3)

    signal.signal(signal.SIGALRM, query_curve)
    signal.setitimer(signal.ITIMER_REAL, 1e-3)
    for row_count in [6000] * 40 + [60_000, 6000] * 10:
        curve.update_many(y_true[:row_count], scores[:row_count])
        curve.roc_auc()
    signal.signal(signal.SIGALRM, signal.SIG_IGN)
    assert curve.total == 900_000
    assert totals
    assert all(total is None or total % 6000 == 0 for total in totals)


def check_single_row_interrupts():
    """All rows are identical, so the counts must be a multiple of the counts of one row."""
    rng = random.Random(0)
    row = ROWS[0]._replace(y_true="a", y_pred="b", w=1)
    for name, kind in KINDS.items():
        if "all time" in name or "time window" in name:
            target = kind.create_filled([row])

            def update_forever(target, kind=kind):
                while True:
                    kind.call_with_row(target.update, row)

            for _ in range(20):
                delay = 2e-5 + rng.random() * 1e-4
                assert run_with_alarm(update_forever, target, signal.default_int_handler, delay)
                target.score(*kind.summary.score_arguments)
            expected = kind.create_filled([row._replace(w=target.total)])
            assert flatten_counts(target) == flatten_counts(expected), name
            other_thread = threading.Thread(target=target.copy, daemon=True)
            other_thread.start()
            other_thread.join(timeout=30)
            assert not other_thread.is_alive(), f"{name}: the lock was not released"


def check_interrupt_while_waiting():
    acc = Accumulator()
    is_locked = threading.Event()
    is_done = threading.Event()

    class BlockingLabel:
        def __hash__(self):
            is_locked.set()
            is_done.wait()
            return 0

    labels = [BlockingLabel()]
    threading.Thread(target=acc.update_many, args=(labels, labels), daemon=True).start()
    is_locked.wait()
    for operation in (
        lambda acc: acc.update(1, 1),
        lambda acc: acc.update_many([1, 0], [1, 1]),
        lambda acc: acc.merge(Accumulator()),
        lambda acc: acc.precision(),
    ):
        assert run_with_alarm(operation, acc, signal.default_int_handler, 0.01)
    is_done.set()
    assert acc.total == 1


def check_native_handler():
    faulthandler.register(signal.SIGINT, file=sys.stdout)  # A C handler that prints a traceback.
    for kind in KINDS.values():
        for _, create_target, operation in generate_operations(kind):
            operation(create_target())
    os.kill(os.getpid(), signal.SIGINT)


if __name__ == "__main__":
    scenario_name, *arguments = sys.argv[1:]
    globals()[scenario_name](*arguments)
