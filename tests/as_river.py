"""A pytest plugin that replaces river's classes with streamprec's, to run river's own tests."""

import sys
from types import SimpleNamespace

from river import metrics

from streamprec import river as streamprec_metrics

# river's other metrics are built from its own classes, around a shared confusion matrix.
original_metrics = SimpleNamespace(**vars(metrics))
for name, module in list(sys.modules.items()):
    if name.startswith("river.metrics.") and getattr(module, "metrics", None) is metrics:
        module.metrics = original_metrics

for name in set(streamprec_metrics.OURS) - {"Metric"}:
    setattr(metrics, name, getattr(streamprec_metrics, name))
