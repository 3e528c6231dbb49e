"""Selects the summary that a plot draws, or raises an error that suggests a valid call."""

from typing import Any

from streamprec.inputs.labels import format_value
from streamprec.ledger import Ledger
from streamprec.scopes.base import Scope, SingleSummaryScope
from streamprec.scopes.exports import is_history
from streamprec.scopes.grouped import Grouped
from streamprec.scopes.history import History
from streamprec.summaries.base import get_state
from streamprec.summaries.class_curves import ClassCurves
from streamprec.summaries.comparison import Comparison
from streamprec.summaries.confusion import Confusion
from streamprec.summaries.curve import Curve
from streamprec.summaries.report_columns import list_class_measures
from streamprec.summaries.summary import Summary

_REQUIREMENTS = {
    "class_bars": "one summary with a score per class, such as Accumulator()",
    "confusion_map": "one Confusion()",
    "pr_curve": "one Curve()",
    "roc_curve": "one Curve()",
    "calibration": "one Curve()",
    "over_time": "a History, or a Grouped of them, such as History(1000, template=...)",
}


def select_summary(source: object, plot_name: str) -> Any:
    """Return `source`, or a snapshot if it is a window or a `Fading`, for the plot to draw."""
    summary = source.snapshot() if isinstance(source, SingleSummaryScope) else source
    if not _can_draw(plot_name, summary):
        raise TypeError(_describe_mismatch(source, plot_name))
    return summary


def _can_draw(plot_name: str, source: object) -> bool:
    if plot_name == "over_time":
        return isinstance(source, Scope) and is_history(source)
    if plot_name == "class_bars":
        if isinstance(source, Comparison):
            return False
        return isinstance(source, Summary) and bool(list_class_measures(type(source)))
    return isinstance(source, Confusion if plot_name == "confusion_map" else Curve)


def _describe_mismatch(source: object, plot_name: str) -> str:
    title = get_state(source).title if isinstance(source, Summary | Scope) else format_value(source)
    message = f"plot.{plot_name} needs {_REQUIREMENTS[plot_name]}, but x is {title}."
    hint = " x[key] selects one segment or period." if isinstance(source, Grouped | History) else ""
    candidates = _list_candidates(source)
    for name in (plot_name, *_REQUIREMENTS):
        for expression, candidate in candidates.items():
            if _can_draw(name, candidate):
                advice = "Call" if name == plot_name else "Count the rows with that type, or call"
                return f"{message} {advice} plot.{name}({expression}).{hint}"
    return f"{message} Count the rows with that type."


def _list_candidates(source: object) -> dict[str, object]:
    """Return `source` and its nested summaries, keyed by the expression that selects each."""
    expression = "x"
    candidates = {expression: source}
    while isinstance(source, Ledger | Grouped | History | SingleSummaryScope):
        method_name = "snapshot" if isinstance(source, SingleSummaryScope) else "overall"
        expression += f".{method_name}()"
        source = candidates[expression] = getattr(source, method_name)()
    if isinstance(source, Comparison | ClassCurves):
        for key in list(source)[:1]:
            candidates[f"{expression}[{format_value(key)}]"] = source[key]
    return candidates
