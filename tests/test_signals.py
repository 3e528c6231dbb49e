"""Operations are atomic with respect to signals: no partial update is ever observable."""

import sys
from contextlib import suppress

import pytest

from streamprec import Accumulator, Comparison, Curve, Grouped, Window
from tests.kinds import KINDS, SUMMARIES
from tests.signal_scenarios import generate_operations, read_state
from tests.support import ROOT, feed_batch, run_python


def run_scenario(*arguments):
    return run_python("-m", "tests.signal_scenarios", *arguments, cwd=ROOT, check=False)


@pytest.mark.parametrize(
    "scenario",
    [
        *(("check_interrupts", name) for name in SUMMARIES),
        *(("check_saving_handler", name) for name in SUMMARIES),
        ("check_large_curve_batches",),
        ("check_single_row_interrupts",),
        ("check_interrupt_while_waiting",),
    ],
    ids=" ".join,
)
def test_operations_are_atomic_when_signal_arrives_at_random_time(scenario):
    process = run_scenario(*scenario)
    assert process.returncode == 0, process.stderr


def test_native_signal_handler_stays_installed_after_every_operation():
    process = run_scenario("check_native_handler")
    assert process.returncode == 0, process.stderr
    assert "in check_native_handler" in process.stdout


def test_library_source_does_not_set_signal_handlers():
    sources = [path.read_text("utf-8") for path in (ROOT / "streamprec").rglob("*.py")]
    assert not [source for source in sources if "signal.signal(" in source]


def run_with_handler(operation, target, handler, event_index):
    """Call `handler` at signal check number `event_index`. Return the number of checks."""
    event_count = 0

    def count_event(frame, event, argument):
        nonlocal event_count
        if event in ("call", "c_return") and "streamprec" in frame.f_globals["__name__"]:
            event_count += 1
            if event_count == event_index:
                handler()

    try:
        sys.setprofile(count_event)
        operation(target)
    finally:
        sys.setprofile(None)
    return event_count


def raise_interrupt():
    raise KeyboardInterrupt


@pytest.mark.parametrize(
    "kind_name", ["confusion, time window, keyed", "curve, all time", "multilabel, fading on time"]
)
def test_operation_is_atomic_when_interrupted_near_commit(kind_name):
    for name, create_target, operation in generate_operations(KINDS[kind_name]):
        completed = create_target()
        event_count = run_with_handler(operation, completed, None, 0)
        states = [pytest.approx(read_state(target)) for target in (create_target(), completed)]
        for event_index in range(max(event_count - 12, 1), event_count):
            target = create_target()
            with suppress(KeyboardInterrupt):
                run_with_handler(operation, target, raise_interrupt, event_index)
            assert read_state(target) in states, (name, event_index)


@pytest.mark.parametrize("create_target", [Accumulator, Grouped, lambda: Window(5), Curve])
def test_write_from_signal_handler_raises_during_query(create_target):
    target = create_target()
    errors = []
    row = ("eu", 1, 1) if isinstance(target, Grouped) else (1, 1)
    target.update(*row)

    def attempt_writes():
        for operation in (target.reset, lambda: target.update(*row)):
            with pytest.raises(RuntimeError, match="signal handler") as error:
                operation()
            errors.append(error)

    run_with_handler(lambda target: target.to_json(), target, attempt_writes, 5)
    assert len(errors) == 2
    assert target.total == 1


def test_later_calls_raise_when_commit_was_interrupted():
    class Label:
        """Its `__eq__` is Python code, which a signal can interrupt inside a commit."""

        def __hash__(self):
            return 0

        def __eq__(self, other):
            if sys._getframe(1).f_code.co_name == "apply_commit":
                raise KeyboardInterrupt
            return isinstance(other, Label)

    comparison, shard = (
        feed_batch(Comparison(), [label], {"old": [label], "new": [None]})
        for label in (Label(), Label())
    )
    with pytest.raises(KeyboardInterrupt):
        comparison.merge(shard)
    for operation in (comparison.accuracy, comparison.to_json, lambda: shard.merge(comparison)):
        with pytest.raises(RuntimeError, match="inconsistent"):
            operation()
