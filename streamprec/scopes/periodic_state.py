"""The state of `History` and `TimeWindow`: a partition for each period, until it expires."""

from collections.abc import Sequence
from datetime import timedelta
from operator import index
from typing import Any, Self, cast

import numpy as np

from streamprec.counts.commit import Commit, apply_commit
from streamprec.inputs.arrays import Array, find_min_max
from streamprec.inputs.columns import Column, factorize_integers
from streamprec.inputs.keys import Key, read_key
from streamprec.inputs.labels import format_value
from streamprec.inputs.times import DAY_US, read_duration, read_timestamp
from streamprec.inputs.timestamp_checks import get_allowed_skew, read_wall_clock
from streamprec.inputs.weights import UNIT_WEIGHT, read_weight
from streamprec.reporting.query import Query, QueryResults
from streamprec.scopes.calendar_grid import get_calendar_grid, read_zone_name
from streamprec.scopes.fixed_grid import FixedGrid, read_length
from streamprec.scopes.partition_store import MIN_PERIOD, AnyStore
from streamprec.scopes.partitioned_state import KeyedBatch
from streamprec.scopes.state import LIMIT_PARAMETERS
from streamprec.scopes.timed_state import TimedState
from streamprec.scopes.timeline import PeriodGrid, Timeline
from streamprec.serialization.json_format import StateDict
from streamprec.summaries.state_protocol import SummaryState

MAX_BUCKETS = 100_000
_FIRST_MONDAY = 4 * DAY_US


def _create_window_timeline(period_us: int, buckets: int, **limits: int | None) -> Timeline:
    if not 1 <= buckets <= MAX_BUCKETS:
        raise ValueError(
            f"{buckets:,} buckets is over the limit of {MAX_BUCKETS:,}. Use a longer step."
        )
    length = read_duration(timedelta(microseconds=period_us), "period")
    grid = FixedGrid(length, is_timed=True, divisions=buckets)
    return Timeline(grid, kept=buckets, span=length, limits=limits)


def read_period(period: object, tz: object) -> StateDict:
    """Return the `period` and `tz` of a `History` as saved parameters."""
    if isinstance(period, str):
        return {"unit": str(period), "tz": read_zone_name(tz)}
    if tz is not None:
        raise TypeError(
            f"tz= needs a calendar period: 'day', 'week', 'month' or 'quarter', not {period}."
        )
    is_timed = isinstance(period, timedelta | np.timedelta64)
    return {"length": read_length(period, "period", is_timed), "on_time": is_timed}


def create_history_grid(parameters: StateDict) -> PeriodGrid:
    if "unit" in parameters:
        return get_calendar_grid(parameters["unit"], parameters["tz"])
    length, is_timed = index(parameters["length"]), bool(parameters["on_time"])
    origin = 1  # Rows count from 1.
    if is_timed:
        origin = _FIRST_MONDAY if length % (7 * DAY_US) == 0 else 0
    return FixedGrid(length, is_timed=is_timed, origin=origin)


def _create_history_timeline(parameters: StateDict) -> Timeline:
    grid, kept = create_history_grid(parameters), parameters["kept"]
    length, period_count = grid.max_length, 1 if kept is None else index(kept)
    if length < 1 or not 1 <= length * period_count < 2**62:
        raise ValueError(f"period * keep must be in [1, 2**62); got {length} * {period_count}.")
    span = None if kept is None else kept * length
    return Timeline(grid, kept=kept, span=span, limits=parameters)


