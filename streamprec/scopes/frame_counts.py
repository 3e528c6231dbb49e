"""Counts the rows of a table, which have no order of arrival, into any template."""

from collections.abc import Mapping
from typing import Any, Self, cast

from streamprec.counts.commit import apply_commit
from streamprec.counts.table import CountTable
from streamprec.inputs.arrays import Array
from streamprec.inputs.columns import Column
from streamprec.inputs.keys import read_keys
from streamprec.inputs.labels import format_value
from streamprec.inputs.thresholds import read_threshold
from streamprec.inputs.times import check_same_timestamp_type, read_timestamps
from streamprec.inputs.timestamp_checks import select_timestamps
from streamprec.scopes.base import read_template
from streamprec.scopes.columnar_store import ColumnarPartitionStore
from streamprec.scopes.fixed_grid import FixedGrid
from streamprec.scopes.grouped import By, Grouped, get_scope_state
from streamprec.scopes.grouped_state import GroupedState
from streamprec.scopes.periodic_state import PeriodicState
from streamprec.scopes.timed_state import TimedState
from streamprec.scopes.timeline import PeriodGrid
from streamprec.summaries.accumulator import Accumulator, AccumulatorState
from streamprec.summaries.base import BaseAccumulator, get_state
from streamprec.summaries.comparison import Comparison
from streamprec.summaries.multilabel import Multilabel

type BatchOptions = Mapping[str, object]
"""The keywords of `update_many`."""


def create_table_result(
    template: BaseAccumulator | None, by: By, has_times: bool, settings: Mapping[str, Any]
) -> BaseAccumulator:
    """Return the empty result of counting a table."""
    result: BaseAccumulator
    if isinstance(template, Grouped):
        raise TypeError(
            "Pass the key's column as by=, and the Grouped's own template as template=."
        )
    if by is not None:
        result = Grouped(template=template, by=by, **settings)
    elif template is None:
        result = Accumulator(**settings)
    else:
        read_template(template, settings)  # Validates both.
        result = get_state(template).create_empty().wrap()
    if has_times and not get_state(result).is_timed:
        raise TypeError("t= needs a time-based template, such as History(timedelta(hours=1)).")
    if get_state(result).is_timed and not has_times:
        raise TypeError(f"{format_value(template)} is time-based. Name the time column with t=.")
    return result


def read_batch_options(result: BaseAccumulator, threshold: object, logits: object) -> BatchOptions:
    summary_type = get_state(result).summary_type
    takes_threshold = issubclass(summary_type, Accumulator | Comparison | Multilabel)
    if not takes_threshold and (threshold is not None or logits):
        raise TypeError(
            f"{summary_type.__name__} takes no threshold. Leave threshold and logits out; for a "
            "curve of logits, pass template=Curve(logits=True)."
        )
    return (
        {}
        if read_threshold(threshold, logits) is None
        else {"threshold": threshold, "logits": logits}
    )


def get_period_grid(result: BaseAccumulator) -> PeriodGrid | None:
    """Return the grid of its periods, if their lengths are integer microseconds."""
    scope = get_scope_state(result)
    if not (isinstance(scope, PeriodicState) and scope.is_timed):
        return None
    grid = scope.timeline.grid
    return None if isinstance(grid, FixedGrid) and grid.divisions > 1 else grid


def count_rows(
    result: Any,
    keys: Column | None,
    y_true: object,
    y_pred: object,
    w: object,
    t: object,
    **options: object,
) -> Array | None:
    """Count rows without checking their timestamps, and return those, if there are any."""
    if keys is None and t is None:
        result.update_many(y_true, y_pred, w, **options)
        return None
    state = get_state(result)
    scope = state.segments if isinstance(state, GroupedState) else cast(TimedState, state)
    batch = scope.parse_keyed_batch(keys, scope.parse_batch(y_true, y_pred, w, **options), t)
    if batch is None:
        return None
    if isinstance(state, GroupedState):
        batch = state.normalize_batch(batch)
    if batch.timestamp_type is None:
        apply_commit(scope.prepare_keyed_batch(scope.validate_keyed_batch(batch)))
        return None
    cast(TimedState, scope).add_table_rows(batch)
    return batch.times


class TableCounts:
    """The counts of some of a table's rows, in `result`, and the timestamps that the check needs.

    `check_timestamps` runs once on the whole table, so that its partitioning has no effect.
    """

    def __init__(self, template: BaseAccumulator, wall_clock: int) -> None:
        self.result: BaseAccumulator = get_state(template).create_empty().wrap()
        self._wall_clock = wall_clock
        self._timestamps: list[int] = []

    def add_rows(
        self,
        keys: Column | None,
        y_true: object,
        y_pred: object,
        w: object,
        t: object,
        options: BatchOptions,
    ) -> None:
        timestamps = count_rows(self.result, keys, y_true, y_pred, w, t, **options)
        if timestamps is not None:
            self._add_timestamps(timestamps)

    def add_table(self, keys: Column | None, counts: CountTable) -> None:
        """Add an engine's per-class counts to an `Accumulator` or an untimed `Grouped`."""
        state = get_state(self.result)
        if keys is not None and isinstance(state, GroupedState):
            store = cast(ColumnarPartitionStore, state.segments.store)
            store.add_table(state.normalize_column(read_keys(keys)), counts)
        else:
            apply_commit(cast(AccumulatorState, state).counters.prepare_table(counts))

    def add_times(self, t: Any) -> None:
        """Include in the check the times of rows that an engine has grouped with later ones."""
        if len(t):
            self._add_timestamps(read_timestamps(t, len(t))[0])

    def _add_timestamps(self, timestamps: Array) -> None:
        timeline = _get_timed_state(self.result).timeline
        if timeline.limits and timeline.timestamp_type:
            selected = select_timestamps(
                timestamps, timeline.timestamp_type, timeline.limits, self._wall_clock
            )
            self._timestamps = sorted({*self._timestamps, *selected})

    def merge(self, other: Self) -> None:
        """Add the counts of other rows of the table. `other` may be changed."""
        if get_state(self.result).is_timed:
            # With equal clocks, the merge applies none of the checks between two shards.
            scopes = [_get_timed_state(counts.result) for counts in (self, other)]
            if all(scope.timeline.read_clock() is not None for scope in scopes):
                latest = max(scope.timeline.now for scope in scopes)
                for scope in scopes:
                    apply_commit(scope.prepare_clock(latest, scope.timeline.timestamp_type))
        self.result.merge(other.result)
        self._timestamps = sorted({*self._timestamps, *other._timestamps})

    def check_timestamps(self, earlier: BaseAccumulator | None = None) -> None:
        """Raise if a timestamp is an outlier. `earlier` has the same stream's previous rows."""
        if not self._timestamps:
            return
        timeline, clock = _get_timed_state(self.result).timeline, None
        if earlier is not None and get_state(earlier).is_timed:
            earlier_timeline = _get_timed_state(earlier).timeline
            check_same_timestamp_type(earlier_timeline.timestamp_type, timeline.timestamp_type)
            clock = earlier_timeline.read_clock()
        if timeline.limits and timeline.timestamp_type:
            timeline.check_timestamps(
                self._timestamps,
                timeline.timestamp_type,
                timeline.limits,
                self._wall_clock,
                clock,
                can_advance=False,
            )


def _get_timed_state(accumulator: BaseAccumulator) -> TimedState:
    return cast(TimedState, get_scope_state(accumulator))
