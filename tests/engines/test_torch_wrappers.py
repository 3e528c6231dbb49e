"""`Metric` under torchmetrics' wrappers and state methods, compared with its own metrics."""

import copy
import os
import pickle
from functools import partial

import pytest
import torch
from torch import distributed, multiprocessing
from torch.distributed import checkpoint
from torch.distributed.checkpoint.state_dict import get_model_state_dict, set_model_state_dict
from torch.testing import assert_close
from torchmetrics import MeanSquaredError, MetricCollection, classification, wrappers
from torchmetrics.utilities.distributed import gather_all_tensors
from torchmetrics.utilities.exceptions import TorchMetricsUserError

from streamprec import ClassCurves, Multilabel, TopK, Window
from streamprec.torch import Metric
from tests.frozen import FIXTURES

generator = torch.Generator().manual_seed(0)
LABELS = torch.randint(3, (240,), generator=generator)
LOGITS = torch.randn(240, 3, generator=generator) + torch.eye(3)[LABELS]
LOGITS += 3 * torch.randn(240, 1, generator=generator)
FLAGS = (torch.rand(240, 3, generator=generator) < LOGITS.sigmoid()).long()
BATCHES = list(zip(LOGITS.chunk(4), LABELS.chunk(4)))
VERSION_2 = FIXTURES / "v2" / "torch"

create_f1, create_reference_f1 = F1_PAIR = (
    partial(Metric, "f1", "macro"),
    partial(classification.MulticlassF1Score, 3),
)
PAIRS = {
    "f1": F1_PAIR,
    "top_2": (
        partial(Metric, "accuracy", template=TopK(2)),
        partial(classification.MulticlassAccuracy, 3, top_k=2, average="micro"),
    ),
    "roc_auc": (
        partial(Metric, "roc_auc", "macro", logits=True),
        partial(classification.MulticlassAUROC, 3),
    ),
}


def create_tracker(metric):
    tracker = wrappers.MetricTracker(metric)
    tracker.increment()
    return tracker


def stack_outputs(preds, target):
    return torch.stack([preds, -preds], -1), torch.stack([target, target], -1)


def pass_batch(*batch):
    return batch


WRAPPERS = {
    "BinaryTargetTransformer": (wrappers.BinaryTargetTransformer, pass_batch),
    "BootStrapper": (partial(wrappers.BootStrapper, num_bootstraps=3, raw=True), pass_batch),
    "LambdaInputTransformer": (
        partial(wrappers.LambdaInputTransformer, transform_pred=torch.neg),
        pass_batch,
    ),
    "MetricInputTransformer": (wrappers.MetricInputTransformer, pass_batch),
    "MetricTracker": (create_tracker, pass_batch),
    "MinMaxMetric": (wrappers.MinMaxMetric, pass_batch),
    "MultioutputWrapper": (partial(wrappers.MultioutputWrapper, num_outputs=2), stack_outputs),
    "MultitaskWrapper": (
        lambda metric: wrappers.MultitaskWrapper({"task": metric}),
        lambda preds, target: ({"task": preds}, {"task": target}),
    ),
    "Running": (partial(wrappers.Running, window=2), pass_batch),
    "Running in a collection": (
        lambda m: MetricCollection(
            {"a": wrappers.Running(m, 2), "b": wrappers.Running(m.clone(), 3)}
        ),
        pass_batch,
    ),
    "arithmetic": (lambda metric: 1 - metric * metric.clone(), pass_batch),
    "collection": (lambda m: MetricCollection({"a": m, "b": m.clone()}), pass_batch),
    "compute group": (
        lambda m: MetricCollection({"a": m, "b": m.clone()}, compute_groups=[["b", "a"]]),
        pass_batch,
    ),
}

# torchmetrics' AUROC is not a valid reference in these cases. Running and a group's `forward`
# clear its state lists, and with binary targets its average includes a 0 for the absent class.
WITHOUT_REFERENCE = {
    (name, "roc_auc")
    for name in ("Running", "Running in a collection", "compute group", "BinaryTargetTransformer")
}


def collect_results(wrapper, convert):
    torch.manual_seed(0)
    results = []
    for _ in range(2):
        for index, batch in enumerate(BATCHES):
            results.append((wrapper if index % 2 else wrapper.update)(*convert(*batch)))
            results.append(wrapper.compute())
        results.append(copy.deepcopy(wrapper).to("cpu").compute())
        wrapper.reset()
    return results


@pytest.mark.parametrize(
    ("wrapper_name", "pair_name"),
    [(name, pair) for name in WRAPPERS for pair in PAIRS if (name, pair) not in WITHOUT_REFERENCE],
)
def test_a_wrapper_gives_the_values_of_torchmetrics(wrapper_name, pair_name):
    wrap, convert = WRAPPERS[wrapper_name]
    assert_close(*(collect_results(wrap(create()), convert) for create in PAIRS[pair_name]))


