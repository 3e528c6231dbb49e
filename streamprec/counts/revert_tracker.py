"""Subtract weight from counters, so that rounding errors do not keep an empty class alive."""

import math
from collections.abc import Hashable
from operator import setitem
from typing import Any

from streamprec.counts.commit import Commit, apply_commit, prepare_sums
from streamprec.inputs.labels import format_value
from streamprec.inputs.saved_arrays import read_counts

TOLERANCE = 1e-12
"""With fractional weights, a remainder below this fraction of a counter's peak is zero."""

MAX_EXACT_COUNT = 2.0**53

type Cell = tuple[Hashable, Any, Hashable]
"""A counter as (name, container, index). The name is stable when classes are reindexed.

The count is `container[index]`, or 0 if `index` is None.
"""


class RevertTracker:
    """The state of `revert`. Counters only grow between reverts, so it observes each peak."""

    __slots__ = ("emptied_count", "peaks", "rounding_tolerance")

    def __init__(self) -> None:
        self.peaks: dict[Any, float] = {}  # Only for counters that may have rounding errors.
        # The weight that may have been rounded to zero, and that a valid revert may still subtract.
        self.rounding_tolerance = 0.0
        self.emptied_count = 0

    def prepare_removal(
        self, cells: list[Cell], y_true: object, y_pred: object, weight: float
    ) -> Commit:
        """Prepare to subtract `weight` from each of a row's counters, or raise `ValueError`."""
        commit: Commit = []
        new_tolerance = self.rounding_tolerance
        for name, container, index in cells:
            count = 0.0 if index is None else float(container[index])
            peak = self.peaks.get(name, 0.0)
            is_exact = not (peak or count % 1.0 or weight % 1.0 or count > MAX_EXACT_COUNT)
            if count > peak:
                peak = count
            remainder = count - weight
            tolerance = 0.0 if is_exact else TOLERANCE * peak
            if remainder > tolerance:
                commit.append((setitem, container, index, remainder))
                if not is_exact:
                    commit.append((setitem, self.peaks, name, peak))
            elif -remainder > max(self.rounding_tolerance, tolerance):
                raise create_revert_error(y_true, y_pred, weight, count)
            elif count:
                self.emptied_count += 1  # It only schedules compaction, so it may overcount.
                max_error = math.ulp(peak) / 2 if count == weight else TOLERANCE * peak
                new_tolerance = max(new_tolerance, max_error)
                commit += (setitem, container, index, 0.0), (self.peaks.pop, name, None)
                commit.append((setattr, self, "rounding_tolerance", new_tolerance))
        return commit

    def take(self, cells: list[Cell], y_true: object, y_pred: object, weight: float) -> None:
        apply_commit(self.prepare_removal(cells, y_true, y_pred, weight))

    def should_compact(self, counter_count: int) -> bool:
        """Return whether to drop the empty counters now, at an amortized cost of O(1)."""
        if self.emptied_count <= 64 + counter_count // 2:
            return False
        self.emptied_count = 0
        return True

    def prepare_merge(self, other: RevertTracker) -> Commit:
        if not other.peaks and other.rounding_tolerance <= self.rounding_tolerance:
            return []
        tolerance = max(self.rounding_tolerance, other.rounding_tolerance)
        commit = prepare_sums(self.peaks, other.peaks.items())
        return [*commit, (setattr, self, "rounding_tolerance", tolerance)]

    def merge(self, other: RevertTracker) -> None:
        apply_commit(self.prepare_merge(other))

    def dump_state(self) -> dict[str, object] | None:
        """Return the peaks, or None if there are none. Counter names must be flat tuples."""
        if not self.peaks:
            return None
        peaks = list(self.peaks.values())
        return {"keys": list(self.peaks), "peaks": peaks, "slack": self.rounding_tolerance}

    def load_state(self, state: dict[str, Any] | None) -> None:
        if state is not None:
            values = read_counts([*state["peaks"], state["slack"]]).tolist()
            self.rounding_tolerance = values.pop()
            self.peaks = dict(zip(state["keys"], values, strict=True))


def create_revert_error(y_true: object, y_pred: object, weight: float, count: float) -> ValueError:
    return ValueError(
        f"Cannot revert ({format_value(y_true)}, {format_value(y_pred)}) with weight {weight}: "
        f"at most {count} of it was counted. Revert only what was passed to update()."
    )
