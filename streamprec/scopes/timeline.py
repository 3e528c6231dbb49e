"""The clock of a timed scope, its periods, and which of them have expired."""

from collections.abc import Mapping
from datetime import datetime, timedelta
from operator import index
from typing import Any

import numpy as np

from streamprec.counts.commit import Commit
from streamprec.inputs.saved_arrays import read_counts, read_integers
from streamprec.inputs.times import (
    DAY_US,
    TIMESTAMP_TYPES,
    check_same_timestamp_type,
    read_timestamp,
    to_timestamp,
)
from streamprec.inputs.timestamp_checks import (
    MAX_CLOCK_SKEW,
    MAX_GAP,
    TimestampLimits,
    check_timestamps,
    read_wall_clock,
)
from streamprec.scopes.calendar_grid import CalendarGrid
from streamprec.scopes.fixed_grid import FixedGrid
from streamprec.serialization.json_format import StateDict

type PeriodGrid = FixedGrid | CalendarGrid

_COMPARABLE_TYPES = frozenset({int, float, np.float64, datetime})
_MAX_EXACT_US = 2**52  # Up to here, float seconds distinguish microseconds.
_MAX_MERGE_GAP = 3653 * DAY_US  # Ten years.


class Timeline:
    """Tracks the latest time on a `grid` of periods, and keeps the last `kept` periods or all.

    `span` and `resolution` are as in `TimestampLimits`. With no `span`, any timestamp is valid.
    """

    def __init__(
        self,
        grid: PeriodGrid,
        *,
        kept: int | None = None,
        span: int | None = None,
        resolution: int | None = None,
        limits: Mapping[str, int | None],
    ) -> None:
        self.grid, self.is_timed, self.kept = grid, grid.is_timed, kept
        self.get_period, self.get_period_start = grid.get_period, grid.get_period_start
        self.max_clock_skew = _read_saved_limit(limits, "max_clock_skew_us", MAX_CLOCK_SKEW)
        self.limits: TimestampLimits | None = None
        if self.is_timed and span is not None:
            max_gap = _read_saved_limit(limits, "max_gap_us", MAX_GAP)
            resolution = grid.max_length if resolution is None else resolution
            self.limits = TimestampLimits(self.max_clock_skew, max_gap, resolution, span)

        self.is_started = not self.is_timed
        self.now = 0
        """The latest time. Call `read_clock` first, since it may be behind `cached_latest`."""
        self.newest_period = 0 if self.is_timed else self.get_period(0)
        self.earliest_period = 2**62
        """The oldest period that has had a row, even if it has expired."""
        self.timestamp_type: str | None = None
        self.late = 0.0
        # Converting a timestamp costs more than counting a row. So the bounds of the newest period
        # are cached as values of `cached_type`, and a row within them only sets `cached_latest`.
        self.cached_type: type | None = None
        self.cached_start: Any = None
        self.cached_end: Any = None
        self.cached_latest: Any = None

    def get_period_key(self, period: int) -> object:
        """Return the start of a period as users see it: a timestamp, or a row number from 0."""
        return self.grid.get_period_key(period, self.timestamp_type)

    def check_timestamp_type(self, timestamp_type: str | None) -> None:
        self.grid.check_timestamp_type(timestamp_type)
        check_same_timestamp_type(self.timestamp_type, timestamp_type)

    def get_first_period(self, now: int) -> int | None:
        """Return the oldest period that is kept when the clock is at `now`; None if all are."""
        return None if self.kept is None else self.get_period(now) - self.kept + 1

    def has_expired(self, period: int) -> bool:
        return (
            self.kept is not None and self.is_started and period <= self.newest_period - self.kept
        )

    def cache_newest_period(self, timestamp: object) -> None:
        start = self.get_period_start(self.newest_period)
        end = self.get_period_start(self.newest_period + 1) - 1
        if (
            type(timestamp) in _COMPARABLE_TYPES
            and self.timestamp_type
            and abs(end) < _MAX_EXACT_US
        ):
            self.cached_start = self.cached_latest = to_timestamp(start, self.timestamp_type)
            self.cached_end = to_timestamp(end, self.timestamp_type)
            self.cached_type = type(timestamp)

    def read_clock(self) -> int | None:
        """Clear the cache, and return the latest time, or None before the first row."""
        if self.cached_type is not None:
            self.now, self.cached_type = max(self.now, read_timestamp(self.cached_latest)[0]), None
        return self.now if self.is_started else None

    def get_later_time(self, time: int) -> int:
        now = self.read_clock()
        return time if now is None else max(now, time)

    def prepare_clock(self, now: int, timestamp_type: str | None) -> Commit:
        commit: Commit = [
            (setattr, self, "now", now),
            (setattr, self, "newest_period", self.get_period(now)),
        ]
        if not self.is_started:
            commit += (
                (setattr, self, "is_started", True),
                (setattr, self, "timestamp_type", timestamp_type),
            )
        return commit

    def check_timestamps(
        self,
        timestamps: list[int],
        timestamp_type: str,
        limits: TimestampLimits,
        wall_clock: int,
        clock: int | None,
        can_advance: bool = True,
    ) -> None:
        latest = timestamps[-1] if clock is None else max(clock, timestamps[-1])
        earlier = latest if clock is None else clock
        if self.kept is None:  # Rows fade. One that is a `resolution` old has lost half its weight.
            late_before, scope_start = earlier - limits.resolution, latest - limits.span
        else:
            late_before = self.get_period_start(self.get_period(earlier) - self.kept + 1)
            scope_start = self.get_period_start(self.get_period(latest) - self.kept + 1)
        check_timestamps(
            timestamps,
            timestamp_type,
            limits,
            wall_clock=wall_clock,
            clock=clock,
            late_before=late_before,
            scope_start=scope_start,
            can_advance=can_advance,
        )

    def validate_merge(self, other: Timeline) -> None:
        self.check_timestamp_type(other.timestamp_type)
        now, other_now = self.read_clock(), other.read_clock()
        if now is None or other_now is None or not (self.limits and self.timestamp_type):
            return
        if abs(now - other_now) > _MAX_MERGE_GAP:
            raise ValueError(
                "Cannot merge: the two clocks are more than ten years apart, so one side would "
                "expire entirely. Check the unit of t, or advance() the earlier one."
            )
        # Shards merge in any order, so a gap is no evidence, and the larger skew applies.
        skews = self.max_clock_skew, other.max_clock_skew
        skew = None if None in skews else max(skew or 0 for skew in skews)
        limits = self.limits._replace(max_clock_skew=skew, max_gap=None)
        earlier, later = sorted((now, other_now))
        self.check_timestamps(
            [later], self.timestamp_type, limits, read_wall_clock(), earlier, False
        )

    def dump_state(self) -> StateDict:
        return {
            "clock": {"now": self.read_clock(), "style": self.timestamp_type},
            "late": self.late,
        }

    def read_state(self, state: StateDict) -> tuple[int | None, str | None]:
        """Load `late`, and return the saved clock and its type, for the scope to advance to."""
        now, timestamp_type = state["clock"]["now"], TIMESTAMP_TYPES[state["clock"]["style"]]
        self.check_timestamp_type(timestamp_type)
        self.late = read_counts([state["late"]]).item()
        if now is None or (self.is_timed and not timestamp_type):
            return None, timestamp_type
        return read_integers([now]).item(), timestamp_type


def _read_saved_limit(
    limits: Mapping[str, int | None], name: str, default: timedelta
) -> int | None:
    limit = limits.get(name, default // timedelta.resolution)  # Older formats have no limits.
    return None if limit is None else index(limit)
