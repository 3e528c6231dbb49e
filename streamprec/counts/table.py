"""The counting kernel. A table has a column per class and the rows TP, FP and FN."""

from typing import Any, Final, NamedTuple

import numpy as np

from streamprec.counts.commit import Commit, apply_commit
from streamprec.inputs.arrays import Array, Floats, Indices
from streamprec.inputs.columns import Column
from streamprec.inputs.labels import Label
from streamprec.inputs.weights import UNIT_WEIGHT, to_float_weights

TP: Final = 0
FP: Final = 1
FN: Final = 2

MISSING_INDEX: Final = 0
"""The column of missing and ignored labels: its FP is `abstained`, its TP is `skipped`."""

PAIR_STRIDE: Final = 1 << 24
"""Exceeds every class index, so that `high * PAIR_STRIDE + low` packs two integers into one."""


class CountTable(NamedTuple):
    """Counts to add to a summary. Column i of `table` belongs to `labels[i]`."""

    labels: Column
    table: Floats


def prepare_pairs(
    table: Floats, truth: Indices, pred: Indices, weights: Array | None
) -> tuple[Commit, Indices]:
    """Prepare to count index pairs in a contiguous table. Also return the misclassified rows."""
    row_weights = to_float_weights(weights)
    error_rows: Indices = (truth != pred).nonzero()[0]
    error_weights = UNIT_WEIGHT if isinstance(row_weights, float) else row_weights.take(error_rows)
    cells = truth.copy()
    cells[error_rows] += FN * table.shape[1]
    commit: Commit = [
        (np.add.at, table[FP], pred.take(error_rows), error_weights),
        (np.add.at, table.ravel(), cells, row_weights),
    ]
    return commit, error_rows


def add_pairs(table: Floats, truth: Indices, pred: Indices, weights: Array | None) -> None:
    apply_commit(prepare_pairs(table, truth, pred, weights)[0])


def pack_pairs(high: Indices, low: Indices) -> Indices:
    return high * PAIR_STRIDE + low


def unpack_pairs(packed: Indices) -> tuple[Indices, Indices]:
    return packed // PAIR_STRIDE, packed & (PAIR_STRIDE - 1)


def get_row_views(table: Floats) -> tuple[Any, ...]:
    """Return flat views of a contiguous table's rows, which Python indexes faster than arrays."""
    cells = table.ravel().data
    width = len(cells) // 3
    return cells[:width], cells[width : 2 * width], cells[2 * width :]


def widen_table(table: Floats, width: int) -> Floats:
    """Return a copy of a table, or of a stack of tables, padded with zeros to `width` columns."""
    padded = np.zeros((*table.shape[:-1], width))
    padded[..., : table.shape[-1]] = table
    return padded


def find_nonzero_columns(table: Floats) -> Indices:
    """Return the indices of the columns with a nonzero count."""
    is_nonzero: Array = table[TP] + table[FP] + table[FN] > 0
    return is_nonzero.nonzero()[0]


def to_count_table(
    table: Floats, values: list[Label] | None, codes: Array | None = None
) -> CountTable:
    """Return the nonzero columns of `table`. `values` and `codes` encode labels as in `Column`.

    Column i has the code `codes[i]`, or else i. Zero columns are omitted, so that their labels
    never become classes.
    """
    used = find_nonzero_columns(table)
    labels = Column(used if codes is None else codes[used], values)
    return CountTable(labels, table.take(used, axis=1))
