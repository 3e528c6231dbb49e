"""Detection of outlier timestamps that would expire a scope's rows. All times are microseconds."""

from datetime import timedelta
from itertools import pairwise
from time import time_ns
from typing import Final, NamedTuple

import numpy as np

from streamprec.inputs.arrays import Array, find_min_max
from streamprec.inputs.columns import find_run_starts
from streamprec.inputs.times import NAIVE, read_duration, to_timestamp

MAX_CLOCK_SKEW: Final = timedelta(minutes=10)
MAX_GAP: Final = timedelta(days=30)

_MAX_UTC_OFFSET_US = 14 * 3600 * 10**6  # A naive datetime may be in any zone.
_UNLIMITED = 2**62


class TimestampLimits(NamedTuple):
    max_clock_skew: int | None
    max_gap: int | None
    resolution: int
    """One bucket, period or half-life."""

    span: int
    """How long a row stays in scope."""


def read_limit(limit: object, name: str) -> int | None:
    if limit is None:
        return None
    is_zero = isinstance(limit, timedelta | np.timedelta64) and not limit
    return 0 if is_zero else read_duration(limit, name)


def read_wall_clock() -> int:
    return time_ns() // 1000


def get_allowed_skew(max_clock_skew: int | None, timestamp_type: str | None) -> int:
    """Return how far ahead of the wall clock a timestamp may be."""
    if max_clock_skew is None:
        return _UNLIMITED
    return max_clock_skew + _MAX_UTC_OFFSET_US if timestamp_type is NAIVE else max_clock_skew


def _get_allowed_gap(limits: TimestampLimits) -> int:
    return _UNLIMITED if limits.max_gap is None else max(limits.max_gap, limits.span)


def select_timestamps(
    timestamps: Array, timestamp_type: str, limits: TimestampLimits, wall_clock: int
) -> list[int]:
    """Return the few timestamps that `check_timestamps` needs, in ascending order.

    Time is divided into intervals of the allowed gap, aligned to the end of the allowed skew. No
    limit can be exceeded within an interval, so only its first and last timestamp are needed.
    """
    future_start = wall_clock + get_allowed_skew(limits.max_clock_skew, timestamp_type) + 1
    interval = _get_allowed_gap(limits)
    earliest, latest = find_min_max(timestamps)
    if (earliest - future_start) // interval == (latest - future_start) // interval:
        return [earliest, latest]
    ordered = np.sort(timestamps)
    starts = find_run_starts((ordered - future_start) // interval)
    return sorted(ordered[np.append(starts, starts - 1)].tolist())


def check_timestamps(
    timestamps: list[int],
    timestamp_type: str,
    limits: TimestampLimits,
    *,
    wall_clock: int,
    clock: int | None,
    late_before: int,
    scope_start: int,
    can_advance: bool = True,
) -> None:
    """Raise `ValueError` if ascending `timestamps`, or the scope's `clock`, contain an outlier.

    Rows before `late_before` are late. `scope_start` is the start of the scope after the update.
    """
    allowed_skew = get_allowed_skew(limits.max_clock_skew, timestamp_type)
    latest_allowed = wall_clock + allowed_skew
    if clock is not None:
        if clock > latest_allowed >= timestamps[0] and timestamps[0] < late_before:
            raise ValueError(
                f"t={to_timestamp(timestamps[0], timestamp_type)} would be late, because an "
                "earlier row or advance(t) set the clock to "
                f"{to_timestamp(clock, timestamp_type)}, which is ahead of the wall clock by more "
                "than max_clock_skew. If that timestamp was wrong, call reset() and count the "
                "rows again. If this is a simulation, pass max_clock_skew=None."
            )
        timestamps = [clock, *[timestamp for timestamp in timestamps if timestamp > clock]]
    for earlier, later in pairwise(timestamps):
        gap = later - earlier
        if earlier <= latest_allowed < later and gap > max(allowed_skew, limits.resolution):
            parameter, cause = "max_clock_skew", "is ahead of the wall clock by"
        elif gap > _get_allowed_gap(limits) and later >= scope_start:
            parameter, cause = "max_gap", "follows a gap of"
        else:
            continue
        advance = (
            "count the earlier rows, call advance(t) and count the later ones, or "
            if can_advance
            else ""
        )
        raise ValueError(
            f"t={to_timestamp(later, timestamp_type)} {cause} more than {parameter}="
            f"{timedelta(0, 0, getattr(limits, parameter))}, and would expire the rows up to "
            f"t={to_timestamp(earlier, timestamp_type)}. Fix or drop the row that has the "
            f"wrong timestamp. If both are correct, {advance}build the scope with a larger "
            f"{parameter}, or None."
        )
