"""Ambiguous shapes and column names raise, and each error's advice gives the correct score."""

from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse
from scipy.special import expit, softmax
from sklearn.metrics import accuracy_score, f1_score, roc_auc_score
from sklearn.neighbors import KNeighborsClassifier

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
)
from tests.support import assert_raises_unchanged, count_batch, feed_batch

rng = np.random.default_rng(0)
LABELS = rng.integers(3, size=120)
LOGITS = rng.normal(size=(120, 3)) + np.eye(3)[LABELS]
PREDICTIONS = LOGITS.argmax(1)
ACCURACY = accuracy_score(LABELS, PREDICTIONS)
ONE_HOT = np.eye(3, dtype=int)[LABELS]
FLAGS, PREDICTED_FLAGS = ONE_HOT | np.roll(ONE_HOT, 1, 0), (LOGITS >= 0).astype(int)


def assert_update_raises(target, message, *columns, **options):
    assert_raises_unchanged(target, lambda: target.update_many(*columns, **options), message)
    return target


@pytest.mark.parametrize("create_summary", [Accumulator, Confusion, partial(Window, 500)])
@pytest.mark.parametrize("dtype", [int, bool, float])
@pytest.mark.parametrize("axis", [1, 2])
@pytest.mark.parametrize("batch_size", [1, 6])
def test_one_hot_sequences_raise(create_summary, dtype, axis, batch_size):
    labels = LABELS.reshape(6, 20)[:batch_size], PREDICTIONS.reshape(6, 20)[:batch_size]
    y_true, y_pred = (np.moveaxis(np.eye(3, dtype=dtype)[side], 2, axis) for side in labels)
    summary = assert_update_raises(create_summary(), f"one-hot along axis {axis}", y_true, y_pred)
    summary.update_many(y_true.argmax(axis).ravel(), y_pred.argmax(axis).ravel())
    assert summary.accuracy() == accuracy_score(labels[0].ravel(), labels[1].ravel())


@pytest.mark.parametrize("last_row", [[0, 0, 0], [1, 1, 0], [2, -1, 0]])
@pytest.mark.parametrize("changed_side", [0, 1])
def test_masks_that_are_partly_one_hot_are_labels(last_row, changed_side):
    masks = [ONE_HOT.reshape(6, 20, 3).copy() for _ in range(2)]
    masks[changed_side][-1, -1] = last_row
    expected = accuracy_score(masks[0].ravel(), masks[1].ravel())
    assert Accumulator.from_predictions(*masks).accuracy() == expected


def reshape_channels_first(rows):
    return np.moveaxis(rows.reshape(6, 4, 5, 3), -1, 1)


@pytest.mark.parametrize("create_summary", [Accumulator, Confusion, partial(Window, 5)])
@pytest.mark.parametrize("settings", [{}, {"classes": range(3)}, {"classes": list("abc")}])
@pytest.mark.parametrize(
    "convert",
    [
        np.asarray,
        np.ndarray.tolist,
        pd.DataFrame,
        sparse.csr_array,
        reshape_channels_first,
        lambda flags: flags.astype(bool),
        lambda flags: flags.astype(float),
        lambda flags: flags.reshape(6, 4, 5, 3),
        lambda flags: reshape_channels_first(flags)[..., None],
    ],
)
def test_flags_are_never_flattened_into_labels(create_summary, settings, convert):
    assert_update_raises(
        create_summary(**settings), "Multilabel", convert(FLAGS), convert(PREDICTED_FLAGS)
    )


def test_flags_with_one_column_per_class_raise_with_padding_scores_or_three_axes():
    accumulator, padded = Accumulator(classes=range(3), ignore=[-100]), FLAGS.copy()
    padded[0] = -100
    assert_update_raises(accumulator, "Multilabel", padded, PREDICTED_FLAGS)
    assert_update_raises(accumulator, "Multilabel", FLAGS, expit(LOGITS))
    assert_update_raises(
        accumulator, "Multilabel", FLAGS.reshape(6, 20, 3), PREDICTED_FLAGS.reshape(6, 20, 3)
    )
    assert_update_raises(
        Comparison(classes=range(3)), "Multilabel", FLAGS, {"a": FLAGS, "b": FLAGS}
    )


