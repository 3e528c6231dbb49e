"""Cohen's kappa and the Matthews correlation coefficient.

Both compare the observed disagreement with the disagreement that is expected by chance.
"""

import math
from collections.abc import Callable, Iterable

from streamprec.counts.counters import Counters
from streamprec.counts.summation import sum_deterministically
from streamprec.counts.table import FN, FP, MISSING_INDEX, TP
from streamprec.inputs.arrays import Floats
from streamprec.metrics.measures import Values

_MIN_TOTAL, _MAX_TOTAL = 1e-50, 1e50  # A product of four such counts is within a float's range.

type _ClassCounts = Iterable[tuple[Values, Values, Values]]
type _Sum = Callable[[list[Values]], float]


def kappa(counters: Counters) -> float:
    classes, sum_terms, total_tp, total_fn, total_fp, _ = _compute_marginals(counters)
    terms = []
    for tp, fp, fn in classes:
        terms.append((tp + fn) * (total_tp - tp + (total_fp - fp)))
    expected = sum_terms(terms)
    return 1.0 - total_fn * (total_tp + total_fn) / expected if expected else 0.0


def mcc(counters: Counters) -> float:
    # With two classes and no abstentions, the binary formula is three times faster.
    if counters.capacity == 3 and not counters.fp[MISSING_INDEX]:
        _, tp, tn = counters.tp
        _, fp, fn = counters.fp
        return binary_mcc(tp, fp, fn, tn)
    classes, sum_terms, total_tp, total_fn, total_fp, abstained = _compute_marginals(counters)
    cross_terms, true_terms, pred_terms = [], [], []
    for tp, fp, fn in classes:
        support, other_predictions = tp + fn, total_tp - tp + (total_fp - fp)
        cross_terms.append(support * other_predictions)
        true_terms.append(support * (total_tp - tp + (total_fn - fn)))
        pred_terms.append((tp + fp) * other_predictions)
    covariance = sum_terms(cross_terms) - total_fn * (total_tp + total_fn)
    pred_variance = sum_terms(pred_terms) + abstained * (total_tp + (total_fp - abstained))
    return _compute_correlation(covariance, sum_terms(true_terms) * pred_variance)


def binary_mcc(tp: float, fp: float, fn: float, tn: float) -> float:
    total = tp + tn + (fp + fn)
    if total and not _MIN_TOTAL < total < _MAX_TOTAL:
        tp, fp, fn, tn = tp / total, fp / total, fn / total, tn / total
    return _compute_correlation(tp * tn - fp * fn, (tp + fn) * (tn + fp) * ((tp + fp) * (tn + fn)))


def _compute_marginals(counters: Counters) -> tuple[_ClassCounts, _Sum, float, float, float, float]:
    """Return each class's (tp, fp, fn), a function that sums a term per class, and four totals.

    The totals are tp, fn, fp and the abstentions, which are one more predicted class and included
    in fp. The totals of fn and fp differ only by rounding, but using both gives a single class a
    variance of exactly zero. Many classes are returned as one tuple of arrays.
    """
    if counters.is_small:
        tp, fp, fn = counters.tp[1:], counters.fp, counters.fn[1:]
        total_tp, total_fn = math.fsum(tp), math.fsum(fn)
        if _MIN_TOTAL < total_tp + total_fn < _MAX_TOTAL:
            classes = zip(tp, fp[1:], fn)
            return classes, math.fsum, total_tp, total_fn, math.fsum(fp), fp[MISSING_INDEX]
    table = counters.table[:, : len(counters.labels)]
    totals = _sum_rows(table)
    total = totals[0] + totals[1]
    if total and not _MIN_TOTAL < total < _MAX_TOTAL:
        table = table / total
        totals = _sum_rows(table)
    arrays = table[TP, 1:], table[FP, 1:], table[FN, 1:]
    abstained = table.item(FP, MISSING_INDEX)
    return [arrays], lambda terms: sum_deterministically(terms[0]), *totals, abstained


def _sum_rows(table: Floats) -> tuple[float, float, float]:
    total_tp = sum_deterministically(table[TP, 1:])
    return total_tp, sum_deterministically(table[FN]), sum_deterministically(table[FP])


def _compute_correlation(covariance: float, variance_product: float) -> float:
    if variance_product <= 0.0:
        return 0.0
    value = covariance / math.sqrt(variance_product)
    return value if -1.0 <= value <= 1.0 else math.copysign(1.0, value)
