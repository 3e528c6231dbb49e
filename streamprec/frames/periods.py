"""The expression by which an engine groups timestamps, so that each group is within one period."""

from datetime import datetime, timedelta
from functools import cache
from itertools import pairwise
from zoneinfo import ZoneInfo

import narwhals as nw

from streamprec.inputs.times import DAY_US, read_timestamp
from streamprec.scopes.calendar_grid import MONTHS_PER_UNIT, CalendarGrid, find_day_start
from streamprec.scopes.timeline import PeriodGrid

_EPOCH = datetime(1970, 1, 1)
_DAY_COUNT = (datetime(2100, 1, 1) - _EPOCH).days  # Until then, every fourth year is a leap year.
_DAYS_SINCE_LEAP_DAY = (_EPOCH - datetime(1968, 3, 1)).days
_DAYS_SINCE_MONDAY = _EPOCH.weekday()


def build_period_bucket(time: nw.Expr, grid: PeriodGrid) -> nw.Expr:
    """Map epoch microseconds to a number that changes at least at every period boundary.

    An engine's time zone database may differ from Python's, so it is not used. The sum of the
    calendar periods at each of the zone's UTC offsets changes at the true boundaries too.
    """
    if not isinstance(grid, CalendarGrid):
        return _floor_divide(time - grid.origin, grid.length)
    offsets = {0} if grid.zone is None else _find_utc_offsets(grid.zone)
    periods = (_build_calendar_period(time + offset, grid.unit) for offset in offsets)
    # Outside this range each timestamp is its own bucket, shifted so that it equals no sum.
    is_in_range = time.is_between(DAY_US, _DAY_COUNT * DAY_US)
    return nw.when(is_in_range).then(sum(periods, nw.lit(0))).otherwise(time - DAY_US)


def _build_calendar_period(local_time: nw.Expr, unit: str) -> nw.Expr:
    epoch_day = _floor_divide(local_time, DAY_US)
    if unit == "day":
        return epoch_day
    if unit == "week":
        return _floor_divide(epoch_day + _DAYS_SINCE_MONDAY, 7)
    # With years that start in March, and February padded to 30 days, months are 367 / 12 days long.
    day = epoch_day + _DAYS_SINCE_LEAP_DAY
    year = _floor_divide(4 * day + 3, 1461)
    padded_day = day + _floor_divide(7 * year + 3, 4)
    return _floor_divide(12 * padded_day + (4 + 2 * 367), 367 * MONTHS_PER_UNIT[unit])


def _floor_divide(dividend: nw.Expr, divisor: int) -> nw.Expr:
    # On DuckDB, narwhals' `//` repeats its operands, so a nested one grows exponentially.
    return (dividend / divisor).floor()


@cache
def _find_utc_offsets(zone: ZoneInfo) -> set[int]:
    """Return the differences in microseconds between UTC midnight and the start of a local day."""
    midnights = [_EPOCH + timedelta(days) for days in range(_DAY_COUNT + 2)]
    samples = [_EPOCH]
    for i, (offset, next_offset) in enumerate(pairwise(map(zone.utcoffset, midnights))):
        if offset != next_offset:
            samples += midnights[i : i + 2]
    return {read_timestamp(m)[0] - read_timestamp(find_day_start(m, zone))[0] for m in samples}
