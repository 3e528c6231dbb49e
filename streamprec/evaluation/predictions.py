"""Evaluation of a trained model, with predictions in chunks."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set, Sized
from contextlib import suppress
from functools import partial
from itertools import islice, tee, zip_longest
from typing import Any, NamedTuple, Unpack, overload

import numpy as np

from streamprec.evaluation.model_scores import (
    SCORE_METHODS,
    check_method,
    convert_river_predictions,
    convert_scores,
    select_method,
)
from streamprec.inputs.arrays import get_library_name, is_scalar, to_vector
from streamprec.inputs.labels import canonicalize, format_value
from streamprec.inputs.settings import SettingsKeywords
from streamprec.metrics.averaging_policy import STANDALONE
from streamprec.scopes.base import read_template
from streamprec.summaries.accumulator import Accumulator
from streamprec.summaries.base import BaseState
from streamprec.summaries.comparison import Comparison
from streamprec.summaries.state_protocol import SummaryState
from streamprec.summaries.summary import AnySummary

_DEFAULT_CHUNK_SIZE = 16_384

type PredictionBatch = tuple[object, object, object]
"""The true labels, the predictions and the weights of a chunk of rows."""


@overload
def evaluate_model(
    model: object,
    X: object,
    y: object = ...,
    w: object = ...,
    *,
    template: None = None,
    chunk_size: int = ...,
    **settings: Unpack[SettingsKeywords],
) -> Accumulator: ...
@overload
def evaluate_model[S: AnySummary](
    model: object,
    X: object,
    y: object = ...,
    w: object = ...,
    *,
    template: S,
    chunk_size: int = ...,
) -> S: ...
def evaluate_model(
    model: object,
    X: object,
    y: object = None,
    w: object = None,
    *,
    template: AnySummary | None = None,
    chunk_size: int = _DEFAULT_CHUNK_SIZE,
    **settings: object,
) -> AnySummary:
    """Classify the rows of `X` in chunks, and count the predictions against `y`.

    `model` is a scikit-learn, mlpack or river classifier, or a function from a chunk of rows to
    their labels or scores. The model is not updated. Without `y`, `X` yields (x, y) pairs, as
    river's datasets do.

    The result is a copy of `template`, by default an `Accumulator` with `settings`. A summary of
    scores gets them from `predict_proba`, or with `logits=True` from `decision_function`. For a
    `Comparison`, `model` maps names to models.

    >>> def is_large(rows):
    ...     return [row > 5 for row in rows]
    >>> evaluate_model(is_large, [1, 6, 9], [False, False, True]).precision()
    0.5
    """
    if not isinstance(chunk_size, int) or chunk_size < 1:
        raise ValueError(f"chunk_size must be an integer above 0, not {format_value(chunk_size)}.")
    state = read_summary_template(template, settings).with_policy(STANDALONE)
    summary: AnySummary = state.wrap()
    for batch in predict_batches(model, state, X, y, w, chunk_size):
        summary.update_many(*batch)
    return summary


def read_summary_template(template: object, settings: Mapping[str, object]) -> SummaryState:
    state = read_template(template, settings)
    if not isinstance(state, SummaryState):
        raise TypeError(f"template must be a summary, such as Curve(), not a {state.kind_name}.")
    return state


def predict_batches(
    model: object,
    state: BaseState,
    X: object,
    y: object,
    w: object,
    chunk_size: int = _DEFAULT_CHUNK_SIZE,
) -> Iterator[PredictionBatch]:
    """Yield `(y_true, y_pred, w)` for each chunk of `chunk_size` rows, as `state` counts them."""
    predict = create_predictor(model, state)
    if y is None:
        X, y = _split_samples(X, accepts_keywords=hasattr(model, "predict_one"))
    inputs = [X, y] if is_scalar(w) else [X, y, w]
    _check_row_counts(inputs)
    chunk_iterators = [_iterate_chunks(container, chunk_size) for container in inputs]
    for chunks in zip_longest(*chunk_iterators, fillvalue=()):
        _check_row_counts(chunks)  # The length of an iterator is not known in advance.
        rows, y_true, *weights = chunks
        yield y_true, predict(rows), weights[0] if weights else w


class _RowWithKeywords(NamedTuple):
    """A row of a river dataset, with keyword arguments for `predict_one`."""

    features: object
    keywords: dict[str, object]


def drop_weight(keywords: Mapping[str, object]) -> dict[str, object]:
    """Return a sample's `keywords` without `w`, which river passes only to `learn_one`."""
    return {name: value for name, value in keywords.items() if name != "w"}


def create_predictor(model: object, state: BaseState) -> Callable[[object], object]:
    """Return a function from a chunk of rows to the labels or the scores that `state` counts."""
    if not issubclass(state.summary_type, Comparison):
        return _create_model_predictor(model, state)
    if not isinstance(model, Mapping):
        raise TypeError(f"With a Comparison, pass {{name: model}}, not {format_value(model)}.")
    predictors = {name: _create_model_predictor(item, state) for name, item in model.items()}
    return lambda rows: {name: predict(rows) for name, predict in predictors.items()}


