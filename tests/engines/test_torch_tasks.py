"""One collection of metrics for each task, from each form of a model's output."""

import re

import lightning
import pytest
import torch
from torch.utils.data import DataLoader, TensorDataset
from torchmetrics import MetricCollection, classification
from torchmetrics.wrappers import ClasswiseWrapper

import streamprec
from streamprec import Curve, Multilabel, TopK, Window
from streamprec.torch import Metric
from tests.support import ROOT, assert_raises_unchanged

DEVICES = ["cpu", "cuda"] if torch.cuda.is_available() else ["cpu"]
CLASS_COUNT = 6
TOLERANCES = {"atol": 1e-6, "rtol": 1e-5}

generator = torch.Generator().manual_seed(0)
LOGITS = 2 * torch.randn(240, CLASS_COUNT, generator=generator)
FLAGS = torch.bernoulli(LOGITS.sigmoid(), generator=generator).long()
LABELS = torch.multinomial(LOGITS.softmax(1), 1, generator=generator)[:, 0]
OUTPUTS = {
    "Binary": (LOGITS[:, 0], LOGITS[:, 0].sigmoid(), (LOGITS[:, 0] > 0).long(), FLAGS[:, 0]),
    "Multiclass": (LOGITS, LOGITS.softmax(1), LOGITS.argmax(1), LABELS),
    "Multilabel": (LOGITS, LOGITS.sigmoid(), (LOGITS > 0).long(), FLAGS),
}
FORMS = ["logits", "probabilities", "labels"]

PORTING_TABLE = re.findall(
    r"^\| `((?:Binary|Multi)\w+\(.*\))` \| `(Metric\(.*\))` \|$",
    (ROOT / "docs" / "migrating.md").read_text("utf-8"),
    re.M,
)


def create_pair(reference_call, call, form):
    names = {**vars(classification), **vars(streamprec), "Metric": Metric, "n": CLASS_COUNT}
    return eval(f"{call[:-1]}, logits={form == 'logits'})", names), eval(reference_call, names)


def select_rows(task, form):
    """Return the table's rows for a task. Those that rank scores cannot take labels."""
    return [
        row
        for row in PORTING_TABLE
        if row[0].startswith(task)
        and not (form == "labels" and re.search("AUROC|AveragePrecision|Calibration|top_k", row[0]))
    ]


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(
    ("task", "form", "row"),
    [(task, form, row) for task in OUTPUTS for form in FORMS for row in select_rows(task, form)],
    ids=lambda value: value if isinstance(value, str) else value[0],
)
def test_each_row_of_the_porting_table_equals_torchmetrics(task, form, row, device):
    actual, expected = (metric.to(device) for metric in create_pair(*row, form))
    preds, target = OUTPUTS[task][FORMS.index(form)].to(device), OUTPUTS[task][3].to(device)
    if "ignore_index" in row[0]:
        target = target.where(
            torch.arange(target.numel()).reshape(target.shape).to(device) % 7 > 0, -100
        )
    for batch in zip(preds.chunk(2), target.chunk(2)):
        torch.testing.assert_close(actual(*batch), expected(*batch), **TOLERANCES)
    torch.testing.assert_close(actual.compute(), expected.compute(), **TOLERANCES)


class ValidationModule(lightning.LightningModule):
    def __init__(self, metrics):
        super().__init__()
        self.metrics = metrics

    def validation_step(self, batch):
        self.metrics.update(*batch)

    def on_validation_epoch_end(self):
        self.log_dict(self.metrics.compute())


@pytest.mark.filterwarnings("ignore")  # Lightning's advice on workers, and its deprecations.
@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("task", OUTPUTS)
def test_one_collection_under_lightning_equals_torchmetrics(task, form, tmp_path):
    pairs = [create_pair(*row, form) for row in select_rows(task, form)]
    assert len(pairs) >= 5
    dataset = TensorDataset(OUTPUTS[task][FORMS.index(form)], OUTPUTS[task][3])
    results = []
    for side in zip(*pairs):
        metrics = {
            f"m{index}": ClasswiseWrapper(metric, prefix=f"m{index}_")
            if "none" in repr(pairs[index][0])
            else metric
            for index, metric in enumerate(side)
        }
        trainer = lightning.Trainer(
            accelerator="cpu", logger=False, enable_progress_bar=False, default_root_dir=tmp_path
        )
        module = ValidationModule(MetricCollection(metrics))
        results += trainer.validate(module, DataLoader(dataset, 50), verbose=False)
    assert results[0] == pytest.approx(results[1], abs=1e-5)


def test_logits_that_look_like_probabilities_are_still_logits():
    metric = Metric("precision", "binary", logits=True)
    assert metric(torch.tensor([0.2, 0.9]), torch.tensor([0, 1])) == 0.5


@pytest.mark.parametrize(("threshold", "expected"), [(0, 1), (0.5, 0.5), (1, 0)])
def test_the_threshold_of_logits_is_a_probability(threshold, expected):
    metric = Metric("recall", "binary", logits=True, threshold=threshold)
    assert metric(torch.tensor([-0.1, 0.1]), torch.tensor([1, 1])) == expected


@pytest.mark.parametrize("template", [None, Multilabel()])
def test_logits_without_the_keyword_raise(template):
    metric = Metric("f1", "macro" if template else "binary", template)
    assert_raises_unchanged(
        metric.accumulator, lambda: metric(LOGITS, FLAGS), r"Row \d+ has the score.*logits=True"
    )


