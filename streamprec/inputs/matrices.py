"""Parsing of predictions with a score per class: arrays of any shape, and single rows."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from streamprec.inputs.arrays import (
    Array,
    Indices,
    check_length,
    find_min_max,
    flatten_array,
    get_column_names,
    get_library_name,
    get_shape,
    read_numbers,
    to_array,
    unwrap_narwhals,
)
from streamprec.inputs.batch import Batch
from streamprec.inputs.column_names import name_columns
from streamprec.inputs.columns import Column, read_column
from streamprec.inputs.labels import Label, canonicalize, format_value
from streamprec.inputs.scores import create_nan_error
from streamprec.inputs.settings import Settings

if TYPE_CHECKING:
    from torch import Tensor

CHUNK_CELLS = 1 << 17


def is_flat(shape: tuple[int, ...]) -> bool:
    return len(shape) < 2 or shape[1:] == (1,) or not shape[0]


class LabeledMatrix:
    """A score matrix with the class of each column, which the summaries read as a data frame."""

    def __init__(self, scores: Array, columns: list[Label]) -> None:
        self.scores, self.columns, self.shape = scores, columns, scores.shape

    def __array__(self, dtype: None = None, copy: bool | None = None) -> Array:
        return np.asarray(self.scores, dtype, copy=copy)


class ScoreMatrix:
    """`scores[i, c, j]` is the score of column c for the row `i * scores.shape[2] + j`.

    Column c is the class `names[c]`, or the integer c if `names` is None.
    """

    def __init__(self, container: Any, settings: Settings, axis: int | None) -> None:
        has_detach = hasattr(type(container), "detach")
        container = container if has_detach else unwrap_narwhals(container)
        # A tensor stays on its device. Half precision is converted later, chunk by chunk.
        is_tensor = has_detach and (not container.is_cpu or container.element_size() < 4)
        scores: Any = container.detach() if is_tensor else to_array(container)
        shape = tuple(scores.shape)
        self._settings = settings
        self._input_shape = shape
        if len(shape) < 2:
            raise ValueError(
                f"y_pred must have a score for each class, but has shape {shape or '(n,)'}. "
                "Pass the model's logits or probabilities. If y_pred holds labels, flatten y_true "
                "to match them; or if y_true is one-hot, pass y_true.argmax(1)."
            )
        if hasattr(scores, "filled"):
            scores = scores.astype(np.float64).filled(np.nan)
        self._is_float = scores.is_floating_point() if is_tensor else scores.dtype.kind == "f"
        if not (is_tensor or scores.dtype.kind in "biuf"):
            scores = read_numbers(scores.ravel(), 0, "y_pred")
            self._is_float = True
        self._axis = axis
        axis = read_axis(axis, shape)
        self.width: int = shape[axis]
        self.shape: tuple[int, ...] = shape[:axis] + shape[axis + 1 :]
        self.scores = scores.reshape(
            math.prod(shape[:axis]), self.width, math.prod(shape[axis + 1 :])
        )
        self.names = name_columns(self.width, get_column_names(container), settings)

    def pair_with_labels(
        self, y_true: object, w: object, allow_integers: bool = False
    ) -> Batch[Column, Indices]:
        """Return a batch of the true labels, with the column index of each as `pred`."""
        true_shape = get_shape(y_true)
        if not (true_shape == self.shape or (len(self.shape) == 1 and is_flat(true_shape))):
            raise ValueError(
                f"y_true has shape {true_shape or '(n,)'} and y_pred {self._input_shape}. For "
                "labels, the shapes must be equal. For scores, y_true needs the shape "
                f"{self.shape}: that of y_pred without the class axis, which axis= specifies."
            )
        if self._axis is None and not (self._is_float or allow_integers):
            raise ValueError(
                f"y_pred has shape {self._input_shape} and a non-float dtype. If these are scores "
                "or votes for each class, pass axis=1; else pass one predicted label per row."
            )
        truth = read_column(flatten_array(y_true) if len(self.shape) > 1 else y_true, "y_true")
        check_length("y_pred", math.prod(self.shape), len(truth))
        batch = Batch(truth, truth.codes, None).with_weights(w, self.shape)
        batch.pred = self._find_true_columns(batch)
        return batch

    def _find_true_columns(self, batch: Batch[Column, Indices]) -> Indices:
        """Return the column index of each true label, or 0 if a dropped row has no column."""
        truth = batch.truth
        if not batch.row_count:
            return np.zeros(0, np.intp)
        if self.names is None and truth.values is None:
            columns: Indices = truth.codes.astype(np.intp, copy=False)
            minimum, maximum = find_min_max(columns)
            if minimum >= 0 and maximum < self.width:
                return columns
            is_known = columns.view(np.uintp) < self.width
        else:
            codes, values = truth.factorize()
            names = range(self.width) if self.names is None else self.names
            column_indices = dict(zip(names, range(self.width)))
            value_columns = [column_indices.get(canonicalize(value), -1) for value in values]
            columns = np.array(value_columns).take(codes)
            is_known = columns >= 0
        if unscored := self.get_counted_labels(batch, ~is_known):
            raise create_column_error(unscored[0], self.names, self.width)
        known_columns: Indices = columns * is_known
        return known_columns

    def get_counted_labels(self, batch: Batch[Column, Indices], rows: Array) -> list[Label]:
        """Return the true classes in the mask `rows`, except in ignored or zero-weight rows."""
        values = batch[rows.nonzero()[0]].drop_zero_weights().truth.factorize()[1]
        return [label for label in self._settings.resolve_classes(values) if label is not None]

    def check_no_nan(self, batch: Batch[Column, Indices], has_nan: Array) -> None:
        if np.count_nonzero(has_nan) and self.get_counted_labels(batch, has_nan):
            raise create_nan_error()

    def is_on_host(self) -> bool:
        return bool(getattr(self.scores, "is_cpu", True))

    def iter_chunks(self) -> Iterator[tuple[slice, Array]]:
        """Yield slices of rows, and their scores as cache-sized arrays of shape (column, row)."""
        outer_size, _, inner_size = self.scores.shape
        if inner_size == 0:
            return
        chunk_size = max(CHUNK_CELLS // self.width, 1)
        if inner_size < chunk_size // 2:
            step = chunk_size // inner_size
            for outer in range(0, outer_size, step):
                chunk = _chunk_to_array(self.scores[outer : outer + step])
                rows = slice(outer * inner_size, (outer + step) * inner_size)
                yield rows, chunk.swapaxes(0, 1).reshape(self.width, -1)
            return
        for outer in range(outer_size):
            for inner in range(0, inner_size, chunk_size):
                chunk = _chunk_to_array(self.scores[outer, :, inner : inner + chunk_size])
                start = outer * inner_size + inner
                yield slice(start, start + chunk.shape[1]), chunk


def _chunk_to_array(scores: Array | Tensor) -> Array:
    """Convert `scores` to an array, with float16 promoted to float32."""
    array = scores if type(scores) is np.ndarray else to_array(scores)
    return array.astype(np.float32) if array.dtype.char == "e" else array


def read_axis(axis: object, shape: tuple[int, ...]) -> int:
    if axis is None and len(shape) > 2:
        raise ValueError(
            f"y_pred has shape {shape}, unlike y_true. If it holds scores, specify the class "
            "axis: axis=1 for (batch, class, ...), or axis=-1 for (batch, token, class)."
        )
    if axis is None:
        axis = 1
    elif not isinstance(axis, int | np.integer) or not -len(shape) <= axis < len(shape):
        raise ValueError(f"y_pred has shape {shape}, so it has no axis {format_value(axis)}.")
    if shape[axis] < 2:
        raise ValueError(
            f"y_pred has shape {shape}, so no class to choose from on axis {axis}. For one score "
            "per row, remove that axis. Then use a Curve, or pass the labels: probabilities >= 0.5 "
            "or logits >= 0."
        )
    return int(axis) % len(shape)


def read_score_row(row: object, settings: Settings) -> tuple[Sequence[Label], list[float]]:
    """Return the classes and the scores of a vector or a {label: score}. None has no scores."""
    if row is None or isinstance(row, Mapping):
        labels = list(map(canonicalize, row or ()))
        settings.resolve_classes(labels)
        values = list(row.values()) if row else []
        return labels, read_numbers(values, 0, "scores").astype(np.float64).tolist()
    if isinstance(row, str | bytes) or len(get_shape(row)) > 1 or not np.iterable(row):
        raise TypeError(
            f"A row's scores must be a vector or a {{label: score}}, not {format_value(row)}. "
            "For a batch, call update_many()."
        )
    scores: list[float] = read_numbers(row, 0, "scores").astype(np.float64).tolist()
    index = list(row.index) if get_library_name(row) == "pandas" and hasattr(row, "index") else None
    return name_columns(len(scores), index, settings) or range(len(scores)), scores


def create_column_error(label: Label, names: Sequence[Label] | None, width: int) -> ValueError:
    columns = f"0 to {width - 1}" if names is None or type(names) is range else format_value(names)
    return ValueError(
        f"The true label {format_value(label)} has no column of scores: they are for {columns}. "
        "List the class of each column in classes=, in column order; or pass "
        f"ignore=[{format_value(label)}] if it marks padding."
    )
