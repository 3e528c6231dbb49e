"""The score that --measure and --average select, and its differences between models."""

from argparse import Namespace
from typing import Any, NamedTuple, get_args

from streamprec.metrics.signatures import AVERAGED_MEASURES, AreaMeasure
from streamprec.reporting.layout import format_label
from streamprec.reporting.query import Query
from streamprec.summaries.base import BaseAccumulator, get_state
from streamprec.summaries.comparison import Comparison
from streamprec.summaries.decorators import list_measures

# A higher value is better for all of these. The command has no option for a `beta`.
LABEL_MEASURES = (
    *(name for name in AVERAGED_MEASURES if name not in ("fbeta", "goodness")),
    *("accuracy", "balanced_accuracy", "geometric_mean", "kappa", "mcc"),
)
AREA_MEASURES: tuple[str, ...] = get_args(AreaMeasure.__value__)


class Difference(NamedTuple):
    """The score of `model` minus that of `against`, and its paired 95% interval."""

    model: str
    against: str
    difference: float
    low: float
    high: float

    def format_sentence(self, query: Query) -> str:
        return (
            f"{describe_query(query)} of {format_label(self.model)} minus "
            f"{format_label(self.against)}: "
            f"{self.difference:+.3f} [{self.low:+.3f}, {self.high:+.3f}]"
        )


def resolve_measure(result: BaseAccumulator, options: Namespace) -> Query:
    """Return the selected score, by default the table's, with one meaning for every partition."""
    overall = get_state(result).aggregate_partitions()
    measure = options.measure or overall.get_default_queries("auto", False).main_score
    if measure not in list_measures(overall.summary_type):
        raise ValueError(f"--measure {measure} does not apply to the kind {result.kind!r}.")
    if options.average and measure not in AVERAGED_MEASURES:
        raise ValueError(f"{measure} takes no --average.")
    return overall.resolve_query(measure, options.average or "auto", {})


def describe_query(query: Query) -> str:
    if "positive" in query.keywords:
        return f"{query.name} (class {format_label(query.keywords['positive'])})"
    return f"{query.name} ({query.args[0]} average)" if query.args else query.name


def compute_differences(comparison: Comparison, query: Query) -> list[Difference]:
    """Return the difference of each other model from the first."""
    if not comparison.total:
        return []
    baseline, *others = comparison.models
    arguments: tuple[Any, ...] = (query.name, *query.args)
    keywords: dict[str, Any] = dict(query.keywords)
    return [
        Difference(name, baseline, *comparison.difference(name, baseline, *arguments, **keywords))
        for name in others
    ]
