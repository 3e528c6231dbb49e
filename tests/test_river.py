"""The metrics of `streamprec.river`, compared with river's own."""

import copy
import inspect
import pickle
from datetime import datetime, timedelta

import pytest
from river import datasets, evaluate, linear_model, naive_bayes, optim, preprocessing, utils
from river import metrics as river_metrics
from sklearn.metrics import f1_score, matthews_corrcoef

from streamprec import Accumulator, ClassCurves, Curve, Fading, TimeWindow, TopK, Window
from streamprec import river as streamprec_metrics
from tests import reference
from tests.support import count_batch, count_pairs

NAMES = [name for name in streamprec_metrics.OURS if name != "Metric"]
BINARY_NAMES = ["Precision", "Recall", "F1", "FBeta", "Jaccard", "MCC"]
parametrize_metric_names = pytest.mark.parametrize("name", NAMES)


def get_required_arguments(name):
    return {"beta": 2} if "FBeta" in name else {}


def create_both_metrics(name):
    return [
        getattr(module, name)(**get_required_arguments(name))
        for module in (streamprec_metrics, river_metrics)
    ]


def generate_rows(name, weights=(1,)):
    if name in BINARY_NAMES:
        return reference.generate_labels(0, 80, [False, True], (), weights)
    return reference.generate_labels(0, 80, [0, 1, 2], [3], weights)


def create_logistic(rate=0.1):
    return preprocessing.StandardScaler() | linear_model.LogisticRegression(optim.SGD(rate))


def approx(value):
    return pytest.approx(value, abs=1e-12)


@parametrize_metric_names
def test_score_equals_river_after_every_row(name):
    actual, expected = create_both_metrics(name)
    assert (actual.get(), repr(actual)) == (expected.get(), repr(expected))
    for y_true, y_pred, w in generate_rows(name, (0.5, 1, 3)):
        actual.update(y_true=y_true, y_pred=y_pred, w=w)
        expected.update(y_true, y_pred, w)
        assert actual.get() == approx(expected.get())


@parametrize_metric_names
@pytest.mark.parametrize("delay", [None, 20])
def test_progressive_validation_equals_river(name, delay):
    if name in BINARY_NAMES:
        data, model = datasets.Phishing(), create_logistic()
    else:
        data, model = datasets.ImageSegments(), naive_bayes.GaussianNB()
    actual, expected = (
        evaluate.progressive_val_score(data.take(120), model.clone(), metric, delay=delay).get()
        for metric in create_both_metrics(name)
    )
    assert actual == approx(expected)


@parametrize_metric_names
def test_rolling_wrappers_equal_river(name):
    classes = [getattr(module, name) for module in (streamprec_metrics, river_metrics)]
    by_count = [
        utils.Rolling(cls, window_size=9, **get_required_arguments(name)) for cls in classes
    ]
    by_time = [
        utils.TimeRolling(cls, period=timedelta(seconds=9), **get_required_arguments(name))
        for cls in classes
    ]
    for index, (y_true, y_pred, _) in enumerate(generate_rows(name)):
        for rolling, time_rolling in zip(by_count, by_time):
            rolling.update(y_true, y_pred)
            time_rolling.update(y_true, y_pred, t=datetime(2030, 1, 1) + timedelta(seconds=index))
        assert by_count[0].get() == approx(by_count[1].get())
        assert by_time[0].get() == approx(by_time[1].get())


def test_bundle_can_include_river_metrics():
    bundle = (
        streamprec_metrics.F1()
        + river_metrics.F1()
        + river_metrics.ROCAUC()
        + streamprec_metrics.Accuracy()
        + river_metrics.Accuracy()
    )
    steps = list(
        evaluate.iter_progressive_val_score(
            datasets.Phishing().take(200), create_logistic(), bundle, step=200
        )
    )
    f1, river_f1, _, accuracy, river_accuracy = bundle.get()
    assert (f1, accuracy) == approx((river_f1, river_accuracy))
    assert f1 > 0.5
    assert {"F1", "Accuracy"} <= steps[-1].keys()
    assert isinstance(
        river_metrics.Recall() + streamprec_metrics.Recall(), river_metrics.base.Metrics
    )


@parametrize_metric_names
def test_clones_are_empty_and_copies_are_independent(name):
    metric, _ = create_both_metrics(name)
    metric.update_many(*zip(*generate_rows(name)))
    assert metric.clone().accumulator.total == 0
    for duplicate in (
        copy.deepcopy(metric),
        pickle.loads(pickle.dumps(metric)),
        metric.clone(include_attributes=True),
    ):
        assert duplicate.get() == metric.get()
        duplicate.update(1, 1, 500)
        assert (duplicate.accumulator.total, metric.accumulator.total) == (580, 80)
        assert duplicate.get() != metric.get()


