"""`Scorer` in every scikit-learn consumer of `scoring=`, against scikit-learn's own scorer."""

import copy
import pickle
from functools import partial

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from scipy.special import softmax
from sklearn import config_context, feature_selection, get_config, metrics, model_selection
from sklearn.base import clone
from sklearn.callback import ScoringMonitor
from sklearn.datasets import load_iris, make_classification
from sklearn.ensemble import HistGradientBoostingClassifier, VotingClassifier
from sklearn.exceptions import UnsetMetadataPassedError
from sklearn.experimental import enable_halving_search_cv  # noqa: F401
from sklearn.inspection import permutation_importance
from sklearn.linear_model import (
    LogisticRegression,
    LogisticRegressionCV,
    RidgeClassifier,
    RidgeClassifierCV,
    SGDClassifier,
)
from sklearn.metrics import get_scorer, make_scorer
from sklearn.multiclass import OneVsRestClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import LabelEncoder, StandardScaler
from sklearn.svm import SVC, LinearSVC
from sklearn.tree import DecisionTreeClassifier

from streamprec import Accumulator, ClassCurves, Curve, Multilabel, Scorer, TopK, Window

X, CLASS_INDICES = make_classification(
    120, 4, n_informative=3, n_redundant=0, n_classes=3, flip_y=0.2, random_state=0
)
BINARY_LABELS = np.where(CLASS_INDICES == 0, 1, 2)  # Encoding would turn the label 2 into 1.
TEXT_LABELS = np.array(["ant", "bee", "cat"])[CLASS_INDICES]
BINARY_TEXT_LABELS = np.where(CLASS_INDICES == 0, "ant", "bee")
FLAGS = (X[:, :3] + X[::-1, :3] / 2 > 0).astype(int)
WEIGHTS = np.arange(120) % 5 * 0.5
DEPTH_GRID = {"max_depth": [1, 3]}

# Pickled by 0.2.0: Scorer("f1", "macro").
RELEASED_PICKLE = (
    b"ccopy_reg\n_reconstructor\n(cstreamprec.models\nScorer\nc__builtin__\nobject\nNtR"
    b"(dVmeasure\nVf1\nsVaverage\nVmacro\nsVkeywords\n(dsb."
)


def create_tree():
    return DecisionTreeClassifier(max_depth=3, random_state=0)


def drop_unrouted_params(params):
    """Return `params` for an estimator whose `fit` accepts them only under metadata routing."""
    return params if get_config()["enable_metadata_routing"] else {}


def predict_identity(rows):
    return rows


def run_search(search_class, scoring, y, params, **options):
    search = search_class(create_tree(), DEPTH_GRID, scoring=scoring, cv=3, **options)
    search.set_params(error_score="raise").fit(X, y, **params)
    return [*search.cv_results_["mean_test_score"], search.score(X, y)]


def run_multimetric_search(scoring, y, params):
    scorers = {"tested": scoring, "other": "accuracy"}
    search = model_selection.GridSearchCV(create_tree(), DEPTH_GRID, scoring=scorers, refit=False)
    return search.fit(X, y, **params).cv_results_["mean_test_tested"]


def run_cross_validate(scoring, y, params):
    frame, series = pd.DataFrame(X), pd.Series(y, index=range(120, 0, -1))
    result = model_selection.cross_validate(
        create_tree(), frame, series, scoring=scoring, params=params, return_train_score=True
    )
    return [result["train_score"], result["test_score"]]


def run_cross_val_score(scoring, y, params):
    # In folds of four rows, classes are often missing from the truth.
    folds = model_selection.KFold(30)
    return model_selection.cross_val_score(
        create_tree(), X, y, scoring=scoring, params=params, cv=folds
    )


def run_learning_curve(scoring, y, params):
    return model_selection.learning_curve(
        create_tree(), X, y, train_sizes=[0.5, 1.0], scoring=scoring, params=params, cv=3
    )[1:]


def run_validation_curve(scoring, y, params):
    grid = {"param_name": "max_depth", "param_range": [1, 3]}
    return model_selection.validation_curve(
        create_tree(), X, y, scoring=scoring, params=params, cv=3, **grid
    )


def run_permutation_test(scoring, y, params):
    score, permuted_scores, p_value = model_selection.permutation_test_score(
        create_tree(), X, y, scoring=scoring, params=params, n_permutations=2, cv=3
    )
    return [score, *permuted_scores, p_value]


def run_permutation_importance(scoring, y, params):
    return permutation_importance(
        create_tree().fit(X, y), X, y, scoring=scoring, n_repeats=2, random_state=0, **params
    ).importances


