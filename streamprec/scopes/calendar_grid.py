"""Days, weeks, months and quarters, in a time zone or on naive timestamps."""

from bisect import bisect_left
from datetime import UTC, date, datetime, timedelta, tzinfo
from functools import cache, lru_cache
from typing import TYPE_CHECKING, Final, Literal, overload

import numpy as np

from streamprec.inputs.arrays import Array
from streamprec.inputs.columns import factorize_integers
from streamprec.inputs.labels import format_value
from streamprec.inputs.times import DAY_US, NAIVE, read_timestamp
from streamprec.scopes.fixed_grid import FixedGrid, read_count

if TYPE_CHECKING:
    from zoneinfo import ZoneInfo

type CalendarUnit = Literal["day", "week", "month", "quarter"]
type TimeZone = str | tzinfo

MONTHS_PER_UNIT: Final = {"month": 1, "quarter": 3}

_MAX_DAYS_PER_UNIT = {"day": 1, "week": 7, "month": 31, "quarter": 92}
_MAX_DST_SHIFT_US = 2 * 3600 * 10**6
_EPOCH_ORDINAL, _MAX_ORDINAL = date(1970, 1, 1).toordinal(), date.max.toordinal()
_UNBOUNDED = 2**62
_CACHE_SIZE = 1024
_MIN_ROWS_PER_PERIOD = 16  # With fewer, an outlier may have stretched the range of periods.
_SECOND = timedelta(seconds=1)


