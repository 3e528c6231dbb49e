"""The summary of several models' predictions for the same rows."""

import math
from collections.abc import Callable, Iterable, Iterator
from functools import wraps
from typing import Any, Concatenate, Never, Unpack, cast

import numpy as np

from streamprec.inputs.columns import factorize
from streamprec.inputs.labels import Label, format_value
from streamprec.inputs.settings import Over, Settings
from streamprec.metrics.intervals import check_integer_counts, read_tail_probability
from streamprec.metrics.signatures import (
    Average,
    BetaKeywords,
    BetaQuery,
    ComparisonMeasure,
    LabelMeasure,
)
from streamprec.reporting.query import Query, materialize_iterators
from streamprec.reporting.segment_report import SegmentReport
from streamprec.summaries.accumulator import Accumulator
from streamprec.summaries.bootstrap import (
    WeightedRows,
    compute_percentile_interval,
    sample_differences,
)
from streamprec.summaries.comparison_state import ComparisonState, Triples
from streamprec.summaries.decorators import list_measures, measure
from streamprec.summaries.locking import lock_for_read
from streamprec.summaries.summary import Summary

NO_CHANGE, MAJORITY = "no change", "majority"

type AveragedByModel = BetaQuery[dict[str, float], dict[str, dict[Label, float]]]


def _for_each_model[**P, Result](
    method: Callable[Concatenate[Accumulator, P], Result],
) -> Callable[Concatenate[Comparison, P], dict[str, Result]]:
    """Return a method that calls one of `Accumulator`'s on each model. A measure stays one."""

    @wraps(method)
    def evaluate_models(self: Comparison, /, *args: object, **keywords: object) -> object:
        query = Query(method.__name__, args, materialize_iterators(keywords))
        return self._state.evaluate_models(query)

    return cast(Callable[..., dict[str, Result]], lock_for_read(evaluate_models))


def _average_each_model(method: Callable[..., object]) -> AveragedByModel:
    return cast(AveragedByModel, _for_each_model(method))


