"""`streamprec.river` in each of river's wrappers and consumers, compared with river's metrics."""

import copy
import pickle
import random
from datetime import datetime, timedelta
from functools import partial

import pytest
from river import (
    active,
    anomaly,
    bandit,
    cluster,
    datasets,
    ensemble,
    evaluate,
    forest,
    model_selection,
    multioutput,
    naive_bayes,
    preprocessing,
    tree,
    utils,
)
from river import metrics as river_metrics
from sklearn.metrics import f1_score

from streamprec import ClassCurves, Confusion, Curve, Multilabel, Window
from streamprec import river as streamprec_metrics
from tests import reference
from tests.support import run_python
from tests.test_river import NAMES, approx, create_both_metrics, create_logistic, generate_rows

PHISHING = list(datasets.Phishing().take(200))
YEAST = list(datasets.Yeast().take(40))
BOTH_MODULES = streamprec_metrics, river_metrics


def create_auc(**curve_settings):
    return streamprec_metrics.Metric("roc_auc", template=Curve(**curve_settings))


def create_metric_pair(name):
    if name == "ROCAUC":
        return create_auc(), river_metrics.ROCAUC()
    if name == "LogLoss":
        return streamprec_metrics.Metric("log_loss", template=Curve()), river_metrics.LogLoss()
    return create_both_metrics(name)


def create_rolling(metric, window_size):
    with pytest.deprecated_call(match="Passing an instance"):
        return utils.Rolling(metric, window_size=window_size)


def create_candidates():
    # Until it has learned, naive Bayes predicts None.
    return [
        create_logistic(1e-4),
        create_logistic(0.1),
        create_logistic(0.01),
        naive_bayes.GaussianNB(),
    ]


def create_bandit(policy, metric):
    return model_selection.BanditClassifier(create_candidates(), metric, policy)


MODEL_FACTORIES = {
    "forest": lambda metric: forest.ARFClassifier(n_models=3, metric=metric, seed=1),
    "patches": lambda metric: ensemble.SRPClassifier(
        tree.HoeffdingTreeClassifier(), n_models=3, metric=metric, seed=1
    ),
    "halving": lambda metric: model_selection.SuccessiveHalvingClassifier(
        create_candidates(), metric, budget=300
    ),
    "race": lambda metric: model_selection.HoeffdingRaceClassifier(
        create_candidates(), metric, delta=0.5, loss_range=0.3
    ),
    "epsilon greedy": partial(create_bandit, bandit.EpsilonGreedy(0.2, seed=1)),
    "UCB": partial(create_bandit, bandit.UCB(delta=1, seed=1)),
    "Bayes UCB": partial(create_bandit, bandit.BayesUCB(seed=1)),
    "Exp3": partial(create_bandit, bandit.Exp3(0.5, seed=1)),
    "random": partial(create_bandit, bandit.RandomPolicy(seed=1)),
}


@pytest.mark.parametrize("name", ["Accuracy", "F1", "BalancedAccuracy", "WeightedF1", "ROCAUC"])
@pytest.mark.parametrize("consumer", MODEL_FACTORIES)
def test_model_that_uses_a_metric_predicts_the_same(consumer, name, monkeypatch):
    # Otherwise, rounding error decides between two candidates with equal scores.
    get_f1 = river_metrics.F1.get
    monkeypatch.setattr(river_metrics.F1, "get", lambda metric: round(get_f1(metric), 14))
    monkeypatch.setattr(
        river_metrics.base.BaseMetric, "is_better_than", lambda a, b: a.get() > b.get() + 1e-12
    )
    actual, expected = [], []
    for metric, probabilities in zip(create_metric_pair(name), (actual, expected)):
        model = MODEL_FACTORIES[consumer](metric)
        for index, (x, y) in enumerate(PHISHING[:120]):
            if index == 60:
                model = pickle.loads(pickle.dumps(model))
            probabilities.append(model.predict_proba_one(x).get(True, 0))
            model.learn_one(x, y)
        assert type(model.metric) is type(metric)
    assert actual == approx(expected)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("wrapper", ["MacroAverage", "MicroAverage", "SampleAverage", "PerOutput"])
def test_multioutput_wrapper_in_a_rolling_window(wrapper, name):
    wrapper_class, scores = getattr(river_metrics.multioutput, wrapper), []
    for metric in create_both_metrics(name):
        rolling = utils.Rolling(wrapper_class, window_size=12, metric=metric)
        for index, ((_, y_true), (_, y_pred)) in enumerate(zip(YEAST[:20], YEAST[20:])):
            rolling.update(y_true, y_pred, 1 + index % 3)
        value = rolling.get()
        scores.append({k: m.get() for k, m in value.items()} if wrapper == "PerOutput" else value)
    assert scores[0] == approx(scores[1])


