"""Calendar periods as pandas computes them."""

import pandas as pd

FREQUENCIES = {"day": "D", "week": "W", "month": "M", "quarter": "Q"}


def generate_boundary_times(zone, start, end):
    """Return each instant at which the local date changes, and the microsecond before, in UTC."""
    times = pd.date_range(start, end, freq="15min", tz="UTC", unit="us")
    day_starts = times[~times.tz_convert(zone).tz_localize(None).normalize().duplicated()][1:]
    return day_starts.union(day_starts - pd.Timedelta(microseconds=1))


def count_with_pandas(times, unit, zone):
    """Return the row count of each period, under the ISO date of its first day."""
    local_times = times if zone is None else times.tz_convert(zone).tz_localize(None)
    counts = local_times.to_period(FREQUENCIES[unit]).value_counts()
    return dict(zip(counts.index.start_time.strftime("%Y-%m-%d"), counts))


def get_period_totals(history):
    return {start.date().isoformat(): summary.total for start, summary in history.items()}
