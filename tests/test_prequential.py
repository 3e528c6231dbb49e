"""`prequential` calls each model as river's progressive validation does."""

import copy
from datetime import datetime, timedelta

import pytest
from river import (
    active,
    anomaly,
    cluster,
    compose,
    datasets,
    evaluate,
    linear_model,
    metrics,
    multioutput,
    naive_bayes,
    preprocessing,
)

from streamprec import ClassCurves, Comparison, Curve, Multilabel, Window, prequential
from tests.support import feed_batch


def square_in_place(x):
    x["long_url"] = (x["long_url"] + x.pop("is_popular", 3)) ** 2
    return x


def flatten_in_place(x):
    nested = x["nested"]
    nested["https"] = 1 - nested["https"] + nested["long_url"]
    return dict(nested)


def create_logistic():
    return preprocessing.StandardScaler() | linear_model.LogisticRegression()


def create_sampler():
    return active.EntropySampler(linear_model.LogisticRegression(), seed=0)


def create_models():
    return {
        "mutating": compose.FuncTransformer(square_in_place) | create_logistic(),
        "logistic": create_logistic(),
        "unweighted": naive_bayes.GaussianNB(),
        "active": create_sampler(),
        "active pipeline": preprocessing.StandardScaler() | create_sampler(),
        "active nested pipeline": compose.Pipeline(
            square_in_place, compose.Pipeline(preprocessing.StandardScaler(), create_sampler())
        ),
        "clusterer": cluster.KMeans(n_clusters=2, seed=0),
    }


def assert_matches_river(samples, models, **timing):
    original_samples = copy.deepcopy(samples)
    reference_models = {name: model.clone() for name, model in models.items()}
    overall = prequential(samples, models, **timing).overall()
    assert samples == original_samples
    for name, model in reference_models.items():
        expected = evaluate.progressive_val_score(
            copy.deepcopy(samples), model, metrics.Accuracy(), **timing
        ).cm
        actual = {label: (c.tp, c.fp) for label, c in overall[name].counts().items()}
        assert actual == {
            label: (expected.true_positives(label), expected.false_positives(label))
            for label in expected.classes
        }, name


@pytest.mark.parametrize("delay", [None, 0, 7, lambda x, y: 1 + 20 * x["is_popular"]])
@pytest.mark.parametrize("weights", [None, [None], [None, 4, 0.5]])
def test_each_model_gets_river_score(delay, weights):
    samples = [
        (x, y, {"w": weights[index % len(weights)]}) if weights else (x, y)
        for index, (x, y) in enumerate(datasets.Phishing().take(200))
    ]
    assert_matches_river(samples, create_models(), delay=delay)


@pytest.mark.parametrize("delay", [None, 7])
def test_mutation_of_a_nested_value_stays_in_its_model(delay):
    samples = [({"nested": x}, y) for x, y in datasets.Phishing().take(200)]
    models = {name: compose.FuncTransformer(flatten_in_place) | create_logistic() for name in "ab"}
    assert_matches_river(samples, models, delay=delay)


def test_step_may_remove_the_moment_feature():
    def pop_timestamp(x):
        return {"hour": x.pop("at").hour}

    start = datetime(2020, 1, 1)
    samples = [({"at": start + timedelta(hours=hour)}, hour % 24 > 11) for hour in range(72)]
    model = compose.FuncTransformer(pop_timestamp) | naive_bayes.GaussianNB()
    history = prequential(samples, model, timedelta(days=1), delay=timedelta(hours=2), moment="at")
    assert [period.total for period in history.values()] == [24, 24, 24]


def test_pipeline_without_a_classifier_raises():
    with pytest.raises(TypeError, match="not a river classifier"):
        prequential([], preprocessing.MinMaxScaler() | anomaly.HalfSpaceTrees())


@pytest.mark.parametrize("delay", [None, 7])
def test_curve_template_gets_each_models_probabilities(delay):
    samples = list(datasets.Phishing().take(250))
    models = {"logistic": create_logistic(), "active": create_sampler()}
    expected = {
        name: evaluate.progressive_val_score(samples, model.clone(), metrics.LogLoss(), delay=delay)
        for name, model in models.items()
    }
    study = prequential(samples, models, every=100, delay=delay, template=Curve())
    assert (study.by, sorted(study)) == ("model", sorted(models))
    for name, log_loss in expected.items():
        totals = {period: curve.total for period, curve in study[name].items()}
        assert totals == {0: 100, 100: 100, 200: 50}
        assert study[name].overall().log_loss() == pytest.approx(log_loss.get())


def test_timed_template_scores_an_absent_class_as_zero():
    start = datetime(2020, 1, 1)
    samples = [({"hour": hour}, "abc"[hour % 3]) for hour in range(48)]
    model, probabilities = naive_bayes.GaussianNB(), []
    for x, y in samples:
        probabilities.append(model.predict_proba_one(x))
        model.learn_one(x, y)
    curve_scores = [row.get("b", 0.0) for row in probabilities]
    for template, scores in ((ClassCurves(), probabilities), (Curve(positive="b"), curve_scores)):
        study = prequential(
            samples,
            {"bayes": model.clone()},
            every=timedelta(days=1),
            moment=lambda x: start + timedelta(hours=x["hour"]),
            template=template,
        )
        y_true = [y for _, y in samples[:24]]
        assert study["bayes"][start] == feed_batch(template, y_true, scores[:24])


def test_multilabel_template_gets_river_score():
    samples = list(datasets.Yeast().take(20))
    model = multioutput.ClassifierChain(linear_model.LogisticRegression())
    reference, expected = model.clone(), Multilabel()
    for x, y in samples:
        expected.update(y, reference.predict_one(x))
        reference.learn_one(x, y)
    assert prequential(samples, {"chain": model}, template=Multilabel())["chain"][0] == expected


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"template": Curve(logits=True)}, "remove logits=True"),
        ({"template": Curve(), "positive": 1}, "settings belong to the template"),
        ({"template": Comparison()}, "Remove template="),
        ({"template": Window(5)}, "must be a summary"),
    ],
)
def test_unsuitable_template_raises(keywords, message):
    with pytest.raises(TypeError, match=message):
        prequential([], create_logistic(), **keywords)


@pytest.mark.parametrize(
    ("labels", "keywords", "max_sample_count"),
    [
        (["a", "b"], {"template": Curve()}, 1),
        ([0, 1, 2], {"template": Curve()}, 5),
        ([0, 1], {"template": Multilabel()}, 1),
        ([0, 1, 2], {"classes": [0, 1]}, 5),
    ],
)
def test_invalid_labels_raise_early(labels, keywords, max_sample_count):
    model = naive_bayes.GaussianNB()
    with pytest.raises((TypeError, ValueError)):
        prequential([({"x": 1.0}, label) for label in labels * 500], model, **keywords)
    assert model.class_counts.total() <= max_sample_count
