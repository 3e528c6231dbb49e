"""Parsing of rows with a prediction from each of several models."""

from collections.abc import Collection, Mapping
from typing import Any

from streamprec.inputs.arrays import Array, check_length, to_vector, unwrap_narwhals
from streamprec.inputs.batch import Batch
from streamprec.inputs.columns import Column, read_column
from streamprec.inputs.label_arrays import read_labels
from streamprec.inputs.labels import Label, format_value
from streamprec.inputs.settings import Settings
from streamprec.inputs.thresholds import Threshold

MAX_MODELS = 32


class ModelPredictions:
    """The predictions of a batch, as a column for each model."""

    def __init__(self, columns: dict[str, Column]) -> None:
        self.columns = columns

    def __len__(self) -> int:
        return max(map(len, self.columns.values()), default=0)

    def __getitem__(self, rows: Array | slice) -> ModelPredictions:
        return ModelPredictions({name: column[rows] for name, column in self.columns.items()})

    def tolist(self) -> list[tuple[tuple[str, Label], ...]]:
        rows = zip(*(column.tolist() for column in self.columns.values()))
        return [tuple(zip(self.columns, row)) for row in rows]


def read_model_predictions(predictions: object) -> Mapping[str, object]:
    """Return predictions by model name, from a mapping or a validated row's tuple of pairs."""
    if type(predictions) is tuple and all(type(p) is tuple and len(p) == 2 for p in predictions):
        predictions = dict(predictions)
    if not (isinstance(predictions, Mapping) and predictions):
        raise TypeError(
            "Give each model's prediction under its name, as in {'old': a, 'new': b}, not "
            f"{format_value(predictions)}."
        )
    return predictions


def check_model_names(names: Collection[str], known: list[str]) -> None:
    if known and set(names) != set(known):
        raise ValueError(
            f"These are the predictions of {format_value(list(names))}, but the models are "
            f"{format_value(known)}. Give every model's in every row, with None where one has none."
        )
    if not set(map(type, names)) <= {str}:
        raise TypeError(f"Model names must be strings, not {format_value(list(names))}.")
    if len(names) > MAX_MODELS:
        raise ValueError(f"{len(names):,} models is over the limit of {MAX_MODELS}.")


def read_model_rows(
    y_true: Any,
    y_pred: Any,
    w: object,
    settings: Settings,
    axis: int | None,
    threshold: Threshold | None,
) -> Batch[Column, ModelPredictions]:
    y_pred = unwrap_narwhals(y_pred)
    if hasattr(y_pred, "columns"):
        names = list(getattr(y_pred, "column_names", None) or y_pred.columns)
        y_pred = {name: y_pred[name] for name in names}
    if not hasattr(y_true, "__len__"):
        y_true = to_vector(y_true, "y_true")  # An iterator must be read once per model.
    if not isinstance(y_pred, Mapping):
        rows = list(map(read_model_predictions, to_vector(y_pred, "y_pred")))
        check_length("y_pred", len(rows), len(y_true))
        if not rows:
            return Batch(read_column(y_true, "y_true"), ModelPredictions({}), None)
        for row in rows:
            if row.keys() != rows[0].keys():
                check_model_names(row, list(rows[0]))
        y_pred = {name: [row[name] for row in rows] for name in rows[0]}
    check_model_names(read_model_predictions(y_pred), [])
    batches = {
        name: read_labels(y_true, y, None, settings, axis, threshold) for name, y in y_pred.items()
    }
    first = next(iter(batches.values()))
    pred = ModelPredictions({name: batch.pred for name, batch in batches.items()})
    return Batch(first.truth, pred, None).with_weights(w, first.shape)