def test_binary_forms_score_any_pos_val_against_the_rest():
    y_true, y_pred, _ = zip(*reference.generate_labels(0, 100, abstain=0.1))
    f1, mcc = streamprec_metrics.F1(pos_val="b"), streamprec_metrics.MCC(pos_val="b")
    (f1 + mcc).update("a", "c")
    for metric in (f1, mcc):
        metric.update_many(y_true, y_pred)
    flags = [[label == "b" for label in ("a", *y)] for y in (y_true, y_pred)]
    assert (f1.get(), mcc.get()) == approx((f1_score(*flags), matthews_corrcoef(*flags)))
    with pytest.raises(TypeError, match="positive class True"):
        streamprec_metrics.F1().update("a", "a")


def test_none_is_never_a_class():
    metric = streamprec_metrics.MacroPrecision()
    metric.update_many(["a", "a"], [None, "a"])
    assert metric.get() == 1


@pytest.mark.parametrize("template", [Accumulator(ignore=["d"]), Window(20), Fading(10)])
def test_template_is_copied_without_its_counts(template):
    template.update("q", "q")
    metric = streamprec_metrics.Metric(
        "goodness", "macro", template, beta=2, over=("a", "z")
    ).clone()
    expected = template.copy()
    expected.reset()
    for target in (metric, expected):
        target.update_many(*zip(*reference.generate_labels(0, 50)))
    assert metric.get() == expected.goodness("macro", beta=2, over=["a", "z"])
    assert template.classes == ["q"]


@pytest.mark.parametrize("name", ["Accuracy", "MCC"])
@pytest.mark.parametrize(
    "mutate",
    [
        lambda metric: metric.update(0, 1, 2.5),
        lambda metric: metric.update_many([0], [1]),
        lambda metric: metric.revert(0, 0),
        lambda metric: metric.merge(count_batch([0], [1])),
        lambda metric: metric.accumulator.reset(),
        lambda metric: metric.update(0, None),
    ],
)
def test_cached_totals_reflect_every_mutation(name, mutate):
    metric = getattr(streamprec_metrics, name)()
    for pair in [(0, 0), (0, 0), (1, 1), (1, 0)]:
        metric.update(*pair)
    mutate(metric)
    metric.update(1, 1)
    recomputed = Accumulator().merge(metric.accumulator)
    assert metric.get() == (recomputed.mcc(positive=1) if name == "MCC" else recomputed.accuracy())


def test_merged_shards_equal_one_batch():
    rows = reference.generate_labels(0, 60)
    shards = [streamprec_metrics.MacroF1() for _ in range(3)]
    for index, shard in enumerate(shards):
        shard.update_many(*zip(*rows[index::3]))
    assert streamprec_metrics.MacroF1().merge(*shards).get() == count_batch(*zip(*rows)).f1(
        "macro", over="seen"
    )


def test_overridden_update_is_called():
    class LowercaseAccuracy(streamprec_metrics.Accuracy):
        def update(self, y_true, y_pred, w=1.0):
            super().update(y_true.lower(), y_pred.lower(), w)

    metric = LowercaseAccuracy()
    metric.update("A", "a")
    assert metric.get() == 1


@pytest.mark.parametrize(
    ("create_metric", "message"),
    [
        (lambda: streamprec_metrics.Metric("precision"), "one number"),
        (lambda: streamprec_metrics.Metric("precision", "auto"), "one number"),
        (lambda: streamprec_metrics.Metric("precision", "none"), "one number"),
        (lambda: streamprec_metrics.Metric("accuracy", "binary"), "takes no average"),
        (lambda: streamprec_metrics.Metric("nothing", "macro"), "no measure"),
        (lambda: streamprec_metrics.Metric("recall", "macro", beta=2), "beta"),
        (
            lambda: streamprec_metrics.Metric("f1", "binary", Accumulator(classes=[0, 1, 2])),
            "at most two",
        ),
        (lambda: streamprec_metrics.Accuracy(template=TimeWindow(timedelta(1))), "no timestamps"),
        (lambda: streamprec_metrics.Accuracy(template=Window(5)).revert(1, 1), "cannot revert"),
        (lambda: streamprec_metrics.Precision(pos_val=None), "pos_val"),
    ],
)
def test_invalid_arguments_raise(create_metric, message):
    with pytest.raises((TypeError, ValueError), match=message):
        create_metric()


@pytest.mark.parametrize("name", NAMES)
def test_binary_base_class_matches_river(name):
    actual, expected = (
        isinstance(metric, river_metrics.base.BinaryMetric) for metric in create_both_metrics(name)
    )
    assert actual == expected


def test_assignment_takes_effect():
    metric = streamprec_metrics.FBeta(beta=1)
    metric.accumulator = loaded = count_pairs("1110", "1001")
    metric.beta = 2
    metric.update(1, 1)
    assert (loaded.total, metric.get()) == (5, loaded.fbeta(beta=2))
    metric.pos_val = 0
    assert metric.get() == metric.clone(include_attributes=True).get() == 0


