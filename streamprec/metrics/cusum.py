"""A CUSUM test that detects a drop in a proportion."""

import math
from collections.abc import Iterable
from typing import Literal, get_args

from streamprec.inputs.arrays import read_real
from streamprec.inputs.labels import format_value

type RatioName = Literal["precision", "recall", "specificity", "accuracy"]


def check_ratio_name(measure: object) -> None:
    if measure not in get_args(RatioName.__value__):
        raise ValueError(
            f"measure={format_value(measure)} is no ratio of rows. Pass 'precision', 'recall', "
            "'specificity' or 'accuracy'."
        )


class Cusum:
    """Accumulates the log-likelihood ratio of the rate `baseline - drop` against `baseline`."""

    def __init__(self, baseline: float, drop: float, rows_per_false_alarm: float) -> None:
        null_rate = read_real(baseline, "baseline")
        reduced_rate = null_rate - read_real(drop, "drop")
        run_length = read_real(rows_per_false_alarm, "rows_per_false_alarm")
        if not 0.0 < reduced_rate < null_rate < 1.0:
            raise ValueError(
                "baseline must be between 0 and 1, such as 0.8, and drop between 0 and baseline, "
                f"such as 0.05, not {baseline} and {drop}."
            )
        if not 1.0 <= run_length < math.inf:
            raise ValueError(f"rows_per_false_alarm must be finite and >= 1, not {run_length}.")
        self._success_step = math.log(reduced_rate / null_rate)
        self._failure_step = math.log((1.0 - reduced_rate) / (1.0 - null_rate))
        # With the threshold h and no drop, the mean run length is at least (e**h - h - 1) / drift.
        drift = -(null_rate * self._success_step + (1.0 - null_rate) * self._failure_step)
        self._threshold = math.sqrt(2.0 * max(run_length * drift, 0.0))
        for _ in range(50):  # It converges from above, so any error means fewer false alarms.
            self._threshold = math.log(run_length * drift + self._threshold + 1.0)

    def add_period(
        self, statistic: float, successes: float, trials: float, is_reversed: bool = False
    ) -> tuple[float, bool]:
        """Return the next statistic, and whether it exceeded the threshold and restarted at 0.

        The reversed test detects a return from `baseline - drop` to `baseline`.
        """
        step = successes * self._success_step + (trials - successes) * self._failure_step
        statistic = max(statistic - step if is_reversed else statistic + step, 0.0)
        return (0.0, True) if statistic > self._threshold else (statistic, False)

    def find_alarms[Period](
        self, ratios: Iterable[tuple[Period, tuple[float, float]]]
    ) -> list[Period]:
        """Given (period, (successes, trials)), return the periods that exceed the threshold."""
        statistic, alarms = 0.0, []
        for period, (successes, trials) in ratios:
            statistic, is_exceeded = self.add_period(statistic, successes, trials)
            if is_exceeded:
                alarms.append(period)
        return alarms
