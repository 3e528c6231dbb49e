"""Confidence intervals for ratios of counts, and for their mean."""

import math
from collections.abc import Callable

import numpy as np

from streamprec.counts.counters import Counters
from streamprec.counts.summation import sum_deterministically
from streamprec.inputs.arrays import Array, Floats, read_real
from streamprec.inputs.labels import Label, format_value
from streamprec.inputs.settings import AveragedClasses
from streamprec.metrics import averages, measures
from streamprec.metrics.measures import Values, divide

type Interval = tuple[float, float]
type Bounds = tuple[Floats, Floats]

DEFAULT_LEVEL = 0.95
INTERVAL_DTYPE = np.dtype([("low", np.float64), ("high", np.float64)])
"""An array of these has one dimension, like a column of scores, and its items are `Interval`s."""

_MIN_CLASSES_FOR_NORMAL = 10
AVERAGED_RATIOS = {"precision": measures.precision, "recall": measures.recall}
# F1 is a function of Jaccard, which is a proportion of the rows that have or predict the class.
CLASS_RATIOS = AVERAGED_RATIOS | {
    "jaccard": measures.jaccard,
    "f1": measures.jaccard,
    "specificity": measures.specificity,
}


class NoFormulaError(ValueError):
    """The interval has no closed form, and requires the bootstrap."""


def _create_no_formula_error(measure: str, average: str | None) -> NoFormulaError:
    query = format_value(measure) if average == "auto" else f"the {average!r} average of {measure}"
    return NoFormulaError(
        f"There is no interval for {query} from counts by class. Choose from: precision, recall, "
        "accuracy, or the f1, jaccard or specificity of one class; or count in a Confusion."
    )


def check_integer_counts(counts: Floats) -> None:
    fractional = counts[counts != np.floor(counts)]
    if len(fractional):
        raise ValueError(
            "Confidence intervals, significance tests and alarms need integer counts of rows, but "
            f"one count is {fractional[0]}. Count the same rows without weights in a second "
            "accumulator, and query that. Do not round or scale the weights: each unit of weight "
            "would count as an independent row. In place of a Fading, use a Window or a TimeWindow."
        )


def compute_average_interval(
    measure: str,
    counters: Counters,
    average: str | None,
    over: AveragedClasses,
    z: float,
    zero_division: float,
) -> Interval:
    if measure not in AVERAGED_RATIOS or average == "weighted":
        raise _create_no_formula_error(measure, average)
    formula = AVERAGED_RATIOS[measure]
    if average == "micro":
        return compute_ratio_interval(*formula(*averages.pool_counts(counters, over), 0.0), z)
    tp, fp, fn = averages.select_table(counters, over)
    low, high = compute_mean_bounds(
        *formula(tp, fp, fn, 0.0), np.ones(len(tp), bool), z, zero_division, sum_deterministically
    )
    return float(low), float(high)


def compute_class_intervals(
    measure: str, counters: Counters, over: AveragedClasses, z: float, total: float
) -> dict[Label, Interval]:
    """Return the interval of each class. Only specificity needs `total`, the weight of the rows."""
    if measure not in CLASS_RATIOS:
        raise _create_no_formula_error(measure, "auto")
    labels = averages.select_labels(counters, over)
    low, high = compute_class_bounds(measure, counters.get_columns(labels), total, z)
    return dict(zip(labels, zip(low.tolist(), high.tolist()), strict=True))


def compute_class_bounds(measure: str, table: Floats, total: Values, z: float) -> Bounds:
    """Bound one of `CLASS_RATIOS` for each column of a table of counts."""
    tp, fp, fn = table
    low, high = compute_wilson_bounds(*CLASS_RATIOS[measure](tp, fp, fn, total), z)
    return (2.0 * low / (1.0 + low), 2.0 * high / (1.0 + high)) if measure == "f1" else (low, high)


def compute_ratio_interval(successes: float, trials: float, z: float) -> Interval:
    low, high = compute_wilson_bounds(np.array([successes]), np.array([trials]), z)
    return low.item(), high.item()


def get_normal_quantile(level: object) -> float:
    """Return the z-score of a two-sided interval."""
    from statistics import NormalDist  # Slow to import, and seldom needed.

    return -NormalDist().inv_cdf(read_tail_probability(level))


def resolve_level(intervals: bool, level: float | None) -> float | None:
    """Return the confidence level, or None for no intervals. A `level` implies `intervals`."""
    if intervals not in (True, False, None):
        raise TypeError(
            f"intervals must be True or False, not {format_value(intervals)}. Pass a confidence "
            "level as level=, such as level=0.9."
        )
    if level is None:
        return DEFAULT_LEVEL if intervals else None
    read_tail_probability(level)
    return float(level)


def read_tail_probability(level: object) -> float:
    """Return the probability in each tail outside a two-sided interval."""
    value = read_real(level, "level")
    if not 0.0 < value < 1.0:
        raise ValueError(
            f"level must lie between 0 and 1, such as 0.95, not {format_value(level)}."
        )
    return (1.0 - value) / 2.0


def compute_wilson_bounds(successes: Floats, trials: Floats, z: float) -> Bounds:
    """Return the Wilson score bounds of each ratio; 0 and 1 where there were no trials."""
    failures = trials - successes
    center = successes + z * z / 2.0
    radius = z * np.sqrt(divide(successes, trials, 0.0) * failures + z * z / 4.0)
    low, high = (center - radius) / (trials + z * z), (center + radius) / (trials + z * z)
    return np.where(successes > 0.0, low, 0.0), np.where(failures > 0.0, high, 1.0)


def compute_mean_bounds(
    successes: Floats,
    trials: Floats,
    is_selected: Array,
    z: float,
    zero_division: float,
    sum_classes: Callable[[Floats], Values],
) -> Bounds:
    """Bound the mean of the selected ratios: add the distances to their bounds in quadrature.

    `sum_classes` returns one sum, or a sum for each partition.
    """
    if math.isnan(zero_division):
        is_selected, zero_division = is_selected & (trials > 0.0), 0.0
    values = divide(successes, trials, zero_division)
    low, high = compute_wilson_bounds(successes, trials, z)
    variances = divide(values * (1.0 - values), trials, 0.0)
    terms = 1.0, values, (values - low) ** 2, (high - values) ** 2, variances
    count, total, below, above, variance = (sum_classes(term * is_selected) for term in terms)
    # Each class's interval is skewed away from 0 and 1, but the mean of many is near normal.
    # Without this correction, 95% intervals cover as little as 85% if classes have few errors.
    normal = z * z * variance * (count >= _MIN_CLASSES_FOR_NORMAL)
    low = divide(total - np.sqrt(np.maximum(below, normal)), count, 0.0)
    high = divide(total + np.sqrt(np.maximum(above, normal)), count, 1.0)
    return np.maximum(low, 0.0), np.minimum(high, 1.0)
