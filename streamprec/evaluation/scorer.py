"""One measure as a scorer: a callable that follows scikit-learn's protocol for `scoring=`."""

from collections.abc import Iterable, Iterator
from typing import Any, Self

from streamprec.evaluation.label_encoding import check_label_encoding
from streamprec.evaluation.predictions import (
    PredictionBatch,
    create_predictor,
    predict_batches,
    read_summary_template,
)
from streamprec.evaluation.score_measures import (
    MULTICLASS_LOSSES,
    SCORE_MEASURES,
    binarize_truth,
    check_binary_truth,
    get_target_shape,
    reverse_columns,
    select_score_template,
    sum_multiclass_loss,
)
from streamprec.inputs.arrays import get_column_names, get_shape
from streamprec.inputs.class_scores import ClassSettings
from streamprec.inputs.labels import Label, format_value
from streamprec.inputs.matrices import is_flat
from streamprec.inputs.name_suggestions import suggest_name
from streamprec.inputs.settings import Settings
from streamprec.reporting.query import materialize_iterators
from streamprec.scopes.scalar_metric import (
    LOSSES,
    ScalarQuery,
    check_scalar_measure,
    create_empty,
    create_metric_accumulator,
)
from streamprec.summaries.accumulator import Accumulator
from streamprec.summaries.base import get_state
from streamprec.summaries.class_curves import ClassCurves
from streamprec.summaries.curve import Curve
from streamprec.summaries.decorators import list_measures
from streamprec.summaries.multilabel import Multilabel
from streamprec.summaries.summary import AnySummary
from streamprec.summaries.top_k import TopK

_STATE_VERSION = 2


