"""Parsing of true labels of any shape, paired with predicted labels or a score per class."""

import numpy as np

from streamprec.inputs.arrays import (
    CANONICAL_TYPES,
    Array,
    flatten_array,
    get_library_name,
    get_shape,
    stack_rows,
)
from streamprec.inputs.batch import Batch, read_batch
from streamprec.inputs.columns import Column
from streamprec.inputs.labels import canonicalize
from streamprec.inputs.matrices import ScoreMatrix, is_flat
from streamprec.inputs.ranking import find_argmax_columns, read_small_matrix
from streamprec.inputs.settings import Settings
from streamprec.inputs.thresholds import Threshold, read_thresholded_batch

_MIN_ONE_HOT_VECTOR_COUNT = 3  # A 2 x 2 mask is often one-hot by chance.


def read_labels(
    y_true: object,
    y_pred: object,
    w: object,
    settings: Settings,
    axis: int | None,
    threshold: Threshold | None = None,
) -> Batch:
    """Return a flat batch of label pairs. Scores are reduced to their argmax, or by `threshold`."""
    if threshold is not None:
        if axis is not None:
            raise TypeError("threshold takes one score per true label, so it has no axis=.")
        batch = read_thresholded_batch(y_true, y_pred, w, settings, threshold)
        if not is_flat(batch.shape):
            _check_cells_are_labels(batch, batch.shape, settings)
        return batch
    if axis is None and _is_label_vector(y_true) and _is_label_vector(y_pred):
        return read_batch(y_true, y_pred, w)
    if w is None and axis is None and settings.classes is None:
        indices = read_small_matrix(y_true, y_pred, None)
        if indices is not None:
            return Batch(Column(indices[0]), Column(indices[1]), None)
    y_true, y_pred = stack_rows(y_true), stack_rows(y_pred)
    true_shape, shape = get_shape(y_true), get_shape(y_pred)
    if axis is None and is_flat(true_shape) and is_flat(shape):
        return read_batch(y_true, y_pred, w)
    if axis is not None or true_shape != shape:
        matrix = ScoreMatrix(y_pred, settings, axis)
        paired = matrix.pair_with_labels(y_true, w)
        predictions = Column(find_argmax_columns(matrix, paired), matrix.names)
        return paired.with_sides(paired.truth, predictions)
    if get_library_name(y_true) == "scipy" or get_library_name(y_pred) == "scipy":
        raise ValueError(f"Labels of shape {shape} cannot be sparse. For flags, use Multilabel.")
    batch = read_batch(flatten_array(y_true), flatten_array(y_pred), None)
    _check_cells_are_labels(batch, shape, settings)
    return batch.with_weights(w, shape)


def _check_cells_are_labels(batch: Batch, shape: tuple[int, ...], settings: Settings) -> None:
    # Three axes are (batch, height, width), and one channel cannot hold a flag for each class.
    if settings.is_unrestricted and shape[1] != 1:
        advice = "pass classes= to the constructor, or flatten"
        if len(shape) != 3:
            raise _create_ambiguity_error(shape, "", advice)
        for axis in (1, 2):
            if _is_one_hot(batch.truth, shape, axis) and _is_one_hot(batch.pred, shape, axis):
                raise _create_ambiguity_error(shape, f", and are one-hot along axis {axis}", advice)
    if _could_be_flags(batch, shape, settings):
        reason = ", y_true holds only 0 and 1, and an axis has the length of classes"
        raise _create_ambiguity_error(shape, reason, "flatten")


def _is_one_hot(cells: Column, shape: tuple[int, ...], axis: int) -> bool:
    """Return whether every vector along `axis` of a three-axis `shape` is one-hot."""
    length = shape[axis]
    if length < 2 or len(cells) < _MIN_ONE_HOT_VECTOR_COUNT * length:
        return False
    vectors = cells.codes.reshape(shape).swapaxes(axis, -1)
    # The first vector rules out nearly every mask without a full pass.
    return _has_one_hot_rows(vectors[0, 0], cells) and _has_one_hot_rows(vectors, cells)


def _has_one_hot_rows(rows: Array, cells: Column) -> bool:
    """Return whether `rows`, which holds codes of `cells`, is one-hot along its last axis."""
    codes, values = Column(rows.ravel(), cells.values).factorize()
    labels = list(map(canonicalize, values))
    if not set(labels) <= {0, 1}:
        return False
    return bool((np.array(labels).take(codes).reshape(rows.shape).sum(-1) == 1).all())


def _could_be_flags(batch: Batch, shape: tuple[int, ...], settings: Settings) -> bool:
    """Return whether the cells could be one flag per declared class, channels first or last."""
    if settings.classes is None or len(settings.classes) not in (shape[1], shape[-1]):
        return False
    true_values, predicted_values = (
        set(map(canonicalize, column.factorize()[1])) - {0, 1}
        for column in (batch.truth, batch.pred)
    )
    return true_values <= settings.ignore and predicted_values.isdisjoint(settings.classes)


def _create_ambiguity_error(shape: tuple[int, ...], reason: str, label_advice: str) -> ValueError:
    return ValueError(
        f"y_true and y_pred both have shape {shape}{reason}. If each cell is a label, "
        f"{label_advice} both with .ravel(); declare any padding, as in ignore=[-100]. If they are "
        "multilabel flags, use Multilabel, or template=Multilabel(), with the shape "
        "(rows, classes). If y_true is one-hot, pass the argmax of both over the class axis."
    )


def _is_label_vector(labels: object) -> bool:
    """Return whether `labels` is a flat list or a 1-D array, which takes the fast path."""
    if type(labels) is list:
        return not labels or type(labels[0]) in CANONICAL_TYPES
    return getattr(labels, "ndim", None) == 1
