"""Per-class counts for any number of partitions, as sorted arrays with no dict entry per cell."""

from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import chain, compress

import numpy as np

from streamprec.counts.summation import sum_groups_deterministically
from streamprec.counts.table import add_pairs, find_nonzero_columns
from streamprec.inputs.arrays import Array, Floats, Indices
from streamprec.inputs.batch import Batch
from streamprec.inputs.columns import (
    Column,
    concatenate_columns,
    concatenate_ranges,
    factorize,
    factorize_integers,
    find_run_starts,
)
from streamprec.inputs.keys import Key
from streamprec.inputs.labels import Label, check_class_count

type Decode = Callable[[Indices], tuple[Indices, Array]]
"""Maps partition codes to their key indices and periods."""


class Cells:
    """Column i of `table` counts `labels[label_index[i]]` for `keys[key[i]]` in `period[i]`.

    The cells are distinct, and sorted by `key`, `period` and `label_index`. `labels[0]` is None.
    """

    def __init__(
        self,
        keys: list[Key],
        labels: list[Label],
        key: Indices,
        period: Array,
        label_index: Indices,
        table: Floats,
    ) -> None:
        self.keys, self.labels = keys, labels
        self.key, self.period, self.label_index = key, period, label_index
        self.table = table

    def __len__(self) -> int:
        return len(self.key)

    def __getitem__(self, cells: Array | slice) -> Cells:
        coordinates = self.key[cells], self.period[cells], self.label_index[cells]
        return Cells(self.keys, self.labels, *coordinates, self.table[:, cells])

    @cached_property
    def key_indices(self) -> dict[Key, int]:
        return dict(zip(self.keys, range(len(self.keys))))

    @cached_property
    def label_indices(self) -> dict[Label, int]:
        return dict(zip(self.labels, range(len(self.labels))))

    @cached_property
    def partition_starts(self) -> Indices:
        """The index of each partition's first cell."""
        return find_run_starts(self.key, self.period)

    @cached_property
    def period_range(self) -> tuple[int, int]:
        """The first and the last period."""
        return int(self.period.min()), int(self.period.max())

    def find_range(self, key: Key, period: int | None = None) -> slice:
        """Return the range of cells that have `key`, and `period` if it is given."""
        key_index = self.key_indices.get(key)
        if key_index is None:
            return slice(0, 0)
        start, stop = self.key.searchsorted((key_index, key_index + 1)).tolist()
        if period is None:
            return slice(start, stop)
        low, high = self.period[start:stop].searchsorted((period, period + 1)).tolist()
        return slice(start + low, start + high)

    def find(self, key: Key, period: int, label: Label) -> int | None:
        """Return the index of a cell, or None if it does not exist."""
        cells = self.find_range(key, period)
        label_index = self.label_indices.get(label, -1)
        cell: int = cells.start + int(self.label_index[cells].searchsorted(label_index))
        return cell if cell < cells.stop and self.label_index[cell] == label_index else None

    def select_periods(self, periods: range) -> Cells:
        """Return the cells in `periods`, by a binary search within the cells of each key."""
        bounds = self.key.searchsorted(np.arange(len(self.keys) + 1, dtype=self.key.dtype))
        targets = np.array([[periods.start], [periods.stop]])
        indices = np.tile(bounds[:-1], (2, 1))
        for bit in reversed(range(int(np.diff(bounds).max(initial=0)).bit_length())):
            probes = indices + (1 << bit)
            is_before = self.period.take(probes - 1, mode="clip") < targets
            indices = np.where(is_before & (probes <= bounds[1:]), probes, indices)
        starts, stops = indices
        return self[concatenate_ranges(starts, (stops - starts).clip(0))]

    def select_active(self, first_period: int | None) -> Cells:
        """Return the cells with a nonzero count, in `first_period` or later."""
        used = find_nonzero_columns(self.table)
        if first_period is not None:
            used = used[self.period[used] >= first_period]
        return self if len(used) == len(self) else self[used]

    def sum_by_label(self) -> Cells:
        """Sum the cells of each label into a single partition."""
        codes, label_indices = factorize_integers(self.label_index)
        sums = [sum_groups_deterministically(row, codes, len(label_indices)) for row in self.table]
        key, period = np.zeros((2, len(label_indices)), label_indices.dtype)
        return Cells([None], self.labels, key, period, label_indices, np.array(sums))