class Scorer:
    """One measure as a function of `(model, X, y)`, such as scikit-learn's `scoring=` takes.

    It counts in a copy of `template`, by default the summary that has the measure. `keywords` are
    those of the query and of that summary. Larger is better, so a loss has the prefix "neg_". As in
    scikit-learn, an average covers every true or predicted class unless `over` is given, and scores
    come from `decision_function` or `predict_proba`.

    >>> scorer = Scorer("recall", "macro")
    >>> scorer(lambda rows: ["a"] * len(rows), [[0], [1]], ["a", "b"])
    0.5
    >>> Scorer("neg_brier")(lambda rows: [0.5, 1.0], [[0], [1]], [0, 1])
    -0.125
    """

    needs_minimization = False
    template: AnySummary | None = None  # Older pickles do not have these two attributes.
    _weight_request: bool | str | None = None

    def __init__(
        self,
        measure: str,
        average: str | None = None,
        template: AnySummary | None = None,
        **keywords: object,
    ) -> None:
        self.measure, self.average = measure, average
        self.keywords = materialize_iterators({n: v for n, v in keywords.items() if v is not None})
        if template is not None:
            read_summary_template(template, {})
            self.template = create_empty(template)
        _check_measure(measure, average, template)
        summary, query = self._create_summary(None, None)
        # Validates the query. Only a `Curve` has the losses as methods.
        query.bind(Curve() if self._is_multiclass_loss(summary) else summary)

    def __call__(self, model: Any, X: object, y: object, sample_weight: object = None) -> float:
        summary, query = self._create_summary(model, y)
        batches = self._predict_batches(summary, model, X, y, sample_weight)
        score = self._score_batches(summary, query, batches)
        if self.template is None and "positive" not in self.keywords:
            check_binary_truth(get_state(summary))
        return score

    def _predict_batches(
        self, summary: AnySummary, model: object, X: object, y: object, w: object
    ) -> Iterator[PredictionBatch]:
        """Yield the batches for `summary`, converted to follow scikit-learn's conventions."""
        state, is_sklearn = get_state(summary), hasattr(type(model), "__sklearn_tags__")
        batches: Iterable[PredictionBatch]
        if not is_sklearn or y is None or isinstance(X, Iterator) or isinstance(y, Iterator):
            batches = predict_batches(model, state, X, y, w)
        else:
            template = self.template
            settings = {} if template is None else get_state(template).settings.to_keywords()
            check_label_encoding(model, y, settings | self.keywords)
            # No chunks: during early stopping, `predict` returns cached predictions for all of X.
            batches = [(y, create_predictor(model, state)(X), w)]
        for batch in batches:
            if is_sklearn and isinstance(summary, Accumulator | Curve | TopK):
                _check_single_output(batch[0])
            if is_sklearn and isinstance(summary, TopK):
                yield reverse_columns(batch, state.settings)
            elif self._ranks_raw_decisions(state.settings):
                yield binarize_truth(batch, state.settings)
            else:
                yield batch

    def _create_summary(self, model: object, y: object) -> tuple[AnySummary, ScalarQuery]:
        """Return an empty summary for the predictions of `model`, and the query to evaluate."""
        name = self.measure.removeprefix("neg_") if self.measure in SCORE_MEASURES else self.measure
        average, keywords, template = self.average, self.keywords, self.template
        if template is None and self.measure in SCORE_MEASURES:
            template, settings = select_score_template(name, average, keywords, model, y)
            keywords = settings | keywords
            average = average if isinstance(template, ClassCurves) else None
        summary, query = create_metric_accumulator(
            Accumulator() if template is None else template, name, average, keywords
        )
        return summary, ScalarQuery(name, average, query)

    def _ranks_raw_decisions(self, settings: Settings) -> bool:
        """Return whether to omit the softmax, as scikit-learn's "average_precision" does."""
        is_default = self.template is None and "logits" not in self.keywords
        has_logits = isinstance(settings, ClassSettings) and settings.logits
        return self.measure == "average_precision" and is_default and has_logits

    def _is_multiclass_loss(self, summary: AnySummary) -> bool:
        is_loss = self.measure.removeprefix("neg_") in MULTICLASS_LOSSES
        return is_loss and isinstance(summary, ClassCurves)

    def _score_batches(
        self, summary: AnySummary, query: ScalarQuery, batches: Iterable[PredictionBatch]
    ) -> float:
        settings = get_state(summary).settings
        if self._is_multiclass_loss(summary):
            assert isinstance(settings, ClassSettings)
            loss_sum, total = sum_multiclass_loss(query.measure, settings, batches)
            _check_total(total)
            return -loss_sum / total
        # scikit-learn's macro average also covers classes that have no counts.
        has_default_classes = (
            self.average == "macro"
            and "over" not in self.keywords
            and not (self.template is not None and get_state(self.template).settings.over)
        )
        averaged_classes: dict[Label, None] = {}
        for y_true, y_pred, weights in batches:
            y_true, y_pred = (list(y) if isinstance(y, Iterator) else y for y in (y_true, y_pred))
            summary.update_many(y_true, y_pred, weights)
            if has_default_classes:
                averaged_classes |= dict.fromkeys(_list_classes(summary, y_true, y_pred, weights))
        _check_total(summary.total)
        if averaged_classes:
            query = query._replace(keywords={**query.keywords, "over": list(averaged_classes)})
        value = query.bind(summary)()
        return -value if query.measure in LOSSES else value

    def set_score_request(self, *, sample_weight: bool | str | None) -> Self:
        """Choose the weights under metadata routing: True, False, or the name of an alias.

        >>> from sklearn import config_context
        >>> with config_context(enable_metadata_routing=True):
        ...     scorer = Scorer("accuracy").set_score_request(sample_weight="test_weight")
        >>> scorer.get_metadata_routing().score.requests
        {'sample_weight': 'test_weight'}
        """
        from sklearn import get_config

        if not get_config()["enable_metadata_routing"]:
            raise RuntimeError(
                "set_score_request has no effect without metadata routing. Call "
                "sklearn.set_config(enable_metadata_routing=True) first."
            )
        _create_metadata_request(self, sample_weight)  # Validates the alias.
        self._weight_request = sample_weight
        return self

    def get_metadata_routing(self) -> Any:
        """Return the request for `sample_weight`, for scikit-learn's metadata routing.

        >>> list(Scorer("accuracy").get_metadata_routing().score.requests)
        ['sample_weight']
        """
        return _create_metadata_request(self, self._weight_request)

    def _accept_sample_weight(self) -> bool:
        """Tell scikit-learn's searches to pass on the weights that they are given."""
        return True

    # TunedThresholdClassifierCV builds its own scorer from `_sign`, `_kwargs` and `_score_func`.
    _sign = 1

    @property
    def _kwargs(self) -> dict[str, object]:
        default_positive = 1 if self.average == "binary" else None
        return {"pos_label": self.keywords.get("positive", default_positive)}

    def _score_func(
        self,
        y_true: object,
        y_pred: object,
        *,
        sample_weight: object = None,
        pos_label: object = None,
    ) -> float:
        """Score predicted labels. `pos_label` comes from `_kwargs`, and so is already applied."""
        summary, query = self._create_summary(None, None)
        if isinstance(summary, Curve | ClassCurves | TopK):
            raise ValueError(
                f"{self!r} needs scores, so it does not depend on a threshold. To tune one, pass "
                "a measure of labels, such as Scorer('f1', 'binary')."
            )
        return self._score_batches(summary, query, [(y_true, y_pred, sample_weight)])

    @property
    def __name__(self) -> str:
        """The name from which scikit-learn's displays derive an axis label."""
        return f"{self.measure}_{self.average}" if self.average else self.measure

    def __getstate__(self) -> dict[str, object]:
        return {**vars(self), "state_version": _STATE_VERSION}

    def __setstate__(self, state: dict[str, object]) -> None:
        vars(self).update(state)
        if vars(self).pop("state_version", None) is None:  # Up to 0.2.0, the default was "truth".
            self.keywords = {"over": "truth", **self.keywords}

    def __repr__(self) -> str:
        arguments = [repr(value) for value in (self.measure, self.average) if value]
        if self.template is not None:
            arguments.append(f"template={get_state(self.template).title}")
        arguments += [f"{name}={value!r}" for name, value in self.keywords.items()]
        return f"Scorer({', '.join(arguments)})"


