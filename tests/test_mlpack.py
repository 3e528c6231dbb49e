"""`evaluate_model` on real mlpack models."""

import sys

import pytest
from sklearn.datasets import load_iris

from streamprec import evaluate_model
from tests.support import count_batch

# By version, not by `importorskip`: where mlpack has a build, a missing install must fail.
if sys.version_info >= (3, 15):
    pytest.skip(
        "mlpack has no build for Python 3.15; CI runs these on 3.14", allow_module_level=True
    )

import mlpack

X, y = load_iris(return_X_y=True)


@pytest.mark.parametrize("class_name", ["RandomForest", "DecisionTree", "Adaboost"])
@pytest.mark.parametrize("chunk_size", [4, 149])
def test_chunked_evaluation_equals_one_prediction(class_name, chunk_size):
    model = getattr(mlpack, class_name)().fit(training=X.copy(), labels=y.copy())
    acc = evaluate_model(model, X, y, chunk_size=chunk_size)
    assert acc == count_batch(y, model.predict(test=X.copy()))
    assert acc.accuracy() > 0.6


def test_untrained_model_raises():
    with pytest.raises(ValueError, match="not trained"):
        evaluate_model(mlpack.RandomForest(), X, y, chunk_size=50)