def run_recursive_elimination(scoring, y, params):
    selector = feature_selection.RFECV(create_tree(), scoring=scoring, cv=3)
    return selector.fit(X, y, **drop_unrouted_params(params)).cv_results_["mean_test_score"]


def run_sequential_selection(scoring, y, params):
    selector = feature_selection.SequentialFeatureSelector(create_tree(), scoring=scoring, cv=2)
    return selector.fit(X, y, **drop_unrouted_params(params)).get_support(indices=True)


def run_ridge_cv(scoring, y, params, cv=3):
    model = RidgeClassifierCV([1, 1e3], scoring=scoring, cv=cv).fit(X, y, **params)
    return [model.best_score_, model.alpha_]


def run_logistic_cv(scoring, y, params):
    model = LogisticRegressionCV(alphas=[0.1, 30], l1_ratios=[0], cv=3, scoring=scoring)
    return model.fit(X, y, **params).scores_


def run_early_stopping(scoring, y, params):
    model = HistGradientBoostingClassifier(
        max_iter=4, early_stopping=True, validation_fraction=0.3, scoring=scoring, random_state=0
    ).fit(X, y, **params)
    return [model.train_score_, model.validation_score_]


def run_scoring_monitor(scoring, y, params):
    monitor = ScoringMonitor(scoring_train=scoring)
    LogisticRegression(solver="lbfgs").set_callbacks(monitor).fit(X, y, **params)
    return [row["score"] for row in monitor.get_logs().train_scores]


def run_nested_search(scoring, y, params):
    search = model_selection.GridSearchCV(create_tree(), DEPTH_GRID, scoring=scoring, cv=3)
    return VotingClassifier([("search", search)]).fit(X, y, **params).estimators_[0].best_score_


def run_threshold_tuning(scoring, y, params):
    model = model_selection.TunedThresholdClassifierCV(
        GaussianNB(), scoring=scoring, thresholds=7, cv=2, store_cv_results=True
    ).fit(X, y, **drop_unrouted_params(params))
    model = pickle.loads(pickle.dumps(model))
    return [*model.cv_results_["scores"], model.best_threshold_, *(model.predict(X) == y)]


CONSUMERS = {
    "grid search": partial(run_search, model_selection.GridSearchCV),
    "random search": partial(
        run_search, model_selection.RandomizedSearchCV, n_iter=2, random_state=0
    ),
    "halving grid search": partial(run_search, model_selection.HalvingGridSearchCV, random_state=0),
    "halving random search": partial(
        run_search,
        model_selection.HalvingRandomSearchCV,
        n_candidates=2,
        min_resources=90,
        random_state=0,
    ),
    "multimetric search": run_multimetric_search,
    "nested search": run_nested_search,
    "cross_validate": run_cross_validate,
    "learning_curve": run_learning_curve,
    "validation_curve": run_validation_curve,
    "permutation_test_score": run_permutation_test,
    "permutation_importance": run_permutation_importance,
    "RFECV": run_recursive_elimination,
    "SequentialFeatureSelector": run_sequential_selection,
    "RidgeClassifierCV": run_ridge_cv,
    "early stopping": run_early_stopping,
}


@pytest.fixture(params=["unrouted", "unrouted weights", "routed", "routed weights"])
def params(request):
    """Yield the fit parameters, with metadata routing enabled or disabled."""
    with config_context(enable_metadata_routing=request.param.startswith("routed")):
        yield {"sample_weight": WEIGHTS} if request.param.endswith("weights") else {}


def assert_same_scores(run_consumer, scorer, reference, y, params):
    expected = np.asarray(run_consumer(reference, y, params), float)
    assert np.isfinite(expected).all()
    assert np.asarray(run_consumer(scorer, y, params), float) == pytest.approx(expected)


@pytest.mark.parametrize("consumer", CONSUMERS)
@pytest.mark.parametrize(
    ("scorer", "reference", "y"),
    [
        (Scorer("f1", "macro"), "f1_macro", TEXT_LABELS),
        (Scorer("recall", "binary", positive=1), "recall", BINARY_LABELS),
    ],
    ids=["macro", "binary"],
)
def test_consumer_gets_sklearn_score(consumer, scorer, reference, y, params):
    assert_same_scores(CONSUMERS[consumer], scorer, reference, y, params)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.UndefinedMetricWarning")
def test_small_folds_cover_predicted_classes(params):
    assert_same_scores(run_cross_val_score, Scorer("f1", "macro"), "f1_macro", TEXT_LABELS, params)