def _check_single_output(y_true: object) -> None:
    """Raise if a scikit-learn target has several columns, which `update_many` could flatten."""
    shape = get_target_shape(y_true)
    if not is_flat(shape):
        raise ValueError(
            "This Scorer needs one label per row, but y has several columns: its rows have shape "
            f"{shape[1:]}. For a multilabel y, pass template=Multilabel() with a measure of "
            "labels, or use Scorer('roc_auc', 'macro'). For a multioutput y, count each column in "
            "its own Accumulator."
        )


def _list_classes(summary: AnySummary, y_true: object, y_pred: object, w: object) -> list[Label]:
    """Return the classes of a batch, if some may have no counts; otherwise an empty list."""
    if isinstance(summary, Accumulator) and w is not None:  # Their rows may all have weight 0.
        unweighted = create_empty(summary)
        unweighted.update_many(y_true, y_pred)
        return list(unweighted.counts())
    if isinstance(summary, Multilabel) and len(shape := get_shape(y_pred)) == 2:
        settings = get_state(summary).settings
        labels = settings.classes or get_column_names(y_true) or get_column_names(y_pred)
        return [label for label in labels or range(shape[1]) if label not in settings.ignore]
    return []


def _check_total(total: float) -> None:
    if not total:
        raise ValueError(
            "There are no rows to score: y is empty, or each row has sample_weight 0 or a label in "
            "ignore=."
        )


def _check_measure(measure: str, average: str | None, template: AnySummary | None) -> None:
    if measure in LOSSES:
        raise ValueError(f"A Scorer is maximized, but {measure} is a loss. Pass 'neg_{measure}'.")
    if average and measure.startswith("neg_"):
        raise ValueError(f"{measure} takes no average, but got {average!r}. Leave it out.")
    if average == "binary" and measure in SCORE_MEASURES:
        raise ValueError(f"{measure} takes no average for two classes. Leave out 'binary'.")
    known_measures = (*list_measures(Accumulator), *SCORE_MEASURES)
    if template is None and measure not in known_measures:
        advice = suggest_name(measure, known_measures)
        raise ValueError(f"There is no measure {format_value(measure)}. {advice}")
    check_scalar_measure(measure, average)


def _create_metadata_request(scorer: Scorer, alias: bool | str | None) -> object:
    from sklearn.utils.metadata_routing import MetadataRequest, MethodMetadataRequest

    request = MetadataRequest(owner=scorer)
    if alias is None:
        # Unlike an explicit request, this lets ScoringMonitor substitute the validation weights.
        request.score = MethodMetadataRequest(scorer, "score", {"sample_weight": None})
        request.score.add_auto_request("sample_weight")
    else:
        request.score.add_request(param="sample_weight", alias=alias)
    return request