class CalendarGrid:
    """Numbers the periods from 0 at 0001-01-01, a Monday. It has the methods of `FixedGrid`.

    A period starts at the first instant of its first local date, so a skipped day is empty. The
    first and last periods include the local times outside the range of `datetime`.
    """

    is_timed = True

    def __init__(self, unit: str, tz: str | None) -> None:
        if unit not in _MAX_DAYS_PER_UNIT:
            raise ValueError(
                "period must be 'day', 'week', 'month', 'quarter', a timedelta or an integer "
                f"number of rows, not {format_value(unit)}."
            )
        self.unit, self.zone = unit, None if tz is None else _load_zone(tz)
        self.length = _MAX_DAYS_PER_UNIT[unit] * DAY_US
        self.max_length = self.length + _MAX_DST_SHIFT_US
        self._last_period = self._get_date_period(date.max)
        # A time zone lookup costs more than counting a row.
        self.get_period_start = lru_cache(_CACHE_SIZE)(self._compute_period_start)
        self._get_bounds = lru_cache(_CACHE_SIZE)(self._compute_bounds)

    @overload
    def get_period(self, time: int) -> int: ...
    @overload
    def get_period(self, time: Array) -> Array: ...
    def get_period(self, time: int | Array) -> int | Array:
        # A UTC offset is below a day, so the result is within 1 of the period of the UTC date.
        if isinstance(time, int):
            period, start, end = self._get_bounds(time // DAY_US)
            return period - (time < start) + (time >= end)
        if len(time) and (time[:-1] <= time[1:]).all():  # A log in order needs no lookup per row.
            first, last = self.get_period(int(time[0])), self.get_period(int(time[-1]))
            if last - first < len(time) // _MIN_ROWS_PER_PERIOD:
                periods = np.arange(first, last + 1)
                indices = time.searchsorted(self.get_period_starts(periods[1:]))
                return periods.repeat(np.diff(indices, prepend=0, append=len(time)))
        codes, days = factorize_integers(time // DAY_US)
        bounds = np.array(list(map(self._get_bounds, days.tolist())), np.int64).reshape(-1, 3)
        periods, starts, ends = bounds.T
        result: Array = periods.take(codes)
        result -= time < starts.take(codes)
        result += time >= ends.take(codes)
        return result

    def _compute_bounds(self, epoch_day: int) -> tuple[int, int, int]:
        """Return the period of a date, its start, and the start of the next period."""
        ordinal = min(max(epoch_day + _EPOCH_ORDINAL, 1), _MAX_ORDINAL)
        period = self._get_date_period(date.fromordinal(ordinal))
        start = self.get_period_start(period) if period else -_UNBOUNDED
        return period, start, self.get_period_start(period + 1)

    def _get_date_period(self, day: date) -> int:
        if months := MONTHS_PER_UNIT.get(self.unit):
            return ((day.year - 1) * 12 + day.month - 1) // months
        return (day.toordinal() - 1) // _MAX_DAYS_PER_UNIT[self.unit]

    def _compute_period_start(self, period: int) -> int:
        if not 0 <= period <= self._last_period:
            return -_UNBOUNDED if period < 0 else _UNBOUNDED
        return read_timestamp(self.get_period_key(period))[0]

    def get_period_starts(self, periods: Array) -> Array:
        return np.fromiter(map(self.get_period_start, periods.tolist()), np.int64)

    def get_period_key(self, period: int, timestamp_type: str | None = None) -> datetime:
        if months := MONTHS_PER_UNIT.get(self.unit):
            year, month = divmod(period * months, 12)
            midnight = datetime(year + 1, month + 1, 1)
        else:
            midnight = datetime.fromordinal(period * _MAX_DAYS_PER_UNIT[self.unit] + 1)
        return midnight if self.zone is None else find_day_start(midnight, self.zone)

    def check_timestamp_type(self, timestamp_type: str | None) -> None:
        if self.zone is None and timestamp_type not in (None, NAIVE):
            raise TypeError(
                f"t= has {timestamp_type}, whose {self.unit} depends on the time zone. Pass tz=, "
                "such as tz='UTC' or tz='Europe/Berlin'."
            )
        if self.zone is not None and timestamp_type is NAIVE:
            raise TypeError(
                f"t= has naive datetimes, which cannot be converted to tz={self.zone.key!r}. "
                "Attach the zone that they were recorded in; or if they are already local times, "
                "leave tz out."
            )

    def format_period(self) -> str:
        return self.unit if self.zone is None else f"{self.unit} in {self.zone.key}"

    def format_duration(self, period_count: int) -> str:
        return f"{period_count} {self.unit}{'' if period_count == 1 else 's'}"

    def count_periods(self, span: object, name: str) -> int:
        """Return `span` if it is an integer. A timedelta is a number of calendar days."""
        if isinstance(span, timedelta | np.timedelta64) and self.unit not in MONTHS_PER_UNIT:
            return FixedGrid(self.length, is_timed=True).count_periods(span, name)
        return read_count(span, name, self.unit)


get_calendar_grid = cache(CalendarGrid)
"""Returns a shared grid, so that the copies of a history share its caches."""


def read_zone_name(tz: object) -> str | None:
    if tz is None:
        return None
    name = "UTC" if tz is UTC else getattr(tz, "key", tz)
    if not isinstance(name, str):
        raise TypeError(
            "tz must be an IANA time zone name, such as 'Europe/Berlin', or its ZoneInfo, not "
            f"{format_value(tz)}."
        )
    return str(name)


def _load_zone(name: str) -> ZoneInfo:
    from zoneinfo import ZoneInfo, ZoneInfoNotFoundError  # Deferred, because it loads sysconfig.

    try:
        return ZoneInfo(name)
    except ZoneInfoNotFoundError, ValueError, OSError:
        raise ValueError(
            f"tz={format_value(name)} is not in the time zone database. Pass an IANA name, such "
            "as 'Europe/Berlin'. If it is one, install or upgrade the tzdata package."
        ) from None


def find_day_start(midnight: datetime, zone: ZoneInfo) -> datetime:
    """Return the first local time that exists at or after the naive `midnight`."""
    before, after = zone.utcoffset(midnight), zone.utcoffset(midnight.replace(fold=1))
    assert before is not None
    assert after is not None
    gap = range((after - before) // _SECOND)  # Empty unless a clock change skips midnight.
    seconds = bisect_left(gap, True, key=lambda s: zone.utcoffset(midnight + s * _SECOND) == after)
    return (midnight + seconds * _SECOND).replace(tzinfo=zone)
