"""Any measure as a torchmetrics metric."""

from inspect import signature
from typing import Any

import torch
from torch import Tensor

from streamprec.inputs.arrays import read_real
from streamprec.inputs.curve_settings import read_logits
from streamprec.inputs.labels import format_value
from streamprec.metrics.signatures import AVERAGED_MEASURES
from streamprec.scopes.base import SingleSummaryScope
from streamprec.scopes.scalar_metric import (
    LOSSES,
    ScalarQuery,
    check_scalar_measure,
    check_scalar_template,
    create_empty,
    create_metric_accumulator,
)
from streamprec.serialization.loading import KINDS
from streamprec.summaries.accumulator import Accumulator
from streamprec.summaries.base import BaseAccumulator, get_state
from streamprec.summaries.class_curves import ClassCurves
from streamprec.summaries.curve import Curve
from streamprec.summaries.entities import Entities
from streamprec.summaries.multilabel import Multilabel
from streamprec.torch.inputs import InputFormat
from streamprec.torch.state import AccumulatorMetric

_TORCHMETRICS_OPTIONS = (
    "compute_on_cpu",
    "compute_with_cache",
    "dist_sync_fn",
    "dist_sync_on_step",
    "distributed_available_fn",
    "process_group",
    "sync_on_compute",
)