def _create_model_predictor(model: object, state: BaseState) -> Callable[[object], object]:
    if isinstance(model, type):
        raise TypeError(f"{model.__name__} is a class. Pass a trained instance of it.")
    method = select_method(model, state)
    if not any(hasattr(model, name) for name in ("predict", "predict_one", *SCORE_METHODS)):
        if callable(model):
            return model
        raise TypeError(
            f"{format_value(model)} is not a model: pass an object with predict or predict_one, "
            "or a function."
        )
    check_method(model, method)
    if hasattr(model, "predict_one"):
        return lambda rows: _predict_with_river(model, method, rows, state)
    predict: Callable[[object], object] = getattr(model, method)
    if get_library_name(model) == "mlpack":
        if any(name.startswith("_") and value is None for name, value in vars(model).items()):
            raise ValueError(f"This {type(model).__name__} is not trained. Call its fit() first.")
        predict = partial(_predict_with_mlpack, predict)
    if method == "predict":
        return predict
    return lambda rows: convert_scores(predict(rows), model, state)


def _predict_with_mlpack(predict: Callable[..., object], rows: object) -> object:
    # mlpack may take ownership of its input's memory, so pass a copy.
    return predict(test=np.array(rows, np.float64))


def _predict_with_river(model: Any, method: str, rows: Any, state: BaseState) -> object:
    import narwhals as nw

    frame = nw.from_native(rows, eager_only=True, pass_through=True)
    if isinstance(frame, nw.DataFrame):
        is_pandas = get_library_name(rows) == "pandas"
        if method == "predict_one" and is_pandas and _supports_mini_batches(model):
            # Some mini-batch methods raise, or return their labels as strings. Use the result
            # only if it agrees with `predict_one` on the first row.
            expected = model.predict_one(next(frame[:1].iter_rows(named=True)))
            with suppress(Exception):  # If the model is broken, `predict_one` raises below.
                predictions = model.predict_many(rows)
                actual = canonicalize(to_vector(predictions, "y_pred")[0])
                if expected is not None and actual == expected:
                    return predictions
        rows = frame.iter_rows(named=True)
    elif isinstance(rows, np.ndarray) and rows.ndim == 2:
        rows = (dict(enumerate(row)) for row in rows.tolist())
    predict = getattr(model, method)
    predictions = [
        predict(row.features, **row.keywords) if type(row) is _RowWithKeywords else predict(row)
        for row in rows
    ]
    return convert_river_predictions(predictions, state)


def _supports_mini_batches(model: object) -> bool:
    """Return whether a river model has mini-batch methods, in every step if it is a pipeline."""
    steps = getattr(model, "steps", None) or getattr(model, "transformers", None)
    if steps:
        return all(map(_supports_mini_batches, steps.values()))
    return hasattr(model, "predict_many") or hasattr(model, "transform_many")


def _split_samples(samples: Any, accepts_keywords: bool) -> tuple[object, object]:
    """Return iterators over the features and the labels of `(x, y[, keywords])` samples."""
    if hasattr(samples, "shape"):
        raise TypeError("y is missing. Pass the true labels of the rows of X.")
    valid_lengths = (2, 3) if accepts_keywords else (2,)

    def get_features(sample: Sequence[Any]) -> object:
        if isinstance(sample, Mapping) or len(sample) not in valid_lengths:
            raise TypeError(
                f"y is missing, and {format_value(sample)} is not an (x, y) pair. Pass y."
            )
        if len(sample) == 2:
            return sample[0]
        return _RowWithKeywords(sample[0], drop_weight(sample[2]))

    feature_samples, label_samples = tee(samples)
    return map(get_features, feature_samples), (sample[1] for sample in label_samples)


def _get_row_count(container: object) -> int | None:
    if hasattr(container, "shape"):
        row_count: int = container.shape[0]
        return row_count
    return len(container) if isinstance(container, Sized) else None


def _check_row_counts(inputs: Iterable[object]) -> None:
    """Raise if X, y and w, in that order, have different lengths. Iterators are skipped."""
    row_counts = zip(("X", "y", "w"), map(_get_row_count, inputs))
    known_counts = {name: count for name, count in row_counts if count is not None}
    if len(set(known_counts.values())) > 1:
        lengths = ", ".join(f"{name} has {count:,}" for name, count in known_counts.items())
        raise ValueError(f"The numbers of rows differ: {lengths}. Pass one label per row of X.")


def _iterate_chunks(container: Any, chunk_size: int) -> Iterator[object]:
    if isinstance(container, str | bytes | Set | Mapping):
        raise TypeError(
            f"{format_value(container)} is not a sequence of rows. Pass a list, array or frame."
        )
    if hasattr(container, "shape") or hasattr(container, "__array__"):
        is_sparse = get_library_name(container) == "scipy"
        rows = container.tocsr() if is_sparse else getattr(container, "iloc", container)
        starts = range(0, _get_row_count(container) or 0, chunk_size)
        return (rows[start : start + chunk_size] for start in starts)
    items = iter(container)
    return iter(lambda: list(islice(items, chunk_size)), [])
