"""The adapter from an accumulator to river's metric interface."""

import copy
from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from inspect import signature
from typing import Any, ClassVar, Self

from river.base import AnomalyDetector, AnomalyFilter, Classifier, Estimator, MultiLabelClassifier
from river.base.estimator import unwrap_estimator
from river.metrics import ConfusionMatrix
from river.metrics.base import BinaryMetric, ClassificationMetric, MultiClassMetric

from streamprec.inputs.labels import Label
from streamprec.inputs.settings import Over
from streamprec.inputs.weights import UNIT_WEIGHT
from streamprec.river.matrix_view import ConfusionMatrixView
from streamprec.river.rolling import hide_from_rolling
from streamprec.scopes.base import SingleSummaryScope
from streamprec.scopes.scalar_metric import (
    LOSSES,
    ScalarQuery,
    check_scalar_measure,
    check_scalar_template,
    create_empty,
    create_metric_accumulator,
)
from streamprec.summaries.accumulator import Accumulator
from streamprec.summaries.base import BaseAccumulator, get_state
from streamprec.summaries.class_count_summary import ClassCountSummary
from streamprec.summaries.curve import Curve
from streamprec.summaries.multilabel import Multilabel
from streamprec.summaries.summary import AnySummary, Summary

type Template = AnySummary | SingleSummaryScope[Any]

_DEFAULT_TEMPLATE = Accumulator()
_QUERY_KEYWORDS = ("positive", "over", "zero_division", "beta", "bins")
_QUERY_PARAMETERS = ("measure", "average", *_QUERY_KEYWORDS)
_ACCUMULATOR_PARAMETERS = ("template", "classes", "ignore")
_PARAMETERS = frozenset({"name", *_QUERY_PARAMETERS, *_ACCUMULATOR_PARAMETERS})
_RANKING_MEASURES = ("roc_auc", "average_precision")
_DERIVED_ATTRIBUTES = ("_evaluate_query", "_is_curve", "get", "update", "revert")
"""The attributes that `_bind_accumulator` sets, and that a pickle omits."""


