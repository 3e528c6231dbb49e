"""How an alarm reads each period's successes and trials."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from streamprec.inputs.keys import Key
from streamprec.inputs.labels import format_value
from streamprec.reporting.query import Query, to_list
from streamprec.scopes.periodic_state import PeriodicState
from streamprec.summaries.class_count_summary import ClassCountSummary
from streamprec.summaries.comparison import Comparison
from streamprec.summaries.state_protocol import SummaryState
from streamprec.summaries.top_k import TopK


class Ratio(NamedTuple):
    """The counts of one partition, and of one `model` in a `Comparison`; or else its `error`."""

    period: int
    key: Key
    model: str | None
    successes: float = 0.0
    trials: float = 0.0
    error: ValueError | None = None


class _ErrorReturningQuery(Query):
    def evaluate(self, target: object) -> object:
        try:
            return super().evaluate(target)
        except ValueError as error:
            return error


def create_ratio_query(
    template: SummaryState, measure: str, average: str | None, keywords: Mapping[str, object]
) -> Query:
    """Return a query of (successes, trials); for a `Comparison`, of a dict of them by model."""
    if not issubclass(template.owner_type, ClassCountSummary | TopK | Comparison):
        raise TypeError(f"Alarms watch a ratio of rows, which a {template.title} lacks.")
    known_keywords = ("positive", "k") if issubclass(template.owner_type, TopK) else ("positive",)
    for name, value in keywords.items():
        if name not in known_keywords:
            raise TypeError(
                f"{name}={format_value(value)} does not apply to an alarm on {template.title}, "
                f"which takes only {'= and '.join(known_keywords)}=."
            )
    query = Query("count_ratio", (measure, average), keywords, is_internal=True)
    template.create_empty().evaluate(query)  # Validates the arguments, whatever the data.
    return query


def read_ratios(history: PeriodicState, periods: range, query: Query) -> Iterator[Ratio]:
    """Yield the ratios in `periods`. An error in one partition does not affect the others."""
    if periods.start >= periods.stop:
        return
    store = history.store.select_periods(periods)
    keys, period_column, (results,) = store.evaluate([_ErrorReturningQuery(*query)])
    for key, period, result in zip(keys.tolist(), period_column.tolist(), to_list(results)):
        for model, ratio in (
            sorted(result.items()) if isinstance(result, dict) else [(None, result)]
        ):
            if isinstance(ratio, ValueError):
                yield Ratio(period, key, model, error=ratio)
            else:
                yield Ratio(period, key, model, *ratio)
