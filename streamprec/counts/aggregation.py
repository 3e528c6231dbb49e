"""Aggregate a large batch before its labels are looked up, one cache-sized chunk at a time."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from streamprec.counts.table import CountTable, add_pairs, to_count_table
from streamprec.inputs.arrays import Array, Indices
from streamprec.inputs.batch import Batch
from streamprec.inputs.columns import Column, sort_distinct
from streamprec.inputs.labels import Label, check_class_count
from streamprec.inputs.weights import to_float_weights

CHUNK_ROWS = 1 << 16
MIN_AGGREGATED_ROWS = 2048
"""The smallest batch for which aggregation saves time."""

_MAX_JOINT_WIDTH = 256
type _Chunk = tuple[Indices, Indices, Array | None]


class _CodeRange(NamedTuple):
    """The codes `low <= code < low + width`, where `width` is a power of two."""

    low: int
    width: int


class _OutOfRangeError(Exception):
    """A chunk has a code outside the range that was estimated from the first chunk."""


def aggregate_batch(batch: Batch, ignore: frozenset[Label], class_count: int) -> Batch | CountTable:
    """Return a smaller equivalent of `batch` if one is cheap to compute, else `batch`.

    With few classes, that is its distinct pairs, weighted. With many, it is a `CountTable`, which
    has no pairs, so `ignore` is applied here. A table is not built if `class_count`, the number of
    known classes, exceeds the number of rows.
    """

    def aggregate(codes: _CodeRange) -> Batch | CountTable:
        row_count = batch.row_count
        if codes.width <= _MAX_JOINT_WIDTH and codes.width**2 <= row_count // 4:
            return _count_pairs(batch, codes)
        is_integer = batch.truth.values is None and batch.pred.values is None
        if not is_integer or class_count > row_count:
            return batch
        if codes.width <= 8 * row_count and _is_dense(batch, codes):
            labels = np.arange(codes.width) + codes.low
            return _count_classes(_iterate_chunks(batch, codes), labels, ignore)
        return batch if row_count <= 2 * CHUNK_ROWS else _count_sparse_classes(batch, ignore)

    return _call_with_range(batch, aggregate)


def aggregate_pairs(batch: Batch) -> Batch:
    """Return the distinct pairs of a large batch with few classes, weighted; else the batch."""
    if batch.row_count < MIN_AGGREGATED_ROWS:
        return batch

    def aggregate(codes: _CodeRange) -> Batch:
        return _count_pairs(batch, codes) if codes.width**2 <= 2 * batch.row_count else batch

    return _call_with_range(batch, aggregate)


def _call_with_range[Result](batch: Batch, aggregate: Callable[[_CodeRange], Result]) -> Result:
    # Assuming the first chunk's range, and checking the other chunks while they are in the cache,
    # reads the batch from memory once rather than twice.
    first_chunk = batch if batch.row_count <= CHUNK_ROWS else batch[:CHUNK_ROWS]
    try:
        return aggregate(_find_code_range(first_chunk))
    except _OutOfRangeError:
        return aggregate(_find_code_range(batch))


def _find_code_range(batch: Batch) -> _CodeRange:
    truth, pred = batch.truth.codes, batch.pred.codes
    low, max_offset = 0, _reduce_bitwise_or(truth, pred)
    if not 0 <= max_offset < 1 << 16:
        low = min(int(truth.min()), int(pred.min()))
        max_offset = max(int(truth.max()), int(pred.max())) - low
        if 0 < low < max_offset:  # Starting at 0 saves a subtraction per row.
            low, max_offset = 0, max_offset + low
    return _CodeRange(low, 1 << max_offset.bit_length())


def _reduce_bitwise_or(truth: Array, pred: Array) -> int:
    """Return an upper bound of all codes in one pass. It is negative if any code is."""
    return int(np.bitwise_or.reduce(truth)) | int(np.bitwise_or.reduce(pred))


def _is_dense(batch: Batch, codes: _CodeRange) -> bool:
    """Return whether a column per integer in `codes` takes memory linear in the class count."""
    if codes.width <= 1 << 16:
        return True
    sample = batch.truth.codes[:: batch.row_count // CHUNK_ROWS + 1]
    return codes.width <= 512 * len(sort_distinct(sample))


def _iterate_chunks(batch: Batch, codes: _CodeRange) -> Iterator[_Chunk]:
    for start in range(0, batch.row_count, CHUNK_ROWS):
        rows = slice(start, start + CHUNK_ROWS)
        truth = batch.truth.codes[rows].astype(np.intp, copy=False)
        pred = batch.pred.codes[rows].astype(np.intp, copy=False)
        if codes.low:
            truth, pred = truth - codes.low, pred - codes.low
        if start and not 0 <= _reduce_bitwise_or(truth, pred) < codes.width:
            raise _OutOfRangeError
        yield truth, pred, None if batch.weights is None else batch.weights[rows]


def _count_pairs(batch: Batch, codes: _CodeRange) -> Batch:
    counts = np.zeros(codes.width**2)
    for truth, pred, weights in _iterate_chunks(batch, codes):
        if codes.width == 2 and weights is None:  # Three `count_nonzero` calls beat one `add.at`.
            tp, support, predicted = map(np.count_nonzero, (truth & pred, truth, pred))
            counts += len(truth) - support - predicted + tp, predicted - tp, support - tp, tp
        else:
            pair_codes = truth * codes.width
            pair_codes += pred
            np.add.at(counts, pair_codes, to_float_weights(weights))
    used = (counts > 0).nonzero()[0]
    truth, pred = np.divmod(used, codes.width)
    if codes.low:
        truth, pred = truth + codes.low, pred + codes.low
    return Batch(Column(truth, batch.truth.values), Column(pred, batch.pred.values), counts[used])


def _count_classes(chunks: Iterator[_Chunk], labels: Array, ignore: frozenset[Label]) -> CountTable:
    """Count chunks whose codes are indices into the integer array `labels`."""
    ignored = np.isin(labels, _select_int64(ignore)).nonzero()[0].tolist() if ignore else []
    table = np.zeros((3, len(labels)))
    for truth, pred, weights in chunks:
        if ignored:  # As a true positive, a skipped row changes only the ignored label's column.
            pred = np.where(np.isin(truth, ignored), truth, pred)
        add_pairs(table, truth, pred, weights)
    return to_count_table(table, None, labels)


def _count_sparse_classes(batch: Batch, ignore: frozenset[Label]) -> CountTable:
    labels = np.empty(0, np.int64)
    start = 0
    while start < batch.row_count:
        stop = start + max(CHUNK_ROWS, len(labels))  # Growing steps amortize sorting `labels`.
        labels = sort_distinct(labels, batch.truth.codes[start:stop], batch.pred.codes[start:stop])
        check_class_count(len(labels))
        start = stop
    batches = (batch[i : i + CHUNK_ROWS] for i in range(0, batch.row_count, CHUNK_ROWS))
    chunks = (
        (labels.searchsorted(rows.truth.codes), labels.searchsorted(rows.pred.codes), rows.weights)
        for rows in batches
    )
    return _count_classes(chunks, labels, ignore)


def _select_int64(labels: frozenset[Label]) -> list[int]:
    return [int(label) for label in labels if isinstance(label, int) and -(2**63) <= label < 2**63]