@pytest.mark.parametrize("settings", [{}, {"classes": range(3)}])
def test_a_scorer_raises_on_a_multilabel_model(settings):
    model = KNeighborsClassifier().fit(LOGITS, FLAGS)
    with pytest.raises(ValueError, match="Multilabel"):
        Scorer("f1", "micro", **settings)(model, LOGITS, FLAGS)
    expected = f1_score(FLAGS, model.predict(LOGITS), average="micro")
    assert feed_batch(Multilabel(), FLAGS, model.predict(LOGITS)).f1("micro") == pytest.approx(
        expected
    )


@pytest.mark.parametrize("shape", [(40, 3), (6, 20), (2, 3, 4, 5), (2, 3, 2, 2, 5)])
def test_advice_for_labels_of_equal_shape(shape):
    truth, predictions = LABELS.reshape(shape), PREDICTIONS.reshape(shape)
    assert_update_raises(Accumulator(), r"classes=.*\.ravel\(\).*ignore=", truth, predictions)
    assert count_batch(truth, predictions, classes=range(3)).accuracy() == ACCURACY
    assert count_batch(truth, predictions, ignore=[-100]).accuracy() == ACCURACY
    assert count_batch(truth.ravel(), predictions.ravel()).accuracy() == ACCURACY


@pytest.mark.parametrize("shape", [(6, 4, 5), (6, 1, 4, 5)])
def test_masks_with_at_most_one_channel_need_no_settings(shape):
    assert count_batch(LABELS.reshape(shape), PREDICTIONS.reshape(shape)).accuracy() == ACCURACY


def test_advice_for_binary_labels_with_one_column_per_class():
    truth, predictions = FLAGS[:, :2], PREDICTED_FLAGS[:, :2]
    accumulator = assert_update_raises(
        Accumulator(classes=[0, 1]), "is a label, flatten", truth, predictions
    )
    expected = f1_score(truth.ravel(), predictions.ravel())
    assert feed_batch(accumulator, truth.ravel(), predictions.ravel()).f1() == pytest.approx(
        expected
    )


def test_advice_for_one_hot_truths():
    accumulator = assert_update_raises(Accumulator(), "argmax of both", ONE_HOT, LOGITS)
    assert feed_batch(accumulator, ONE_HOT.argmax(1), LOGITS.argmax(1)).accuracy() == ACCURACY
    accumulator = assert_update_raises(Accumulator(), r"y_true.argmax\(1\)", ONE_HOT, PREDICTIONS)
    assert feed_batch(accumulator, ONE_HOT.argmax(1), PREDICTIONS).accuracy() == ACCURACY


def test_advice_for_flat_predictions():
    accumulator = assert_update_raises(
        Accumulator(), "flatten y_true", LABELS.reshape(6, 20), PREDICTIONS
    )
    assert feed_batch(accumulator, LABELS, PREDICTIONS).accuracy() == ACCURACY
    top_k = assert_update_raises(TopK(1), "must be a vector", LABELS, PREDICTIONS)
    assert feed_batch(top_k, LABELS, LOGITS).accuracy() == ACCURACY


def test_advice_for_the_class_axis():
    masks, logits = LABELS.reshape(6, 4, 5), reshape_channels_first(LOGITS)
    accumulator = assert_update_raises(Accumulator(), "axis=1 for", masks, logits)
    assert_update_raises(
        accumulator, r"needs the shape \(6, 4, 5\)", masks[:, None], logits, axis=1
    )
    assert feed_batch(accumulator, masks, logits, axis=1).accuracy() == ACCURACY
    tokens = LABELS.reshape(6, 20), LOGITS.reshape(6, 20, 3)
    assert (
        feed_batch(
            assert_update_raises(accumulator, "axis=-1 for", *tokens), *tokens, axis=-1
        ).accuracy()
        == ACCURACY
    )
    votes = np.eye(3, dtype=int)[PREDICTIONS]
    assert_update_raises(accumulator, "pass axis=1", LABELS, votes)
    assert feed_batch(accumulator, LABELS, votes, axis=1).accuracy() == ACCURACY


def test_advice_for_one_channel_of_scores():
    masks, logits = FLAGS[:, 0].reshape(6, 20), LOGITS[:, 0].reshape(6, 1, 20)
    advice = "remove that axis.*Curve.*probabilities >= 0.5 or logits >= 0"
    accumulator = assert_update_raises(Accumulator(classes=[0, 1]), advice, masks, logits, axis=1)
    expected = f1_score(FLAGS[:, 0], expit(LOGITS[:, 0]) >= 0.5)
    assert feed_batch(accumulator, masks, logits[:, 0] >= 0).f1() == pytest.approx(expected)
    expected = roc_auc_score(FLAGS[:, 0], LOGITS[:, 0])
    assert feed_batch(Curve(logits=True), masks, logits[:, 0]).roc_auc() == pytest.approx(expected)


