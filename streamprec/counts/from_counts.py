"""Parse per-class counts from the caller, and check that they are consistent."""

from collections.abc import Iterable, Mapping

import numpy as np

from streamprec.counts.summation import sum_deterministically
from streamprec.counts.table import FP, MISSING_INDEX, CountTable, to_count_table
from streamprec.inputs.arrays import read_real
from streamprec.inputs.labels import Label, format_value
from streamprec.inputs.settings import Settings


def read_count_table(counts: Mapping[Label, Iterable[float]], settings: Settings) -> CountTable:
    if not isinstance(counts, Mapping):
        raise TypeError(
            f"counts must map each label to (tp, fp, support), not {format_value(counts)}."
        )
    labels = [settings.read_class_argument("counts", label) for label in counts]
    rows = np.array([_read_class_counts(label, row) for label, row in counts.items()])
    tp, fp, support = rows.reshape(-1, 3).T
    fn = support - tp
    total_fn = sum_deterministically(fn)
    tolerance = 1e-12 * sum_deterministically(support) if np.any(rows % 1.0) else 0.0
    abstained = total_fn - sum_deterministically(fp)
    # Each false positive is a false negative of some other class.
    if abstained < -tolerance or np.any(fp > total_fn - fn + tolerance):
        raise ValueError(
            "counts is inconsistent: there are more false positives than the other classes have "
            f"false negatives in {format_value(dict(counts))}. Include every class."
        )
    table = np.zeros((3, len(labels) + 1))
    table[:, 1:] = tp, fp, fn
    table[FP, MISSING_INDEX] = abstained if abstained > tolerance else 0.0
    return to_count_table(table, [None, *labels])


def _read_class_counts(label: Label, row: Iterable[float]) -> list[float]:
    counts = [read_real(count, "A count") for count in row] if isinstance(row, Iterable) else []
    if len(counts) != 3 or not all(0 <= n < np.inf for n in counts) or counts[0] > counts[2]:
        raise ValueError(
            f"The counts of {format_value(label)} must be (tp, fp, support), finite, non-negative "
            f"and with tp <= support, not {format_value(row)}."
        )
    return counts
