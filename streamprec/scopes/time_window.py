"""A sliding window of the last span of time."""

from typing import Unpack, overload

from streamprec.inputs.settings import SettingsKeywords
from streamprec.inputs.times import Duration, read_duration
from streamprec.inputs.timestamp_checks import MAX_CLOCK_SKEW, MAX_GAP
from streamprec.scopes.base import SingleSummaryScope
from streamprec.scopes.periodic_state import PeriodicState
from streamprec.scopes.timed import TimedScope, read_limits
from streamprec.summaries.accumulator import Accumulator
from streamprec.summaries.summary import AnySummary


class TimeWindow[S: AnySummary](TimedScope, SingleSummaryScope[S], kind="time_window"):
    """Scores the last `period`, in buckets of `step`, with a copy of `template`.

    By default that is an `Accumulator`, whose settings it takes. Buckets are aligned to the epoch.
    `step` must divide `period`, and is a 60th of it by default. A timestamp that jumps further
    than `max_clock_skew` ahead of the wall clock, or `max_gap` past the other rows, is an error.

    >>> from datetime import timedelta
    >>> window = TimeWindow(timedelta(minutes=1))
    >>> window.update("cat", "dog", t=0)
    >>> window.update("cat", "cat", t=90)
    >>> window.total, window.accuracy()
    (1.0, 1.0)
    """

    __slots__ = ()

    state_type = PeriodicState
    _state: PeriodicState

    @overload
    def __init__(
        self: TimeWindow[Accumulator],
        period: Duration,
        step: Duration | None = ...,
        *,
        template: None = None,
        max_clock_skew: Duration | None = ...,
        max_gap: Duration | None = ...,
        **settings: Unpack[SettingsKeywords],
    ) -> None: ...
    @overload
    def __init__(
        self,
        period: Duration,
        step: Duration | None = ...,
        *,
        template: S,
        max_clock_skew: Duration | None = ...,
        max_gap: Duration | None = ...,
    ) -> None: ...
    def __init__(
        self,
        period: Duration,
        step: Duration | None = None,
        *,
        template: S | None = None,
        max_clock_skew: Duration | None = MAX_CLOCK_SKEW,
        max_gap: Duration | None = MAX_GAP,
        **settings: object,
    ) -> None:
        period_us, buckets = read_duration(period, "period"), 60
        if step is not None:
            buckets, remainder = divmod(period_us, read_duration(step, "step"))
            if remainder:
                raise ValueError(f"step ({step}) must divide period ({period}) evenly.")
        state = self._read_template(template, settings)
        limits = read_limits(max_clock_skew, max_gap, is_timed=True)
        self._create_state(state, period_us=period_us, buckets=buckets, **limits)