def test_every_wrapper_is_tested():
    assert set(wrappers.__all__) - WRAPPERS.keys() == {
        "ClasswiseWrapper",
        "FeatureShare",
    }  # These have their own tests.


@pytest.mark.parametrize("create", F1_PAIR)
def test_wrappers_that_need_a_vector_or_a_network_raise(create):
    with pytest.raises(TypeError, match="0-d tensor"):
        wrappers.ClasswiseWrapper(create())(LOGITS, LABELS)
    with pytest.raises(AttributeError, match="feature_network"):
        wrappers.FeatureShare([create()])


def test_running_covers_the_last_batches_after_conversion_and_loading():
    create, create_reference = PAIRS["roc_auc"]
    running, restored = (wrappers.Running(create(), 2) for _ in range(2))
    for batch in BATCHES:
        running.update(*batch)
    running.persistent(True)
    restored.load_state_dict(running.state_dict())
    restored.update(*BATCHES[2])
    expected = create_reference()(LOGITS[120:], LABELS[120:])
    assert_close(running.set_dtype(torch.bfloat16).compute(), expected)
    assert_close(restored.compute(), expected)


def test_running_raises_for_a_window():
    running = wrappers.Running(create_f1(Window(5)), 2)
    running.update(LOGITS, LABELS)
    with pytest.raises(TypeError, match="template without Window"):
        running.compute()


@pytest.mark.parametrize(
    ("measures", "keywords", "references"),
    [
        (("precision", "recall"), {}, ("MulticlassPrecision", "MulticlassRecall")),
        (
            ("average_precision", "roc_auc"),
            {"logits": True},
            ("MulticlassAveragePrecision", "MulticlassAUROC"),
        ),
    ],
)
def test_a_compute_group_shares_counts_between_measures(measures, keywords, references):
    metrics = {key: Metric(name, "macro", **keywords) for key, name in zip("pr", measures)}
    group = MetricCollection(metrics, compute_groups=[["p", "r"]])
    ungrouped = MetricCollection(
        {key: getattr(classification, name)(3) for key, name in zip("pr", references)},
        compute_groups=False,
    )
    assert_close(collect_results(group, pass_batch), collect_results(ungrouped, pass_batch))


@pytest.mark.parametrize(
    ("first", "message"),
    [
        (create_f1(ignore=[0]), "equal settings"),
        (create_f1(Window(5)), "equal templates"),
        (PAIRS["top_2"][0](), "equal templates"),
    ],
)
def test_a_compute_group_of_incompatible_metrics_raises(first, message):
    metrics = {"a": first, "b": create_f1()}
    with pytest.raises(ValueError, match=message):
        MetricCollection(metrics, compute_groups=[["a", "b"]]).update(LOGITS, LABELS)


@pytest.mark.parametrize("calls_forward_first", [False, True])
@pytest.mark.parametrize(
    "create_first",
    [
        classification.BinaryF1Score,
        classification.BinaryCohenKappa,
        classification.BinaryAUROC,
        MeanSquaredError,
    ],
)
def test_a_compute_group_led_by_a_torchmetrics_metric_raises(create_first, calls_forward_first):
    batch = LOGITS[:, 0].sigmoid(), FLAGS[:, 0]
    metrics = {"a": create_first(), "b": Metric("roc_auc")}
    group = MetricCollection(metrics, compute_groups=[["a", "b"]])
    for _ in range(2):
        if calls_forward_first:
            group(*batch)
        group.update(*batch)
        with pytest.raises(ValueError, match="separate compute_groups"):
            group.compute()
        group.reset()


def test_failed_and_ignored_batches_pass_the_compute_group_check():
    metric = Metric("f1", "macro", ignore=[255], zero_division=0)
    with pytest.raises(ValueError, match="NaN"):
        metric.update(LOGITS * torch.nan, LABELS)
    metric.update(LOGITS, torch.full_like(LABELS, 255))
    assert metric.compute() == 0


def test_ordinary_use_forms_no_groups_and_serializes_nothing(monkeypatch):
    monkeypatch.setattr(ClassCurves, "to_json", lambda self: pytest.fail("Serialized."))
    create, create_reference = PAIRS["roc_auc"]
    collection = MetricCollection({"a": create(), "b": create()})
    results = collect_results(collection, pass_batch)
    assert list(collection.compute_groups.values()) == [["a"], ["b"]]
    assert_close(results[-1]["b"], create_reference()(LOGITS, LABELS))


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float32, torch.float64])
@pytest.mark.parametrize("method_name", ["to", "set_dtype"])
def test_the_result_has_at_least_single_precision(dtype, method_name):
    metric = getattr(Metric("accuracy"), method_name)(dtype)
    expected = torch.tensor(0.999, dtype=dtype if dtype is torch.float64 else torch.float32)
    assert_close(metric(torch.arange(1000) > 0, torch.ones(1000, dtype=bool)), expected)
    assert_close(metric.compute(), expected)