def test_multilabel_template_evaluates_a_multilabel_classifier():
    metrics = (
        streamprec_metrics.Metric("f1", "macro", Multilabel()),
        river_metrics.multioutput.MacroAverage(river_metrics.F1()),
    )
    for metric in metrics:
        evaluate.progressive_val_score(
            YEAST, multioutput.ClassifierChain(create_logistic()), metric
        )
    assert metrics[0].get() > 0.1
    assert not metrics[0].works_with(create_logistic())
    # An average covers only the labels that were true or predicted.
    per_label = [metric for metric in metrics[1].metrics.values() if True in metric.cm.classes]
    assert metrics[0].get() == approx(sum(metric.get() for metric in per_label) / len(per_label))


@pytest.mark.parametrize("name", ["Accuracy", "MacroF1", "MCC", "ROCAUC", "LogLoss"])
@pytest.mark.parametrize("is_rolling", [False, True])
@pytest.mark.parametrize("is_active", [False, True])
def test_every_checkpoint_of_progressive_validation(name, is_rolling, is_active):
    scores = []
    for metric in create_metric_pair(name):
        model = active.EntropySampler(create_logistic(), seed=0) if is_active else create_logistic()
        if is_rolling:
            metric = create_rolling(metric, 50)
        steps = evaluate.iter_progressive_val_score(PHISHING, model, metric, delay=5, step=40)
        scores.append([metric.get() for _ in steps])
    assert scores[0] == pytest.approx(scores[1])


def test_rolling_bundle_of_labels_and_probabilities():
    scores = []
    for members in zip(*map(create_metric_pair, ["F1", "ROCAUC", "CohenKappa"])):
        rolling = utils.TimeRolling(
            river_metrics.base.Metrics, period=timedelta(seconds=30), metrics=members
        )
        rng = random.Random(0)
        for second, (_, y) in enumerate(PHISHING):
            p, timestamp = rng.random(), datetime(2030, 1, 1) + timedelta(seconds=second)
            rolling.update(y, {True: p, False: 1 - p}, t=timestamp)
        scores.append(rolling.get())
    assert scores[0] == approx(scores[1])


def test_track_clones_and_reports_a_bundle():
    scores = []
    for module in BOTH_MODULES:
        track = evaluate.Track("test", [datasets.Phishing()], module.Accuracy() + module.MacroF1())
        steps = track.run(naive_bayes.GaussianNB(), datasets.Phishing(), n_checkpoints=2)
        scores.append([step[name].get() for step in steps for name in ("Accuracy", "MacroF1")])
        assert track.metric.get() == [0, 0]
    assert scores[0] == approx(scores[1])


def create_half_space_trees():
    return anomaly.HalfSpaceTrees(n_trees=3, height=4, window_size=20, seed=0)


@pytest.mark.parametrize("name", [*NAMES, "ROCAUC", "LogLoss"])
def test_works_with_the_same_models(name):
    detector = create_half_space_trees()
    models = [create_logistic(), cluster.KMeans(), tree.HoeffdingTreeRegressor(), detector]
    models += [
        anomaly.QuantileFilter(detector, 0.9),
        multioutput.ClassifierChain(create_logistic()),
    ]
    actual, expected = (list(map(m.works_with, models)) for m in create_metric_pair(name))
    assert actual == expected


@pytest.mark.parametrize(
    "model",
    [
        create_half_space_trees(),
        preprocessing.MinMaxScaler() | create_half_space_trees(),
        anomaly.QuantileFilter(create_half_space_trees(), 0.8),
    ],
    ids=["detector", "pipeline", "filter"],
)
def test_ranking_measures_on_an_anomaly_detector(model):
    precision = streamprec_metrics.Metric("average_precision", template=Curve())
    area, expected_area = create_metric_pair("ROCAUC")
    for metric in (area, expected_area, precision):
        evaluate.progressive_val_score(PHISHING, model.clone(), metric)
    assert area.get() == approx(expected_area.get())
    assert precision.get() == area.accumulator.average_precision()


def test_unbounded_anomaly_scores_need_logits():
    detector = preprocessing.StandardScaler() | anomaly.OneClassSVM()
    with pytest.raises(ValueError, match="logits=True"):
        evaluate.progressive_val_score(PHISHING, detector.clone(), create_auc())
    actual, expected = (
        evaluate.progressive_val_score(PHISHING, detector.clone(), metric).get()
        for metric in (create_auc(logits=True), river_metrics.ROCAUC())
    )
    assert actual == approx(expected)


@pytest.mark.parametrize(
    "arguments",
    [("log_loss", None, Curve(logits=True)), ("roc_auc", "macro", ClassCurves(logits=True))],
)
def test_probabilities_are_not_read_as_logits(arguments):
    with pytest.raises(ValueError, match="Remove logits=True"):
        evaluate.progressive_val_score(
            PHISHING, create_logistic(), streamprec_metrics.Metric(*arguments)
        )


def test_submodules_can_be_imported():
    program = (
        "import streamprec.river.multioutput, streamprec.river.multioutput.base\n"
        "from streamprec.river.base import Metrics\n"
        "from streamprec.river.multioutput import MacroAverage\n"
        "from river import metrics\n"
        "print(streamprec.river.multioutput is metrics.multioutput,"
        " Metrics is metrics.base.Metrics, MacroAverage.__module__, metrics.base.__spec__.name)"
    )
    expected = ["True", "True", "river.metrics.multioutput.macro", "river.metrics.base"]
    assert run_python("-c", program).stdout.split() == expected


