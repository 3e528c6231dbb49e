"""A summary for each period: tumbling windows."""

from collections.abc import Iterator
from operator import index
from typing import Any, Self, Unpack, overload

from streamprec.inputs.keys import Key
from streamprec.inputs.settings import SettingsKeywords
from streamprec.inputs.times import AWARE, Duration, read_timestamp
from streamprec.inputs.timestamp_checks import MAX_CLOCK_SKEW, MAX_GAP
from streamprec.metrics.cusum import Cusum, RatioName
from streamprec.metrics.signatures import Average
from streamprec.reporting.query import Query
from streamprec.reporting.segment_report import SegmentReport
from streamprec.scopes.alarm_queries import create_ratio_query
from streamprec.scopes.base import PartitionedScope
from streamprec.scopes.calendar_grid import CalendarUnit, TimeZone
from streamprec.scopes.periodic_state import PeriodicState, create_history_grid, read_period
from streamprec.scopes.timed import TimedScope, read_limits
from streamprec.summaries.accumulator import Accumulator
from streamprec.summaries.locking import lock_for_read
from streamprec.summaries.state_protocol import SummaryState
from streamprec.summaries.summary import AnySummary

type Period = int | Duration | CalendarUnit


class History[S: AnySummary](TimedScope, PartitionedScope[S], kind="history"):
    """Scores each `period` separately, with copies of `template`, and keeps the last `keep` or all.

    By default the template is an `Accumulator`, whose settings it takes. `period` is a number of
    rows, or a timedelta, in which case updates need `t`. It is a read-only mapping from the start
    of each period that has rows to a copy of its summary, in order. With `keep`, `max_clock_skew`
    and `max_gap` limit the timestamps as in `TimeWindow`.

    `period` may also be "day", "week", "month" or "quarter", in the time zone `tz`. Then `keep`
    is a number of periods, and `t` is an aware datetime or Unix seconds; or with no `tz`, naive.

    >>> history = History(2)
    >>> history.update_many([1, 1, 1, 1], [1, 0, 1, 1])
    >>> history.score("accuracy"), history.score("accuracy", cumulative=True)
    ({0: 0.5, 2: 1.0}, {0: 0.5, 2: 0.75})
    >>> history[2].total
    2.0
    """

    __slots__ = ()

    state_type = PeriodicState
    _state: PeriodicState

    @overload
    def __init__(
        self: History[Accumulator],
        period: Period,
        keep: int | Duration | None = ...,
        *,
        tz: TimeZone | None = ...,
        template: None = None,
        max_clock_skew: Duration | None = ...,
        max_gap: Duration | None = ...,
        **settings: Unpack[SettingsKeywords],
    ) -> None: ...
    @overload
    def __init__(
        self,
        period: Period,
        keep: int | Duration | None = ...,
        *,
        tz: TimeZone | None = ...,
        template: S,
        max_clock_skew: Duration | None = ...,
        max_gap: Duration | None = ...,
    ) -> None: ...
    def __init__(
        self,
        period: Period,
        keep: int | Duration | None = None,
        *,
        tz: TimeZone | None = None,
        template: S | None = None,
        max_clock_skew: Duration | None = MAX_CLOCK_SKEW,
        max_gap: Duration | None = MAX_GAP,
        **settings: object,
    ) -> None:
        parameters = read_period(period, tz)
        grid = create_history_grid(parameters)
        kept = None if keep is None else grid.count_periods(keep, "keep")
        state = self._read_template(template, settings)
        limits = read_limits(max_clock_skew, max_gap, grid.is_timed)
        self._create_state(state, **parameters, kept=kept, **limits)

    def _create_empty_summary(self) -> SummaryState:
        return self._state.summary_template.create_empty()

    @lock_for_read
    def _score_cumulatively(self, query: Query) -> object:
        self._create_empty_summary().evaluate(query)  # Validates the arguments, whatever the data.
        return self._state.evaluate_cumulatively([query]).to_dict()

    @lock_for_read
    def alarms(
        self,
        measure: RatioName,
        average: Average = "auto",
        *,
        baseline: float,
        drop: float,
        rows_per_false_alarm: float = 1e7,
        **keywords: object,
    ) -> Any:
        """Return the starts of the periods by whose end a ratio had fallen from its `baseline`.

        It runs the test of `Alarm` on a complete history, and restarts it after each alarm.

        >>> history = History(200)
        >>> history.update_many([1] * 600, [1] * 400 + [0, 1] * 100)
        >>> history.alarms("accuracy", baseline=0.9, drop=0.1)
        [400]
        """
        if self._state.drops_periods:
            raise ValueError(
                "alarms() needs a complete history, but with keep the result changes as periods "
                "expire. Use Alarm(...).check_history(history), or a History without keep."
            )
        cusum = Cusum(baseline, drop, rows_per_false_alarm)
        query = create_ratio_query(self._state.summary_template, measure, average, keywords)
        ratios = self._state.evaluate_partitions([query]).to_dict()
        first = next(iter(ratios.values()), None)
        if not isinstance(first, dict):
            return cusum.find_alarms(ratios.items())
        return {
            model: cusum.find_alarms((start, by_model[model]) for start, by_model in ratios.items())
            for model in first
        }

    @lock_for_read
    def overall(self) -> S:
        """Return one summary of every period that is kept.

        >>> history = History(1, keep=2)
        >>> history.update_many([1, 1, 1], [0, 1, 1])
        >>> history.overall().accuracy()
        1.0
        """
        summary: S = self._state.aggregate_partitions().detach()
        return summary

    @lock_for_read
    def last(self, span: int | Duration) -> S:
        """Return one summary of the newest periods, including the current one.

        For calendar periods, `span` is their number; or for days and weeks, also a timedelta.
        Without `keep`, if the clock is ahead of the wall clock by more than `max_clock_skew`, it
        ends at the newest period that is not, so that one wrong timestamp hides nothing.

        >>> history = History(2)
        >>> history.update_many([1, 1, 1, 1], [0, 0, 1, 1])
        >>> history.last(2).accuracy()
        1.0
        """
        summary: S = self._state.store.aggregate(self._state.find_last_periods(span)).detach()
        return summary

    @lock_for_read
    def resample(self, period: Period, *, tz: TimeZone | None = None) -> Self:
        """Return a new history of longer periods, which keeps them all.

        `tz` defaults to this history's. A period with rows that straddles a boundary is an error.
        With `keep`, the oldest period of the result may be partly expired, so alarms reject it.

        >>> history = History(1)
        >>> history.update_many([1, 1, 1, 1], [0, 1, 1, 1])
        >>> history.resample(2).score("accuracy")
        {0: 0.5, 2: 1.0}
        """
        history: Self = self._state.resample(period, tz).wrap()
        return history

    @lock_for_read
    def report(
        self, average: Average = "auto", *, intervals: bool = False, level: float | None = None
    ) -> SegmentReport:
        """Return each period's scores, under the average that "auto" means for them all.

        >>> history = History(2)
        >>> history.update_many([0, 1, 1, 1], [1, 1, 1, 1])
        >>> history.report().segments[0]["precision"]
        0.5
        """
        return self._state.build_report(self._state.evaluate_partitions, average, intervals, level)

    @lock_for_read
    def __getitem__(self, start: Key) -> S:
        timeline = self._state.timeline
        try:
            time, timestamp_type = (
                read_timestamp(start) if timeline.is_timed else (index(start) + 1, None)
            )
        except TypeError, ValueError:
            raise KeyError(start) from None
        period = timeline.get_period(time)
        is_key_type = timestamp_type == timeline.timestamp_type or (
            timestamp_type is AWARE and self._state.parameters.get("tz")  # Even if `t` is seconds.
        )
        is_start = is_key_type and timeline.get_period_start(period) == time
        if (
            is_start
            and abs(time) < 2**62
            and (state := self._state.store.copy_partition(None, period))
        ):
            summary: S = state.detach()
            return summary
        raise KeyError(start)

    @lock_for_read
    def __iter__(self) -> Iterator[Key]:
        periods = sorted(self._state.store.get_periods())
        return iter(list(map(self._state.timeline.get_period_key, periods)))

    @lock_for_read
    def __len__(self) -> int:
        return len(self._state.store.get_periods())

    @lock_for_read
    def __repr__(self) -> str:
        return self._describe("periods")
