"""Detects rows that arrive in a period after an alarm has consumed it.

Each consumed period is read once more, 1, 2, 1, 4, 1, 2, 1, 8, ... periods later. So a lag of any
length shows within a few times that length, at the cost of a second read and a few saved counts.
"""

from collections.abc import Iterable, Mapping

from streamprec.reporting.log import log_warning
from streamprec.reporting.query import Query
from streamprec.scopes.alarm_queries import Ratio, read_ratios
from streamprec.scopes.periodic_state import PeriodicState

type Samples = Mapping[int, float]
"""The trials that were consumed in the newest period, and in those that await a second read."""

_MAX_MISSED_COUNT, _MAX_MISSED_FRACTION = 5, 0.01


def _is_due(period: int, stop: int) -> bool:
    return stop > period + (period & -period)  # The largest power of 2 that divides `period`.


def log_missed_rows(
    history: PeriodicState, query: Query, samples: Samples, new_periods: range
) -> bool:
    """Warn if a consumed period has gained more than a few trials, and return whether one has."""
    if not samples:
        return False
    expected_trials = {
        range(period, period + 1): trials
        for period, trials in samples.items()
        if _is_due(period, new_periods.stop) and not _is_due(period, new_periods.start)
    }
    expected_trials[range(max(samples) + 1, new_periods.start)] = 0.0  # They were empty.
    for periods, expected in expected_trials.items():
        ratios = list(read_ratios(history, periods, query))
        missed_count = sum(ratio.trials for ratio in ratios) - expected
        if missed_count > _MAX_MISSED_COUNT + _MAX_MISSED_FRACTION * expected:
            log_warning(
                "The alarm never checked %d rows, which arrived in the period %s after it was "
                "consumed. Increase label_delay to cover the slowest label plus the lag of the "
                "slowest shard, or remove the wrong timestamp that advanced the history's clock.",
                missed_count,
                history.timeline.get_period_key(min(ratio.period for ratio in ratios)),
            )
            return True
    return False


def update_samples(samples: Samples, ratios: Iterable[Ratio], stop: int) -> Samples:
    """Return the samples after the consumption of `ratios`, which are those before `stop`."""
    trials = dict(samples)
    for ratio in ratios:
        trials[ratio.period] = trials.get(ratio.period, 0.0) + ratio.trials
    newest_period = max(trials, default=None)
    return {p: count for p, count in trials.items() if p == newest_period or not _is_due(p, stop)}
