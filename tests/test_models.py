"""`evaluate_model` and `Scorer` on scikit-learn models, river models and functions."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from river import datasets, linear_model, multiclass, naive_bayes, preprocessing, tree
from scipy import sparse
from sklearn import metrics
from sklearn.datasets import load_iris
from sklearn.linear_model import LinearRegression, LogisticRegression, RidgeClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MaxAbsScaler

from streamprec import (
    Accumulator,
    ClassCurves,
    Comparison,
    Confusion,
    Curve,
    Multilabel,
    Scorer,
    TopK,
    Window,
    evaluate_model,
)
from tests.support import count_batch, feed_batch

X, y = load_iris(return_X_y=True)
NAMES = np.array(["c", "a", "b"])[y]
FRAME = pd.DataFrame(X, columns=list("abcd"), index=range(150, 0, -1))


def create_pipeline():
    return make_pipeline(MaxAbsScaler(), LogisticRegression())


@pytest.mark.parametrize(
    "convert", [np.array, np.ndarray.tolist, iter, pd.DataFrame, sparse.coo_matrix]
)
def test_sklearn_pipeline_accepts_every_container(convert):
    model, w = create_pipeline().fit(X, y), np.arange(150) % 3
    acc = evaluate_model(model, convert(X), pd.Series(y, index=FRAME.index), w, chunk_size=149)
    assert acc == count_batch(y, model.predict(X), w)


@pytest.mark.parametrize(
    "convert",
    [
        lambda frame: frame,
        pl.from_pandas,
        lambda frame: pa.table(frame.to_dict("list")),
        lambda frame: frame.to_dict("records"),
    ],
)
@pytest.mark.parametrize(
    "model",
    [
        naive_bayes.GaussianNB(),
        naive_bayes.MultinomialNB(),
        naive_bayes.BernoulliNB(true_threshold=2.0),
        multiclass.OneVsRestClassifier(tree.HoeffdingTreeClassifier()),
        preprocessing.StandardScaler() | tree.HoeffdingTreeClassifier(),
        preprocessing.StandardScaler() | linear_model.LogisticRegression(),
    ],
    ids=["gaussian", "multinomial", "bernoulli", "wrapper", "tree", "logistic"],
)
def test_river_model_equals_predict_one(model, convert):
    model = model.clone()
    rows = FRAME.to_dict("records")
    y_true = (y == 2).astype(int).tolist()
    for row, label in list(zip(rows, y_true))[::7] * 3:
        model.learn_one(row, label)
    expected = count_batch(y_true, [model.predict_one(row) for row in rows])
    assert evaluate_model(model, convert(FRAME), y_true, chunk_size=64) == expected


def test_river_dataset_needs_no_y():
    model = naive_bayes.GaussianNB()
    for row, label in datasets.Phishing().take(100):
        model.learn_one(row, label)
    rows, y_true = zip(*datasets.Phishing())
    assert evaluate_model(model, datasets.Phishing(), chunk_size=500) == count_batch(
        y_true, map(model.predict_one, rows)
    )


@pytest.mark.parametrize("model", [naive_bayes.MultinomialNB(), tree.HoeffdingTreeClassifier()])
@pytest.mark.parametrize("rows", [FRAME, X])
def test_untrained_river_model_abstains(model, rows):
    assert evaluate_model(model, rows, y).abstained == 150


@pytest.mark.parametrize(
    ("create_arguments", "message"),
    [
        (lambda: (create_pipeline(), X, y), "not fitted"),
        (lambda: (create_pipeline().fit(X, y), X, y[1:]), "X has 150, y has 149"),
        (lambda: (create_pipeline().fit(X, y), iter(X), iter(y[:100])), "rows differ"),
        (lambda: (create_pipeline().fit(X, y), iter(X[:100]), y), "rows differ"),
        (lambda: (create_pipeline().fit(X, y), X), "y is missing"),
        (lambda: (LinearRegression().fit(X, y), X, y), "not a label"),
        (lambda: (lambda rows: [0], X, y), "y_pred has 1"),
        (lambda: (LogisticRegression, X, y), "is a class"),
        (lambda: ("model", X, y), "not a model"),
    ],
)
def test_invalid_arguments_raise(create_arguments, message):
    with pytest.raises((TypeError, ValueError), match=message):
        evaluate_model(*create_arguments(), chunk_size=50)


def test_sample_keywords_are_passed_to_the_model():
    class ShiftedClassifier(naive_bayes.GaussianNB):
        def predict_one(self, x, shift):
            return x["a"] + shift

    samples = [({"a": 1}, 2, {"shift": 1}), ({"a": 1}, 2, {"shift": 0, "w": 5})]
    assert evaluate_model(ShiftedClassifier(), samples) == count_batch([2, 2], [2, 1])


def test_scorer_accepts_query_keywords():
    scorer = Scorer("fbeta", "binary", beta=2, positive="b", ignore=["c"])
    assert scorer(lambda rows: rows, list("abbb"), list("bbac")) == 0.5
    assert scorer.needs_minimization is False
    assert Scorer("kappa")(lambda rows: rows, [0, 1], [0, 1]) == 1


@pytest.mark.parametrize(
    "arguments", [("f1",), ("f1", "auto"), ("f1", "none"), ("f1", "mean"), ("kappa", "macro")]
)
def test_scorer_requires_a_scalar_average(arguments):
    with pytest.raises(ValueError, match="average"):
        Scorer(*arguments)


def test_template_of_labels_gets_predictions_and_stays_empty():
    model, template = create_pipeline().fit(X, NAMES), Confusion()
    confusion = evaluate_model(model, X, NAMES, template=template, chunk_size=64)
    assert (confusion.matrix() == metrics.confusion_matrix(NAMES, model.predict(X))).all()
    assert template.total == 0
    flags = X.mean(axis=0) < X
    model = KNeighborsClassifier(20).fit(X, flags)
    actual = evaluate_model(model, X, flags, template=Multilabel(), chunk_size=64).f1("macro")
    assert actual == pytest.approx(metrics.f1_score(flags, model.predict(X), average="macro"))


@pytest.mark.parametrize("logits", [False, True])
@pytest.mark.parametrize("labels", [NAMES, np.where(y == 1, "a", "b")])
def test_template_of_scores_gets_the_column_of_each_class(labels, logits):
    model = create_pipeline().fit(X, labels)
    probabilities = model.predict_proba(X)
    for classes in (None, model.classes_[::-1]):
        template = ClassCurves(classes=classes, logits=logits)
        curves = evaluate_model(model, X, labels, template=template, chunk_size=64)
        for label, scores in zip(model.classes_, probabilities.T):
            expected = metrics.brier_score_loss(labels == label, scores)
            assert curves[label].brier() == pytest.approx(expected)
    top = evaluate_model(model, X, labels, template=TopK(2))
    assert top.accuracy(k=1) == pytest.approx(model.score(X, labels))


@pytest.mark.parametrize("logits", [False, True])
@pytest.mark.parametrize("positive", ["a", "b"])
@pytest.mark.parametrize("labels", [NAMES, np.where(y == 1, "a", "b")])
def test_curve_gets_the_score_of_its_positive_class(labels, positive, logits):
    model = create_pipeline().fit(X, labels)
    curve = evaluate_model(model, X, labels, template=Curve(positive=positive, logits=logits))
    scores = model.predict_proba(X)[:, "ab".index(positive)]
    expected = metrics.average_precision_score(labels == positive, scores)
    assert curve.average_precision() == pytest.approx(expected)
    assert curve.log_loss() == pytest.approx(metrics.log_loss(labels == positive, scores))


def test_river_model_gives_its_probabilities():
    model, rows = naive_bayes.GaussianNB(), FRAME.to_dict("records")
    for row, label in zip(rows[::7], NAMES[::7].tolist()):
        model.learn_one(row, label)
    probabilities = [model.predict_proba_one(row) for row in rows]
    curves = evaluate_model(model, FRAME, NAMES, template=ClassCurves())
    assert curves == feed_batch(ClassCurves(), NAMES, probabilities)
    expected = metrics.roc_auc_score(NAMES == "a", [row["a"] for row in probabilities])
    assert Scorer("roc_auc", positive="a")(model, FRAME, NAMES) == pytest.approx(expected)


def test_comparison_gets_each_models_predictions():
    models = {"linear": create_pipeline().fit(X, y), "constant": lambda rows: [0] * len(rows)}
    comparison = evaluate_model(models, X, y, template=Comparison(), chunk_size=64)
    expected = {"linear": models["linear"].score(X, y), "constant": 1 / 3}
    assert comparison.accuracy() == pytest.approx(expected)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"template": Accumulator(), "ignore": [0]}, "settings belong to the template"),
        ({"template": Window(5)}, "must be a summary.*not a Window"),
        ({"template": Comparison()}, "pass {name: model}"),
        ({"template": ClassCurves()}, "no predict_proba.*logits=True"),
        ({"template": Curve(positive=7, logits=True)}, "not the positive class 7"),
    ],
)
def test_unsuitable_template_raises(keywords, message):
    with pytest.raises((TypeError, ValueError), match=message):
        evaluate_model(RidgeClassifier().fit(X, y), X, y, **keywords)