def test_scorer_runs_in_worker_processes():
    run_parallel = partial(run_search, model_selection.GridSearchCV, n_jobs=2)
    params = {"sample_weight": WEIGHTS}
    assert_same_scores(run_parallel, Scorer("f1", "macro"), "f1_macro", TEXT_LABELS, params)


@pytest.mark.parametrize(
    ("scorer", "reference"),
    [
        (Scorer("f1", "binary"), "f1"),
        (Scorer("f1", "binary", positive=2), make_scorer(metrics.f1_score, pos_label=2)),
        (Scorer("f1", "macro"), "f1_macro"),
        (Scorer("balanced_accuracy"), "balanced_accuracy"),
        (Scorer("mcc"), "matthews_corrcoef"),
    ],
    ids=str,
)
def test_threshold_tuning_gets_sklearn_score(scorer, reference, params):
    assert_same_scores(run_threshold_tuning, scorer, reference, BINARY_LABELS, params)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.UndefinedMetricWarning")
@pytest.mark.parametrize("measure", ["precision", "recall", "f1", "jaccard"])
@pytest.mark.parametrize("average", ["macro", "weighted", "micro"])
def test_average_equals_sklearn_on_small_samples(measure, average):
    rng, score_function = np.random.default_rng(0), getattr(metrics, f"{measure}_score")
    for _ in range(15):
        y_true, y_pred = rng.integers(4, size=(2, 5))
        for weights in (None, [1, *rng.integers(3, size=4)]):
            expected = score_function(y_true, y_pred, average=average, sample_weight=weights)
            actual = Scorer(measure, average)(iter, y_pred, y_true, weights)
            assert actual == pytest.approx(expected)


def test_macro_average_covers_predicted_classes_unless_over_is_given():
    arguments = predict_identity, [0, 2, 1, 1], [0, 0, 1, 1]
    assert Scorer("f1", "macro")(*arguments) == pytest.approx(5 / 9)
    assert Scorer("f1", "macro", over="truth")(*arguments) == pytest.approx(5 / 6)


@pytest.mark.parametrize(
    "copy_scorer", [copy.deepcopy, lambda scorer: pickle.loads(pickle.dumps(scorer))]
)
def test_pickle_keeps_the_default_of_its_release(copy_scorer):
    arguments = predict_identity, [0, 2, 1, 1], [0, 0, 1, 1]
    released = copy_scorer(pickle.loads(RELEASED_PICKLE))
    assert released(*arguments) == pytest.approx(5 / 6)
    assert repr(released) == "Scorer('f1', 'macro', over='truth')"
    assert copy_scorer(Scorer("f1", "macro"))(*arguments) == pytest.approx(5 / 9)


@pytest.mark.parametrize("weights", [0, [0, 0]])
def test_zero_total_weight_raises(weights):
    with pytest.raises(ValueError, match="no rows to score"):
        Scorer("accuracy")(predict_identity, [0, 1], [0, 1], weights)


@pytest.mark.parametrize(
    ("run_consumer", "scorer", "reference", "y"),
    [
        (run_logistic_cv, Scorer("f1", "binary"), "f1", BINARY_LABELS),
        (run_logistic_cv, Scorer("f1", "macro", over="seen"), "f1_macro", TEXT_LABELS),
        (partial(run_ridge_cv, cv=None), Scorer("f1", "macro"), "f1_macro", TEXT_LABELS),
    ],
)
def test_encoded_labels_get_sklearn_score(run_consumer, scorer, reference, y, params):
    params = {name: weights + 1 for name, weights in params.items()}  # Leave-one-out divides by it.
    assert_same_scores(run_consumer, scorer, reference, y, params)


@pytest.mark.parametrize(
    ("run_consumer", "y", "scorer", "keyword"),
    [
        (run_logistic_cv, BINARY_LABELS, Scorer("f1", "binary", positive=1), "positive=1"),
        (run_logistic_cv, BINARY_LABELS, Scorer("mcc", positive=1), "positive=1"),
        *(
            (run_consumer, CLASS_INDICES + 1, Scorer("f1", "macro", **{name: labels}), f"{name}=")
            for run_consumer in (run_logistic_cv, partial(run_ridge_cv, cv=None))
            for name, labels in {"over": [1], "ignore": [1], "classes": range(4)}.items()
        ),
    ],
)
def test_label_keyword_raises_on_encoded_labels(run_consumer, y, scorer, keyword):
    with pytest.raises(ValueError, match=rf"class indices.*{keyword}.*GridSearchCV"):
        run_consumer(scorer, y, {})