def test_advice_for_labels_without_a_column():
    assert_update_raises(Accumulator(), "classes=, in column order", LABELS + 1, LOGITS)
    assert_update_raises(
        Accumulator(classes=[1, 2]), "every column in classes=", LABELS + 1, LOGITS
    )
    assert count_batch(LABELS + 1, LOGITS, classes=[1, 2, 3]).accuracy() == ACCURACY
    padded = np.where(np.arange(120) < 100, LABELS, -100)
    assert_update_raises(Accumulator(), r"ignore=\[-100\]", padded, LOGITS)
    expected = accuracy_score(LABELS[:100], PREDICTIONS[:100])
    assert count_batch(padded, LOGITS, ignore=[-100]).accuracy() == expected


def test_advice_for_logits_given_as_probabilities():
    assert_update_raises(ClassCurves(), "logits=True", LABELS, LOGITS)
    expected = roc_auc_score(LABELS, softmax(LOGITS, 1), multi_class="ovr")
    assert feed_batch(ClassCurves(logits=True), LABELS, LOGITS).roc_auc() == pytest.approx(expected)


def test_advice_for_invalid_multilabel_input():
    multilabel, expected = Multilabel(), f1_score(FLAGS, expit(LOGITS) >= 0.5, average="macro")
    assert_update_raises(multilabel, "threshold=0, logits=True", FLAGS, LOGITS)
    thresholded = Multilabel.from_predictions(FLAGS, LOGITS, threshold=0, logits=True)
    assert thresholded.f1() == pytest.approx(expected)
    assert_update_raises(multilabel, "2-D NumPy array", FLAGS.tolist(), PREDICTED_FLAGS.tolist())
    assert_update_raises(multilabel, "the same labels", FLAGS, PREDICTED_FLAGS[:, :2])
    frames = pd.DataFrame(FLAGS).add_prefix("t"), pd.DataFrame(PREDICTED_FLAGS).add_prefix("p")
    assert_update_raises(multilabel, "same column names, or pass arrays", *frames)
    images = reshape_channels_first(FLAGS), reshape_channels_first(PREDICTED_FLAGS)
    assert_update_raises(multilabel, "axis with axis=", *images)
    assert Multilabel.from_predictions(*images, axis=1).f1() == pytest.approx(expected)
    for corrected in (
        (FLAGS, LOGITS >= 0),
        (frames[0], frames[1].set_axis(frames[0].columns, axis=1)),
    ):
        assert feed_batch(Multilabel(), *corrected).f1("macro") == pytest.approx(expected)


def test_advice_for_invalid_comparison_input():
    comparison = assert_update_raises(Comparison(), "under its name", LABELS, PREDICTIONS)
    comparison.update_many(LABELS, {"old": LOGITS, "new": LABELS})
    assert_update_raises(comparison, "None where one has none", LABELS, {"old": LOGITS})
    comparison.update_many(LABELS, {"old": LOGITS, "new": [None] * 120})
    assert comparison.accuracy() == {"old": ACCURACY, "new": 0.5}


SUMMARY_BY_MEASURE = {
    "accuracy": Accumulator,
    "recall": partial(TopK, 1),
    "roc_auc": ClassCurves,
}


@pytest.mark.parametrize("measure", SUMMARY_BY_MEASURE)
@pytest.mark.parametrize("create_frame", [pd.DataFrame, pl.DataFrame, pa.table])
@pytest.mark.parametrize("pattern", ["{}", "{}.0", "p{}", "class-{}", "{}_score", "class_{}_prob"])
def test_numeric_column_names_in_lexicographic_order_raise(measure, create_frame, pattern):
    labels, names = np.arange(12), [pattern.format(label) for label in range(12)]
    columns = dict(zip(names, np.eye(12)))
    summary = SUMMARY_BY_MEASURE[measure](classes=range(12))
    shuffled = create_frame(dict(sorted(columns.items())))
    assert_update_raises(summary, "refers to the class.*order of classes", labels, shuffled)
    renamed = pd.DataFrame(dict(sorted(zip(labels, np.eye(12)), key=lambda item: str(item[0]))))
    for corrected in (create_frame(columns), renamed, np.eye(12)):
        average = [] if measure == "accuracy" else ["macro"]
        assert feed_batch(summary, labels, corrected).score(measure, *average) == 1


