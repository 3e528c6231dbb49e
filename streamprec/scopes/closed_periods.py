"""Which periods of a history are closed, meaning that all of their labels have arrived."""

from datetime import UTC, datetime, timedelta

from streamprec.inputs.times import NAIVE
from streamprec.inputs.timestamp_checks import read_wall_clock
from streamprec.scopes.periodic_state import PeriodicState
from streamprec.scopes.timeline import Timeline

_PERIOD_CYCLE = 12  # Calendar periods differ in length. This many include the shortest month.


def check_periods_close(history: PeriodicState, label_delay_us: int | None) -> None:
    """Raise unless the delay suits the history, and each period closes before it expires."""
    timeline = history.timeline
    if history.drops_periods and timeline.kept is None:
        raise ValueError(
            "This history was resampled from one with keep, so a period may lose rows before it "
            "is checked. Check the source history, or count the rows in a History with this period."
        )
    if label_delay_us is None:
        if timeline.is_timed:
            raise TypeError(
                "A time-based history needs Alarm(label_delay=...): how long after t the slowest "
                "label arrives. Pass timedelta(0) only if no label is delayed."
            )
        return
    label_delay = timedelta(microseconds=label_delay_us)
    if not timeline.is_timed:
        raise TypeError(
            f"label_delay={label_delay} needs a time-based history, but this one is count-based. "
            "Omit label_delay, or make period a timedelta."
        )
    if timeline.kept is not None:
        start = timeline.newest_period
        min_kept = 1 + max(
            timeline.get_period(timeline.get_period_start(period + 1) + label_delay_us) - period
            for period in range(start, start + _PERIOD_CYCLE)
        )
        if timeline.kept < min_kept:
            raise ValueError(
                f"keep covers {timeline.kept} periods, so with label_delay={label_delay} a period "
                f"expires before it can be checked. Keep at least {min_kept} periods, plus the "
                "longest interval between two checks."
            )


def find_first_open_period(timeline: Timeline, clock: int, label_delay_us: int) -> int:
    """Return the oldest period that is not closed at the time, or the row count, `clock`."""
    return timeline.get_period(clock - label_delay_us if timeline.is_timed else clock + 1)


def read_present(timeline: Timeline) -> int | None:
    """Return the wall clock, in local time for naive timestamps, or None if it does not apply."""
    if not timeline.is_timed or timeline.max_clock_skew is None:
        return None
    present = read_wall_clock()
    if timeline.timestamp_type is NAIVE:
        utc_offset = datetime.fromtimestamp(present / 1e6, UTC).astimezone().utcoffset()
        present += (utc_offset or timedelta(0)) // timedelta.resolution
    return present


def limit_future_clock(history: PeriodicState, present: int, cursor: int | None) -> int:
    """Return the time that closes periods while the history's clock is later than `present`."""
    timeline = history.timeline
    last_period, present_period = (
        history.find_last_period(present, cursor),
        timeline.get_period(present),
    )
    if last_period > present_period:  # A simulation that is wholly in the future.
        return timeline.now
    # A replay has not reached the present, and only the period of its latest row is known.
    return present if last_period == present_period else timeline.get_period_start(last_period)