class PeriodicState(TimedState):
    LENGTH_PARAMETER, SUM_METHOD = "period", "overall"

    @property
    def has_periods(self) -> bool:
        return self.owner_type.kind == "history"  # A `TimeWindow` hides its buckets.

    @property
    def drops_periods(self) -> bool:
        """Whether it has `keep`, or was resampled from a history that has."""
        return self.timeline.kept is not None or "is_slice" in self.parameters

    def create_timeline(self) -> Timeline:
        if self.has_periods:
            return _create_history_timeline(self.parameters)
        return _create_window_timeline(**self.parameters)

    def format_arguments(self) -> list[str]:
        grid, kept = self.timeline.grid, self.timeline.kept
        if kept is None:
            return [grid.format_period()]
        if self.has_periods:
            return [grid.format_period(), f"keep {grid.format_duration(kept)}"]
        return [f"{grid.format_duration(kept)} in {kept} steps"]

    def add_keyed_row(self, key: Key, y_true: object, y_pred: object, w: float, t: Any) -> None:
        """Count a row of the newest period directly, in half the time of the general path."""
        timeline = self.timeline
        if timeline.cached_type is not None:
            try:
                is_current = (
                    type(t) is timeline.cached_type
                    and timeline.cached_start <= t <= timeline.cached_end
                )
            except TypeError:  # Naive against aware, which the general path reports.
                is_current = False
            if is_current:
                if w is UNIT_WEIGHT or (w := read_weight(w)):
                    self.store.add_row(key, timeline.newest_period, y_true, y_pred, w)
                    if t > timeline.cached_latest:
                        timeline.cached_latest = t
                return
        elif (
            w is UNIT_WEIGHT
            and t is None
            and not timeline.is_timed
            and timeline.now % timeline.grid.length
        ):
            self.store.add_row(None, timeline.newest_period, y_true, y_pred, w)
            timeline.now += 1
            return
        previous_period = timeline.newest_period
        super().add_keyed_row(key, y_true, y_pred, w, t)
        if timeline.timestamp_type and timeline.newest_period == previous_period:
            timeline.read_clock()  # A row of weight 0 leaves the old cache in use.
            timeline.cache_newest_period(t)

    def add_timed_row(
        self, key: Key, time: int, truth: object, pred: object, weight: float
    ) -> None:
        timeline = self.timeline
        period = timeline.get_period(time)
        if period > timeline.newest_period:
            apply_commit(self.prepare_clock(time, timeline.timestamp_type))
        elif time > timeline.now:
            timeline.now = time
        elif timeline.has_expired(period):
            timeline.late += weight
            return
        if period < timeline.earliest_period:
            timeline.earliest_period = period
        self.store.add_validated_row(key, period, truth, pred, weight)

    def prepare_clock(self, now: int, timestamp_type: str | None) -> Commit:
        timeline = self.timeline
        commit = timeline.prepare_clock(now, timestamp_type)
        if timeline.kept:
            period = timeline.get_period(now)
            if period != timeline.newest_period or not timeline.is_started:
                commit += self.store.prepare_expiry(period - timeline.kept + 1)
        return commit

    def prepare_keyed_batch(self, batch: KeyedBatch) -> Commit:
        keys, rows, times, timestamp_type = batch
        timeline, (earliest, latest) = self.timeline, find_min_max(times)
        now, periods = timeline.get_later_time(latest), timeline.get_period(times)
        first_period = timeline.get_first_period(now)
        earliest_period = timeline.get_period(earliest)
        commit: Commit = []
        if timeline.kept and first_period is not None and earliest_period < first_period:
            # A row is late if its period had expired when it came, as it would be on its own.
            clocks = periods.clip(timeline.newest_period) if timeline.is_started else periods
            is_late = periods <= np.maximum.accumulate(clocks) - timeline.kept
            late = timeline.late + rows[is_late.nonzero()[0]].sum_weights()
            commit.append((setattr, timeline, "late", late))
            earliest_period = int(periods[~is_late].min(initial=timeline.earliest_period))
            in_scope = (periods >= first_period).nonzero()[0]
            keys, periods, rows = keys[in_scope], periods[in_scope], rows[in_scope]
        if earliest_period < timeline.earliest_period:
            commit.append((setattr, timeline, "earliest_period", earliest_period))
        if rows.row_count:
            commit += self.store.prepare_batch(keys, periods, rows)
        return self.prepare_clock(now, timestamp_type) + commit

    def prepare_store_merge(self, source: Self, store: AnyStore, now: int) -> Commit:
        target: AnyStore = self.store
        commit = target.prepare_merge(store, self.timeline.get_first_period(now))
        if (period := source.timeline.earliest_period) < self.timeline.earliest_period:
            commit.append((setattr, self.timeline, "earliest_period", period))
        return self.prepare_clock(now, source.timeline.timestamp_type) + commit

    def dump_state(self) -> StateDict:
        state, timeline = super().dump_state(), self.timeline
        if self.has_periods and timeline.kept:
            state["has_expired_rows"] = timeline.has_expired(timeline.earliest_period)
        return state

    def load_state(self, state: StateDict) -> None:
        super().load_state(state)
        timeline = self.timeline
        if not (self.has_periods and timeline.kept):
            return
        if state.get("has_expired_rows", timeline.is_started):  # Older formats do not record it.
            timeline.earliest_period = timeline.newest_period - timeline.kept
        elif periods := self.store.get_periods():
            timeline.earliest_period = min(periods)

    def subtract_keyed_row(
        self, key: Key, y_true: object, y_pred: object, w: float, t: object
    ) -> None:
        timeline = self.timeline
        if not timeline.is_timed:
            raise TypeError(f"{self.title} is count-based, so it cannot locate a row to revert.")
        if w := read_weight(w):
            (time, timestamp_type), key = read_timestamp(t), read_key(key)
            timeline.check_timestamp_type(timestamp_type)
            if not timeline.has_expired(period := timeline.get_period(time)):
                self.store.subtract_row(key, period, y_true, y_pred, w)

    def aggregate_partitions(self) -> SummaryState:
        return self.store.aggregate()

    def get_summary(self) -> SummaryState:
        return self.store.get_total()

    get_unscaled_summary = get_summary

    def sum_periods(self, queries: Sequence[Query]) -> AnyStore:
        return self.store.regroup(lambda key: key, lambda period: period * 0)

    def find_last_periods(self, span: object) -> range:
        """Return the periods that `History.last(span)` covers."""
        timeline, grid, kept = self.timeline, self.timeline.grid, self.timeline.kept
        period_count = grid.count_periods(span, "span")
        if kept is not None and period_count > kept:
            raise ValueError(
                f"span ({span}) is longer than what is kept ({grid.format_duration(kept)})."
            )
        last_period = timeline.newest_period
        if timeline.is_timed and not kept:  # With `keep`, the history rejects distant outliers.
            skew = get_allowed_skew(timeline.max_clock_skew, timeline.timestamp_type)
            last_period = self.find_last_period(read_wall_clock() + skew)
        return range(last_period + 1 - period_count, last_period + 1)

    def find_last_period(self, present: int, hint: int | None = None) -> int:
        """Return the clock's period; or if that is after `present`, the last with rows that is not.

        A stream that is wholly in the future follows its clock. The search tries the periods from
        `hint` on first.
        """
        newest_period, stop = self.timeline.newest_period, self.timeline.get_period(present) + 1
        if newest_period >= stop:
            for start in (stop - 2 if hint is None else hint, MIN_PERIOD):
                if periods := self.store.select_periods(range(start, stop)).get_periods():
                    return max(periods)
        return newest_period

    def resample(self, period: object, tz: object) -> Self:
        """Return a copy that has the periods of `History(period, tz=tz)`, and keeps them all."""
        limits = {
            name: value for name, value in self.parameters.items() if name in LIMIT_PARAMETERS
        }
        if tz is None and isinstance(period, str):
            tz = self.parameters.get("tz")
        parameters = {**read_period(period, tz), "kept": None, **limits}
        if self.drops_periods:
            parameters["is_slice"] = True
        result = type(self)(self.owner_type, self.template.create_empty(), parameters)
        old, new = self.timeline.grid, result.timeline.grid
        _check_grids(old, new, period)
        new.check_timestamp_type(self.timeline.timestamp_type)
        sources = np.sort(np.fromiter(self.store.get_periods(), np.int64))
        targets = new.get_period(old.get_period_starts(sources))
        straddles = targets != new.get_period(old.get_period_starts(sources + 1) - 1)
        if straddles.any():
            source, target = int(sources[straddles][0]), int(targets[straddles][0])
            raise ValueError(
                f"Cannot resample to the period '{new.format_period()}': the source period that "
                f"starts at {self.timeline.get_period_key(source)} straddles the boundary at "
                f"{new.get_period_key(target + 1, self.timeline.timestamp_type)}. Count the rows "
                "in a History with that period, or with shorter periods that align with it."
            )

        def map_period(source: int | Array) -> object:
            target = targets[sources.searchsorted(source)]
            return int(target) if isinstance(source, int) else target

        result.import_store(self, self.store.regroup(lambda key: key, map_period))
        result.timeline.late = self.late
        return result

    def _get_period_keys(self, periods: Array) -> Column:
        codes, distinct = factorize_integers(periods)
        return Column(codes, list(map(self.timeline.get_period_key, distinct.tolist())))

    def evaluate_by_key_and_period(self, queries: Sequence[Query]) -> QueryResults:
        if not self.has_periods:
            return self.evaluate_by_key(queries)
        keys, periods, columns = self.store.evaluate(queries)
        return QueryResults({"key": keys, "period": self._get_period_keys(periods)}, columns)

    def evaluate_partitions(self, queries: Sequence[Query]) -> QueryResults:
        if not self.has_periods:
            return super().evaluate_partitions(queries)
        index_columns, columns = self.evaluate_by_key_and_period(queries)
        return QueryResults({"period": index_columns["period"]}, columns)

    def evaluate_cumulatively(self, queries: Sequence[Query]) -> QueryResults:
        """Evaluate the queries on all that is kept up to the end of each period."""
        periods, total = sorted(self.store.get_periods()), self.summary_template.create_empty()
        columns: list[list[object]] = [[] for _ in queries]
        for period in periods:
            partition = cast(SummaryState, self.store.copy_partition(None, period))
            apply_commit(total.prepare_checked_merge(partition))
            for column, query in zip(columns, queries):
                column.append(total.evaluate(query))
        index_columns = {"period": self._get_period_keys(np.array(periods, np.int64))}
        return QueryResults(index_columns, list(columns))


def _check_grids(old: PeriodGrid, new: PeriodGrid, period: object) -> None:
    """Raise the errors of `resample` that do not depend on the data."""
    if old.is_timed != new.is_timed:
        expected = "a timedelta or a calendar unit" if old.is_timed else "an integer number of rows"
        raise TypeError(f"period must be {expected}, not {format_value(period)}.")
    if isinstance(old, FixedGrid) and isinstance(new, FixedGrid):
        old.count_periods(period, "period")
        if (new.origin - old.origin) % old.length:
            raise ValueError(
                f"Weeks start on Monday, which would split a period of {old.format_period()}."
            )