@pytest.mark.parametrize("estimator", [LogisticRegression(), RidgeClassifier()])
def test_advised_grid_search_scores_the_named_class(estimator):
    def run_grid_search(scoring, y, params):
        search = model_selection.GridSearchCV(estimator, {"alpha": [0.1, 30]}, scoring=scoring)
        return search.fit(X, y).cv_results_["mean_test_score"]

    scorer = Scorer("f1", "binary", positive=1)
    assert_same_scores(run_grid_search, scorer, "f1", BINARY_LABELS, {})


def test_binary_leave_one_out_ridge_raises():
    # scikit-learn's own scorer gives a perfect score there, whatever the data.
    assert run_ridge_cv("accuracy", BINARY_LABELS, {}, cv=None)[0] == 1
    with pytest.raises(ValueError, match="Pass cv=5"):
        run_ridge_cv(Scorer("accuracy"), BINARY_LABELS, {}, cv=None)
    run_advised = partial(run_ridge_cv, cv=5)
    assert_same_scores(run_advised, Scorer("accuracy"), "accuracy", BINARY_LABELS, {})


def test_logistic_regression_with_assigned_coefficients_is_scored():
    model = LogisticRegression()
    model.coef_, model.intercept_, model.classes_ = np.ones((1, 4)), np.zeros(1), np.arange(2)
    y = BINARY_LABELS - 1
    expected = get_scorer("f1")(model, X, y)
    assert Scorer("f1", "binary", positive=1)(model, X, y) == pytest.approx(expected)


def test_early_stopping_scores_a_large_validation_set():
    features, y = np.tile(X, (300, 1)), np.tile(TEXT_LABELS, 300)
    actual, expected = (
        HistGradientBoostingClassifier(
            max_iter=2, scoring=scoring, validation_fraction=0.5, random_state=0
        )
        .fit(features, y)
        .validation_score_
        for scoring in (Scorer("f1", "macro"), "f1_macro")
    )
    assert actual == pytest.approx(expected)


@pytest.mark.parametrize("y", [BINARY_LABELS, TEXT_LABELS])
def test_scoring_monitor_needs_encoded_labels(y, params):
    with pytest.raises(ValueError, match=r"class indices.*LabelEncoder"):
        run_scoring_monitor(Scorer("f1", "macro"), y, params)
    encoded, reference = LabelEncoder().fit_transform(y), get_scorer("f1_macro")
    assert_same_scores(run_scoring_monitor, Scorer("f1", "macro"), reference, encoded, params)


def test_scoring_monitor_routes_validation_weights():
    def run_monitor(scoring, y, params):
        monitor = ScoringMonitor(scoring_val=scoring)
        validation = {"X_val": X, "y_val": y, "sample_weight_val": WEIGHTS[::-1]}
        LogisticRegression(solver="lbfgs").set_callbacks(monitor).fit(X, y, **params, **validation)
        return [row["score"] for row in monitor.get_logs().val_scores]

    with config_context(enable_metadata_routing=True):
        params = {"sample_weight": WEIGHTS}
        reference = get_scorer("f1_macro")
        assert_same_scores(run_monitor, Scorer("f1", "macro"), reference, TEXT_LABELS, params)


@pytest.mark.parametrize("alias", [True, False, "test_weight"])
def test_set_score_request_selects_the_weights(alias):
    params = {"sample_weight": WEIGHTS}
    if alias == "test_weight":
        params[alias] = WEIGHTS[::-1]
    with config_context(enable_metadata_routing=True):
        scorer, reference = (
            scoring.set_score_request(sample_weight=alias)
            for scoring in (Scorer("f1", "macro"), get_scorer("f1_macro"))
        )
        assert_same_scores(run_cross_validate, scorer, reference, TEXT_LABELS, params)


def test_set_score_request_needs_metadata_routing():
    with pytest.raises(RuntimeError, match="enable_metadata_routing=True"):
        Scorer("accuracy").set_score_request(sample_weight=False)


def test_unrequested_weights_raise_without_auto_requests():
    with config_context(enable_metadata_routing=True, enable_metadata_auto_requests=False):
        tree = create_tree().set_fit_request(sample_weight=True)
        with pytest.raises(UnsetMetadataPassedError, match=r"Scorer.*set_score_request"):
            model_selection.cross_validate(
                tree, X, TEXT_LABELS, scoring=Scorer("accuracy"), params={"sample_weight": WEIGHTS}
            )


