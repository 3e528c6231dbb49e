"""Atomic changes: compute the new values first, then store them all in one step.

A `prepare_*` method validates and aggregates, and returns a `Commit`. It may register labels, clear
a cache or compact a store, but it changes no count. Commits combine by list concatenation.
"""

from collections import deque
from collections.abc import Iterable
from itertools import starmap
from operator import call
from typing import Any

type Commit = list[tuple[Any, ...]]
"""Steps of the form `(function, *arguments)`, such as `(rows.append, row)`.

Each function must be implemented in C: `setattr`, `np.add.at`, or a method of a list or a dict.
"""


def apply_commit(commit: Commit) -> None:
    """Run every step. No signal handler or `KeyboardInterrupt` can run between two steps."""
    deque(starmap(call, commit), 0)  # Python handles signals between bytecodes; this loop has none.


def prepare_attributes(target: object, **values: object) -> Commit:
    return [(setattr, target, name, value) for name, value in values.items()]


def prepare_sums[Key](totals: dict[Key, float], additions: Iterable[tuple[Key, float]]) -> Commit:
    """Prepare to add each weight to the total of its key. Keys may repeat."""
    sums: dict[Key, float] = {}
    for key, weight in additions:
        sums[key] = (sums.get(key) or totals.get(key, 0.0)) + weight
    return [(totals.update, sums)]


def create_reentry_error() -> RuntimeError:
    return RuntimeError(
        "This call interrupted another call on the same object, for example from a signal handler. "
        "Make the handler set a flag or raise an exception, and make this call after it returns."
    )
