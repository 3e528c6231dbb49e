"""The overlap of true and predicted label sets, counted per label and per row."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from streamprec.counts.label_index import LabelIndex
from streamprec.counts.table import (
    FN,
    FP,
    MISSING_INDEX,
    TP,
    CountTable,
    pack_pairs,
    to_count_table,
    unpack_pairs,
)
from streamprec.inputs.arrays import Array, Floats
from streamprec.inputs.columns import Column, concatenate_columns, factorize_integers, sort_distinct
from streamprec.inputs.label_sets import LabelEntries, LabelSets, read_flags
from streamprec.inputs.labels import Label
from streamprec.inputs.weights import to_float_weights

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_CHUNK_CELLS = 1 << 16
_OUTCOMES = np.array([0, FN, FP, TP])  # Indexed by `is_true + 2 * is_predicted`.
_MAX_FLOAT32_INTEGER = 1 << 24


class Overlap(NamedTuple):
    per_label: CountTable
    per_row: Array
    """A table with a column per row: how many of its labels were TP, FP and FN."""


def count_overlap(
    truth: LabelSets, pred: LabelSets, weights: Array | None, index: LabelIndex
) -> Overlap:
    is_aligned = type(truth.matrix) is type(pred.matrix) and truth.names == pred.names
    if truth.matrix is None or pred.matrix is None or not is_aligned or index.settings.ignore:
        return _count_entries(truth.to_entries(), pred.to_entries(), len(truth), weights, index)
    count_matrices = _count_dense if isinstance(truth.matrix, np.ndarray) else _count_sparse
    return count_matrices(truth.matrix, pred.matrix, truth.names, weights)


def _count_sparse(
    truth: csr_array, pred: csr_array, labels: list[Label] | None, weights: Array | None
) -> Overlap:
    union = truth.astype(np.int8) + 2 * pred.astype(np.int8)  # One pass aligns their entries.
    outcomes, row_count = _OUTCOMES.take(union.data), union.shape[0]
    rows = np.arange(row_count).repeat(np.diff(union.indptr))
    return _count_outcomes(outcomes, rows, row_count, Column(union.indices, labels), weights)


def _count_outcomes(
    outcomes: Array, rows: Array, row_count: int, labels: Column, weights: Array | None
) -> Overlap:
    """Count entries: `outcomes[i]` is the TP, FP or FN of `labels[i]` in the row `rows[i]`."""
    codes, used = factorize_integers(labels.codes)
    table = np.zeros((3, len(used)))
    entry_weights = to_float_weights(None if weights is None else weights[rows])
    np.add.at(table.ravel(), outcomes * len(used) + codes, entry_weights)
    per_row = np.bincount(outcomes * row_count + rows, minlength=3 * row_count)
    return Overlap(to_count_table(table, labels.values, used), per_row.reshape(3, row_count))


def _count_dense(
    truth: Array, pred: Array, labels: list[Label] | None, weights: Array | None
) -> Overlap:
    row_count, width = truth.shape
    chunk_size = max(1, _CHUNK_CELLS // max(width, 1))
    # Matrix products sum either axis faster than NumPy's reductions, and a chunk's sums are exact.
    dtype = np.float32 if weights is None and width < _MAX_FLOAT32_INTEGER else np.float64
    buffer: Array = np.empty((3, min(chunk_size, row_count), width), dtype)
    per_label: Floats = np.zeros((3, width))
    per_row = np.empty((3, row_count), np.intp)
    ones: Array = np.ones(max(min(chunk_size, row_count), width), dtype)
    for start in range(0, row_count, chunk_size):
        rows = slice(start, start + chunk_size)
        is_true, is_pred = read_flags(truth[rows]), read_flags(pred[rows])
        cells = buffer[:, : len(is_true)]
        cells[TP], cells[FP], cells[FN] = is_true & is_pred, is_true < is_pred, is_true > is_pred
        row_weights = ones[: len(is_true)] if weights is None else weights[rows].astype(dtype)
        per_label += row_weights @ cells
        per_row[:, rows] = cells @ ones[:width]
    return Overlap(to_count_table(per_label, labels), per_row)


def _count_entries(
    truth: LabelEntries, pred: LabelEntries, size: int, weights: Array | None, index: LabelIndex
) -> Overlap:
    """Count `size` rows that are given as (row, label) entries."""
    rows = np.concatenate((truth.rows, pred.rows))
    labels = concatenate_columns(truth.labels, pred.labels)
    is_pred = np.arange(len(rows)) >= len(truth.rows)
    index.settings.check_truths(labels[~is_pred])
    class_indices = index.register_column(labels)
    entries = pack_pairs(rows, class_indices) << 1 | is_pred
    # After sorting, a label that is both true and predicted in a row has two adjacent entries.
    entries = sort_distinct(entries[class_indices != MISSING_INDEX])
    cells = entries >> 1
    outcomes = FN - (entries & 1)
    duplicates = (cells[1:] == cells[:-1]).nonzero()[0] + 1
    outcomes[duplicates - 1] = TP
    rows, class_indices = unpack_pairs(np.delete(cells, duplicates))
    outcomes = np.delete(outcomes, duplicates)
    return _count_outcomes(outcomes, rows, size, Column(class_indices, index.labels), weights)
