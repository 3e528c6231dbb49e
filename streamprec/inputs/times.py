"""Conversion of timestamps to integer microseconds since the epoch, and their timestamp type."""

import math
from datetime import UTC, date, datetime, timedelta
from typing import Any, Final

import numpy as np

from streamprec.inputs.arrays import Array, get_library_name, is_scalar, to_vector, unwrap_narwhals
from streamprec.inputs.labels import canonicalize, format_value

type Time = datetime | np.datetime64 | float
type Duration = timedelta | np.timedelta64

SECONDS: Final = "seconds"
NAIVE: Final = "naive datetimes"
AWARE: Final = "aware datetimes"
TIMESTAMP_TYPES: Final = {name: name for name in (None, SECONDS, NAIVE, AWARE)}
"""Interns a timestamp type, because the types are compared by identity."""

DAY_US: Final = 86_400_000_000

_EPOCHS = {NAIVE: datetime(1970, 1, 1), AWARE: datetime(1970, 1, 1, tzinfo=UTC)}
_MICROSECOND = timedelta.resolution
_MAX_SECONDS = 1e11  # The year 5138; or 1973, in milliseconds.
_MAX_DURATION_US = 4e18  # Differences of microseconds stay within 64 bits.


def to_timestamp(timestamp_us: int, timestamp_type: str) -> datetime | float:
    """Convert microseconds since the epoch to the given timestamp type."""
    if timestamp_type is SECONDS:
        return timestamp_us / 1e6
    return _EPOCHS[timestamp_type] + timedelta(0, 0, timestamp_us)


def read_duration(duration: object, name: str) -> int:
    """Return a positive timedelta in microseconds."""
    value = canonicalize(duration)
    if not isinstance(value, timedelta):
        raise TypeError(f"{name} must be a timedelta, not {format_value(duration)}.")
    duration_us = value // _MICROSECOND
    if not 0 < duration_us <= _MAX_DURATION_US:
        raise ValueError(f"{name} must be from 1 microsecond to 100,000 years, not {duration}.")
    return duration_us


def read_timestamp(t: Any) -> tuple[int, str]:
    """Return `t` in microseconds since the epoch, and its timestamp type."""
    value_type = type(t)
    if value_type is datetime:
        timestamp_type = NAIVE if t.tzinfo is None else AWARE
        return (t - _EPOCHS[timestamp_type]) // _MICROSECOND, timestamp_type
    value = t if value_type is float or value_type is int or not is_scalar(t) else canonicalize(t)
    if type(value) is int or (type(value) is float and not math.isnan(value)):
        if not -_MAX_SECONDS <= value <= _MAX_SECONDS:
            raise ValueError(
                f"t={format_value(t)} is not a time in seconds. If it is in milliseconds, or a "
                "finer unit, convert it to seconds."
            )
        return round(value * 1e6), SECONDS
    if type(value) is datetime:
        return read_timestamp(value)
    if isinstance(value, date):
        return read_timestamp(datetime(value.year, value.month, value.day))
    raise _create_timestamp_error(t)


def _create_timestamp_error(t: object) -> TypeError:
    return TypeError(
        f"Each row needs t=, a datetime or a number of seconds, but got {format_value(t)}."
    )


def read_timestamps(t: Any, row_count: int) -> tuple[Array, str]:
    if is_scalar(t):
        timestamp_us, timestamp_type = read_timestamp(t)
        return np.broadcast_to(np.int64(timestamp_us), row_count), timestamp_type
    t = unwrap_narwhals(t)
    dtype = getattr(t, "dtype", None) or getattr(t, "type", None)
    dtype = getattr(dtype, "pyarrow_dtype", dtype)
    is_aware = bool(getattr(dtype, "tz", None) or getattr(dtype, "time_zone", None))
    if is_aware and get_library_name(t) == "pandas":
        t = t.to_numpy(dtype="datetime64[us]")  # In UTC, as Polars and Arrow give them.
    items = to_vector(t, "t")
    if not len(items):
        return np.zeros(0, np.int64), SECONDS
    if type(items) is np.ndarray and items.dtype.kind in "iuf":
        for index in (items.argmin(), items.argmax()):  # Both find a NaN.
            read_timestamp(items.item(index))
        return np.rint(items.astype(np.float64) * 1e6).astype(np.int64), SECONDS
    if type(items) is np.ndarray and items.dtype.kind == "M":
        ticks = items.view(np.int64)
        for index in (ticks.argmin(), ticks.argmax()):  # NaT is the minimum.
            if not isinstance(canonicalize(items[index]), date):
                raise _create_timestamp_error(items[index])
        ticks = items.astype("datetime64[us]", copy=False).view(np.int64)
        return ticks, AWARE if is_aware else NAIVE
    timestamps_us, timestamp_types = zip(*map(read_timestamp, items))
    check_same_timestamp_type(min(timestamp_types), max(timestamp_types))
    return np.array(timestamps_us, np.int64), timestamp_types[0]


def check_same_timestamp_type(first: str | None, second: str | None) -> None:
    if first and second and first != second:
        raise TypeError(f"t= cannot mix {first} with {second}. Convert all timestamps to one type.")
