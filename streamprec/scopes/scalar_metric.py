"""A query that is fixed in advance and returns one number, as other libraries' metrics do."""

from collections.abc import Callable, Mapping
from functools import partial
from inspect import signature
from typing import Any, NamedTuple

from streamprec.inputs.labels import Label, format_value
from streamprec.metrics.signatures import AVERAGED_MEASURES
from streamprec.reporting.query import materialize_iterators
from streamprec.scopes.base import SingleSummaryScope
from streamprec.serialization.loading import KINDS
from streamprec.summaries.accumulator import Accumulator
from streamprec.summaries.base import BaseAccumulator, get_state
from streamprec.summaries.summary import Summary

LOSSES = frozenset({"log_loss", "brier", "calibration_error"})
"""The measures for which lower is better."""
_QUERY_KEYWORDS = ("beta", "zero_division", "k", "bins")


def check_scalar_measure(measure: str, average: str | None) -> None:
    """Raise for an average that gives a dict, or whose meaning depends on the data."""
    if average in ("auto", "none") or (average is None and measure in AVERAGED_MEASURES):
        raise ValueError(
            f"{measure} must give one number with one meaning here, which average={average!r} "
            "does not. Choose 'binary', 'macro', 'weighted' or 'micro'; or none at all for "
            "accuracy, balanced_accuracy, kappa and mcc."
        )


def check_scalar_template(name: str, template: object) -> None:
    if not isinstance(template, Summary | SingleSummaryScope) or get_state(template).is_timed:
        raise TypeError(
            f"{name} must be a summary, a Window or a count-based Fading, not "
            f"{format_value(template)}: a metric gets no timestamps, and gives one number."
        )


def create_empty[T: BaseAccumulator](template: T, **changed_settings: object) -> T:
    """Return an empty copy of a summary or a scope, with some of the summary's settings changed."""
    state, settings = get_state(template), None
    if changed_settings:
        keywords = {**state.settings.to_keywords(), **changed_settings}
        settings = get_state(KINDS[state.summary_type.kind](**keywords)).settings
    empty: T = state.create_empty(settings).wrap()
    return empty


def create_metric_accumulator[T: BaseAccumulator](
    template: T, measure: str, average: str | None, keywords: Mapping[str, object]
) -> tuple[T, dict[str, object]]:
    """Return an empty copy of `template` with the settings in `keywords`, and the query's keywords.

    Its averages include the classes that were only predicted, as other libraries' do.
    """
    check_scalar_template("template", template)
    settings = materialize_iterators({n: v for n, v in keywords.items() if v is not None})
    query = {name: settings.pop(name) for name in _QUERY_KEYWORDS if name in settings}
    state = get_state(template)
    method = getattr(state.summary_type, measure, None)
    if issubclass(state.summary_type, Accumulator):
        _check_settings_are_used(measure, average, settings.get("positive"), settings.get("over"))
        over = state.settings.over
        settings.setdefault("over", over if isinstance(over, tuple) else "seen")
        if measure == "mcc" and "positive" in settings:
            query["positive"] = settings["positive"]
    elif "over" in settings and method and "over" in signature(method).parameters:
        query["over"] = settings.pop("over")
    return create_empty(template, **settings), query


def _check_settings_are_used(
    measure: str, average: str | None, positive: Label, over: object
) -> None:
    is_one_class = average in ("auto", "binary")
    if positive is not None and not (is_one_class or measure == "mcc"):
        raise ValueError(
            f"positive= selects one class, but this {measure} covers them all. Leave it out, or "
            "choose a measure with the average 'binary'."
        )
    if not (over is None or isinstance(over, str)) and (is_one_class or average is None):
        raise ValueError(
            "over= lists the classes to average, but this measure averages none. Leave it out."
        )


class ScalarQuery(NamedTuple):
    measure: str
    average: str | None
    keywords: Mapping[str, Any]

    def bind(self, accumulator: Any) -> Callable[[], float]:
        """Validate the arguments once, and return the fastest call that evaluates the query."""
        measure, average, keywords = self.measure, self.average, dict(self.keywords)
        settings = get_state(accumulator).settings
        over, positive = keywords.get("over"), keywords.get("positive")
        # An argument that repeats a setting would be validated again on every call.
        if over is not None and (
            average in (None, "auto", "binary") or settings.read_over(over) == settings.over
        ):
            del keywords["over"]
        if positive is not None and positive == settings.positive:
            keywords["positive"] = settings.positive if measure == "mcc" else None
        keywords = {name: value for name, value in keywords.items() if value is not None}
        args = [] if average in (None, "auto") else [average]
        if not isinstance(accumulator.score(measure, *args, **keywords), float):
            raise ValueError(f"{measure} must give one number here, but gives several.")
        method: Callable[..., float] = getattr(accumulator, measure)
        return partial(method, *args, **keywords) if args or keywords else method
