"""Time and memory measurement, result checking, and formatting of table rows."""

import gc
import time
import timeit
import tracemalloc
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

MIN_ROUNDS = 5
MAX_ROUNDS = 25
TARGET_TOTAL_SECONDS = 1
MAX_SECONDS_PER_CASE = 4


class Case(NamedTuple):
    """One library's implementation of a benchmark. Only `run(state)` is timed."""

    create_state: Callable
    run: Callable
    get_result: Callable | None = None
    """Reads the result from the state. If None, the result is the return value of `run`."""


class MemoryTrace(NamedTuple):
    retained_bytes: int
    peak_bytes: int
    result: object


def create_call_case(function):
    """Return a stateless case that times `function()`."""
    return Case(lambda: None, lambda _: function())


def create_expression_case(expression, repeat_count, **namespace):
    """Return a case that evaluates `expression` inline: a call costs as much as a fast query."""
    source = f"lambda: [{expression} for _ in range({repeat_count})][-1]"
    return create_call_case(eval(source, namespace))


def compare_cases(title, streamprec_case, peer_cases, *, operation_count=1, tolerance=1e-5):
    """Time the cases round-robin, and return a table row with the minimum time per operation.

    Every result in `peer_cases` must match streamprec's within the relative `tolerance`.
    """
    cases = {"streamprec": streamprec_case, **peer_cases}
    durations = {name: [] for name in cases}
    results = {}
    for round_index in range(MAX_ROUNDS):
        total_seconds = sum(map(sum, durations.values()))
        if round_index >= MIN_ROUNDS and total_seconds > TARGET_TOTAL_SECONDS:
            break
        for name, case in cases.items():
            if sum(durations[name]) > MAX_SECONDS_PER_CASE:
                continue
            state = case.create_state()
            gc.disable()
            start = time.perf_counter()
            result = case.run(state)
            durations[name].append(time.perf_counter() - start)
            gc.enable()
            if round_index == 0:
                results[name] = case.get_result(state) if case.get_result else result
    for name in peer_cases:
        is_close = np.allclose(results["streamprec"], results[name], rtol=tolerance, atol=0)
        assert is_close, f"{title}: results differ by more than {tolerance=}: {results}"
    min_seconds = {name: min(durations[name]) / operation_count for name in cases}
    fastest_peer = min(peer_cases, key=min_seconds.get)
    return format_row(
        title, min_seconds["streamprec"], fastest_peer, min_seconds[fastest_peer], format_seconds
    )


def measure_min_seconds(function, repeat_count):
    return min(timeit.repeat(function, number=1, repeat=repeat_count))


def trace_memory(function):
    """Return the memory that `function()` allocates, and its result."""
    gc.collect()
    tracemalloc.start()
    result = function()
    gc.collect()  # Also empties the interpreter's free lists.
    retained_bytes, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return MemoryTrace(retained_bytes, peak_bytes, result)


def format_row(title, value, peer_name, peer_value, format_value):
    ratio = format_ratio(peer_value / value)
    cells = [title, format_value(value), peer_name, format_value(peer_value), ratio]
    return f"| {' | '.join(cells)} |"


def format_ratio(ratio):
    if ratio >= 20:
        return f"{ratio:,.0f}x"
    if ratio >= 3:
        return f"{ratio:.1f}x"
    return f"{ratio:.2f}x"


def format_seconds(seconds):
    for unit, scale in (("s", 1), ("ms", 1e-3), ("µs", 1e-6)):
        if seconds >= scale:
            return f"{seconds / scale:.3g} {unit}"
    return f"{seconds / 1e-9:.3g} ns"


def format_bytes(byte_count):
    if byte_count >= 1e6:
        return f"{byte_count / 1e6:,.1f} MB"
    return f"{byte_count / 1e3:,.1f} kB"
