"""Validation of scores, and their order-preserving encoding as integer ranks.

A rank is the bit pattern of a float, read as an ordered integer. Dropping its low bits quantizes
scores with constant relative precision. A probability p above 0.5 is encoded through 1 - p, so
that the precision near 1 equals the precision near 0.
"""

import math
from struct import Struct

import numpy as np

from streamprec.inputs.arrays import (
    Array,
    Floats,
    check_length,
    find_min_max,
    flatten_array,
    get_shape,
    is_scalar,
    read_numbers,
    read_real,
    stack_rows,
)
from streamprec.inputs.batch import Batch
from streamprec.inputs.columns import Column, read_column
from streamprec.inputs.labels import format_value

_pack_float = Struct(">d").pack
_HALF_BITS = int(np.float64(0.5).view(np.int64))
_INFINITY_BITS = np.float64(math.inf).view(np.int64)
_MAGNITUDE_MASK = np.int64(2**63 - 1)


def read_score(score: object, logits: bool) -> float:
    number = read_real(score, "A score")
    if number != number:
        raise create_nan_error()
    if not (logits or 0.0 <= number <= 1.0):
        raise ValueError(
            f"The score {number} is not a probability from 0 to 1. For raw scores, pass "
            "logits=True to the constructor."
        )
    return number


def create_nan_error() -> ValueError:
    return ValueError("A score is NaN or missing. Drop that row, or give it a score.")


def check_scores(scores: Array, logits: bool) -> None:
    if scores.size:
        for extreme in find_min_max(scores):
            read_score(extreme, logits)


def read_score_batch(
    y_true: object, y_score: object, w: object, logits: bool
) -> Batch[Column, Array]:
    """Return a flat batch with one score per true label. The scores are not yet validated."""
    y_true, y_score = stack_rows(y_true), stack_rows(y_score)
    shape = get_shape(y_score)
    if len(shape) > 1 and shape == get_shape(y_true):
        y_true, y_score = flatten_array(y_true), flatten_array(y_score)
    elif shape[1:] not in ((), (1,)):
        raise _create_shape_error(shape, logits)
    if is_scalar(y_score):
        raise TypeError(f"scores must have one item per row, not {format_value(y_score)}.")
    truth, scores = read_column(y_true, "y_true"), read_numbers(y_score, 0, "scores")
    check_length("scores", len(scores), len(truth))
    return Batch(truth, scores, None).with_weights(w, shape)


def _create_shape_error(shape: tuple[int, ...], logits: bool) -> ValueError:
    if logits:
        advice = "the positive class's logit minus the other's, such as scores[:, 1] - scores[:, 0]"
    else:
        advice = (
            "the positive class's probability, such as scores[:, 1]; or of two logits their "
            "difference, scores[:, 1] - scores[:, 0], with logits=True"
        )
    return ValueError(
        f"scores has shape {shape}, which y_true has not. For two classes, pass {advice}. "
        "For more, use ClassCurves, or an Accumulator with no threshold."
    )


def to_ranks(scores: Array, logits: bool) -> Array:
    scores = scores.astype(np.float64, copy=False)
    if logits:
        bits = scores.view(np.int64)
        signs = bits >> 63
        ranks: Array = bits & _MAGNITUDE_MASK
        ranks ^= signs
        ranks -= signs
        return ranks
    ranks = np.minimum(scores, 0.5).view(np.int64)
    ranks &= _MAGNITUDE_MASK  # For -0.0.
    complements = 1.0 - scores
    ranks -= np.minimum(complements, 0.5, out=complements).view(np.int64)
    return ranks


def to_rank(score: float, logits: bool) -> int:
    """Return `to_ranks` of a single score, ten times faster."""
    if logits:
        return -_float_to_bits(-score) if score < 0.0 else _float_to_bits(abs(score))
    if score < 0.5:
        return _float_to_bits(abs(score)) - _HALF_BITS
    return _HALF_BITS - _float_to_bits(1.0 - score)


def _float_to_bits(number: float) -> int:
    return int.from_bytes(_pack_float(number))


def to_scores(ranks: Array, logits: bool) -> Floats:
    """Return the lowest score that has each rank or a higher one."""
    if logits:
        magnitudes = np.abs(np.clip(ranks, -_INFINITY_BITS, _INFINITY_BITS)).view(np.float64)
        signed: Floats = np.where(ranks < 0, -magnitudes, magnitudes)
        return signed
    lower_half = (_HALF_BITS - np.abs(np.clip(ranks, -_HALF_BITS, _HALF_BITS))).view(np.float64)
    upper_half = 1.0 - lower_half
    upper_half = np.where(1.0 - upper_half > lower_half, np.nextafter(upper_half, 1.0), upper_half)
    return np.where(ranks < 0, lower_half, upper_half)
