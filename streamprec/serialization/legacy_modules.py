"""The module paths that pickles of 0.1.0 and 0.2.0 name."""

import sys
from collections.abc import Mapping
from types import ModuleType

_PATHS = (
    "accumulators",
    "accumulators.class_curves",
    "accumulators.comparison",
    "accumulators.confusion",
    "accumulators.curve",
    "accumulators.fading",
    "accumulators.grouped",
    "accumulators.history",
    "accumulators.ledger",
    "accumulators.multilabel",
    "accumulators.one_number",
    "accumulators.plain",
    "accumulators.running",
    "accumulators.time_window",
    "accumulators.top_k",
    "accumulators.window",
    "counting",
    "counting.counters",
    "models",
    "scoring",
    "scoring.report",
    "scoring.segment_report",
)


def register_legacy_modules(classes: Mapping[str, object]) -> None:
    """Make each old path importable, as one module that has all of `classes`."""
    module = ModuleType(__name__ + ".aliases")
    vars(module).update(classes, __path__=[])
    for path in _PATHS:
        sys.modules[f"streamprec.{path}"] = module
