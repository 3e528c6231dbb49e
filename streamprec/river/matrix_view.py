"""The `cm` attribute of a metric: its current counts, as river's `ConfusionMatrix`."""

import copy
from collections.abc import Iterator, Mapping
from typing import Any, Never

from river.metrics import ConfusionMatrix

from streamprec.inputs.labels import Label
from streamprec.scopes.base import SingleSummaryScope
from streamprec.summaries.accumulator import Accumulator
from streamprec.summaries.confusion import Confusion

_MATRIX_ATTRIBUTES = frozenset(vars(ConfusionMatrix()))


class ConfusionMatrixView(ConfusionMatrix):
    """A read-only matrix of the current counts of `metric`, which river's `cm=` accepts."""

    def __init__(self, metric: Any) -> None:
        self.metric = metric
        self._cache: tuple[object, ConfusionMatrix] = None, ConfusionMatrix()

    def __getattr__(self, name: str) -> object:
        # The inherited methods read the counts through these attributes, which are never set.
        if name not in _MATRIX_ATTRIBUTES:
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        return getattr(self._get_current_matrix(), name)

    def _get_current_matrix(self) -> ConfusionMatrix:
        source = self.metric.accumulator
        summary = source.snapshot() if isinstance(source, SingleSummaryScope) else source.copy()
        positive = getattr(self.metric, "pos_val", None)
        cache_key, matrix = self._cache
        if cache_key != (summary, positive):
            matrix = _build_matrix(summary, positive)
            self._cache = (summary, positive), matrix
        return matrix

    def __repr__(self) -> str:
        return repr(self._get_current_matrix())

    def update(self, y_true: Label, y_pred: Label, w: float = 1.0) -> Never:
        raise TypeError(
            f"The cm of {type(self.metric).__name__} is read-only. Call update and revert only on "
            "that metric; those that share its cm read its counts. Or create "
            "cm = ConfusionMatrix(), and pass cm=cm to every metric."
        )

    revert = update

    def clone(
        self, new_params: dict[str, object] | None = None, include_attributes: bool = False
    ) -> Any:
        """Return an empty, writable matrix, since river's clone of a metric shares no counts."""
        return copy.deepcopy(self) if include_attributes else ConfusionMatrix()


class _DiagonalRow(Mapping[Label, float]):
    """A matrix row of which only the diagonal cell is known."""

    def __init__(self, label: Label, true_positives: float) -> None:
        self._label, self._true_positives = label, true_positives

    def __getitem__(self, predicted_label: Label) -> float:
        if predicted_label != self._label:
            raise _create_off_diagonal_error()
        return self._true_positives

    def __iter__(self) -> Iterator[Label]:
        raise _create_off_diagonal_error()

    def __len__(self) -> int:
        raise _create_off_diagonal_error()


def _create_off_diagonal_error() -> ValueError:
    return ValueError(
        "With more than two classes, this metric does not count the off-diagonal cells of cm. "
        "Construct it with template=Confusion()."
    )


def _build_matrix(summary: Accumulator, positive: Label) -> ConfusionMatrix:
    matrix = (
        _build_multiclass_matrix(summary)
        if positive is None
        else _build_binary_matrix(summary, positive)
    )
    matrix.total_weight = summary.total
    matrix.n_samples = round(matrix.total_weight)
    return matrix


def _build_binary_matrix(summary: Accumulator, positive: Label) -> ConfusionMatrix:
    """Return `positive` against the rest as True and False, as river's binary metrics count."""
    tp, fp, support = summary.counts().get(positive, (0.0, 0.0, 0.0))
    matrix = ConfusionMatrix()
    for y_true, y_pred, weight in (
        (True, True, tp),
        (True, False, support - tp),
        (False, True, fp),
        (False, False, summary.total - support - fp),
    ):
        if weight > 0:
            matrix.update(y_true, y_pred, weight)
    return matrix


def _build_multiclass_matrix(summary: Accumulator) -> ConfusionMatrix:
    class_counts = summary.counts()
    matrix = ConfusionMatrix()
    for label, (tp, fp, support) in class_counts.items():
        matrix.update(label, label, tp)
        # An abstention counts in the sum of its row, and in no column.
        matrix.sum_row[label], matrix.sum_col[label] = support, tp + fp
    if isinstance(summary, Confusion):
        for y_true, y_pred, weight in summary.most_confused(len(class_counts) ** 2):
            matrix.data[y_true][y_pred] = weight
    elif len(class_counts) == 2:
        for y_true, y_pred in zip(class_counts, reversed(class_counts)):
            matrix.data[y_true][y_pred] = class_counts[y_pred].fp
    elif len(class_counts) > 2:
        for label, counts in class_counts.items():
            matrix.data[label] = _DiagonalRow(label, counts.tp)  # type: ignore[assignment]
    return matrix