class Comparison(Summary[ComparisonMeasure], kind="comparison"):
    """Scores up to 32 models on the same rows, and tests whether they differ significantly.

    It takes the settings of `Accumulator`, and has its measures, each as {model: value}.

    >>> both = Comparison()
    >>> both.update("cat", {"old": "dog", "new": "cat"})
    >>> both.update_many(["dog"], {"old": ["dog"], "new": ["dog"]})
    >>> both.accuracy(), both["old"].recall("none")
    ({'old': 0.5, 'new': 1.0}, {'cat': 0.0, 'dog': 1.0})
    """

    __slots__ = ()

    state_type = ComparisonState
    _state: ComparisonState

    precision = _average_each_model(Accumulator.precision)
    recall = _average_each_model(Accumulator.recall)
    f1 = _average_each_model(Accumulator.f1)
    fbeta = _average_each_model(Accumulator.fbeta)
    jaccard = _average_each_model(Accumulator.jaccard)
    goodness = _average_each_model(Accumulator.goodness)
    fowlkes_mallows = _average_each_model(Accumulator.fowlkes_mallows)
    specificity = _average_each_model(Accumulator.specificity)
    accuracy = _for_each_model(Accumulator.accuracy)
    balanced_accuracy = _for_each_model(Accumulator.balanced_accuracy)
    geometric_mean = _for_each_model(Accumulator.geometric_mean)
    kappa = _for_each_model(Accumulator.kappa)
    mcc = _for_each_model(Accumulator.mcc)
    counts = _for_each_model(Accumulator.counts)
    interval: Callable[..., dict[str, Any]] = _for_each_model(Accumulator.interval)

    def __init__(
        self,
        *,
        classes: Iterable[Label] | None = None,
        positive: Label = None,
        ignore: Iterable[Label] = (),
        over: Over | None = None,
        **unknown: Never,
    ) -> None:
        self._create_state(Settings(classes, positive, ignore, over, **unknown))

    def update_many(
        self, y_true: object, y_pred: object, w: object = None, *, axis: int | None = None
    ) -> None:
        """Count a batch, all or nothing. `y_pred` is a dict of columns by model, or a frame.

        >>> both = Comparison()
        >>> both.update_many([1, 0], {"old": [1, 1], "new": [[0.1, 0.9], [0.8, 0.2]]})
        >>> both.precision()
        {'old': 0.5, 'new': 1.0}
        """
        self._commit_batch(self._state.parse_batch(y_true, y_pred, w, axis).drop_zero_weights())

    @property
    @lock_for_read
    def models(self) -> list[str]:
        """The names of the models, in the order of the first row."""
        return list(self._state.models)

    @property
    @lock_for_read
    def abstained(self) -> dict[str, float]:
        """The weight of the rows for which each model had no prediction. They count as misses.

        >>> both = Comparison()
        >>> both.update("cat", {"old": None, "new": "cat"})
        >>> both.abstained
        {'old': 1.0, 'new': 0.0}
        """
        return {name: model.counters.abstained for name, model in self._state.models.items()}

    @lock_for_read
    def __getitem__(self, name: str) -> Accumulator:
        model: Accumulator = self._state.models[name].copy().detach()
        return model

    def __iter__(self) -> Iterator[str]:
        return iter(self.models)

    def _get_triples(self, one: str, other: str) -> Triples:
        models, pairs = self._state.models, self._state.pairs
        if models and not (one != other and {one, other} <= models.keys()):
            raise ValueError(
                f"Name two of the models {format_value(self.models)}, not {format_value(one)} and "
                f"{format_value(other)}."
            )
        if (other, one) in pairs:
            return {(truth, b, a): w for (truth, a, b), w in pairs[other, one].items()}
        return pairs.get((one, other), {})

    @measure
    def mcnemar(self, one: str, other: str) -> float:
        """Return the p-value of McNemar's exact two-sided test that two models are as accurate.

        >>> both = Comparison()
        >>> both.update(1, {"old": 0, "new": 1}, w=6)
        >>> both.mcnemar("old", "new")
        0.03125
        """
        from scipy.special import betainc

        triples = self._get_triples(one, other)
        check_integer_counts(np.array(list(triples.values())))
        wins = sum(w for (truth, a, b), w in triples.items() if a == truth != b)
        losses = sum(w for (truth, a, b), w in triples.items() if b == truth != a)
        if wins == losses:
            return 1.0
        return min(1.0, 2.0 * float(betainc(max(wins, losses), min(wins, losses) + 1, 0.5)))

    @measure
    def difference(
        self,
        one: str,
        other: str,
        measure: LabelMeasure = "accuracy",
        average: Average = "auto",
        *,
        level: float = 0.95,
        seed: int = 0,
        **keywords: Unpack[BetaKeywords],
    ) -> tuple[float, float, float]:
        """Return the difference of two scores as `(value, low, high)`, by a paired bootstrap.

        >>> both = Comparison()
        >>> both.update_many([1, 1], {"old": [0, 1], "new": [1, 1]}, w=[20, 80])
        >>> [round(x, 1) for x in both.difference("new", "old", "accuracy")]
        [0.2, 0.1, 0.3]
        """
        triples, options = self._get_triples(one, other), materialize_iterators(keywords)
        read_tail_probability(level)
        if average in ("none", None) or measure not in list_measures(Accumulator):
            Accumulator().score(measure)  # Raises for an unknown name.
            raise ValueError("difference needs one number. For one class, pass positive=.")
        values = self.score(measure, average, **options)
        if not triples:
            return math.nan, -1.0, 1.0
        ordered = sorted(triples, key=repr)  # So that the order of the rows has no effect.
        codes, labels = factorize([None, *(label for triple in ordered for label in triple)])
        weights = np.array([triples[triple] for triple in ordered])
        observed = WeightedRows(list(codes[1:].reshape(-1, 3).T), weights)
        model = self._state.models[one]
        query = model.resolve_query(measure, average, options)
        lower, upper = sample_differences(model, query, labels, observed, seed)
        return values[one] - values[other], *compute_percentile_interval(lower, upper, level, -1.0)

    @measure
    def kappa_t(self) -> dict[str, float]:
        """Return each model's kappa-T: its gain in accuracy over the model named "no change".

        >>> both = Comparison()
        >>> both.update_many([1, 1], {"tree": [1, 0], "no change": [0, 0]})
        >>> both.kappa_t()
        {'tree': 0.5, 'no change': 0.0}
        """
        return self._compute_kappa_against(NO_CHANGE)

    @measure
    def kappa_m(self) -> dict[str, float]:
        """Return each model's kappa-M: its gain in accuracy over the model named "majority".

        >>> both = Comparison()
        >>> both.update_many([1, 1], {"tree": [1, 1], "majority": [1, 0]})
        >>> both.kappa_m()
        {'tree': 1.0, 'majority': 0.0}
        """
        return self._compute_kappa_against(MAJORITY)

    def _compute_kappa_against(self, baseline: str) -> dict[str, float]:
        accuracies = self.accuracy()
        if accuracies and baseline not in accuracies:
            raise ValueError(f"This needs a model named {baseline!r}, which prequential() adds.")
        base = accuracies.get(baseline, 0.0)
        return {
            name: (value - base) / ((1.0 - base) or math.nan) for name, value in accuracies.items()
        }

    @lock_for_read
    def report(
        self, average: Average = "auto", *, intervals: bool = False, level: float | None = None
    ) -> SegmentReport:
        """Return a table with a row for each model.

        With `intervals=True` or a `level`, each score that has a closed-form interval shows it.
        Two models whose intervals overlap may still differ significantly: see `difference`.

        >>> both = Comparison()
        >>> both.update(1, {"old": 0, "new": 1})
        >>> both.report().segments["new"]["f1"]
        1.0
        """
        return self._state.build_report(self._state.evaluate_partitions, average, intervals, level)
