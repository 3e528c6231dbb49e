"""Parsing of a multilabel batch: its label axis, its ignored cells and its scores."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from streamprec.inputs.arrays import (
    Array,
    check_length,
    get_shape,
    read_numbers,
    stack_rows,
    to_array,
    to_vector,
)
from streamprec.inputs.batch import Batch
from streamprec.inputs.curve_settings import check_same_settings
from streamprec.inputs.label_sets import (
    LabelSets,
    align_columns,
    check_unambiguous,
    find_ignored_cells,
    read_ignore_values,
    read_label_set,
    resolve_list_rows,
)
from streamprec.inputs.labels import Label, canonicalize, format_value, sort_labels
from streamprec.inputs.matrices import read_axis
from streamprec.inputs.settings import Over, Settings
from streamprec.inputs.thresholds import Threshold


class MultilabelSettings(Settings):
    def __init__(
        self,
        classes: Iterable[Label] | None,
        ignore: Iterable[Label],
        over: Over | None,
        ignore_values: Iterable[Label],
        _mixed: bool = False,
    ) -> None:
        super().__init__(classes, None, ignore, over, _mixed)
        self.ignore_values = read_ignore_values(ignore_values)

    def to_keywords(self) -> dict[str, Any]:
        keywords = super().to_keywords()
        del keywords["positive"]
        if self.ignore_values:
            keywords["ignore_values"] = sort_labels(self.ignore_values)
        return keywords

    @property
    def is_default(self) -> bool:
        return super().is_default and not self.ignore_values

    def check_compatible(self, other: Settings) -> None:
        super().check_compatible(other)
        check_same_settings(self, other, ["ignore_values"])


def read_multilabel_batch(
    y_true: object,
    y_pred: object,
    w: object,
    settings: MultilabelSettings,
    axis: int | None,
    threshold: Threshold | None,
) -> Batch[LabelSets, LabelSets]:
    shape: tuple[int, ...] = ()
    if axis is not None:
        y_true, y_pred, shape = _flatten_rows(y_true, y_pred, axis)
    if threshold is not None:
        y_pred = _read_scores(y_pred, threshold)
    if settings.ignore_values and len(get_shape(y_true)) < 2:
        y_true, y_pred = _drop_ignored_cells_by_row(y_true, y_pred, settings)
    truth, pred = LabelSets(y_true, "y_true"), LabelSets(y_pred, "y_pred")
    check_length("y_pred", len(pred), len(truth))
    batch = Batch(truth, pred, None).with_weights(w, shape)
    if not batch.row_count:
        return batch
    rows = [row for side in (truth, pred) if not side.is_list_column for row in side.rows]
    check_unambiguous(rows, settings)
    for side in (truth, pred):
        resolve_list_rows(side.rows, settings, are_labels=side.is_list_column)
    align_columns(truth, pred, settings.classes)
    is_ignored = None
    if settings.ignore_values and isinstance(truth.matrix, np.ndarray):
        _match_columns(pred, truth.names)
        is_ignored = find_ignored_cells(truth.matrix, settings.ignore_values)
        truth.matrix = np.where(is_ignored, False, truth.matrix)
    if threshold is not None and isinstance(pred.matrix, np.ndarray):
        is_unused = False if batch.weights is None else (batch.weights == 0)[:, None]
        scores = read_numbers(pred.matrix.ravel(), 0, "y_pred").reshape(pred.matrix.shape)
        pred.matrix = threshold.apply(
            scores, is_unused if is_ignored is None else is_unused | is_ignored
        )
    if is_ignored is not None and pred.matrix is not None:
        pred.matrix = np.where(is_ignored, False, pred.matrix)
    return batch


def _match_columns(pred: LabelSets, names: list[Label] | None) -> None:
    """Reorder the columns of `pred` to `names`, or raise if it is no dense matrix of those."""
    if not isinstance(pred.matrix, np.ndarray) or Counter(pred.names) != Counter(names):
        raise _create_cell_error()
    if names and pred.names and pred.names != names:
        indices = {name: index for index, name in enumerate(pred.names)}
        pred.matrix, pred.names = pred.matrix[:, [indices[name] for name in names]], names


def _flatten_rows(
    y_true: object, y_pred: object, axis: int
) -> tuple[Array, Array, tuple[int, ...]]:
    """Return two matrices with a column per index of `axis`, and the shape of the other axes."""
    truth, pred = to_array(y_true), to_array(y_pred)
    if truth.shape != pred.shape:
        raise ValueError(
            f"With axis=, y_true and y_pred need one shape, not {truth.shape} and {pred.shape}."
        )
    truth, pred = (np.moveaxis(side, read_axis(axis, side.shape), -1) for side in (truth, pred))
    shape = math.prod(truth.shape[:-1]), truth.shape[-1]
    return truth.reshape(shape), pred.reshape(shape), truth.shape[:-1]


def _read_scores(y_pred: object, threshold: Threshold) -> object:
    """Return a dense matrix of scores; or for rows of {label: score}, their {label: bool}."""
    is_matrix = len(get_shape(y_pred)) > 1
    if is_matrix and hasattr(y_pred, "__array__"):
        return y_pred
    rows = [] if is_matrix else list(to_vector(y_pred, "y_pred"))
    if len(get_shape(matrix := stack_rows(rows))) > 1:
        return matrix
    if is_matrix or not all(isinstance(row, Mapping) for row in rows):
        raise TypeError(
            "With threshold=, y_pred must be a dense matrix of scores with a column per label, or "
            f"rows of {{label: score}}, not {format_value(y_pred)}."
        )
    scores = np.zeros((len(rows), max(map(len, rows), default=0)))
    for index, row in enumerate(rows):
        scores[index, : len(row)] = read_numbers(list(row.values()), 0, "y_pred")
    return [dict(zip(row, flags)) for row, flags in zip(rows, threshold.apply(scores).tolist())]


def _drop_ignored_cells_by_row(
    y_true: object, y_pred: object, settings: MultilabelSettings
) -> tuple[object, object]:
    if not hasattr(y_true, "__len__"):
        y_true = to_vector(y_true, "y_true")  # An iterator can be read only once.
    truths = to_vector(y_true, "y_true")
    if not any(_list_ignored_labels(row, settings) for row in truths):
        return y_true, y_pred
    if len(get_shape(y_pred)) > 1:
        raise _create_cell_error()
    predictions = to_vector(y_pred, "y_pred")
    check_length("y_pred", len(predictions), len(truths))
    rows = [drop_ignored_cells(truth, pred, settings) for truth, pred in zip(truths, predictions)]
    return [truth for truth, _ in rows], [pred for _, pred in rows]


def drop_ignored_cells(
    y_true: Any, y_pred: object, settings: MultilabelSettings
) -> tuple[object, object]:
    """Remove from a row the labels whose value in a {label: flag} truth is in `ignore_values`."""
    ignored = _list_ignored_labels(y_true, settings)
    if not ignored:
        return y_true, y_pred
    predicted = [read_label_set(y_pred, is_truth=False)]
    check_unambiguous(predicted, settings)
    resolve_list_rows(predicted, settings, are_labels=False)
    truth = {label: flag for label, flag in y_true.items() if label not in ignored}
    return truth, set(map(canonicalize, predicted[0])).difference(map(canonicalize, ignored))


def _list_ignored_labels(y_true: object, settings: MultilabelSettings) -> list[Label]:
    values = settings.ignore_values
    if isinstance(y_true, Mapping):
        return [label for label, flag in y_true.items() if canonicalize(flag) in values]
    if not values.isdisjoint(map(canonicalize, read_label_set(y_true, is_truth=True))):
        raise _create_cell_error()
    return []


def _create_cell_error() -> TypeError:
    return TypeError(
        "ignore_values marks cells of the truth. Pass both sides as dense 2-D arrays with the "
        "same columns, or as rows with a {label: flag} truth. To drop a label, use ignore=."
    )