class Metric(ClassificationMetric):
    """Any measure under any average, as a river metric.

    It counts into `accumulator`, an empty copy of `template`. The keywords are those of a query,
    plus `classes` and `ignore`. `over` defaults to "seen", as in river, unless the template's
    `over` lists classes. `name` is its key in river's reports, by default built from its arguments.

    >>> metric = Metric("specificity", "macro", template=Window(100))
    >>> metric.update_many([0, 0, 1, 1], [0, 1, 1, 1])
    >>> metric
    macro specificity in Window(100): 75.00%
    """

    _fixed_query: ClassVar[tuple[str, str | None]]
    """The measure and average. Only the subclasses that replace river's classes define it."""

    accumulator: Any
    # Defaults for older pickles, which lack these attributes.
    classes: Iterable[Label] | None = None
    ignore: Iterable[Label] | None = None
    name: str | None = None
    bins: int | None = None

    def __init__(
        self,
        measure: str,
        average: str | None = None,
        template: Template | None = None,
        *,
        positive: Label = None,
        over: Over | None = None,
        zero_division: float | None = None,
        beta: float | None = None,
        bins: int | None = None,
        classes: Iterable[Label] | None = None,
        ignore: Iterable[Label] | None = None,
        name: str | None = None,
    ) -> None:
        # river's clone() passes these attributes back to the constructor.
        self.measure = measure
        self.average = average
        self.name = name
        self.positive = positive
        self.zero_division = zero_division
        self.beta = beta
        self.bins = bins
        self.template = template
        self.over = over
        self.classes = classes
        self.ignore = ignore
        self._check_parameters()
        empty, query = self._create_accumulator()
        vars(self)["accumulator"] = empty
        self._bind_accumulator(empty, query)

    def __setattr__(self, name: str, value: object) -> None:
        if name == "cm":
            raise AttributeError("cm is read-only. Assign to the metric's accumulator instead.")
        if name not in _PARAMETERS and name != "accumulator":
            super().__setattr__(name, value)
        elif "accumulator" not in vars(self):  # During `__init__`.
            vars(self)[name] = _normalize_parameter(name, value)
        elif self._is_fixed_parameter(name):
            raise AttributeError(
                f"{type(self).__name__} takes no {name}, so its clones would lose it. Use Metric."
            )
        else:
            self._set_parameter(name, value)

    def _is_fixed_parameter(self, name: str) -> bool:
        return (
            hasattr(self, "_fixed_query")
            and name in _QUERY_PARAMETERS
            and name not in signature(type(self).__init__).parameters
        )

    def _set_parameter(self, name: str, value: object) -> None:
        """Apply an assignment, or raise and change nothing: it is validated on a copy first."""
        candidate = copy.copy(self)
        vars(candidate)[name] = _normalize_parameter(name, value)
        candidate._check_parameters()
        if (
            name in (*_ACCUMULATOR_PARAMETERS, "positive")
            and get_state(self.accumulator).is_empty()
        ):
            vars(candidate)["accumulator"], _ = candidate._create_accumulator()
        elif name in _ACCUMULATOR_PARAMETERS:
            raise AttributeError(f"{name} cannot change once rows are counted. Build a new metric.")
        candidate._bind_accumulator(*candidate._create_accumulator())
        self.__setstate__(candidate.__getstate__())

    def _check_parameters(self) -> None:
        check_scalar_measure(self.measure, self.average)

    def _create_accumulator(self) -> tuple[BaseAccumulator, dict[str, object]]:
        """Return an empty accumulator for the current parameters, and the query's keywords."""
        keywords = {name: getattr(self, name) for name in (*_QUERY_KEYWORDS, "classes", "ignore")}
        template = _DEFAULT_TEMPLATE if self.template is None else self.template
        return create_metric_accumulator(template, self.measure, self.average, keywords)

    def _bind_accumulator(self, empty: BaseAccumulator, query: Mapping[str, object]) -> None:
        """Set `_DERIVED_ATTRIBUTES` and the class name, given `_create_accumulator`'s result."""
        empty_state = get_state(empty)
        if issubclass(empty_state.summary_type, Accumulator):
            # An accumulator that was assigned may have other settings, so the query repeats them.
            query = {**query, "positive": self.positive, "over": empty_state.settings.over}
        self._evaluate_query = ScalarQuery(self.measure, self.average, query).bind(self.accumulator)
        self._is_curve = issubclass(get_state(self.accumulator).summary_type, Curve)

        # Forests call these per tree and row, so skip the delegation unless they are overridden.
        if self.requires_labels:
            methods = {"update": self.accumulator.update, "get": self._evaluate_query}
            if isinstance(self.accumulator, Summary):
                methods["revert"] = self.accumulator.revert
            for name, method in methods.items():
                if getattr(type(self), name) is getattr(Metric, name):
                    setattr(self, name, method)

        metric_class = _get_original_class(type(self))
        if self.name or metric_class is Metric:
            class_name = self.name or self._format_default_name()
            is_binary = self.average == "binary" or self._is_curve
            metric_class = _create_named_subclass(metric_class, class_name, is_binary)
        self.__class__ = metric_class

    def _format_default_name(self) -> str:
        name = f"{self.average} {self.measure}" if self.average else self.measure
        keywords = {keyword: getattr(self, keyword) for keyword in _QUERY_KEYWORDS}
        arguments = [f"{key}={value!r}" for key, value in keywords.items() if value is not None]
        if arguments:
            name += f"({', '.join(arguments)})"
        if isinstance(self.accumulator, SingleSummaryScope):
            name += f" in {get_state(self.accumulator).title}"
        return name

    def __getstate__(self) -> dict[str, object]:
        return {
            name: value for name, value in vars(self).items() if name not in _DERIVED_ATTRIBUTES
        }

    def __setstate__(self, state: dict[str, object]) -> None:
        vars(self).update(state)
        for name in _DERIVED_ATTRIBUTES:
            vars(self).pop(name, None)
        self._bind_accumulator(*self._create_accumulator())

    def __reduce__(self) -> tuple[object, ...]:
        return object.__new__, (_get_original_class(type(self)),), self.__getstate__()

    def update(self, y_true: Label, y_pred: Label, w: float = UNIT_WEIGHT) -> None:
        """Count one pair.

        >>> metric = Accuracy()
        >>> metric.update("cat", "cat")
        >>> metric
        Accuracy: 100.00%
        """
        self.accumulator.update(y_true, self._convert_prediction(y_pred), w)

    @hide_from_rolling
    def update_many(self, y_true: object, y_pred: object, w: object = None) -> None:
        """Count a batch. For a window that takes batches use a `template`, not river's `Rolling`.

        >>> metric = Accuracy(template=Window(2))
        >>> metric.update_many([0, 1, 1], [1, 1, 1])
        >>> metric
        Accuracy: 100.00%
        """
        self.accumulator.update_many(y_true, y_pred, w)

    def revert(self, y_true: Label, y_pred: Label, w: float = UNIT_WEIGHT) -> None:
        """Undo one pair, as river's `Rolling` does.

        >>> metric = Accuracy()
        >>> metric.update_many([0, 1], [1, 1])
        >>> metric.revert(0, 1)
        >>> metric.get()
        1.0
        """
        if isinstance(self.accumulator, SingleSummaryScope):
            raise TypeError(
                f"{get_state(self.accumulator).title} expires rows itself, and cannot revert."
            )
        self.accumulator.revert(y_true, self._convert_prediction(y_pred), w)

    def get(self) -> float:
        """Return the score. An undefined area is 0.0, as in river."""
        value = self._evaluate_query()
        is_nan = value != value
        return 0.0 if is_nan and not self.requires_labels else value

    @property
    def requires_labels(self) -> bool:
        """Whether river must pass predicted labels, rather than probabilities."""
        return issubclass(get_state(self.accumulator).summary_type, ClassCountSummary)

    @property
    def cm(self) -> ConfusionMatrix:  # type: ignore[override]
        """A live, read-only view of the counts as river's matrix, which `cm=` accepts.

        >>> metric = Accuracy()
        >>> recall = Recall(cm=metric.cm)
        >>> metric.update_many([True, True], [True, False])
        >>> metric.cm.false_negatives(True), recall.get()
        (1.0, 0.5)
        """
        summary_type = get_state(self.accumulator).summary_type
        if not issubclass(summary_type, Accumulator):
            raise AttributeError(
                f"A metric on a {summary_type.__name__} has no cm. Query its accumulator instead."
            )
        return ConfusionMatrixView(self)

    def works_with(self, model: Estimator) -> bool:
        """Return whether river can evaluate `model` with this metric.

        >>> from river import anomaly
        >>> Metric("roc_auc", template=Curve()).works_with(anomaly.HalfSpaceTrees())
        True
        """
        state = get_state(self.accumulator)
        final_step = unwrap_estimator(model)
        if issubclass(state.summary_type, Multilabel):
            return isinstance(final_step, MultiLabelClassifier)
        if self._is_curve and self.measure in _RANKING_MEASURES:
            return isinstance(final_step, Classifier | AnomalyDetector | AnomalyFilter)
        if isinstance(final_step, Classifier) and getattr(state.settings, "logits", False):
            raise ValueError(
                f"river passes probabilities, which {self.measure} would read as logits. "
                "Remove logits=True from the template."
            )
        return super().works_with(model)

    @property
    def bigger_is_better(self) -> bool:
        """False for the losses."""
        return self.measure not in LOSSES

    @property
    def _fmt(self) -> str:  # type: ignore[override]
        return ",.6f" if self.measure in LOSSES else ".2%"

    def _convert_prediction(self, y_pred: object) -> object:
        """For a curve, select the positive class's probability from river's dict."""
        if self._is_curve and isinstance(y_pred, dict):
            return y_pred.get(get_state(self.accumulator).settings.positive, 0.0)
        return y_pred

    @hide_from_rolling
    def merge(self, *others: Metric) -> Self:
        """Add the counts of other metrics to this one. `+` makes a bundle, as in river.

        >>> left, right = Recall(), Recall()
        >>> left.update(True, True)
        >>> right.update(True, False)
        >>> left.merge(right)
        Recall: 50.00%
        """
        self.accumulator.merge(*[getattr(other, "accumulator", other) for other in others])
        return self

    def clone(
        self, new_params: dict[str, object] | None = None, include_attributes: bool = False
    ) -> Self:
        """Return an empty metric with the same parameters, or with `include_attributes` a copy."""
        clone = super().clone(new_params)
        if include_attributes:
            state = self.__getstate__()
            attributes = {name: value for name, value in state.items() if name not in _PARAMETERS}
            clone.__setstate__(copy.deepcopy(attributes))
        return clone


def _normalize_parameter(name: str, value: Any) -> object:
    """Return the value to store for the attribute `name`."""
    if name in ("template", "accumulator") and value is not None:
        check_scalar_template(name, value)
        return create_empty(value) if name == "template" else value
    if name != "positive" and isinstance(value, Iterator | tuple):
        return list(value)  # river's clone() supports neither type.
    return value


@cache
def _create_named_subclass(metric_class: type[Metric], name: str, is_binary: bool) -> type[Metric]:
    """Return a subclass called `name`, since river keys its results by class name."""
    bases: list[type] = [metric_class]
    if metric_class is Metric:
        bases.append(BinaryMetric if is_binary else MultiClassMetric)
    namespace = {"_original_class": metric_class, "__module__": metric_class.__module__}
    return type(name, tuple(bases), namespace)


def _get_original_class(metric_class: type[Metric]) -> type[Metric]:
    """Return the class from which `_create_named_subclass` derived this one, or else itself."""
    original_class: type[Metric] = vars(metric_class).get("_original_class", metric_class)
    return original_class