@pytest.mark.parametrize(
    "get_state", [lambda m: m, lambda m: m.metric_state, lambda m: m.state_dict()]
)
@pytest.mark.parametrize(("create", "create_reference"), PAIRS.values(), ids=PAIRS)
def test_merge_state_takes_a_metric_or_its_state(get_state, create, create_reference):
    metric, other = create(compute_with_cache=True), create()
    metric.update(LOGITS[:100], LABELS[:100])
    metric.compute()
    metric.merge_state(get_state(other))
    other.update(LOGITS[100:], LABELS[100:])
    metric.merge_state(get_state(other))
    assert_close(metric.compute(), create_reference()(LOGITS, LABELS))
    assert other.accumulator.total == 140


@pytest.mark.parametrize("state", [create_reference_f1(), create_reference_f1().metric_state, 3])
def test_merge_state_raises_for_other_states(state):
    with pytest.raises(ValueError, match="must be a streamprec Metric"):
        create_f1().merge_state(state)


@pytest.mark.parametrize("template", [None, Window(500)])
def test_a_synced_metric_rejects_updates(template):
    metric = create_f1(
        template, distributed_available_fn=lambda: True, dist_sync_fn=lambda x, group: [x, x]
    )
    metric.update(LOGITS, LABELS)
    with metric.sync_context(metric.dist_sync_fn):
        for call in (metric, metric.update, lambda *_: metric.merge_state(create_f1())):
            with pytest.raises(TorchMetricsUserError, match="unsync"):
                call(LOGITS, LABELS)
        assert metric.accumulator.total == 480
    assert metric.accumulator.total == 240
    metric.sync()
    metric.reset()
    metric.update(LOGITS.repeat(3, 1), LABELS.repeat(3))
    assert metric.accumulator.total == (720 if template is None else 500)


@pytest.mark.parametrize(
    ("source", "destination", "message"),
    [
        (create_f1(Window(5)), create_f1(), "another kind"),
        (create_f1(Window(5)), create_f1(Window(6)), "another kind"),
        (Metric("f1", "binary", positive=2), Metric("f1", "binary", positive=1), "equal settings"),
    ],
)
def test_a_state_dict_cannot_change_what_a_metric_measures(source, destination, message):
    with pytest.raises(ValueError, match=message):
        destination.load_state_dict(source.state_dict())


def create_model(metric):
    metric.persistent(True)
    return torch.nn.ModuleDict({"layer": torch.nn.Linear(1, 1), "metric": metric})


@pytest.mark.filterwarnings("ignore:torch.distributed is disabled")
@pytest.mark.parametrize(("create", "create_reference"), PAIRS.values(), ids=PAIRS)
def test_a_distributed_checkpoint_restores_the_counts(create, create_reference, tmp_path):
    model, restored = create_model(create()), create_model(create())
    model.metric.update(LOGITS, LABELS)
    checkpoint.save(get_model_state_dict(model), checkpoint_id=tmp_path)
    checkpoint.load(state := get_model_state_dict(restored), checkpoint_id=tmp_path)
    set_model_state_dict(restored, state)
    assert_close(restored.metric.compute(), create_reference()(LOGITS, LABELS))


def load_version_2_metric(suffix):
    if suffix == "pickle":
        return pickle.loads((VERSION_2 / "roc_auc-macro.pickle").read_bytes())
    metric = PAIRS["roc_auc"][0]()
    metric.load_state_dict(torch.load(VERSION_2 / "roc_auc-macro.pt", weights_only=True))
    return metric


@pytest.mark.parametrize("suffix", ["pickle", "pt"])
def test_a_version_2_metric_ranks_raw_logits_after_being_saved_again(suffix):
    create, _ = PAIRS["roc_auc"]
    old, new, reloaded = load_version_2_metric(suffix), create(), create()
    batch = torch.tensor([[5.0, 4, 0, 0], [0, 1, 0, 0]]), torch.tensor([0, 1])
    reloaded.load_state_dict(old.state_dict())
    assert (reloaded(*batch), pickle.loads(pickle.dumps(old))(*batch), new(*batch)) == (0.5, 0.5, 1)
    with pytest.raises(ValueError, match="version 2 ranks raw logits"):
        new.merge_state(old)
    old.load_state_dict(new.state_dict())
    assert old(*batch) == 1


