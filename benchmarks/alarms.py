"""Alarms: a check of one new period, for 20 keys."""

from datetime import timedelta
from itertools import count

import numpy as np

from benchmarks.harness import Case, compare_cases
from streamprec import Accumulator, Alarm, Confusion, Grouped, History

KEY_COUNT = 20
KEPT_PERIOD_COUNT = 2000
SECOND = timedelta(seconds=1)


def add_periods(history, periods):
    """Add 100 rows per key and period. The precision of key 0 is 0.1, and of the others 0.8."""
    t, keys, y_true = (axis.ravel() for axis in np.meshgrid(periods, range(KEY_COUNT), [0, 1]))
    true_positives = np.where(keys == 0, 10, 80)
    weights = np.where(y_true, true_positives, 100 - true_positives)
    history.update_many(keys, y_true, np.ones_like(y_true), weights, t=t)


def create_check_case(summary_type, period_count):
    history = Grouped(template=History(SECOND, template=summary_type(positive=1)))
    alarm = Alarm("precision", baseline=0.8, drop=0.1, label_delay=timedelta(0))
    add_periods(history, range(period_count))
    alarm.check_history(history)
    periods = count(period_count)

    def add_next_period():
        add_periods(history, [next(periods)])
        alarm.reset_key(0)  # So that each check returns an event.

    def check_history(_):
        (event,) = alarm.check_history(history)
        assert (event.key, event.status) == (0, "firing")
        return event.period - period_count

    return Case(add_next_period, check_history)


def run_benchmarks():
    for summary_type in (Accumulator, Confusion):
        yield compare_cases(
            f"`Alarm.check_history`, {KEPT_PERIOD_COUNT:,} kept periods of "
            f"`{summary_type.__name__}` (flat is 1x)",
            create_check_case(summary_type, KEPT_PERIOD_COUNT),
            {"itself with 20 periods": create_check_case(summary_type, 20)},
        )
