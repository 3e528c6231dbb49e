"""Periods of equal length, in microseconds or in rows."""

from datetime import timedelta
from math import gcd
from operator import index
from typing import SupportsIndex, overload

import numpy as np

from streamprec.inputs.arrays import Array
from streamprec.inputs.labels import format_value
from streamprec.inputs.times import read_duration, to_timestamp


class FixedGrid:
    """Divides each `length` from `origin` into `divisions` periods.

    The unit is a microsecond; or a row, counted from 1, if it is not `is_timed`.
    """

    def __init__(self, length: int, *, is_timed: bool, divisions: int = 1, origin: int = 0) -> None:
        common = gcd(length, divisions)  # A 60th of `length` need not be an integer.
        self.length, self.divisions = length // common, divisions // common
        self.is_timed, self.origin = is_timed, origin
        self.max_length = -(-length // divisions)

    @overload
    def get_period(self, time: int) -> int: ...
    @overload
    def get_period(self, time: Array) -> Array: ...
    def get_period(self, time: int | Array) -> int | Array:
        if self.origin:
            time = time - self.origin
        if self.divisions == 1:
            return time // self.length
        return (
            time // self.length * self.divisions
            + time % self.length * self.divisions // self.length
        )

    def get_period_start(self, period: int) -> int:
        return self.origin - (-period * self.length // self.divisions)

    def get_period_starts(self, periods: Array) -> Array:
        starts: Array = self.origin - (-periods * self.length // self.divisions)
        return starts

    def get_period_key(self, period: int, timestamp_type: str | None) -> object:
        if timestamp_type:
            return to_timestamp(self.get_period_start(period), timestamp_type)
        return period * self.length

    def check_timestamp_type(self, timestamp_type: str | None) -> None:
        """Accept every type: fixed periods do not depend on a time zone."""

    def format_period(self) -> str:
        return self.format_duration(1)

    def format_duration(self, period_count: int) -> str:
        length = period_count * self.length // self.divisions
        return str(timedelta(microseconds=length) if self.is_timed else length)

    def count_periods(self, span: object, name: str) -> int:
        """Return the number of periods in `span`, the argument `name`."""
        period_count, remainder = divmod(read_length(span, name, self.is_timed), self.length)
        if remainder:
            raise ValueError(
                f"{name} ({span}) must be a multiple of the period ({self.format_period()})."
            )
        return period_count


def read_length(value: object, name: str, is_timed: bool) -> int:
    if is_timed:
        return read_duration(value, name)
    alternative = " or a timedelta" if name == "period" else ""
    return read_count(value, name, "row", alternative)


def read_count(value: object, name: str, unit: str, alternative: str = "") -> int:
    if isinstance(value, bool | np.timedelta64) or not isinstance(value, SupportsIndex):
        raise TypeError(
            f"{name} must be an integer number of {unit}s{alternative}, not {format_value(value)}."
        )
    if not 1 <= index(value) < 2**62:
        raise ValueError(f"{name} must be at least 1 {unit} and below 2**62, not {value}.")
    return index(value)
