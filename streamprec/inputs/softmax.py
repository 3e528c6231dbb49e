"""The softmax of each row of logits, expressed as log-odds."""

import numpy as np

from streamprec.inputs.arrays import Array, Floats
from streamprec.inputs.matrices import CHUNK_CELLS


def compute_softmax_log_odds(logits: Array) -> Floats:
    """Return `log(p / (1 - p))` for the softmax `p` of `logits`, an array of (class, row).

    Log-odds rank as `p` does, but do not round to 0 or 1 for large logits. A logit of -inf is an
    absent class, and stays -inf.
    """
    class_count, row_count = logits.shape
    log_odds = np.empty(logits.shape)
    chunk_size = max(CHUNK_CELLS // max(class_count, 1), 1)
    for start in range(0, row_count, chunk_size):
        rows = slice(start, start + chunk_size)
        chunk = np.ascontiguousarray(logits[:, rows].T, np.float64)
        log_odds[:, rows] = compute_row_log_odds(chunk).T
    return log_odds


@np.errstate(all="ignore")
def compute_row_log_odds(logits: Floats) -> Floats:
    """Return the log-odds for one row, or for an array of (row, class)."""
    if logits.shape[-1] < 2:
        return np.where(logits == -np.inf, -np.inf, np.inf)
    # `revert` needs bit-identical results for any column order and batch size, so the terms are
    # sorted and added sequentially. `sum` would add them pairwise.
    ordered = logits.copy()
    ordered.sort()
    highest, second = ordered[..., -1:], ordered[..., -2:-1]
    # `fmin` and `fmax` replace the NaN of two equal infinities with 0.
    terms = np.exp(np.fmin(ordered[..., :-1] - second, 0.0))
    remainder = np.add.accumulate(terms, -1)[..., -1:]
    margin, shifted = np.fmax(highest - second, 0.0), np.fmin(logits - highest, 0.0)
    log_odds: Floats = shifted - np.log1p(remainder * np.exp(-margin) - np.exp(shifted))
    # The highest logit has its own formula, because its `1 - p` may be too small to subtract.
    np.copyto(log_odds, margin - np.log(remainder), where=logits == highest)
    log_odds[logits == -np.inf] = -np.inf
    return log_odds
