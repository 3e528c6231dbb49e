"""Prequential (test-then-train) evaluation of several river classifiers in one pass."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from copy import deepcopy
from datetime import datetime, timedelta
from inspect import signature
from itertools import islice
from operator import itemgetter
from typing import Any, Unpack, overload

import numpy as np

from streamprec.evaluation.model_scores import (
    check_method,
    convert_river_predictions,
    select_method,
)
from streamprec.evaluation.predictions import drop_weight, read_summary_template
from streamprec.inputs.labels import Label, format_value
from streamprec.inputs.model_predictions import check_model_names
from streamprec.inputs.settings import SettingsKeywords
from streamprec.inputs.times import Duration
from streamprec.scopes.grouped import Grouped
from streamprec.scopes.history import History
from streamprec.summaries.base import BaseState, get_state
from streamprec.summaries.comparison import MAJORITY, NO_CHANGE, Comparison
from streamprec.summaries.summary import AnySummary

_MAX_BATCH_SIZE = 8192
_IMMUTABLE_TYPES = frozenset({bool, int, float, str, type(None), datetime, np.float64})

type Moment = str | Callable[..., int | datetime] | None
type Delay = str | int | timedelta | Callable[..., int | timedelta] | None

type _Keywords = dict[str, object]
type _Row = list[object]
"""The timestamp, the true label, and the prediction of each model and baseline."""

type _PendingSample = tuple[_Row, list[tuple[_Learner, object]], _Keywords | None]
"""A sample that awaits its label: its row, each learner with its features, and its keywords."""


@overload
def prequential(
    stream: Iterable[Any],
    models: object,
    every: int | Duration = ...,
    delay: Delay = ...,
    moment: Moment = ...,
    progress: bool = ...,
    *,
    template: None = None,
    **settings: Unpack[SettingsKeywords],
) -> History[Comparison]: ...
@overload
def prequential[S: AnySummary](
    stream: Iterable[Any],
    models: object,
    every: int | Duration = ...,
    delay: Delay = ...,
    moment: Moment = ...,
    progress: bool = ...,
    *,
    template: S,
) -> Grouped[History[S]]: ...
def prequential(
    stream: Iterable[Any],
    models: object,
    every: int | Duration = 1000,
    delay: Delay = None,
    moment: Moment = None,
    progress: bool = False,
    *,
    template: AnySummary | None = None,
    **settings: Any,
) -> History[Any] | Grouped[History[Any]]:
    """Score each model on each sample before it learns it, and return a `History` of `Comparison`.

    `models` maps names to river classifiers, which are trained in place. Two baselines are added:
    "no change", which predicts the last label, and "majority". `delay` and `moment` determine when
    a label arrives, as in river. `every` is a label count, or a timedelta if `moment` is the time.

    With a `template`, such as `Curve()`, it returns a `Grouped` with a `History` of that summary
    for each model, and no baselines. A summary of scores gets them from `predict_proba_one`.

    >>> from river import datasets, naive_bayes
    >>> history = prequential(datasets.Phishing(), {"bayes": naive_bayes.GaussianNB()}, every=500)
    >>> list(history), round(history.overall().kappa_m()["bayes"], 2)
    ([0, 500, 1000], 0.74)
    """
    named_models = _read_models(models)
    names = list(named_models)
    if template is None:
        names += NO_CHANGE, MAJORITY
        check_model_names(names, [])
    elif issubclass(read_summary_template(template, settings).summary_type, Comparison):
        raise TypeError("A Comparison is the default. Remove template=, and pass its settings.")
    history = History(every, template=Comparison(**settings) if template is None else template)
    by_model = None if template is None else Grouped(template=history, by="model")
    state = get_state(history)
    is_timed = state.is_timed
    get_timestamp = None
    if is_timed:
        if moment is None:
            raise TypeError("With a timedelta for every, pass moment: the timestamp feature.")
        get_timestamp = moment if callable(moment) else itemgetter(moment)
    if progress:
        from tqdm.auto import tqdm

        stream = tqdm(stream, total=getattr(stream, "n_samples", None), unit=" samples")

    learners = [_Learner(model, state) for model in named_models.values()]
    runner = _ModelRunner(
        learners, get_timestamp, is_delayed=delay is not None, has_baselines=template is None
    )
    rows = _generate_labeled_rows(stream, runner, moment, delay)
    batch_size = 1  # Small at first, so that invalid labels raise before much training.
    while batch := list(islice(rows, batch_size)):
        batch_size = min(4 * batch_size, _MAX_BATCH_SIZE)
        columns = ([row[index] for row in batch] for index in range(len(names) + 2))
        timestamps, y_true, *predictions = columns
        t = timestamps if is_timed else None
        if by_model is None:
            history.update_many(y_true, dict(zip(names, predictions)), t=t)
        else:
            for name, column in zip(names, predictions):
                y_pred = convert_river_predictions(column, state)
                by_model.update_many([name] * len(batch), y_true, y_pred, t=t)
    return history if by_model is None else by_model


def _read_models(models: object) -> Mapping[str, object]:
    named_models = models if isinstance(models, Mapping) else {type(models).__name__: models}
    for name, model in named_models.items():
        if isinstance(model, type) or not hasattr(_get_final_step(model), "predict_one"):
            raise TypeError(
                f"{format_value(model)} is not a river classifier. Pass {{name: model}}."
            )
        if name in (NO_CHANGE, MAJORITY):
            raise ValueError(f"{name!r} is the name of a baseline. Rename that model.")
    if len(set(map(id, named_models.values()))) < len(named_models):
        raise ValueError("One model has two names, so it would learn twice. Pass model.clone().")
    return named_models


class _Learner:
    """The methods of a model that river's progressive validation calls."""

    def __init__(self, model: Any, state: BaseState) -> None:
        from river.active.base import ActiveLearningClassifier

        self.model = model
        self.is_active = isinstance(_get_final_step(model), ActiveLearningClassifier)
        method = select_method(model, state)
        check_method(_get_final_step(model), method)
        self._query_method = method.replace("predict", "query")
        self.predict = self._query_label if self.is_active else getattr(model, method)
        self.learn = (
            model.learn_one if getattr(model, "_supervised", True) else self._learn_features
        )
        self._accepts_weight = _has_weight_parameter(model.learn_one)

    def _query_label(self, x: Any, **keywords: object) -> Any:
        """Return an active learner's prediction, and whether it requests the true label."""
        from river.compose import Pipeline

        step = self.model
        while isinstance(step, Pipeline):  # A pipeline does not forward `query_one`.
            x = step.transform_one(x, **keywords)
            step = list(step.steps.values())[-1]
        return getattr(step, self._query_method)(x, **keywords)

    def _learn_features(self, x: object, y: Label, **keywords: object) -> None:
        self.model.learn_one(x, **keywords)

    def select_learn_keywords(self, keywords: _Keywords) -> _Keywords:
        has_weight = self._accepts_weight and keywords.get("w") is not None
        return keywords if has_weight else drop_weight(keywords)