def test_a_version_2_pickle_works_in_running():
    metric = pickle.loads((VERSION_2 / "top_2.pickle").read_bytes())
    metric.reset()
    running = wrappers.Running(metric, 1)
    for batch in BATCHES:
        running.update(*batch)
    assert_close(running.compute(), PAIRS["top_2"][1]()(*BATCHES[-1]))


@pytest.mark.parametrize("settings", [{}, {"classes": range(3)}])
@pytest.mark.parametrize("shape", [(240, 3), (20, 3, 4, 3)])
def test_flags_raise_and_the_advice_gives_the_multilabel_score(settings, shape):
    preds, target = (LOGITS > 0).long().reshape(shape), FLAGS.reshape(shape)
    metric = Metric("f1", "micro", **settings)
    with pytest.raises(ValueError, match=r"template=Multilabel\(\).*\(rows, classes\)"):
        metric(preds, target)
    assert metric.accumulator.total == 0
    rows = (tensor.movedim(1, -1).reshape(-1, 3) for tensor in (preds, target))
    expected = classification.MultilabelF1Score(3, average="micro")(preds, target)
    assert_close(Metric("f1", "micro", template=Multilabel())(*rows), expected)


@pytest.mark.parametrize("shape", [(240, 3), (20, 3, 12), (20, 1, 12, 3), (20, 3, 4, 3)])
def test_binary_treats_each_element_as_a_label(shape):
    preds, target = (LOGITS > 0).long().reshape(shape), FLAGS.reshape(shape)
    metric, weights = Metric("f1", "binary"), torch.arange(shape[0]) % 2
    assert_close(metric(preds, target), classification.BinaryF1Score()(preds, target))
    expected = classification.BinaryF1Score()(preds[1::2], target[1::2])
    for w in (weights, weights.repeat_interleave(720 // shape[0]).reshape(shape)):
        assert_close(metric(preds, target, w), expected)


def test_the_advice_to_pass_axis_applies_to_a_metric():
    one_hot = torch.eye(3)[LOGITS.argmax(1)].long()
    with pytest.raises(ValueError, match="pass axis=1"):
        create_f1()(one_hot, LABELS)
    expected = create_reference_f1()(LOGITS, LABELS)
    assert_close(create_f1(axis=1)(one_hot, LABELS), expected)
    assert_close(create_f1(axis=0)(LOGITS.T, LABELS), expected)
    assert_close(create_f1(axis=-1)(LOGITS.reshape(6, 40, 3), LABELS.reshape(6, 40)), expected)


@pytest.mark.parametrize(
    ("metric", "message"),
    [
        (create_f1(), r"needs the shape \(4, 60\)"),
        (Metric("roc_auc"), "ClassCurves"),
        (create_f1(Multilabel()), "need one shape"),
    ],
)
def test_mismatched_shapes_raise_a_shape_error(metric, message):
    with pytest.raises(ValueError, match=message):
        metric(LOGITS.reshape(4, 3, 60), LABELS.reshape(4, 2, 30))


def gather_through_wrapper(tensor, group):
    return gather_all_tensors(tensor, group)


def compare_on_rank(rank, directory):
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    distributed.init_process_group("gloo", f"file://{directory}/store", rank=rank, world_size=2)

    def select_shard(preds, target):
        return preds[rank::2], target[rank::2]

    for options in ({}, {"dist_sync_on_step": True}, {"dist_sync_fn": gather_through_wrapper}):
        for wrap in (lambda metric: metric, WRAPPERS["Running"][0], WRAPPERS["compute group"][0]):
            metrics = [create(**options) for create in F1_PAIR]
            assert_close(*(collect_results(wrap(metric), select_shard) for metric in metrics))
    metric = create_f1()
    metric.dist_sync_on_step = True
    assert_close(metric(*select_shard(LOGITS, LABELS)), metric.compute())
    assert metric.accumulator.total == 120

    model, restored = create_model(metric), create_model(create_f1())
    with metric.sync_context():
        checkpoint.save(get_model_state_dict(model), checkpoint_id=directory / "checkpoint")
    checkpoint.load(state := get_model_state_dict(restored), checkpoint_id=directory / "checkpoint")
    set_model_state_dict(restored, state)
    with restored.metric.sync_context():
        assert restored.metric.accumulator.total == 240

    window = create_f1(Window(5))
    window.update(LOGITS, LABELS)
    with window.sync_context():
        synced_state = window.state_dict()
    with pytest.raises(ValueError, match="outside sync_context"):
        window.load_state_dict(synced_state)
    window.load_state_dict(window.state_dict())
    assert window.accumulator.total == 5
    distributed.destroy_process_group()
    (directory / f"passed-{rank}").touch()


def test_two_ranks_give_the_values_of_torchmetrics(tmp_path):
    multiprocessing.spawn(compare_on_rank, (tmp_path,), nprocs=2)
    assert len(list(tmp_path.glob("passed-*"))) == 2
