"""Chooses the queries of a table's columns: the measures, and their confidence intervals."""

from collections.abc import Iterable
from inspect import Parameter, signature
from typing import TYPE_CHECKING

from streamprec.inputs.labels import format_value
from streamprec.inputs.name_suggestions import suggest_name
from streamprec.metrics.intervals import NoFormulaError
from streamprec.reporting.query import Query
from streamprec.reporting.tables import DefaultQueries
from streamprec.summaries.decorators import list_measures

if TYPE_CHECKING:
    from streamprec.summaries.state_protocol import SummaryState


def list_class_measures(summary_type: type) -> list[str]:
    """Return the names of the measures that have a value for each class."""
    return [
        name
        for name in list_measures(summary_type)
        if list(signature(getattr(summary_type, name)).parameters)[1:2] == ["average"]
    ]


def select_measures(
    overall: SummaryState, defaults: DefaultQueries, measures: Iterable[str]
) -> DefaultQueries:
    """Replace the default scores by `measures`, under the same average."""
    names = [measures] if isinstance(measures, str) else list(measures)
    if not names:
        raise ValueError("measures is empty. Name at least one, or pass None for the main scores.")
    scores = {name: _create_measure_query(overall, defaults, name) for name in names}
    return defaults._replace(scores=scores)


def _create_measure_query(overall: SummaryState, defaults: DefaultQueries, name: str) -> Query:
    summary_type = overall.owner_type
    known = dict.fromkeys([*defaults.scores, *list_measures(summary_type)])
    if name not in known:
        raise ValueError(f"There is no measure {format_value(name)}. {suggest_name(name, known)}")
    if name in defaults.scores:
        return defaults.scores[name]
    if name in list_class_measures(summary_type):
        return defaults.scores[defaults.main_score]._replace(name=name)
    if "class" in defaults.levels:
        raise ValueError(f"{name} has no value per class. Leave it out, or pass per_class=False.")
    _, *parameters = signature(getattr(summary_type, name)).parameters.values()
    needs_arguments = any(
        p.default is Parameter.empty and p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)
        for p in parameters
    )
    if needs_arguments or isinstance(overall.create_empty().evaluate(Query(name)), tuple):
        raise ValueError(
            f"{name} needs arguments or returns several numbers, so it cannot be in measures. "
            f"Call score({name!r}, ...)."
        )
    return Query(name)


def add_intervals(
    overall: SummaryState, defaults: DefaultQueries, level: float | None, is_required: bool = False
) -> DefaultQueries:
    """Add an interval for each score that has one in closed form, unless `level` is None.

    If `is_required`, every other score gets the summary's `interval`, which resamples or raises.
    """
    if level is None:
        return defaults
    if not hasattr(overall.owner_type, "interval"):
        if is_required:
            raise NoFormulaError(
                f"A {overall.title} has no intervals. Leave out intervals= and level=."
            )
        return defaults
    # An empty state raises only for a score that has no interval, whatever the counts.
    empty, intervals = overall.create_empty(), {}
    for name, score in defaults.scores.items():
        args = (score.name, *(score.args or ["auto"]), level)
        query = Query("compute_interval", args, score.keywords, is_internal=True)
        try:
            empty.evaluate(query)
        except ValueError:
            if not is_required:
                continue
            query = Query("interval", (score.name, *score.args), {**score.keywords, "level": level})
            empty.evaluate(query)
        intervals[name] = query
    return defaults._replace(intervals=intervals)