def test_floats_for_another_positive_class_need_a_threshold():
    preds, target = torch.tensor([0.9, 0.2]), torch.tensor([0, 1])
    with pytest.raises(ValueError, match="threshold="):
        Metric("recall", "binary", positive=0)(preds, target)
    assert Metric("recall", "binary", positive=0, threshold=0.5)(preds, target) == 1


def test_a_threshold_on_a_score_per_class_raises():
    with pytest.raises(ValueError, match=r"scores\[:, 1\]"):
        Metric("f1", "binary", threshold=0.3)(LOGITS[:, :2].softmax(1), FLAGS[:, 0])


@pytest.mark.parametrize("keywords", [{"logits": True}, {"threshold": 0.5}])
def test_a_matrix_of_flags_is_flattened_only_for_the_binary_average(keywords):
    with pytest.raises(ValueError, match=r"use Multilabel.*one-hot"):
        Metric("f1", "macro", **keywords)(LOGITS.sigmoid(), FLAGS)


@pytest.mark.parametrize("template", [None, Multilabel()])
def test_integers_are_not_taken_for_labels_if_declared_as_scores(template):
    average, preds = "macro" if template else "binary", LOGITS.long()
    with pytest.raises(TypeError, match=r"preds.float\(\)"):
        Metric("f1", average, template, logits=True)(preds, FLAGS)
    with pytest.raises(ValueError, match="not a probability"):
        Metric("f1", average, template, threshold=0.5)(preds, FLAGS)


@pytest.mark.parametrize("preds", [LOGITS.sigmoid(), (LOGITS > 0).long()])
@pytest.mark.parametrize("metric", [Metric("f1", "binary"), Metric("f1", "macro", Multilabel())])
def test_numpy_arrays_count_as_tensors_do(metric, preds):
    assert metric(preds.numpy(), FLAGS.numpy()) == metric(preds, FLAGS)


IMAGE_LOGITS, IMAGE_FLAGS = (x.reshape(4, 6, 10, -1).movedim(-1, 1) for x in (LOGITS, FLAGS))


@pytest.mark.parametrize("measure", ["jaccard", "roc_auc"])
@pytest.mark.parametrize("true_channel", [0, slice(1)])
@pytest.mark.parametrize("channel", [0, slice(1)])
def test_a_channel_axis_of_length_one_is_dropped(channel, true_channel, measure):
    metric, target = Metric(measure, "binary", logits=True), IMAGE_FLAGS[:, true_channel]
    expected = metric(LOGITS[:, 0], FLAGS[:, 0], 1 + FLAGS[:, 0])
    assert metric(IMAGE_LOGITS[:, channel], target, 1 + target) == expected


@pytest.mark.parametrize(
    ("metric", "target", "image_target"),
    [
        (Metric("jaccard", "macro"), LABELS, LABELS.reshape(4, 1, 6, 10)),
        (Metric("f1", "macro", Multilabel(), logits=True), FLAGS, IMAGE_FLAGS),
    ],
)
def test_each_pixel_of_an_image_is_a_row(metric, target, image_target):
    assert metric(IMAGE_LOGITS, image_target) == metric(LOGITS, target)


@pytest.mark.parametrize(
    ("keywords", "expected"),
    [
        ({"classes": [2, 0, 1]}, [0.0, 1.0, 0.5]),
        ({"over": [1, 7], "zero_division": 1}, [0.5, 1.0]),
        ({"template": Window(2, classes=range(3))}, [0.0, 0.5, 0.0]),
    ],
)
def test_a_vector_has_a_value_for_each_listed_class(keywords, expected):
    metric = Metric("recall", "none", **keywords)
    assert metric(torch.tensor([0, 1, 0]), torch.tensor([0, 1, 1])).tolist() == expected


@pytest.mark.parametrize(
    ("create_metric", "message"),
    [
        (lambda: Metric("recall", "none"), r"classes=range\(10\)"),
        (lambda: Metric("recall", None, classes=range(4)), "'none' for a vector"),
        (lambda: Metric("roc_auc", threshold=0.5), "takes no threshold"),
        (lambda: Metric("f1", "binary", logits=True, threshold=-1), "also for logits"),
        (lambda: Metric("f1", "macro", Multilabel(), ignore_index=-100), "ignore_values="),
    ],
)
def test_invalid_task_arguments_raise(create_metric, message):
    with pytest.raises((TypeError, ValueError), match=message):
        create_metric()


@pytest.mark.parametrize(
    ("metric", "expected"),
    [
        (Metric("accuracy", "binary", logits=True), "'accuracy', 'binary', logits=True"),
        (Metric("roc_auc", template=Curve(logits=True)), "'roc_auc', logits=True"),
        (Metric("fbeta", "macro", beta=2, ignore=[255]), "'fbeta', 'macro', ignore=[255], beta=2"),
        (Metric("accuracy", None, TopK(5), axis=-1), "'accuracy', template=TopK(5), axis=-1"),
        (
            Metric("f1", "macro", Multilabel(), threshold=0.3),
            "'f1', 'macro', template=Multilabel, threshold=0.3",
        ),
    ],
)
def test_repr_shows_the_arguments(metric, expected):
    assert repr(metric) == f"Metric({expected})"
