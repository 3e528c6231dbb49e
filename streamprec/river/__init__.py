"""A drop-in replacement for `river.metrics`, with the same results.

The names in `OURS` are implemented by streamprec. Every other name is re-exported from river.

>>> from streamprec import river as metrics
>>> metric = metrics.MacroF1()
>>> metric.update_many([0, 1, 2, 2], [0, 0, 2, 2])
>>> metric
MacroF1: 55.56%
>>> metric.accumulator.recall("none")
{0: 1.0, 1: 0.0, 2: 1.0}
"""

import sys
from typing import Any

from river import metrics as _river_metrics

from streamprec.river.metric import Metric
from streamprec.river.named import (
    F1,
    MCC,
    Accuracy,
    BalancedAccuracy,
    CohenKappa,
    FBeta,
    Jaccard,
    MacroF1,
    MacroFBeta,
    MacroJaccard,
    MacroPrecision,
    MacroRecall,
    MicroF1,
    MicroFBeta,
    MicroJaccard,
    MicroPrecision,
    MicroRecall,
    Precision,
    Recall,
    WeightedF1,
    WeightedFBeta,
    WeightedJaccard,
    WeightedPrecision,
    WeightedRecall,
)

__all__ = [
    "F1",
    "MCC",
    "Accuracy",
    "BalancedAccuracy",
    "CohenKappa",
    "FBeta",
    "Jaccard",
    "MacroF1",
    "MacroFBeta",
    "MacroJaccard",
    "MacroPrecision",
    "MacroRecall",
    "Metric",
    "MicroF1",
    "MicroFBeta",
    "MicroJaccard",
    "MicroPrecision",
    "MicroRecall",
    "Precision",
    "Recall",
    "WeightedF1",
    "WeightedFBeta",
    "WeightedJaccard",
    "WeightedPrecision",
    "WeightedRecall",
]
OURS = tuple(__all__)
__all__ += sorted(set(_river_metrics.__all__) - set(OURS))

# An import statement does not call `__getattr__`, so register river's submodules explicitly.
sys.modules.update(
    (__name__ + name.removeprefix("river.metrics"), module)
    for name, module in sys.modules.copy().items()
    if name.startswith("river.metrics.")
)


def __getattr__(name: str) -> Any:
    if name.startswith("__") or not hasattr(_river_metrics, name):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(_river_metrics, name)
