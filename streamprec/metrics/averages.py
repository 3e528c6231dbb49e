"""Select the classes of a query, and average their scores."""

from math import fsum

from streamprec.counts.counters import MAX_LIST_CLASSES, Counters
from streamprec.counts.summation import sum_deterministically
from streamprec.counts.table import FN, FP, TP
from streamprec.inputs.arrays import Floats, Indices
from streamprec.inputs.labels import Label
from streamprec.inputs.settings import AveragedClasses
from streamprec.metrics.measures import Formula, divide

_CLASS_INDICES = [tuple(range(1, size)) for size in range(MAX_LIST_CLASSES + 1)]
"""Precomputed: creating a `range` or a `zip` would take a third of a query on two classes."""


def compute_mean(
    formula: Formula,
    counters: Counters,
    over: AveragedClasses,
    weighted: bool,
    zero_division: float,
    total: float,
) -> float:
    """Return the macro or the weighted average."""
    if not counters.is_small or type(over) is tuple:
        table = select_table(counters, over)
        tp_row, fn_row = table[TP], table[FN]
        values = divide(*formula(tp_row, table[FP], fn_row, total), zero_division)
        return average_values(values, tp_row + fn_row if weighted else None, zero_division)
    tp_counts, fp_counts, fn_counts = counters.tp, counters.fp, counters.fn
    include_predicted = not weighted and (over == "seen" or counters.settings.classes is not None)
    terms, weights = [], []
    for index in _CLASS_INDICES[counters.capacity]:
        tp, fn = tp_counts[index], fn_counts[index]
        if tp or fn or (include_predicted and fp_counts[index]):
            numerator, denominator = formula(tp, fp_counts[index], fn, total)
            if not denominator:
                if zero_division != zero_division:  # NaN excludes the class.
                    continue
                numerator, denominator = zero_division, 1.0
            if weighted:
                support = tp + fn
                weights.append(support)
                terms.append(numerator / denominator * support)
            else:
                terms.append(numerator / denominator)
    if not terms:
        return zero_division
    return fsum(terms) / (fsum(weights) if weighted else len(terms))


def compute_per_class(
    formula: Formula, counters: Counters, over: AveragedClasses, zero_division: float, total: float
) -> dict[Label, float]:
    """Return the value of each class."""
    if counters.is_small and type(over) is not tuple:
        values, labels = {}, counters.labels
        tp, fp, fn = counters.tp, counters.fp, counters.fn
        for index in _select_indices(counters, over):
            numerator, denominator = formula(tp[index], fp[index], fn[index], total)
            values[labels[index]] = numerator / denominator if denominator else zero_division
        return values
    labels, table = select_sorted_table(counters, over)
    ratio = formula(table[TP], table[FP], table[FN], total)
    return dict(zip(labels, divide(*ratio, zero_division).tolist()))


def average_values(values: Floats, weights: Floats | None, zero_division: float) -> float:
    """Average the values that are not NaN."""
    if zero_division != zero_division:
        is_defined = values == values
        values, weights = values[is_defined], None if weights is None else weights[is_defined]
    if weights is None:
        count = len(values)
        return sum_deterministically(values, count) / count if count else zero_division
    total = sum_deterministically(weights)
    return sum_deterministically(values * weights, total) / total if total else zero_division


def compute_micro(
    formula: Formula, counters: Counters, over: AveragedClasses, zero_division: float, total: float
) -> float:
    """Return the measure of the pooled counts."""
    if total:  # Each pooled class has its own true negatives.
        total *= select_table(counters, over if type(over) is tuple else "seen").shape[1]
    tp, fp, fn = pool_counts(counters, over)
    numerator, denominator = formula(tp, fp, fn, total)
    return numerator / denominator if denominator else zero_division


def pool_counts(counters: Counters, over: AveragedClasses) -> tuple[float, float, float]:
    """Sum the counts of every class, or of those given in `over`."""
    if type(over) is tuple:
        tp, fp, fn = map(sum_deterministically, counters.get_columns(over))
        return tp, fp, fn
    tp, fn = counters.sum_outcomes()
    if counters.is_small:
        return tp, fsum(counters.fp[1:]), fn
    return tp, sum_deterministically(counters.class_table[FP]), fn


def select_table(counters: Counters, over: AveragedClasses) -> Floats:
    """Return the counts of the classes that `over` selects, in no particular order."""
    if isinstance(over, tuple):
        return counters.get_columns(over)
    table = counters.class_table
    columns = _select_columns(counters, table, over)
    return table if columns is None else table.take(columns, axis=1)


def select_labels(counters: Counters, over: AveragedClasses) -> list[Label]:
    """Return the classes that `over` selects, in display order."""
    if counters.is_small and type(over) is not tuple:
        return list(map(counters.labels.__getitem__, _select_indices(counters, over)))
    return select_sorted_table(counters, over)[0]


def select_sorted_table(counters: Counters, over: AveragedClasses) -> tuple[list[Label], Floats]:
    """Return the result of `select_labels`, and the counts in the same order."""
    if isinstance(over, tuple):
        return list(over), counters.get_columns(over)
    index_list, indices = counters.get_sorted_indices()
    table = counters.table.take(indices, axis=1)
    columns = _select_columns(counters, table, over)
    if columns is not None:
        index_list, table = indices.take(columns).tolist(), table.take(columns, axis=1)
    return list(map(counters.labels.__getitem__, index_list)), table


def _select_indices(counters: Counters, over: AveragedClasses) -> list[int]:
    tp, fp, fn = counters.tp, counters.fp, counters.fn
    indices = []
    for index in counters.get_sorted_indices()[0]:
        if tp[index] or fn[index] or (fp[index] and not _needs_support(counters, over)):
            indices.append(index)
    return indices


def _select_columns(counters: Counters, table: Floats, over: AveragedClasses) -> Indices | None:
    """Return the columns that `over` selects, or None for all of them."""
    weight = table[TP] + table[FN]
    if not _needs_support(counters, over):
        weight += table[FP]
    if not len(weight) or weight.item(weight.argmin()):
        return None
    columns: Indices = (weight > 0.0).nonzero()[0]
    return columns


def _needs_support(counters: Counters, over: AveragedClasses) -> bool:
    return over == "truth" and counters.settings.classes is None
