"""The formulas, for one class against the rest.

Each takes `tp, fp, fn, total`, as floats or as arrays, and returns a numerator and a denominator.
Dividing them, and deciding what 0/0 means, is left to the caller.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from streamprec.inputs.arrays import read_real
from streamprec.inputs.labels import format_value

type Values = Any
"""A float, or an array with one value per class."""

type Ratio = tuple[Values, Values]
type Formula = Callable[[Values, Values, Values, Values], Ratio]


def precision(tp: Values, fp: Values, fn: Values, total: Values) -> Ratio:
    return tp, tp + fp


def recall(tp: Values, fp: Values, fn: Values, total: Values) -> Ratio:
    return tp, tp + fn


def jaccard(tp: Values, fp: Values, fn: Values, total: Values) -> Ratio:
    return tp, tp + fp + fn


def specificity(tp: Values, fp: Values, fn: Values, total: Values) -> Ratio:
    tn = total - (tp + fn) - fp
    tn = tn * (tn > 0.0) + 0.0  # Rounding must not make it negative.
    return tn, tn + fp


def fbeta(beta: float) -> Formula:
    # The usual formula divided through by 1 + beta², so that a large beta cannot overflow.
    fp_weight = 1.0 / (1.0 + beta * beta)
    fn_weight = 1.0 - fp_weight if beta > 1.0 else beta * beta * fp_weight
    return lambda tp, fp, fn, total: (tp, tp + fn_weight * fn + fp_weight * fp)


f1 = fbeta(1.0)


def fowlkes_mallows(zero_division: float) -> Formula:
    return _create_formula(lambda p, r: (p * r) ** 0.5, zero_division)


def goodness(beta: float, zero_division: float) -> Formula:
    return _create_formula(lambda p, r: (beta * p + r) / (beta + 1.0), zero_division)


def _create_formula(combine: Callable[[Values, Values], Values], zero_division: float) -> Formula:
    def formula(*counts: Values) -> Ratio:
        precisions = divide(*precision(*counts), zero_division)
        value = combine(precisions, divide(*recall(*counts), zero_division))
        return value, 1.0 * (value == value)  # A NaN gets the denominator 0.

    return formula


def divide(numerator: Values, denominator: Values, zero_division: float) -> Values:
    if not isinstance(denominator, np.ndarray):
        return numerator / denominator if denominator else zero_division
    is_defined = denominator != 0.0
    if np.count_nonzero(is_defined) == is_defined.size:
        return numerator / denominator
    result = np.full(is_defined.shape, zero_division)
    return np.divide(numerator, denominator, out=result, where=is_defined)


def read_beta(beta: object) -> float:
    value = beta if type(beta) is float else read_real(beta, "beta")
    if not 0.0 <= value < math.inf:
        raise ValueError(f"beta must be a finite number of 0 or more, not {format_value(beta)}.")
    return value


def read_zero_division(zero_division: object) -> float:
    if isinstance(zero_division, int | float | np.number):
        value = float(zero_division)
        if value in (0.0, 1.0) or math.isnan(value):
            return value
    raise ValueError(f"zero_division must be 0.0, 1.0 or NaN, not {format_value(zero_division)}.")
