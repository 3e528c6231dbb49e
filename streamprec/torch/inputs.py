"""Translates torchmetrics' conventions for a model's output into the arguments of `update_many`."""

import math
from typing import NamedTuple

from torch import Tensor

from streamprec.inputs.arrays import get_shape, stack_rows
from streamprec.inputs.matrices import is_flat
from streamprec.summaries.accumulator import Accumulator
from streamprec.summaries.base import BaseState
from streamprec.summaries.class_curves import ClassCurves
from streamprec.summaries.curve import Curve
from streamprec.summaries.multilabel import Multilabel
from streamprec.summaries.top_k import TopK

DEFAULT_THRESHOLD = 0.5

type Options = dict[str, float | None]


class InputFormat(NamedTuple):
    """The arguments of a `Metric` that say what its predictions are. Only shapes say the rest."""

    axis: int | None = None
    threshold: float | None = None
    """A probability, also for logits."""
    logits: bool = False
    is_binary: bool = False

    def convert(
        self, state: BaseState, preds: Tensor, target: Tensor, w: object
    ) -> tuple[Tensor, Tensor, object, Options]:
        """Return `y_true`, `y_pred`, `w` and the keywords for a summary or scope with `state`."""
        summary_type = state.summary_type
        if issubclass(summary_type, Multilabel):
            options = self._get_threshold_options(preds, has_default=True)
            return target, preds, w, options | self._get_axis_option(preds)
        if not issubclass(summary_type, (Accumulator, TopK, ClassCurves, Curve)):
            return target, preds, w, {}
        if preds.ndim > 2 or target.ndim > 2:
            preds, target, w = self._drop_channel_axis(preds, target, w)
        if issubclass(summary_type, Curve):
            return target, preds, w, {}
        shape = preds.shape
        has_class_axis = not is_flat(shape) and shape != target.shape
        if not issubclass(summary_type, Accumulator) or (has_class_axis and self.threshold is None):
            return target, preds, w, self._get_axis_option(preds)

        has_binary_cells = self.is_binary and not (is_flat(shape) or has_class_axis)
        if has_binary_cells and state.settings.is_unrestricted:
            # `update_many` reads equal shapes of three axes as one label per cell.
            preds, target = preds.reshape(shape[0], 1, -1), target.reshape(shape[0], 1, -1)
            w = _reshape_weights(w, shape, target.shape)
        # For another positive class, a probability could be that class's or the class 1's.
        has_default = self.is_binary and state.settings.positive in (None, 1)
        return target, preds, w, self._get_threshold_options(preds, has_default)

    def _drop_channel_axis(
        self, preds: Tensor, target: Tensor, w: object
    ) -> tuple[Tensor, Tensor, object]:
        axis = 1 if self.axis is None else self.axis
        if not -max(preds.ndim, target.ndim) <= axis < max(preds.ndim, target.ndim):
            return preds, target, w  # `update_many` raises.
        if preds.ndim > target.ndim:
            return _squeeze_axis(preds, axis), target, w
        if preds.ndim < target.ndim or (preds.shape[axis] > 1 and _is_floating(preds)):
            squeezed = _squeeze_axis(target, axis)
            return preds, squeezed, _reshape_weights(w, target.shape, squeezed.shape)
        return preds, target, w

    def _get_axis_option(self, preds: Tensor) -> Options:
        # With axis=None a matrix takes the fast path, and raises if it contains integers.
        if self.axis is None:
            return {"axis": 1} if preds.ndim > 2 else {}
        return {} if is_flat(preds.shape) else {"axis": self.axis}

    def _get_threshold_options(self, preds: Tensor, has_default: bool) -> Options:
        """Return the options for one prediction per cell: none, if the predictions are labels."""
        if self.logits and not _is_floating(preds):
            raise TypeError(
                f"logits=True, but preds has the dtype {preds.dtype}. For labels, leave logits "
                "out. For integer logits, pass preds.float()."
            )
        if self.threshold is None and not (self.logits or (has_default and _is_floating(preds))):
            return {}
        threshold = DEFAULT_THRESHOLD if self.threshold is None else self.threshold
        if self.logits:
            odds = threshold / (1.0 - threshold) if threshold < 1.0 else math.inf
            threshold = math.log(odds) if odds else -math.inf
        return {"threshold": threshold, "logits": self.logits}


# These two also take the NumPy arrays that `update_many` accepts.


def _is_floating(preds: Tensor) -> bool:
    return "float" in str(preds.dtype)


def _squeeze_axis(values: Tensor, axis: int) -> Tensor:
    return values.squeeze(axis) if values.shape[axis] == 1 else values


def _reshape_weights(w: object, old_shape: tuple[int, ...], shape: tuple[int, ...]) -> object:
    weights = stack_rows(w)
    return weights.reshape(shape) if get_shape(weights) == old_shape else w