class _ModelRunner:
    """Runs the models and the two baselines. Each model gets its own copy of `x` to mutate."""

    def __init__(
        self,
        learners: list[_Learner],
        get_timestamp: Callable[..., object] | None,
        is_delayed: bool,
        has_baselines: bool,
    ) -> None:
        self._learners = learners
        self._get_timestamp = get_timestamp
        self._is_delayed = is_delayed
        self._has_baselines = has_baselines
        self._label_counts: dict[Label, int] = defaultdict(int)
        self._last_label: Label = None
        self._majority_label: Label = None

    def predict(self, x: object, y: Label, keywords: _Keywords | None = None) -> _PendingSample:
        """Make every prediction for a sample, and return what `learn` needs."""
        timestamp = None if self._get_timestamp is None else self._get_timestamp(x)
        row = [timestamp, y]
        training_inputs = []
        predict_keywords = drop_weight(keywords) if keywords else None
        # On a flat dict, `dict.copy` is a deep copy at a fraction of the cost.
        is_flat = type(x) is dict and _IMMUTABLE_TYPES.issuperset(map(type, x.values()))
        copy_features: Callable[..., object] = dict.copy if is_flat else deepcopy
        for learner in self._learners:
            features = copy_features(x)
            if predict_keywords:
                prediction = learner.predict(features, **predict_keywords)
            else:
                prediction = learner.predict(features)
            # With an active learner or a delay, river learns from `x` as it was before prediction.
            if learner.is_active:
                prediction, requests_label = prediction
                if requests_label:
                    training_inputs.append((learner, copy_features(x)))
            else:
                training_inputs.append(
                    (learner, copy_features(x) if self._is_delayed else features)
                )
            row.append(prediction)
        row += self._last_label, self._majority_label
        return row, training_inputs, keywords

    def learn(self, sample: _PendingSample, y: Label) -> _Row:
        """Train on the sample, and return its completed row."""
        row, training_inputs, keywords = sample
        for learner, features in training_inputs:
            if keywords:
                learner.learn(features, y, **learner.select_learn_keywords(keywords))
            else:
                learner.learn(features, y)
        if self._has_baselines:  # A multilabel y is not hashable.
            self._label_counts[y] = count = self._label_counts[y] + 1
            if count > self._label_counts[self._majority_label]:
                self._majority_label = y
            self._last_label = y
        row[1] = y  # With a delay, `predict` did not receive the label.
        return row


def _generate_labeled_rows(
    stream: Iterable[Any], runner: _ModelRunner, moment: Moment, delay: Delay
) -> Iterator[_Row]:
    """Train on each sample when its label arrives, and yield its row."""
    if delay is None:
        for sample in stream:
            yield runner.learn(runner.predict(*sample), sample[1])
        return
    from river.stream import simulate_qa

    pending_samples: dict[int, _PendingSample] = {}
    for index, x, y, *keywords in simulate_qa(stream, moment, delay, copy=False):
        if index in pending_samples:
            yield runner.learn(pending_samples.pop(index), y)
        else:
            pending_samples[index] = runner.predict(x, y, *keywords)


def _get_final_step(model: Any) -> object:
    from river.base.estimator import unwrap_estimator

    return unwrap_estimator(model)


def _has_weight_parameter(learn: Callable[..., None]) -> bool:
    return any(
        parameter.name == "w" or parameter.kind is parameter.VAR_KEYWORD
        for parameter in signature(learn).parameters.values()
    )