@pytest.mark.parametrize("owner_name", ["Accuracy", "F1"])
@pytest.mark.parametrize("name", [*NAMES, "GeometricMean"])
def test_shared_matrix_reflects_updates_and_reverts(owner_name, name):
    owners = create_both_metrics(owner_name)
    beta = {"beta": 2} if "FBeta" in name else {}
    actual, expected = (
        getattr(module, name)(cm=owner.cm, **beta) for module, owner in zip(BOTH_MODULES, owners)
    )
    rows = reference.generate_labels(0, 25, [0, 1, 2], (), (0.5, 1, 3))
    for method, method_rows in (("update", rows), ("revert", rows[:10])):
        for row in method_rows:
            for owner in owners:
                getattr(owner, method)(*row)
            assert actual.get() == approx(expected.get())


@pytest.mark.parametrize("name", ["Rand", "FowlkesMallows", "MutualInfo", "VBeta"])
@pytest.mark.parametrize(("classes", "template"), [("ab", None), ("abc", Confusion())])
def test_shared_matrix_has_off_diagonal_cells(name, classes, template):
    owners = streamprec_metrics.Accuracy(template=template), river_metrics.Accuracy()
    actual, expected = (getattr(river_metrics, name)(cm=owner.cm) for owner in owners)
    for y_true, y_pred, _ in reference.generate_labels(0, 40, list(classes), ()):
        for owner in owners:
            owner.update(y_true, y_pred)
    assert actual.get() == approx(expected.get())
    assert repr(actual.cm) == repr(expected.cm)


def test_classification_report_on_a_shared_matrix():
    owners = create_both_metrics("MacroF1")
    actual, expected = (river_metrics.ClassificationReport(cm=owner.cm) for owner in owners)
    for row in generate_rows("MacroF1"):
        for owner in owners:
            owner.update(*row)
    assert repr(actual) == repr(expected)


def test_uncounted_off_diagonal_cells_raise():
    metric = streamprec_metrics.Accuracy()
    metric.update_many([0, 1, 2], [0, 2, 2])
    for read_cells in (
        lambda: metric.cm[1][2],
        lambda: repr(metric.cm),
        river_metrics.Rand(metric.cm).get,
    ):
        with pytest.raises(ValueError, match=r"template=Confusion\(\)"):
            read_cells()


def test_shared_matrix_reflects_batches_windows_and_assignments():
    owner = streamprec_metrics.Accuracy(template=Window(3))
    f1 = river_metrics.MacroF1(cm=owner.cm)
    owner.update_many([0, 0, 1, 2], [1, 0, 2, 2])
    assert f1.get() == approx(f1_score([0, 1, 2], [0, 2, 2], average="macro"))
    owner.accumulator = Confusion()
    assert f1.get() == 0


def test_shared_matrix_counts_an_abstention_as_incorrect():
    owner = streamprec_metrics.Accuracy()
    owner.update_many([True, True, False, False], [True, None, False, None])
    shared = [
        metric(cm=owner.cm).get() for metric in (river_metrics.Accuracy, river_metrics.Recall)
    ]
    assert shared == [0.5, 0.5]
    assert sorted(owner.cm.classes) == [False, True]


@pytest.mark.parametrize("method", ["update", "revert"])
def test_writing_to_a_shared_matrix_raises(method):
    owner = streamprec_metrics.Accuracy()
    owner.update(True, True)
    for target in (owner.cm, streamprec_metrics.Recall(cm=owner.cm)):
        with pytest.raises(TypeError, match=r"read-only.*ConfusionMatrix\(\)"):
            getattr(target, method)(True, True)
    assert owner.accumulator.total == owner.cm.total_weight == 1


def test_metrics_share_a_writable_matrix():
    def run_script(metrics):
        shared = metrics.ConfusionMatrix()
        accuracy, recall = metrics.Accuracy(shared), metrics.Recall(cm=shared)
        separate = metrics.FBeta(2, None, True)
        for pair in [(True, True), (True, False), (False, True), (True, False)]:
            recall.update(*pair)
            separate.update(*pair)
        return accuracy.get(), recall.get(), round(separate.get(), 9), repr(separate.cm)

    assert run_script(streamprec_metrics) == run_script(river_metrics)


def test_copies_of_a_shared_matrix():
    owner = streamprec_metrics.Accuracy()
    recall = streamprec_metrics.Recall(cm=owner.cm)
    owner.update(True, True)
    snapshot, clone = copy.deepcopy(owner.cm), recall.clone()
    restored_owner, restored_recall = pickle.loads(pickle.dumps((owner, recall)))
    for metric in (owner, owner, owner, restored_owner, clone):
        metric.update(True, False)
    assert (recall.get(), restored_recall.get(), clone.get()) == (0.25, 0.5, 0)
    assert snapshot.total_weight == 1