def test_display_derives_its_axis_label():
    display = model_selection.LearningCurveDisplay.from_estimator(
        create_tree(), X, TEXT_LABELS, scoring=Scorer("f1", "macro"), train_sizes=[0.5, 1.0]
    )
    pyplot.close(display.figure_)
    assert display.ax_.get_ylabel() == "F1 macro"


@pytest.mark.parametrize("settings", [{}, {"classes": range(5)}, {"ignore": [-1]}])
@pytest.mark.parametrize(
    "y",
    [(X[:, :2] > 0).astype(int), np.digitize(X[:, :3], [-1, 1])],
    ids=["multilabel", "multioutput"],
)
@pytest.mark.parametrize(
    "convert", [np.array, pd.DataFrame, np.ndarray.tolist, list, iter, lambda y: [*map(tuple, y)]]
)
def test_multi_column_target_raises(convert, y, settings):
    model, scorer = create_tree().fit(X, y), Scorer("f1", "micro", **settings)
    for arguments in ((X, convert(y)), (iter(X), convert(y)), (zip(X, y), None)):
        with pytest.raises(ValueError, match=r"y has several columns.*Multilabel.*multioutput"):
            scorer(model, *arguments)


@pytest.mark.parametrize("convert", [np.array, pd.DataFrame, np.ndarray.tolist])
def test_single_column_target_is_scored(convert):
    model = create_tree().fit(X, CLASS_INDICES)
    actual = Scorer("accuracy")(model, X, convert(CLASS_INDICES[:, np.newaxis]))
    assert actual == pytest.approx(model.score(X, CLASS_INDICES))


@pytest.mark.parametrize(
    "run_consumer",
    [
        CONSUMERS["grid search"],
        run_multimetric_search,
        run_logistic_cv,
        run_early_stopping,
    ],
)
@pytest.mark.parametrize(
    ("scorer", "reference", "y"),
    [
        (Scorer("roc_auc"), "roc_auc", BINARY_LABELS),
        (Scorer("neg_log_loss"), "neg_log_loss", TEXT_LABELS),
    ],
    ids=["binary", "multiclass"],
)
def test_consumer_gets_sklearn_score_of_scores(run_consumer, scorer, reference, y, params):
    assert_same_scores(run_consumer, scorer, reference, y, params)


