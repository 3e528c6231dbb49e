"""Bootstrap intervals, from the counts of each distinct row."""

from collections.abc import Sequence
from operator import sub
from typing import Any, NamedTuple

import numpy as np

from streamprec.counts.cells import count_cells
from streamprec.inputs.arrays import Floats, Indices
from streamprec.inputs.batch import Batch
from streamprec.inputs.columns import Column, sort_distinct
from streamprec.inputs.labels import Label
from streamprec.metrics.averaging_policy import AveragingPolicy
from streamprec.metrics.intervals import check_integer_counts, read_tail_probability
from streamprec.reporting.query import Query
from streamprec.summaries.accumulator import AccumulatorState
from streamprec.summaries.cell_queries import evaluate_cells

SAMPLE_COUNT = 2000
RARE_COUNT = 5
"""No sample has an outcome that was never seen, and few vary enough in one that is rarer than this.

So each bound is computed with a pseudo-row of each such outcome that would move it outwards, as in
the Clopper-Pearson interval. With no rare outcome, the two bounds share their samples.
"""

_CHUNK_CELLS = 1 << 20


class WeightedRows(NamedTuple):
    """`columns` has the truth and then each model's prediction, as indices of a list of labels."""

    columns: Sequence[Indices]
    weights: Floats


def sample_scores(
    state: AccumulatorState, query: Query, classes: list[Label], errors: WeightedRows
) -> tuple[list[Any], list[Any]]:
    """Return one model's scores in the samples for the lower bound, and for the upper."""
    labels, indices = [None, *classes], np.arange(1, len(classes) + 1)
    tp, fp, fn = np.insert(state.counters.get_columns(classes), 0, 0.0, axis=1)
    observed = [WeightedRows((indices, indices), tp[1:]), errors]
    is_mean = query.args[:1] not in (("none",), (None,)) and "positive" not in query.keywords

    def sample_with(truth: Indices, pred: Indices) -> list[Any]:
        # In a mean, the errors of the classes add in quadrature, so each needs less than a row.
        weight = max(len(truth), 1) ** -0.5 if is_mean else 1.0
        pseudo_rows = WeightedRows((truth, pred), np.full(len(truth), weight))
        return _resample(state, query, labels, observed, pseudo_rows, seed=0)[0]

    true = (tp + fn).nonzero()[0]
    incorrect, rarely_correct = _get_incorrect_predictions(true), true[tp[true] < RARE_COUNT]
    has_rare_errors = (fn[true] < RARE_COUNT) | (fp[incorrect] < RARE_COUNT)
    lower = sample_with(true[has_rare_errors], incorrect[has_rare_errors])
    if has_rare_errors.any() or len(rarely_correct):
        return lower, sample_with(rarely_correct, rarely_correct)
    return lower, lower


def sample_differences(
    state: AccumulatorState, query: Query, labels: list[Label], observed: WeightedRows, seed: int
) -> tuple[list[float], list[float]]:
    """Do the same for the first model's score minus the second's."""
    truth, first, second = observed.columns
    true = sort_distinct(truth)
    has_rare_losses = observed.weights[(first != truth) & (second == truth)].sum() < RARE_COUNT
    has_rare_wins = observed.weights[(first == truth) & (second != truth)].sum() < RARE_COUNT

    def sample_with(is_rare: bool, *columns: Indices) -> list[float]:
        count = len(true) if is_rare else 0
        weights = np.full(count, 1.0 / len(true))
        pseudo_rows = WeightedRows([column[:count] for column in columns], weights)
        return list(map(sub, *_resample(state, query, labels, [observed], pseudo_rows, seed)))

    incorrect = _get_incorrect_predictions(true)
    lower = sample_with(bool(has_rare_losses), true, incorrect, true)
    if has_rare_losses or has_rare_wins:
        return lower, sample_with(bool(has_rare_wins), true, true, incorrect)
    return lower, lower


def _get_incorrect_predictions(true: Indices) -> Indices:
    """Return another class for each true class, or an abstention if there is no other."""
    return np.roll(true, -1) if len(true) > 1 else np.zeros_like(true)


def _resample(
    state: AccumulatorState,
    query: Query,
    labels: list[Label],
    observed: list[WeightedRows],
    pseudo_rows: WeightedRows,
    seed: int,
) -> list[list[Any]]:
    """Return each model's result in each sample. Every model gets the same rows."""
    weights = np.concatenate([rows.weights for rows in observed])
    check_integer_counts(weights)
    rng, sample_size = np.random.default_rng(seed), int(weights.sum())
    all_columns = zip(*(rows.columns for rows in (*observed, pseudo_rows)))
    columns = list(map(np.concatenate, all_columns))
    weights = np.concatenate((weights, pseudo_rows.weights))
    template = state.create_empty().with_policy(AveragingPolicy(state.policy.is_slice, True))
    results: list[list[Any]] = [[] for _ in columns[1:]]
    chunk_size = max(_CHUNK_CELLS // max(len(weights), 1), 1)
    for start in range(0, SAMPLE_COUNT if sample_size else 0, chunk_size):
        sample_count = min(chunk_size, SAMPLE_COUNT - start)
        counts = rng.multinomial(sample_size, weights / weights.sum(), sample_count)
        samples, outcomes = counts.nonzero()
        truth, *predictions = (Column(column[outcomes], labels) for column in columns)
        for model_results, pred in zip(results, predictions):
            batch = Batch(truth, pred, counts[samples, outcomes])
            cells = count_cells(Column(samples, list(range(sample_count))), None, batch)
            model_results.extend(evaluate_cells(cells, template, [query])[0])
    return results


def compute_percentile_interval(
    lower: Sequence[float | None], upper: Sequence[float | None], level: float, minimum: float = 0.0
) -> tuple[float, float]:
    """Return a bound from each list. If it has no defined value, the bound is the widest."""
    tail = read_tail_probability(level)
    low, high = ([x for x in values if x is not None and x == x] for values in (lower, upper))
    return (
        float(np.quantile(low, tail)) if low else minimum,
        float(np.quantile(high, 1.0 - tail)) if high else 1.0,
    )