class Metric(AccumulatorMetric):
    """Any measure as a `torchmetrics.Metric`, for `MetricCollection` and Lightning's `self.log`.

    It counts into `accumulator`, an empty copy of `template`. The default template is an
    `Accumulator`; for a measure of scores it is a `Curve`, or a `ClassCurves` if `average` is set.
    `keywords` are those of the query, of the template and of `torchmetrics.Metric`. `axis` is the
    class axis of scores, by default 1 as in torchmetrics.

    With the average "binary", a `Multilabel` or a `threshold`, floats in the target's shape are
    probabilities, which are positive from `threshold` on, by default 0.5. `logits=True` says that
    they are logits. The average "none" gives a vector, in the order of `classes`.

    >>> f1 = Metric("f1", "macro")
    >>> f1.update(torch.tensor([[2.0, 1.0], [0.0, 3.0]]), torch.tensor([0, 1]))
    >>> f1.compute(), f1.accumulator.total
    (tensor(1.), 2.0)
    """

    is_differentiable = False
    full_state_update = False

    def __init__(
        self,
        measure: str,
        average: str | None = None,
        template: BaseAccumulator | None = None,
        *,
        axis: int | None = None,
        threshold: float | None = None,
        **keywords: object,
    ) -> None:
        options = {name: keywords.pop(name) for name in _TORCHMETRICS_OPTIONS if name in keywords}
        options.setdefault("compute_with_cache", False)  # Users may update `accumulator` directly.
        is_binary = average == "binary"
        if is_binary and measure not in AVERAGED_MEASURES:
            average = None  # It only describes the predictions.
        if average is None and measure in AVERAGED_MEASURES:
            raise ValueError(
                f"{measure} needs an average: 'binary', 'macro', 'weighted' or 'micro' for one "
                "number, or 'none' for a vector."
            )
        if average != "none":
            check_scalar_measure(measure, average)
        if template is None:
            template = _create_default_template(measure, average)
        check_scalar_template("template", template)
        summary_type = get_state(template).summary_type
        if threshold is not None and not issubclass(summary_type, Accumulator | Multilabel):
            raise TypeError(f"A {summary_type.__name__} takes no threshold. Leave it out.")
        if threshold is not None and not 0.0 <= read_real(threshold, "threshold") <= 1.0:
            raise ValueError(
                f"threshold must be a probability from 0 to 1, also for logits, not {threshold}."
            )
        if issubclass(summary_type, Entities) and axis not in (None, -1):
            raise ValueError(f"Entities has the tags on the last axis, not axis={axis}.")
        has_curves = issubclass(summary_type, Curve | ClassCurves)  # They have their own `logits`.
        logits = not has_curves and read_logits(keywords.pop("logits", False))
        accumulator, query = create_metric_accumulator(template, measure, average, keywords)
        super().__init__(accumulator, **options)
        self._input_format = InputFormat(axis, threshold, logits, is_binary)
        if average == "none":
            query |= _select_vector_classes(accumulator, query.get("over"))
        self._reading = ScalarQuery(measure, average, query)  # Pickles contain this attribute name.
        self._evaluate_query(accumulator)  # Validates the query.
        # torchmetrics' own `__setattr__` treats this attribute as read-only.
        object.__setattr__(self, "higher_is_better", measure not in LOSSES)

    def __setstate__(self, state: dict[str, object]) -> None:
        super().__setstate__(state)
        if "_axis" in state:  # Format version 2, which stored the default axis as 1.
            axis, is_binary = self.__dict__.pop("_axis"), self._reading.average == "binary"
            self._input_format = InputFormat(None if axis == 1 else axis, is_binary=is_binary)

    def __repr__(self) -> str:
        (measure, average, query), state = self._reading, get_state(self.accumulator)
        axis, threshold, logits, is_binary = self._input_format
        arguments = [repr(x) for x in (measure, "binary" if is_binary else average) if x]
        if state.title != get_state(_create_default_template(measure, average)).title:
            arguments.append(f"template={state.title}")
        parameters = signature(KINDS[state.summary_type.kind]).parameters
        settings = {
            name: value
            for name, value in state.settings.to_keywords().items()
            if name in parameters
            and name != "k"  # The title has it.
            and value not in ([], "seen", parameters[name].default)
        }
        keywords = {**settings, **query, "axis": axis, "threshold": threshold}
        keywords |= {"logits": True} if logits else {}
        arguments += [f"{n}={format_value(v)}" for n, v in keywords.items() if v is not None]
        return f"{type(self).__name__}({', '.join(arguments)})"

    def update(self, preds: Tensor, target: Tensor, w: object = None) -> None:
        """Count a batch: a label or a score for each cell of `target`, or a score for each class.

        >>> iou = Metric("jaccard", "macro", ignore=[255])
        >>> iou.update(torch.tensor([[[0, 1], [1, 1]]]), torch.tensor([[[0, 1], [0, 255]]]))
        >>> iou.compute()
        tensor(0.5000)
        """
        self._received_update_count += 1
        self._check_unsynced("update")
        self._add_batch(self.accumulator, preds, target, w)

    def _add_batch(self, accumulator: Any, preds: Tensor, target: Tensor, w: object) -> None:
        y_true, y_pred, w, options = self._input_format.convert(
            get_state(accumulator), preds, target, w
        )
        accumulator.update_many(y_true, y_pred, w, **options)

    def forward(self, preds: Tensor, target: Tensor, w: object = None) -> Tensor:
        """Count a batch, and return the score of that batch alone.

        >>> Metric("accuracy")(torch.tensor([0, 1]), torch.tensor([0, 0]))
        tensor(0.5000)
        """
        self._check_unsynced("forward")
        batch = create_empty(self.accumulator)
        self._add_batch(batch, preds, target, w)
        should_sync = self.dist_sync_on_step and self.distributed_available_fn()
        scored_batch = self._gather_ranks(batch, self.dist_sync_fn) if should_sync else batch
        value = self._compute_score(scored_batch)
        if isinstance(batch, SingleSummaryScope):
            self.update(preds, target, w)
        else:
            self._merge_accumulator(batch)
            self._increment_update_count(1)
        self._forward_cache = value
        return value

    def compute(self) -> Tensor:
        """Return the score over every rank. Every rank must call it.

        >>> top = Metric("accuracy", template=TopK(2))
        >>> top.update(torch.tensor([[0.5, 0.3, 0.2]]), torch.tensor([1]))
        >>> top.compute()
        tensor(1.)
        """
        self._check_compute_group()
        return self._compute_score(self.accumulator)

    def _evaluate_query(self, accumulator: Any) -> float | list[float]:
        measure, average, keywords = self._reading
        result = accumulator.score(measure, *([average] if average else []), **keywords)
        values = list(result.values()) if average == "none" else [result]
        if not (values and all(isinstance(value, float) for value in values)):
            raise ValueError(f"{measure} must give one number here, but gives several.")
        return values if average == "none" else values[0]

    def _compute_score(self, accumulator: Any) -> Tensor:
        # A model's `.to(torch.bfloat16)` also sets `self.dtype`, which would round 0.999 to 1.
        dtype = torch.promote_types(self.dtype, torch.float32)
        return torch.tensor(self._evaluate_query(accumulator), dtype=dtype, device=self.device)


def _create_default_template(measure: str, average: str | None) -> BaseAccumulator:
    if not hasattr(Curve, measure):
        return Accumulator()
    return ClassCurves() if average else Curve()


def _select_vector_classes(accumulator: BaseAccumulator, over: object) -> dict[str, object]:
    """Return the query's keywords that give the vector the same classes for any data."""
    state = get_state(accumulator)
    for classes in (over, state.settings.over, state.settings.classes):
        if not isinstance(classes, str | None):
            return {} if issubclass(state.summary_type, ClassCurves) else {"over": classes}
    raise ValueError(
        "The average 'none' gives a vector with a fixed length. List its classes, as in "
        "classes=range(10); or if ignore drops the class of a column, as in over=range(1, 10)."
    )
