"""Evaluates an `Accumulator`'s queries on every partition of a columnar table."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import pairwise

from streamprec.counts.cells import Cells
from streamprec.counts.commit import apply_commit
from streamprec.inputs.columns import Column
from streamprec.inputs.labels import Label
from streamprec.inputs.settings import AveragedClasses, Over
from streamprec.metrics.averaging_policy import resolve_average
from streamprec.metrics.by_partition import NotVectorizableError, PartitionScores
from streamprec.metrics.signatures import AVERAGED_MEASURES
from streamprec.reporting.query import Query, Values
from streamprec.summaries.accumulator import Accumulator, AccumulatorState


def evaluate_cells(
    cells: Cells,
    template: AccumulatorState,
    queries: Sequence[Query],
    get_overall: Callable[[], AccumulatorState] | None = None,
) -> list[Values]:
    """Return each partition's result of each query, whose arguments must be valid."""

    def resolve(
        average: str | None, positive: Label, over: Over | None
    ) -> tuple[str | None, Label, AveragedClasses]:
        source = get_overall() if get_overall and average == "binary" else template
        return resolve_average(source.counters, source.policy, average, positive, over)

    scores = PartitionScores(cells, template.settings, resolve)

    def evaluate(query: Query) -> Values:
        vectorized = query
        if query.name in AVERAGED_MEASURES:
            vectorized = Query("score_averaged", (query.name, *query.args), query.keywords)
        method = getattr(template.owner_type, query.name, None)
        is_overridden = method is not getattr(Accumulator, query.name, None)
        if hasattr(PartitionScores, vectorized.name) and not is_overridden:
            with suppress(NotVectorizableError):
                values: Values = vectorized.evaluate(scores)
                return values
        bounds = pairwise([*cells.partition_starts.tolist(), len(cells)])
        return [add_cells(template.create_empty(), cells[a:b]).evaluate(query) for a, b in bounds]

    return list(map(evaluate, queries))


def add_cells(state: AccumulatorState, cells: Cells) -> AccumulatorState:
    """Add the cells of any partitions to `state`, and return it."""
    counters, labels = state.counters, Column(cells.label_index, cells.labels).tolist()
    counters.add_labels(labels)
    apply_commit(counters.prepare_columns(counters.find_indices(labels), cells.table))
    counters.convert_to_lists()
    return state