def encode_partitions(
    key: Indices, key_count: int, period: Array | None
) -> tuple[Indices, int, Decode]:
    """Encode each row's (key, period) in order. Return the codes, their bound and a decoder."""
    if period is None:
        return key, key_count, lambda codes: (codes, np.zeros(len(codes), np.int64))
    codes, periods = factorize_integers(period)
    if key_count > 1:
        codes = codes + key * len(periods)
    codes, partitions = _densify_codes(codes, key_count * len(periods))

    def decode(codes: Indices) -> tuple[Indices, Array]:
        key, period_index = np.divmod(partitions.take(codes), max(len(periods), 1))
        return key, periods.take(period_index)

    return codes, len(partitions), decode


def count_cells(key_column: Column, period: Array | None, batch: Batch) -> Cells:
    """Count a batch whose `truth` and `pred` codes are indices into the same list of labels."""
    labels, keys = batch.pred.values or [], key_column.values or []
    partition, partition_count, decode = encode_partitions(key_column.codes, len(keys), period)
    offsets = partition * len(labels)
    truth = batch.truth.codes + offsets
    pred = np.add(batch.pred.codes, offsets, out=offsets)
    if partition_count * len(labels) <= 2 * batch.row_count + 1024:
        cells = np.arange(partition_count * len(labels))
    else:  # Too sparse for a column per possible cell.
        codes, cells = factorize_integers(np.concatenate((truth, pred)))
        truth, pred = codes[: batch.row_count], codes[batch.row_count :]
    table = np.zeros((3, len(cells)))
    add_pairs(table, truth, pred, batch.weights)
    used = find_nonzero_columns(table)
    partition, label_index = np.divmod(cells.take(used), len(labels))
    return Cells(keys, labels, *decode(partition), label_index, table.take(used, axis=1))


def gather_cells(partitions: list[tuple[Key, int, dict[Label, list[float]]]]) -> Cells:
    """Convert (key, period, {label: [tp, fp, fn]}) tuples to unsorted cells, for `sum_cells`."""
    counts = [label_counts for _, _, label_counts in partitions]
    key = np.arange(len(partitions)).repeat(list(map(len, counts)))
    period = np.array([period for _, period, _ in partitions], np.int64).take(key)
    label_index, labels = factorize([None, *chain.from_iterable(counts)])
    columns = chain.from_iterable(label_counts.values() for label_counts in counts)
    table = np.fromiter(chain.from_iterable(columns), np.float64, 3 * len(key)).reshape(-1, 3).T
    return Cells([key for key, _, _ in partitions], labels, key, period, label_index[1:], table)


def sum_cells(chunks: Sequence[Cells]) -> Cells:
    """Sum cells that may be unsorted and have duplicates. Unused keys and labels are dropped."""
    key, keys = _unify_codes([Column(chunk.key, chunk.keys) for chunk in chunks], [])
    label_columns = [Column(chunk.label_index, chunk.labels) for chunk in chunks]
    label_index, labels = _unify_codes(label_columns, [None])
    check_class_count(len(labels) - 1)
    period = np.concatenate([chunk.period for chunk in chunks])
    partition, partition_count, decode = encode_partitions(key, len(keys), period)
    cell_codes = partition * len(labels) + label_index
    cell_codes, cells = _densify_codes(cell_codes, partition_count * len(labels))
    counts = np.concatenate([chunk.table for chunk in chunks], axis=1)
    table = np.array([np.bincount(cell_codes, row, len(cells)) for row in counts], np.float64)
    used = find_nonzero_columns(table)
    partition, label_index = np.divmod(cells.take(used), len(labels))
    return Cells(keys, labels, *decode(partition), label_index, table.take(used, axis=1))


def _unify_codes(columns: list[Column], prefix: list[Label]) -> tuple[Indices, list[Label]]:
    """Concatenate `columns`, as codes into one list: `prefix`, then the values in use."""
    combined = concatenate_columns(*columns)
    new_codes, values = factorize([*prefix, *(combined.values or [])])
    codes = new_codes[len(prefix) :].take(combined.codes)
    is_used = np.bincount(codes, minlength=len(values)) > 0
    is_used[: len(prefix)] = True
    if is_used.all():
        return codes, values
    return (is_used.cumsum() - 1).take(codes), list(compress(values, is_used.tolist()))


def _densify_codes(codes: Indices, bound: int) -> tuple[Indices, Array]:
    """Return `codes` as indices into a sorted array whose length is O(len(codes))."""
    if bound <= 2 * len(codes) + 1024:
        return codes, np.arange(bound)
    return factorize_integers(codes)


_NO_INDICES = np.zeros(0, np.intp)
NO_CELLS = Cells([], [None], _NO_INDICES, _NO_INDICES, _NO_INDICES, np.zeros((3, 0)))