@pytest.mark.parametrize(
    ("classes", "names"),
    [
        (["cat", "dog", "emu"], ["proba_dog", "proba_cat", "proba_emu"]),
        (["cat", "dog", "emu"], ["Dog", "Cat", "Emu"]),
        (["cat", "dog", "emu"], ["dog", "cat", "other"]),
        (["1", "0", "2"], [0, 1, 2]),
        ([-1, 0, 1], ["p_1", "p_0", "p_-1"]),
        ([False, True], ["True", "False"]),
        (["cat", "dog"], ["class_dog_prob", "class_cat_prob"]),
        (["cat", "dog"], ["class_other_prob", "class_cat_prob"]),
        (["cat", "dog", "emu"], ["proba_dog", "proba_cat", "other"]),
        (["class_a", "class_b"], ["p_class_b_mean", "p_class_a_mean"]),
        (["spam", "not spam"], ["p_not_spam", "p_spam"]),
        (["ok", "fraud"], ["fraud", "not_fraud"]),
        ([0, 1], ["model_1_class_1_prob", "model_1_class_0_prob"]),
    ],
)
def test_a_name_that_refers_to_another_class_raises(classes, names):
    frame = pd.DataFrame(np.eye(len(names)), columns=names)
    assert_update_raises(Accumulator(classes=classes), "refers to the class", classes, frame)


@pytest.mark.parametrize(
    ("classes", "names"),
    [
        ([1, 2, 3], [0, 1, 2]),
        ([1, 2, 3], ["column_0", "column_1", "column_2"]),
        ([0, 1, 2], ["V1", "V2", "V3"]),
        (["c", "c++", "c#"], ["p_c", "p_c++", "p_c#"]),
        (["spam", "not spam"], ["p_spam", "p_not_spam"]),
        (["ok", "fraud"], ["not_fraud", "fraud"]),
        (["ok", "fraud"], ["p_not_fraud", "p_fraud"]),
        (["ok", "fraud"], ["not_fraud", "is_fraud"]),
        (["cat", "dog"], ["class_cat_prob", "class_dog_prob"]),
        ([1, 2], ["class_0_prob", "class_1_prob"]),
        ([0, 1], ["model_1_class_0_prob", "model_1_class_1_prob"]),
        (["+", "-"], ["positive", "negative"]),
    ],
)
def test_names_that_contradict_no_class_are_read_by_index(classes, names):
    frame = pd.DataFrame(np.eye(len(names)), columns=names)
    assert count_batch(classes, frame, classes=classes).accuracy() == 1


@pytest.mark.parametrize("classes", [[0, 1, 2], ["a", "b", "c"]])
def test_column_names_apply_to_single_rows_sets_and_flags(classes):
    probabilities, order = softmax(LOGITS, 1), [2, 0, 1]
    scores, flags = (
        pd.DataFrame(array, columns=classes).iloc[:, order] for array in (probabilities, FLAGS)
    )
    sets = [{classes[i] for i in row.nonzero()[0]} for row in FLAGS]
    score_rows, flag_rows = ([row for _, row in frame.iterrows()] for frame in (scores, flags))
    for columns in (
        (sets, scores),
        (FLAGS, scores),
        (flags, probabilities),
        (FLAGS, score_rows),
        (flag_rows, list(map(tuple, probabilities))),
    ):
        curves = feed_batch(ClassCurves(classes=classes), *columns)
        assert curves.roc_auc() == pytest.approx(roc_auc_score(FLAGS, probabilities))
    top_k = TopK(1, classes=classes)
    for label, row in zip(LABELS, score_rows):
        top_k.update(classes[label], row)
    assert top_k.accuracy() == ACCURACY


@pytest.mark.parametrize("logits", [False, True])
def test_advice_for_two_logit_columns_gives_the_softmax_auc(logits):
    rng = np.random.default_rng(0)
    truth = rng.integers(2, size=300)
    scores = rng.normal(size=(300, 2)) + np.eye(2)[truth] + 5 * rng.normal(size=(300, 1))
    curve = Curve(logits=logits)
    assert_raises_unchanged(
        curve, lambda: curve.update_many(truth, scores), r"scores\[:, 1\] - scores\[:, 0\]"
    )
    expected = roc_auc_score(truth, softmax(scores, axis=1)[:, 1])
    curve = feed_batch(Curve(logits=True), truth, scores[:, 1] - scores[:, 0])
    assert curve.roc_auc() == pytest.approx(expected)