@pytest.mark.parametrize(
    ("scorer", "reference", "y"),
    [
        (Scorer("roc_auc", "macro"), "roc_auc_ovr", TEXT_LABELS),
        (Scorer("average_precision"), "average_precision", BINARY_LABELS),
        (Scorer("neg_brier"), "neg_brier_score", CLASS_INDICES),
        (Scorer("accuracy", template=TopK(2)), "top_k_accuracy", TEXT_LABELS),
        (Scorer("f1", "macro", template=Multilabel()), "f1_macro", FLAGS),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_search_gets_sklearn_score(scorer, reference, y):
    scorer, params = pickle.loads(pickle.dumps(scorer)), {"sample_weight": WEIGHTS}
    assert_same_scores(CONSUMERS["grid search"], scorer, reference, y, params)


def assert_equals_sklearn(scorer, reference, model, y):
    model = clone(model).fit(X[:60], y[:60])
    for weights in (None, WEIGHTS):
        expected = get_scorer(reference)(model, X, y, sample_weight=weights)
        assert scorer(model, X, y, weights) == pytest.approx(expected, rel=1e-12)
        assert scorer(model, iter(X), y, weights) == pytest.approx(expected, rel=1e-12)


def create_area_scorer(function, **keywords):
    return make_scorer(function, response_method=("decision_function", "predict_proba"), **keywords)


@pytest.mark.parametrize("model", [create_tree(), LogisticRegression(), RidgeClassifier()], ids=str)
@pytest.mark.parametrize(
    ("scorer", "reference", "y"),
    [
        (Scorer("roc_auc"), "roc_auc", BINARY_TEXT_LABELS),
        (Scorer("roc_auc"), "roc_auc", BINARY_LABELS == 1),
        (Scorer("roc_auc", "macro"), "roc_auc", BINARY_LABELS),
        (Scorer("average_precision"), "average_precision", BINARY_LABELS),
        (
            Scorer("average_precision", positive="ant"),
            create_area_scorer(metrics.average_precision_score, pos_label="ant"),
            BINARY_TEXT_LABELS,
        ),
        (Scorer("average_precision"), "average_precision", CLASS_INDICES + 1),
        (
            Scorer("average_precision", "weighted"),
            create_area_scorer(metrics.average_precision_score, average="weighted"),
            CLASS_INDICES,
        ),
        (Scorer("accuracy", template=TopK(2)), "top_k_accuracy", CLASS_INDICES),
        (Scorer("accuracy", None, TopK(2, classes=[2, 0, 1])), "top_k_accuracy", CLASS_INDICES),
        (Scorer("accuracy", template=TopK(2), k=1), "accuracy", BINARY_TEXT_LABELS),
    ],
)
def test_ranking_measure_equals_sklearn(scorer, reference, y, model):
    assert_equals_sklearn(scorer, reference, model, y)


@pytest.mark.parametrize("model", [create_tree(), LogisticRegression()], ids=str)
@pytest.mark.parametrize(
    ("scorer", "reference", "y"),
    [
        (Scorer("roc_auc", "weighted"), "roc_auc_ovr_weighted", TEXT_LABELS),
        (Scorer("neg_log_loss"), "neg_log_loss", BINARY_TEXT_LABELS),
        (Scorer("neg_log_loss"), "neg_log_loss", CLASS_INDICES + 1),
        (Scorer("neg_brier"), "neg_brier_score", BINARY_LABELS),
        (Scorer("neg_brier"), "neg_brier_score", TEXT_LABELS),
        (Scorer("neg_brier", template=Curve()), "neg_brier_score", BINARY_LABELS),
    ],
)
def test_probability_measure_equals_sklearn(scorer, reference, y, model):
    assert_equals_sklearn(scorer, reference, model, y)


@pytest.mark.parametrize("y", [BINARY_TEXT_LABELS, TEXT_LABELS])
def test_log_loss_of_logits_equals_that_of_probabilities(y):
    scorer = Scorer("neg_log_loss", logits=True)
    assert_equals_sklearn(scorer, "neg_log_loss", LogisticRegression(), y)


@pytest.mark.parametrize("model", [create_tree(), OneVsRestClassifier(RidgeClassifier())], ids=str)
@pytest.mark.parametrize("y", [FLAGS, pd.DataFrame(FLAGS, columns=list("cab"))], ids=type)
@pytest.mark.parametrize(
    ("scorer", "reference"),
    [
        (Scorer("roc_auc"), "roc_auc"),
        (Scorer("average_precision", "macro"), "average_precision"),
        (Scorer("f1", "macro", template=Multilabel()), "f1_macro"),
        (Scorer("f1", "micro", template=Multilabel()), "f1_micro"),
        (Scorer("accuracy", template=Multilabel()), "accuracy"),
    ],
    ids=str,
)
def test_multilabel_measure_equals_sklearn(scorer, reference, y, model):
    assert_equals_sklearn(scorer, reference, model, y)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.UndefinedMetricWarning")
def test_multilabel_macro_average_covers_an_unused_column():
    y = FLAGS * [1, 0, 1]
    assert_equals_sklearn(Scorer("f1", "macro", Multilabel()), "f1_macro", create_tree(), y)
    model = create_tree().fit(X, y)
    expected = metrics.f1_score(y, model.predict(X), average="macro", labels=[0, 2])
    for template in (Multilabel(ignore=[1]), Multilabel(over="seen")):
        assert Scorer("f1", "macro", template)(model, X, y) == pytest.approx(expected)


@pytest.mark.parametrize("measure", ["roc_auc", "average_precision"])
def test_area_is_exact_beyond_the_default_max_points(measure):
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=150_000)
    scores = rng.normal(size=len(y)) + y
    expected = getattr(metrics, f"{measure}_score")(y, scores)
    actual = Scorer(measure, logits=True)(predict_identity, scores, y)
    assert actual == pytest.approx(expected, rel=1e-12)


def test_positive_selects_one_of_several_classes():
    model = GaussianNB().fit(X, TEXT_LABELS)
    y_true, scores = TEXT_LABELS == "bee", model.predict_proba(X)[:, 1]
    actual = Scorer("roc_auc", positive="bee")(model, X, TEXT_LABELS)
    assert actual == pytest.approx(metrics.roc_auc_score(y_true, scores))
    actual = Scorer("neg_calibration_error", positive="bee", bins=1)(model, X, TEXT_LABELS)
    assert actual == pytest.approx(-abs(y_true.mean() - scores.mean()))


def test_multiclass_loss_drops_ignored_rows():
    model, is_kept = GaussianNB().fit(X, CLASS_INDICES), WEIGHTS > 0
    actual = Scorer("neg_log_loss", ignore=[-1])(model, X, np.where(is_kept, CLASS_INDICES, -1))
    expected = get_scorer("neg_log_loss")(model, X[is_kept], CLASS_INDICES[is_kept])
    assert actual == pytest.approx(expected)


@pytest.mark.parametrize(
    ("create_scorer", "message"),
    [
        (lambda: Scorer("log_loss"), "Pass 'neg_log_loss'"),
        (lambda: Scorer("neg_brier_score"), "Did you mean 'neg_brier'"),
        (lambda: Scorer("neg_log_loss", "macro"), "takes no average"),
        (lambda: Scorer("roc_auc", "binary"), "Leave out 'binary'"),
        (lambda: Scorer("roc_auc", "micro"), "macro, weighted"),
        (lambda: Scorer("neg_brier", template=ClassCurves(), bins=3), "bins"),
        (lambda: Scorer("roc_auc", template=Multilabel()), "no measure 'roc_auc'"),
        (lambda: Scorer("accuracy", template=Window(5)), "must be a summary"),
    ],
)
def test_invalid_scorer_raises_at_construction(create_scorer, message):
    with pytest.raises((TypeError, ValueError), match=message):
        create_scorer()


@pytest.mark.parametrize(
    ("scorer", "model", "y", "message"),
    [
        (Scorer("roc_auc"), GaussianNB(), TEXT_LABELS, "'cat'.*positive=.*'macro'"),
        (Scorer("neg_calibration_error"), GaussianNB(), TEXT_LABELS, "scores one class"),
        (Scorer("average_precision"), GaussianNB(), BINARY_TEXT_LABELS, "'ant'.*positive="),
        (Scorer("neg_log_loss"), RidgeClassifier(), BINARY_LABELS, "no predict_proba.*Calibrated"),
        (Scorer("roc_auc", logits=True), GaussianNB(), BINARY_LABELS, "remove logits=True"),
        (Scorer("neg_log_loss"), create_tree(), FLAGS, "y is multilabel.*neg_brier"),
        (Scorer("average_precision", positive=1), LinearSVC(), CLASS_INDICES, "logits=True"),
        (Scorer("roc_auc", "macro"), LinearSVC(), TEXT_LABELS, "logits=True"),
        (
            Scorer("average_precision"),
            make_pipeline(StandardScaler(), SVC(decision_function_shape="ovo")),
            TEXT_LABELS,
            "decision_function_shape='ovr'",
        ),
    ],
)
def test_unsuitable_model_raises(scorer, model, y, message):
    with pytest.raises((TypeError, ValueError), match=message):
        scorer(clone(model).fit(X, y), X, y)


def test_class_unknown_to_a_binary_model_raises():
    with pytest.raises(ValueError, match=r"'cat'.*scores are for two"):
        Scorer("roc_auc")(GaussianNB().fit(X, BINARY_TEXT_LABELS), X, TEXT_LABELS)


def test_threshold_tuning_rejects_a_measure_of_scores():
    with pytest.raises(ValueError, match="does not depend on a threshold"):
        run_threshold_tuning(Scorer("roc_auc"), BINARY_LABELS, {})


def test_template_settings_raise_on_encoded_labels():
    with pytest.raises(ValueError, match=r"class indices.*ignore=\[1\]"):
        run_logistic_cv(Scorer("f1", "macro", Accumulator(ignore=[1])), CLASS_INDICES + 1, {})
    scorer = Scorer("f1", "macro", Accumulator())
    assert_same_scores(run_logistic_cv, scorer, "f1_macro", TEXT_LABELS, {})


@pytest.mark.parametrize("logits", [None, False, True])
@pytest.mark.parametrize(
    ("measure", "score_function"),
    [
        ("roc_auc", metrics.roc_auc_score),
        ("average_precision", metrics.average_precision_score),
        ("neg_log_loss", lambda *arguments: -metrics.log_loss(*arguments)),
        ("neg_brier", lambda *arguments: -metrics.brier_score_loss(*arguments)),
    ],
)
def test_one_of_several_classes_is_scored_by_its_probability(measure, score_function, logits):
    features, y = load_iris(return_X_y=True)
    model = LogisticRegression(max_iter=999).fit(features, y)
    expected = score_function(y == 1, model.predict_proba(features)[:, 1])
    assert Scorer(measure, positive=1, logits=logits)(model, features, y) == pytest.approx(expected)


@pytest.mark.parametrize("model", [LogisticRegression(), LinearSVC()], ids=str)
@pytest.mark.parametrize("average", ["macro", "weighted"])
@pytest.mark.parametrize("measure", ["roc_auc", "average_precision"])
def test_multiclass_logits_are_ranked_by_their_softmax(measure, average, model):
    model = make_pipeline(StandardScaler(), clone(model)).fit(X, TEXT_LABELS)
    flags = TEXT_LABELS[:, np.newaxis] == model.classes_
    probabilities = softmax(model.decision_function(X), axis=1)
    expected = getattr(metrics, f"{measure}_score")(flags, probabilities, average=average)
    assert Scorer(measure, average, logits=True)(model, X, TEXT_LABELS) == pytest.approx(expected)


@pytest.mark.parametrize("classes", [None, ["cat", "ant", "bee"]])
@pytest.mark.parametrize("weights", [np.ones(120), WEIGHTS], ids=["equal", "unequal"])
def test_multiclass_average_precision_drops_ignored_rows(classes, weights):
    model, is_kept = LinearSVC().fit(X, TEXT_LABELS), np.arange(120) % 7 > 0
    scorer = Scorer("average_precision", "macro", ignore=["pad"], classes=classes)
    expected = get_scorer("average_precision")(
        model, X[is_kept], TEXT_LABELS[is_kept], sample_weight=weights[is_kept]
    )
    actual = scorer(model, X, np.where(is_kept, TEXT_LABELS, "pad"), weights)
    assert actual == pytest.approx(expected)
    with pytest.raises(ValueError, match="'dog'"):
        scorer(model, X, np.where(is_kept, TEXT_LABELS, "dog"))


@pytest.mark.parametrize(
    "model",
    [SGDClassifier(loss="modified_huber", random_state=0), LogisticRegression()],
    ids=["clipped", "logistic"],
)
@pytest.mark.parametrize("y", [BINARY_TEXT_LABELS, FLAGS], ids=["binary", "multilabel"])
@pytest.mark.parametrize(
    ("average", "reference"),
    [(None, "roc_auc"), ("macro", "roc_auc_ovr"), ("weighted", "roc_auc_ovr_weighted")],
)
def test_auc_calls_the_method_that_sklearn_calls(average, reference, y, model):
    model = model if y.ndim == 1 else OneVsRestClassifier(model)
    assert_equals_sklearn(Scorer("roc_auc", average), reference, model, y)


def test_binary_macro_auc_equals_sklearn_when_one_column_saturates():
    model, features = GaussianNB().fit(X, BINARY_LABELS), X * 30
    expected = get_scorer("roc_auc_ovr")(model, features, BINARY_LABELS)
    assert Scorer("roc_auc", "macro")(model, features, BINARY_LABELS) == pytest.approx(expected)


@pytest.mark.filterwarnings("ignore:The y_prob values do not sum to one")
@pytest.mark.parametrize("model", [create_tree(), OneVsRestClassifier(GaussianNB())], ids=str)
def test_multilabel_brier_equals_sklearn(model):
    assert_equals_sklearn(Scorer("neg_brier"), "neg_brier_score", model, FLAGS)


@pytest.mark.parametrize("value", [0, 1])
def test_label_that_was_constant_in_training_gets_that_probability(value):
    y = np.column_stack([FLAGS[:, :2], np.full(len(X), value)])
    model = DecisionTreeClassifier().fit(X, y)  # It predicts its training rows exactly.
    assert Scorer("neg_brier")(model, X, y) == 0


def test_multilabel_brier_omits_ignored_cells():
    scorer = Scorer("neg_brier", template=ClassCurves(ignore_values=[-1]))
    actual = scorer(predict_identity, np.array([[0.5, 0.9, 0.0]]), np.array([[1, -1, 0]]))
    assert actual == pytest.approx(-(0.5**2))


def test_log_loss_rejects_sets_of_true_classes():
    with pytest.raises(ValueError, match="y is multilabel"):
        Scorer("neg_log_loss", template=ClassCurves())(predict_identity, [[0.5, 0.5]], [{0, 1}])


def test_fold_without_a_class_is_scored():
    model, is_kept = LogisticRegression().fit(X, TEXT_LABELS), TEXT_LABELS != "bee"
    features, y = X[is_kept], TEXT_LABELS[is_kept]
    flags, probabilities = y[:, np.newaxis] == ["ant", "cat"], model.predict_proba(features)
    expected = metrics.roc_auc_score(flags, probabilities[:, [0, 2]])
    assert Scorer("roc_auc", "macro")(model, features, y) == pytest.approx(expected)
    expected = -metrics.log_loss(y, probabilities, labels=model.classes_)
    assert Scorer("neg_log_loss")(model, features, y) == pytest.approx(expected)
