"""Aggregation of label tensors on their device, to copy only distinct pairs to the host."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from torch import Tensor

_MIN_DEVICE_ROW_COUNT = 1 << 15


def is_large_on_device(y_true: Tensor, y_pred: Tensor) -> bool:
    """Return whether both are integer tensors large enough to aggregate on their device."""
    return not y_true.is_cpu and all(
        not getattr(labels, "is_cpu", True)
        and (labels.device, labels.shape) == (y_true.device, y_true.shape)
        and labels.ndim == 1
        and len(labels) >= _MIN_DEVICE_ROW_COUNT
        and str(labels.dtype).startswith("torch.int")
        for labels in (y_true, y_pred)
    )


def aggregate_tensors(y_true: Tensor, y_pred: Tensor) -> tuple[Tensor, Tensor, Tensor | None]:
    """Reduce two integer tensors to their distinct pairs and the count of each."""
    minimum = min(int(y_true.min()), int(y_pred.min()))
    width = max(int(y_true.max()), int(y_pred.max())) - minimum + 1
    if width > 2**31:  # The pair codes could overflow int64.
        return y_true, y_pred, None
    pair_codes = (y_true.long() - minimum) * width + (y_pred.long() - minimum)
    pair_codes, counts = pair_codes.unique(return_counts=True)
    return pair_codes // width + minimum, pair_codes % width + minimum, counts
