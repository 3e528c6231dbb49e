"""The queries of the summaries that count tp, fp and fn for each class."""

from itertools import product
from typing import Any, Final, Unpack, overload

from streamprec.counts.counters import Counts
from streamprec.inputs.labels import Label, format_value
from streamprec.inputs.settings import AveragedClasses, Over
from streamprec.metrics import averages, measures
from streamprec.metrics.averaging_policy import resolve_average
from streamprec.metrics.intervals import Interval, resolve_level
from streamprec.metrics.measures import Formula, divide, read_beta, read_zero_division
from streamprec.metrics.signatures import Average, BetaKeywords, LabelMeasure, PerClass
from streamprec.reporting.label_names import Names, get_label_names
from streamprec.reporting.report import INTERVAL_MEASURES, MEASURES, Report, compute_class_columns
from streamprec.summaries.class_count_state import ClassCountState
from streamprec.summaries.decorators import averaged_measure, beta_measure, measure
from streamprec.summaries.locking import READING, create_status_error, lock_for_read
from streamprec.summaries.summary import Summary

type Score = float | dict[Label, float]

ZERO: Final = 0.0
"""The default `zero_division`. A query that gets this very object skips its validation."""


class ClassCountSummary(Summary[LabelMeasure]):
    """`precision` describes the parameters that the averaged measures share."""

    __slots__ = ()

    _state: ClassCountState

    @averaged_measure
    def precision(
        self,
        average: str | None = "auto",
        *,
        positive: Label = None,
        over: Over | None = None,
        zero_division: float = ZERO,
    ) -> Score:
        """Return the fraction of a class's predictions that were correct: tp / (tp + fp).

        Parameters
        ----------
        average
            "binary" for the positive class of a two-class problem; "macro" for the mean over the
            classes; "weighted" for their mean by support; "micro" for the pooled counts; "none"
            for a dict. "auto" is `positive` against the rest if that is set, else "binary" up to
            two classes and "macro" beyond.
        positive
            The class that "binary" and "auto" score. By default the constructor's, else 1.
        over
            The classes to average: "truth", "seen" or a list. By default the constructor's.
        zero_division
            What 0/0 reads as: 0.0, 1.0, or NaN to leave the class out of a mean.

        >>> acc = Accumulator.from_counts({"cat": (3, 1, 3), "dog": (1, 0, 2)})
        >>> acc.precision("macro"), acc.precision(positive="cat"), acc.precision("none")
        (0.875, 0.75, {'cat': 0.75, 'dog': 1.0})
        """
        return self._score(measures.precision, average, positive, over, zero_division)

    @averaged_measure
    def recall(
        self,
        average: str | None = "auto",
        *,
        positive: Label = None,
        over: Over | None = None,
        zero_division: float = ZERO,
    ) -> Score:
        """Return the fraction of a class's true rows that were predicted: tp / support.

        >>> acc = Accumulator.from_counts({"cat": (3, 1, 3), "dog": (1, 0, 2)})
        >>> acc.recall("none")
        {'cat': 1.0, 'dog': 0.5}
        """
        return self._score(measures.recall, average, positive, over, zero_division)

    @averaged_measure
    def f1(
        self,
        average: str | None = "auto",
        *,
        positive: Label = None,
        over: Over | None = None,
        zero_division: float = ZERO,
    ) -> Score:
        """Return the harmonic mean of precision and recall: 2tp / (2tp + fp + fn).

        >>> acc = Accumulator.from_counts({"cat": (3, 1, 3), "dog": (1, 0, 2)})
        >>> acc.f1("micro")
        0.8
        """
        return self._score(measures.f1, average, positive, over, zero_division)

    @beta_measure
    def fbeta(
        self,
        average: str | None = "auto",
        *,
        beta: float = 1.0,
        positive: Label = None,
        over: Over | None = None,
        zero_division: float = ZERO,
    ) -> Score:
        """Return the F-score that counts recall `beta` times as much as precision.

        >>> acc = Accumulator.from_counts({"cat": (3, 1, 3), "dog": (1, 0, 2)})
        >>> acc.fbeta(positive="cat", beta=2)
        0.9375
        """
        formula = measures.fbeta(read_beta(beta))
        return self._score(formula, average, positive, over, zero_division)

    @averaged_measure
    def jaccard(
        self,
        average: str | None = "auto",
        *,
        positive: Label = None,
        over: Over | None = None,
        zero_division: float = ZERO,
    ) -> Score:
        """Return the overlap of a class's true and predicted rows: tp / (tp + fp + fn).

        >>> acc = Accumulator.from_counts({"cat": (3, 1, 3), "dog": (1, 0, 2)})
        >>> acc.jaccard("macro")
        0.625
        """
        return self._score(measures.jaccard, average, positive, over, zero_division)

    @averaged_measure
    def fowlkes_mallows(
        self,
        average: str | None = "auto",
        *,
        positive: Label = None,
        over: Over | None = None,
        zero_division: float = ZERO,
    ) -> Score:
        """Return the geometric mean of precision and recall. This is not the clustering index.

        >>> acc = Accumulator.from_counts({"cat": (3, 1, 3), "dog": (1, 0, 2)})
        >>> acc.fowlkes_mallows("micro")
        0.8
        """
        formula = measures.fowlkes_mallows(read_zero_division(zero_division))
        return self._score(formula, average, positive, over, zero_division)

    @beta_measure
    def goodness(
        self,
        average: str | None = "auto",
        *,
        beta: float = 1.0,
        positive: Label = None,
        over: Over | None = None,
        zero_division: float = ZERO,
    ) -> Score:
        """Return (beta * precision + recall) / (beta + 1). A larger `beta` favours precision.

        >>> acc = Accumulator.from_counts({"cat": (3, 1, 3), "dog": (1, 0, 2)})
        >>> acc.goodness(positive="cat", beta=3)
        0.8125
        """
        formula = measures.goodness(read_beta(beta), read_zero_division(zero_division))
        return self._score(formula, average, positive, over, zero_division)

    @averaged_measure
    def specificity(
        self,
        average: str | None = "auto",
        *,
        positive: Label = None,
        over: Over | None = None,
        zero_division: float = ZERO,
    ) -> Score:
        """Return the true negative rate: tn / (tn + fp).

        >>> acc = Accumulator.from_counts({"cat": (3, 1, 3), "dog": (1, 0, 2)})
        >>> acc.specificity("none")
        {'cat': 0.5, 'dog': 1.0}
        """
        return self._score(measures.specificity, average, positive, over, zero_division)

    def _score(
        self,
        formula: Formula,
        average: str | None,
        positive: Label,
        over: Over | None,
        zero: float,
    ) -> Score:
        with self._lock:
            if (status := self._status) > READING:
                raise create_status_error(status)
            try:
                self._status = READING
                state = self._state
                counters = state.counters
                total = state.total if formula is measures.specificity else 0.0
                if zero is not ZERO:
                    zero = read_zero_division(zero)
                average, label, classes = resolve_average(
                    counters, state.policy, average, positive, over
                )
                if label is not None:
                    i = counters.index_by_label.get(label) or counters.label_indices.get(label)
                    if i is None:
                        return float(divide(*formula(0.0, 0.0, 0.0, total), zero))
                    numerator, denominator = formula(
                        counters.tp[i], counters.fp[i], counters.fn[i], total
                    )
                    score: float = numerator / denominator if denominator else zero
                    return score
                if average == "macro" or average == "weighted":
                    is_weighted = average == "weighted"
                    return averages.compute_mean(
                        formula, counters, classes, is_weighted, zero, total
                    )
                if average == "micro":
                    return averages.compute_micro(formula, counters, classes, zero, total)
                if average == "none" or average is None:
                    return averages.compute_per_class(formula, counters, classes, zero, total)
            finally:
                self._status = status
        names = ", ".join(["auto", "binary", *state.list_averages("seen"), "none"])
        raise ValueError(f"There is no average {format_value(average)}. Choose from: {names}.")

    @measure
    def accuracy(self) -> float:
        """Return the fraction of rows whose two sets matched exactly.

        >>> tags = Multilabel()
        >>> tags.update_many([{"a"}, {"a", "b"}], [{"a"}, {"a"}])
        >>> tags.accuracy()
        0.5
        """
        correct, incorrect = self._state.sum_outcomes()
        return float(divide(correct, correct + incorrect, 0.0))

    @overload  # type: ignore[override]
    def score(
        self, measure: LabelMeasure, average: Average = ..., **kw: Unpack[BetaKeywords]
    ) -> float: ...
    @overload
    def score(
        self, measure: LabelMeasure, average: PerClass, **kw: Unpack[BetaKeywords]
    ) -> dict[Label, float]: ...
    def score(self, measure: LabelMeasure, *args: object, **kw: object) -> Any:
        return super().score(measure, *args, **kw)

    @overload
    def interval(
        self,
        measure: LabelMeasure,
        average: Average = ...,
        *,
        level: float = ...,
        **kw: Unpack[BetaKeywords],
    ) -> Interval: ...
    @overload
    def interval(
        self,
        measure: LabelMeasure,
        average: PerClass,
        *,
        level: float = ...,
        **kw: Unpack[BetaKeywords],
    ) -> dict[Label, Interval]: ...
    @lock_for_read
    def interval(
        self,
        measure: LabelMeasure,
        average: Average | PerClass = "auto",
        *,
        level: float = 0.95,
        **kw: Unpack[BetaKeywords],
    ) -> Interval | dict[Label, Interval]:
        """Return a confidence interval `(low, high)` for a measure.

        Precision, recall and accuracy have one, and so do the F1, Jaccard and specificity of one
        class. A `Confusion` has one for every measure. Rows are taken to be independent, and each
        weight to be a number of identical rows.

        >>> acc = Accumulator.from_counts({1: (90, 10, 90), 0: (40, 0, 50)})
        >>> [round(bound, 3) for bound in acc.interval("precision")]
        [0.826, 0.945]
        """
        if "over" in kw:
            kw["over"] = self._state.resolve_classes(kw["over"])  # It may have been an iterator.
        self.score(measure, average, **kw)  # Validates the arguments.
        return self._compute_interval(measure, average, level, kw)

    def _compute_interval(
        self, measure: str, average: str | None, level: float, keywords: BetaKeywords
    ) -> Interval | dict[Label, Interval]:
        interval: Interval = self._state.compute_interval(measure, average, level, **keywords)
        return interval

    @lock_for_read
    def counts(self) -> dict[Label, Counts]:
        """Return the counts of each class that has any.

        >>> Accumulator.from_counts({"cat": (3, 0, 4)}).counts()
        {'cat': Counts(tp=3.0, fp=0.0, support=4.0)}
        """
        labels, (tp, fp, fn) = averages.select_sorted_table(self._state.counters, "seen")
        rows = zip(tp.tolist(), fp.tolist(), (tp + fn).tolist(), strict=True)
        return dict(zip(labels, map(Counts._make, rows), strict=True))

    @property
    @lock_for_read
    def classes(self) -> list[Label]:
        """The declared classes, or else every label that has counts, sorted.

        >>> Accumulator.from_counts({"dog": (1, 0, 1), "cat": (3, 0, 3)}).classes
        ['cat', 'dog']
        """
        counters = self._state.counters
        return list(counters.settings.classes or averages.select_labels(counters, "seen"))

    @lock_for_read
    def report(
        self,
        *,
        over: Over | None = None,
        zero_division: float = ZERO,
        intervals: bool = False,
        level: float | None = None,
        names: Names = None,
    ) -> Report:
        """Return every class's scores, their averages and the totals.

        With `intervals=True` it has 95% confidence intervals; with a `level`, those of that level.
        `names` maps labels to what is shown for them.

        >>> print(Accumulator.from_counts({1: (3, 1, 3), 0: (1, 0, 2)}).report())
        class         precision  recall     f1  support
        -----------------------------------------------
        0                 1.000   0.500  0.667        2
        1                 0.750   1.000  0.857        3
        -----------------------------------------------
        macro avg         0.875   0.750  0.762
        weighted avg      0.850   0.800  0.781
        micro avg         0.800   0.800  0.800
        <BLANKLINE>
        accuracy 0.800, total 5
        'auto' scores the class 1.
        """
        level = resolve_level(intervals, level)
        state = self._state
        counters, classes = state.counters, state.resolve_classes(over)
        zero = ZERO if zero_division is ZERO else read_zero_division(zero_division)
        labels, table = averages.select_sorted_table(counters, state.settings.classes or "seen")
        means = {
            average: self._compute_means(average, classes, zero)
            for average in state.list_averages(classes)
        }
        if level is not None:
            state.check_independent_rows("none")
            for name, average in product(INTERVAL_MEASURES, state.INTERVAL_AVERAGES):
                bounds = state.compute_interval(
                    name, average, level, over=classes, zero_division=zero
                )
                means[average][f"{name}_interval"] = list(bounds)
        correct, incorrect = state.sum_outcomes()
        totals = {
            "accuracy": divide(correct, correct + incorrect, 0.0),
            "total": correct + incorrect,
            "abstained": counters.abstained,
            "skipped": counters.skipped,
        }
        columns = compute_class_columns(table, zero, level)
        excluded = self._describe_excluded_classes(labels, classes, zero)
        label_names = None if names is None else get_label_names(labels, names)
        return Report(
            labels, columns, means, totals, state.describe_auto(), level, excluded, label_names
        )

    def _compute_means(self, average: str, classes: AveragedClasses, zero: float) -> dict[str, Any]:
        is_default = classes == self._state.resolve_classes(None)  # Then it needs no validation.
        over = None if is_default else classes
        return {
            name: self._score(formula, average, None, over, zero)
            for name, formula in MEASURES.items()
        }

    def _describe_excluded_classes(
        self, labels: list[Label], classes: AveragedClasses, zero: float
    ) -> dict[str, object] | None:
        averaged = averages.select_labels(self._state.counters, classes)
        if averaged == labels or (averaged_set := set(averaged)).issuperset(labels):
            return None
        return {
            "classes": [label for label in labels if label not in averaged_set],
            "macro": self._compute_means("macro", (*labels, *averaged), zero),
        }