@pytest.mark.parametrize(
    ("name", "value"),
    [("beta", -1), ("template", Window(5)), ("accumulator", 7), ("average", "macro"), ("cm", None)],
)
def test_invalid_assignment_raises_and_changes_nothing(name, value):
    metric = streamprec_metrics.FBeta(beta=2)
    metric.update_many([1, 1], [1, 0])
    before = pickle.dumps(metric)
    with pytest.raises((AttributeError, TypeError, ValueError), match=f"{name}|accumulator"):
        setattr(metric, name, value)
    assert pickle.dumps(metric) == before


@pytest.mark.parametrize("method", ["update_many", "merge"])
def test_batch_methods_raise_through_a_rolling_wrapper(method):
    for rolling in (
        utils.Rolling(streamprec_metrics.Accuracy, window_size=100),
        utils.TimeRolling(streamprec_metrics.Accuracy, period=timedelta(1)),
    ):
        with pytest.raises(AttributeError, match=r"template=Window\(n\)"):
            getattr(rolling, method)


def test_copy_of_the_accumulator_is_writable():
    accumulator = streamprec_metrics.Accuracy().accumulator.copy()
    accumulator.update(1, 1)
    assert accumulator.accuracy() == 1


def test_metrics_in_a_bundle_report_under_their_own_names():
    bundle = streamprec_metrics.Metric("recall", "macro") + streamprec_metrics.Metric(
        "precision", "macro"
    )
    bundle = bundle + streamprec_metrics.F1(name="custom")
    (step,) = evaluate.iter_progressive_val_score(
        datasets.Phishing().take(50), create_logistic(), bundle, step=50
    )
    assert {"macro recall", "macro precision", "custom"} <= step.keys()


@pytest.mark.parametrize(
    ("create_metric", "create_expected"),
    [
        (lambda: streamprec_metrics.Metric("roc_auc", template=Curve()), river_metrics.ROCAUC),
        (lambda: streamprec_metrics.Metric("log_loss", template=Curve()), river_metrics.LogLoss),
        (
            lambda: streamprec_metrics.Metric("roc_auc", template=Window(100, template=Curve())),
            lambda: utils.Rolling(river_metrics.ROCAUC, window_size=100),
        ),
    ],
)
def test_curve_template_receives_probabilities(create_metric, create_expected):
    metric, expected = create_metric(), create_expected()
    assert metric.get() == 0
    for evaluated_metric in (metric, expected):
        evaluate.progressive_val_score(
            datasets.Phishing().take(300), create_logistic(), evaluated_metric
        )
    assert metric.get() == pytest.approx(expected.get(), abs=0.02)
    assert metric.bigger_is_better == expected.bigger_is_better
    assert pickle.loads(pickle.dumps(metric)).get() == metric.get()


def test_top_k_and_class_curves_as_river_metrics():
    top_k_accuracy = streamprec_metrics.Metric("accuracy", template=TopK(1))
    area = streamprec_metrics.Metric("roc_auc", "macro", ClassCurves())
    bundle = top_k_accuracy + area + streamprec_metrics.Accuracy()
    evaluate.progressive_val_score(
        datasets.ImageSegments().take(200), naive_bayes.GaussianNB(), bundle
    )
    assert top_k_accuracy.get() == bundle[2].get()
    assert area.get() > 0.85


def test_every_river_name_is_exported():
    names = {name for name in river_metrics.__all__ if hasattr(river_metrics, name)}
    for name in names:
        assert (getattr(streamprec_metrics, name) is getattr(river_metrics, name)) == (
            name not in streamprec_metrics.OURS
        )
    assert set(streamprec_metrics.__all__) == names | set(streamprec_metrics.OURS)


def test_signature_lists_the_constructor_parameters():
    assert list(inspect.signature(streamprec_metrics.FBeta).parameters)[:2] == ["beta", "pos_val"]


@pytest.mark.parametrize(
    ("name", "base_name"),
    [("MacroF1", "MulticlassScore"), ("MacroFBeta", "MulticlassFBeta"), ("F1", "BinaryScore")],
)
def test_unknown_keyword_error_names_a_descriptive_class(name, base_name):
    with pytest.raises(TypeError, match=rf"^{base_name}\.__init__\(\) got .*'unknown'"):
        getattr(streamprec_metrics, name)(unknown=1, **get_required_arguments(name))


def test_a_metric_passes_bins_to_the_calibration_error():
    metric = streamprec_metrics.Metric("calibration_error", template=Curve(), bins=1).clone()
    for y_true, score in ((True, 0.2), (False, 0.8)):
        metric.update(y_true, {True: score, False: 1 - score})
    assert metric.get() == pytest.approx(0)  # With more bins it is 0.8.
