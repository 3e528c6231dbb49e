"""Score a classifier while its predictions stream in: count once, query any measure later.

>>> acc = Accumulator()
>>> acc.update_many(["cat", "dog", "dog"], ["cat", "cat", "dog"])
>>> acc.precision("macro")
0.75
"""

from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING

from streamprec.alarm import Alarm, AlarmEvent
from streamprec.counts.counters import Counts
from streamprec.evaluation.predictions import evaluate_model
from streamprec.evaluation.prequential import prequential
from streamprec.evaluation.scorer import Scorer
from streamprec.frames import accumulate
from streamprec.ledger import Ledger
from streamprec.reporting.report import Report
from streamprec.reporting.segment_report import SegmentReport
from streamprec.scopes.fading import Fading
from streamprec.scopes.grouped import Grouped
from streamprec.scopes.history import History
from streamprec.scopes.scalar_metric import ScalarQuery
from streamprec.scopes.time_window import TimeWindow
from streamprec.scopes.window import Window
from streamprec.serialization.legacy_modules import register_legacy_modules
from streamprec.serialization.loading import from_json, load, load_all
from streamprec.summaries.accumulator import Accumulator
from streamprec.summaries.class_curves import ClassCurves
from streamprec.summaries.comparison import Comparison
from streamprec.summaries.confusion import Confusion
from streamprec.summaries.curve import Curve
from streamprec.summaries.entities import Entities
from streamprec.summaries.multilabel import Multilabel
from streamprec.summaries.top_k import TopK

__version__ = "0.3.0"

__all__ = [
    "Accumulator",
    "Alarm",
    "AlarmEvent",
    "ClassCurves",
    "Comparison",
    "Confusion",
    "Counts",
    "Curve",
    "Entities",
    "Fading",
    "Grouped",
    "History",
    "Ledger",
    "Multilabel",
    "Report",
    "Scorer",
    "SegmentReport",
    "TimeWindow",
    "TopK",
    "Window",
    "accumulate",
    "evaluate_model",
    "from_json",
    "load",
    "load_all",
    "prequential",
]

_PUBLIC = {name: globals()[name] for name in __all__}

register_legacy_modules(_PUBLIC | {"Running": Accumulator, "Reading": ScalarQuery})

if TYPE_CHECKING:
    from streamprec import plot as plot
    from streamprec import prometheus as prometheus
    from streamprec import river as river
    from streamprec import spark as spark
    from streamprec import torch as torch
else:

    def __getattr__(name: str) -> ModuleType:
        """Load on first use the modules that bring in a heavy library."""
        if name not in ("plot", "prometheus", "river", "spark", "torch"):
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return import_module(f"{__name__}.{name}")
