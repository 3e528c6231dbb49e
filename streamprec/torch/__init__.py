"""A torchmetrics metric, and merging across distributed ranks. Requires the extra `torch`."""

try:
    from streamprec.torch.gather import all_gather
    from streamprec.torch.metric import Metric
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        'This needs torchmetrics. Install streamprec with its extra: pip install ".[torch]"'
    ) from error

__all__ = ["Metric", "all_gather"]
