"""The argmax of each row of scores, and the rank of its true class. The lower index wins a tie.

Arrays of scores have the shape (column, row). Each kernel also returns a mask of rows with NaN.
"""

from typing import TYPE_CHECKING, Any

import numpy as np

from streamprec.inputs.arrays import Array, Indices, find_min_max, to_array
from streamprec.inputs.batch import Batch
from streamprec.inputs.columns import Column
from streamprec.inputs.matrices import CHUNK_CELLS, ScoreMatrix

if TYPE_CHECKING:
    from torch import Tensor

_MIN_ROW_WISE_WIDTH = 32
"""Below this column count, NumPy is faster column by column than row by row."""


def find_argmax_columns(matrix: ScoreMatrix, batch: Batch[Column, Indices]) -> Indices:
    if matrix.is_on_host():
        results = [_find_argmax(scores) for _, scores in matrix.iter_chunks()]
    else:
        argmax, has_nan = find_argmax_on_device(matrix.scores)
        results = [(to_array(argmax), to_array(has_nan))]
    return _concatenate_results(matrix, batch, results)


def find_true_ranks(matrix: ScoreMatrix, batch: Batch[Column, Indices]) -> Indices:
    """Return the number of columns that rank above the column `batch.pred` in each row."""
    if matrix.is_on_host():
        results = [_find_ranks(scores, batch.pred[rows]) for rows, scores in matrix.iter_chunks()]
    else:
        ranks, has_nan = find_ranks_on_device(matrix.scores, batch.pred)
        results = [(to_array(ranks), to_array(has_nan))]
    return _concatenate_results(matrix, batch, results)


def read_small_matrix(y_true: Any, y_pred: Any, k: int | None) -> tuple[Indices, Array] | None:
    """Fast path for integer labels and a small float matrix. Return None for other input.

    Return the labels and each row's argmax; or, with `k`, the true class's rank, clipped to `k`.
    """
    pred_type = type(y_pred)
    is_on_host = pred_type is np.ndarray or (pred_type.__name__ == "Tensor" and y_pred.is_cpu)
    if not (is_on_host and type(y_true) is pred_type and y_pred.ndim == 2 and y_true.ndim == 1):
        return None
    row_count, width = y_pred.shape
    if not (row_count and width > 1 and row_count * width <= 4 * CHUNK_CELLS):
        return None
    truth, scores = to_array(y_true), to_array(y_pred)
    if len(truth) != row_count or truth.dtype != np.intp or scores.dtype.char not in "fd":
        return None
    minimum, maximum = find_min_max(truth)
    if minimum < 0 or maximum >= width:
        return None
    indices, has_nan = _find_argmax(scores.T) if k is None else _find_ranks(scores.T, truth)
    if np.count_nonzero(has_nan):
        return None
    return truth, indices if k is None else np.minimum(indices, k, dtype=np.intp)


def _concatenate_results(
    matrix: ScoreMatrix, batch: Batch[Column, Indices], results: list[tuple[Array, Array]]
) -> Indices:
    """Concatenate the results of the chunks. Raise if a counted row contains NaN."""
    if not results:
        return np.zeros(0, np.intp)
    indices, has_nan = results[0] if len(results) == 1 else map(np.concatenate, zip(*results))
    matrix.check_no_nan(batch, has_nan)
    return indices.astype(np.intp, copy=False)


def find_argmax_on_device(scores: Tensor) -> tuple[Tensor, Tensor]:
    maxima, argmax = scores.max(dim=1)
    return argmax.reshape(-1), maxima.isnan().reshape(-1)


def find_ranks_on_device(scores: Tensor, true_columns: Indices) -> tuple[Tensor, Tensor]:
    import torch

    true_indices = torch.tensor(true_columns, device=scores.device).reshape(len(scores), 1, -1)
    true_scores = scores.gather(1, true_indices)
    is_earlier = torch.arange(scores.shape[1], device=scores.device)[:, None] < true_indices
    ranks = ((scores > true_scores) | ((scores == true_scores) & is_earlier)).sum(dim=1)
    return ranks.reshape(-1), scores.isnan().any(dim=1).reshape(-1)


def _find_argmax(scores: Array) -> tuple[Array, Array]:
    width, row_count = scores.shape
    if scores.strides[0] < scores.strides[1] and (width >= _MIN_ROW_WISE_WIDTH or row_count < 1024):
        argmax = scores.T.argmax(axis=1)  # NaN counts as the maximum.
        maxima = scores[argmax, np.arange(row_count)]
    else:
        scores = np.ascontiguousarray(scores)
        maxima = scores.max(axis=0)
        reversed_indices = np.arange(width - 1, -1, -1, dtype=np.min_scalar_type(width))[:, None]
        argmax = width - 1 - ((scores == maxima) * reversed_indices).max(axis=0)
    return argmax, maxima != maxima


def _find_ranks(scores: Array, true_columns: Indices) -> tuple[Array, Array]:
    width, row_count = scores.shape
    true_scores = scores[true_columns, np.arange(row_count)]
    if width < _MIN_ROW_WISE_WIDTH:
        scores = np.ascontiguousarray(scores)
    is_higher = scores > true_scores
    ordered_count = np.count_nonzero(is_higher) + np.count_nonzero(scores < true_scores)
    if ordered_count == row_count * (width - 1):  # There is no tie, and no NaN in other columns.
        return _count_flags(is_higher), true_scores != true_scores
    is_higher |= (scores == true_scores) & (np.arange(width)[:, None] < true_columns)
    return _count_flags(is_higher), np.isnan(scores).any(axis=0)


def _count_flags(flags: Array) -> Array:
    """Return `flags.sum(axis=0)` in the smallest dtype that is sufficient."""
    dtype = np.min_scalar_type(len(flags))
    if flags.strides[0] < flags.strides[1]:
        counts: Array = np.bitwise_count(np.packbits(flags.T, axis=1)).sum(axis=1, dtype=dtype)
        return counts
    return np.add.reduce(flags.view(np.uint8), axis=0, dtype=dtype)
