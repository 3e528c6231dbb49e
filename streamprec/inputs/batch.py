"""A batch of parsed rows."""

from typing import Any, Protocol, Self

import numpy as np

from streamprec.inputs.arrays import Array, check_length, flatten_array, get_shape, stack_rows
from streamprec.inputs.columns import Column, read_column
from streamprec.inputs.weights import UNIT_WEIGHT, read_weights

ALL_ROWS = slice(None)


class BatchSide(Protocol):
    """The true values or the predictions of a batch, such as a `Column` or an array."""

    def __len__(self) -> int: ...
    def __getitem__(self, rows: Array | slice, /) -> Self: ...
    def tolist(self) -> list[Any]: ...


class Batch[Truth: BatchSide = Column, Pred: BatchSide = Column]:
    """True values, predictions and optional weights, with one of each per row."""

    __slots__ = ("pred", "row_count", "shape", "truth", "weights")

    def __init__(self, truth: Truth, pred: Pred, weights: Array | None) -> None:
        self.truth = truth
        self.pred = pred
        self.weights = weights
        side: BatchSide = truth
        self.row_count = len(side.codes if type(side) is Column else side)  # Avoids a Python call.
        self.shape: tuple[int, ...] = ()  # The original shape, if the rows were flattened.

    def flatten_like_rows(self, container: object) -> object:
        """Flatten weights, keys or timestamps if their shape is `self.shape`."""
        has_same_shape = self.shape and get_shape(stack_rows(container)) == self.shape
        return flatten_array(container) if has_same_shape else container

    def broadcast_to_rows[Values: BatchSide](self, values: Values, name: str) -> Values:
        """Return one value per row, from one per row or one per index of the first axis."""
        if self.shape and len(values) == self.shape[0] != self.row_count:
            return values[np.arange(len(values)).repeat(self.row_count // len(values))]
        check_length(name, len(values), self.row_count)
        return values

    def with_weights(self, w: object, shape: tuple[int, ...] = ()) -> Self:
        """Set the weights and the original shape in place, and return `self`."""
        self.shape = shape if len(shape) > 1 else ()
        if w is not None:
            weights = read_weights(self.flatten_like_rows(w), self.row_count)
            self.weights = self.broadcast_to_rows(weights, "w")
        return self

    def with_sides[NewTruth: BatchSide, NewPred: BatchSide](
        self, truth: NewTruth, pred: NewPred
    ) -> Batch[NewTruth, NewPred]:
        """Return a new batch of `truth` and `pred`, with the same weights and shape."""
        batch = Batch(truth, pred, self.weights)
        batch.shape = self.shape
        return batch

    def __getitem__(self, rows: Array | slice) -> Batch[Truth, Pred]:
        if rows is ALL_ROWS:
            return self
        weights = None if self.weights is None else self.weights[rows]
        return Batch(self.truth[rows], self.pred[rows], weights)

    def find_weighted_rows(self) -> Array | slice:
        """Return the indices of the rows with a non-zero weight, or `ALL_ROWS`."""
        if self.weights is None or np.count_nonzero(self.weights) == self.row_count:
            return ALL_ROWS
        return self.weights.nonzero()[0]

    def drop_zero_weights(self) -> Batch[Truth, Pred]:
        return self if self.weights is None else self[self.find_weighted_rows()]

    def sum_weights(self) -> float:
        return float(self.row_count if self.weights is None else self.weights.sum(dtype=np.float64))

    def to_lists(self) -> tuple[list[Any], list[Any], list[float]]:
        """Return the true values, predictions and weights in the form that `update` accepts."""
        if self.weights is None:
            weights = [UNIT_WEIGHT] * self.row_count
        else:
            weights = self.weights.astype(np.float64).tolist()
        return self.truth.tolist(), self.pred.tolist(), weights


def read_batch(y_true: object, y_pred: object, w: object) -> Batch:
    """Read a batch of label pairs."""
    truth, pred = read_column(y_true, "y_true"), read_column(y_pred, "y_pred")
    check_length("y_pred", len(pred.codes), len(truth.codes))
    batch = Batch(truth, pred, None)
    return batch if w is None else batch.with_weights(w)
