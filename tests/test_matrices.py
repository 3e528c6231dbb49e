"""Score matrices and labels of any shape, against scikit-learn."""

import math
from datetime import timedelta
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.special import softmax
from sklearn import metrics

from streamprec import (
    Accumulator,
    ClassCurves,
    Confusion,
    Curve,
    Grouped,
    History,
    TopK,
    Window,
    from_json,
)
from tests.support import assert_raises_unchanged, count_batch, count_pairs, feed_batch

CLASS_NAMES = ["emu", "cat", "dog", "yak"]


def generate_batch(row_count=500, class_count=4, ties=False):
    rng = np.random.default_rng(class_count)
    y_true = rng.integers(class_count, size=row_count)
    logits = rng.normal(size=(row_count, class_count)) + 1.5 * np.eye(class_count)[y_true]
    return y_true, logits.round() if ties else logits


def compute_true_class_ranks(y_true, scores):
    """Return the zero-based rank of each row's true class, by descending score."""
    return (np.argsort(-scores, axis=1, kind="stable") == y_true[:, None]).argmax(axis=1)


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
@pytest.mark.parametrize(("row_count", "class_count"), [(50, 2), (40_000, 7), (900, 300)])
@pytest.mark.parametrize("order", "CF")
def test_prediction_is_the_argmax_and_ties_select_the_first_column(
    dtype, row_count, class_count, order
):
    y_true, logits = generate_batch(row_count, class_count, ties=True)
    scores = logits.astype(dtype, order=order)
    assert count_batch(y_true, scores) == count_batch(y_true, logits.argmax(axis=1))
    top_k = feed_batch(TopK(5), y_true, scores)
    assert [top_k.accuracy(k=k) for k in (1, 2, 5)] == [
        (compute_true_class_ranks(y_true, logits) < k).mean() for k in (1, 2, 5)
    ]
    assert top_k.accuracy(k=1) == count_batch(y_true, scores).accuracy()


@pytest.mark.parametrize(
    "create_summary", [Accumulator, Confusion, lambda **settings: TopK(2, **settings), ClassCurves]
)
def test_column_labels_come_from_classes_or_frame_columns(create_summary):
    y_true, logits = generate_batch()
    labels, scores = np.array(CLASS_NAMES)[y_true], softmax(logits, axis=1)
    frame = pd.DataFrame(scores, columns=CLASS_NAMES)
    expected = feed_batch(create_summary(classes=CLASS_NAMES), labels, scores)
    assert feed_batch(create_summary(classes=CLASS_NAMES), labels, scores.tolist()) == expected
    renamed_frame = frame.set_axis(list("pqrs"), axis=1)
    assert feed_batch(create_summary(classes=CLASS_NAMES), labels, renamed_frame) == expected
    sorted_frame = frame[sorted(CLASS_NAMES)]
    assert feed_batch(create_summary(classes=CLASS_NAMES), labels, sorted_frame) == expected
    from_pandas = feed_batch(create_summary(), labels, frame)
    from_polars = feed_batch(create_summary(), labels, pl.from_pandas(frame))
    assert from_pandas.total == from_polars.total == 500
    assert from_pandas == feed_batch(create_summary(), labels, sorted_frame)


@pytest.mark.parametrize(
    "create_summary", [Accumulator, lambda **settings: TopK(2, **settings), ClassCurves]
)
@pytest.mark.parametrize("shape", [(3, 5, 7), (2, 200, 150), (700, 3)])
@pytest.mark.parametrize("axis", [0, 1, -1])
def test_multidimensional_scores_with_padding_equal_flattened_rows(create_summary, shape, axis):
    y_true, logits = generate_batch(math.prod(shape))
    scores = softmax(logits, axis=1)
    leading_axis_weights = np.arange(shape[0]) % 3
    y_true[::5] = 255
    scores[::10] = math.nan
    shaped_scores = np.ascontiguousarray(np.moveaxis(scores.reshape(*shape, 4), -1, axis))
    flat_weights = np.repeat(leading_axis_weights, math.prod(shape[1:]))
    expected = feed_batch(create_summary(ignore=[255]), y_true, scores, flat_weights)
    assert expected.total == flat_weights[y_true != 255].sum()
    for weights in (leading_axis_weights, flat_weights.reshape(shape)):
        summary = create_summary(ignore=[255])
        summary.update_many(y_true.reshape(shape), shaped_scores, weights, axis=axis)
        assert summary == expected


def test_label_arrays_of_equal_shape_are_flattened():
    y_true, y_pred = np.random.default_rng(0).integers(3, size=(2, 4, 5, 6))
    assert count_batch(y_true, y_pred) == count_batch(y_true.ravel(), y_pred.ravel())
    assert count_batch(y_true[0].tolist(), y_pred[0], ignore=[0]) == count_batch(
        y_true[0].ravel(), y_pred[0].ravel(), ignore=[0]
    )
    assert feed_batch(Curve(), y_true > 0, y_pred / 2) == feed_batch(
        Curve(), y_true.ravel() > 0, y_pred.ravel() / 2
    )


def test_keys_and_timestamps_broadcast_from_the_leading_axis():
    y_true, logits = generate_batch(24)
    masks, scores = y_true.reshape(2, 3, 4), logits.reshape(2, 3, 4, 4)
    by_image, by_pixel = (Grouped(template=History(timedelta(seconds=1))) for _ in range(2))
    by_image.update_many(["a", "b"], masks, scores, t=[0, 5], axis=-1)
    pixel_keys = np.repeat(["a", "b"], 12).reshape(2, 3, 4)
    pixel_timestamps = np.repeat([0, 5], 12).reshape(2, 3, 4)
    by_pixel.update_many(pixel_keys, masks, scores, t=pixel_timestamps, axis=-1)
    assert by_image == by_pixel
    assert by_image["b"][5] == count_batch(y_true[12:], logits[12:])


@pytest.mark.parametrize(
    "create_target",
    [Accumulator, lambda: TopK(2), ClassCurves, lambda: Window(5, template=TopK(2))],
)
@pytest.mark.parametrize(
    ("y_true", "scores", "options", "message"),
    [
        ([0, 1], [[0.5, 0.5], [0.2, math.nan]], {}, "NaN"),
        ([0, 1], np.ma.array([[0.5, 0.5]] * 2, mask=np.eye(2)), {}, "NaN"),
        ([0, 2], [[0.5, 0.5]] * 2, {}, r"2 has no column.*0 to 1.*ignore=\[2\]"),
        (np.array([0, -100]), [[0.5, 0.5]] * 2, {}, r"ignore=\[-100\]"),
        (["cat"], [[0.5, 0.5]], {}, "no column.*classes="),
        ([None], [[0.5, 0.5]], {}, "missing"),
        ([0], [[0.5, 0.5]] * 2, {}, "1 rows but y_pred has 2"),
        (np.zeros((2, 3), int), np.ones((2, 3, 3)), {}, "axis=1.*axis=-1"),
        (np.zeros((2, 3), int), np.ones((2, 4, 3)), {"axis": 2}, r"needs the shape \(2, 4\)"),
        (np.zeros((2, 3), int), np.ones((2, 1, 3)), {"axis": 1}, "use a Curve"),
        ([0, 1], np.ones((2, 2)), {"axis": 2}, "no axis 2"),
        ([0, 1], np.ones((2, 2)), {"w": [1, 2, 3]}, "w has 3"),
    ],
)
def test_invalid_score_matrix_raises_and_leaves_state_unchanged(
    create_target, y_true, scores, options, message
):
    target = feed_batch(create_target(), [0], [[0.75, 0.25]])
    assert_raises_unchanged(target, lambda: target.update_many(y_true, scores, **options), message)


def test_ambiguous_matrix_raises_unless_axis_or_classes_match():
    acc, identity = Accumulator(), np.eye(2, dtype=int)
    assert_raises_unchanged(
        acc, lambda: acc.update_many(identity, identity), r"\.ravel\(\).*Multilabel"
    )
    assert_raises_unchanged(acc, lambda: acc.update_many([0, 1], identity), "axis=1")
    assert feed_batch(acc, [0, 1], identity, axis=1).accuracy() == 1
    with pytest.raises(ValueError, match="2 classes, but classes lists 4"):
        count_batch(["cat"], [[0.5, 0.5]], classes=CLASS_NAMES)


def test_top_k_equals_sklearn():
    y_true, logits = generate_batch(class_count=9)
    weights = np.arange(500) % 4 / 2
    top_k, row_by_row = feed_batch(TopK(3), y_true, logits, weights), TopK(3)
    for row in zip(y_true, logits, weights):
        row_by_row.update(*row)
    assert top_k == row_by_row
    assert top_k.accuracy() == pytest.approx(
        metrics.top_k_accuracy_score(y_true, logits, k=3, sample_weight=weights)
    )
    y_pred = np.where(compute_true_class_ranks(y_true, logits) < 2, y_true, -1)
    assert top_k.recall("macro", k=2) == pytest.approx(
        metrics.recall_score(
            y_true, y_pred, labels=range(9), average="macro", sample_weight=weights
        )
    )
    assert_raises_unchanged(top_k, lambda: top_k.accuracy(k=4), "larger k")
    assert_raises_unchanged(top_k, lambda: top_k.merge(TopK(2)), "k=3 and 2")


def test_top_k_accepts_a_dict_of_probabilities_per_row():
    top_k = TopK(2)
    for y_true, row in [
        ("a", {"b": 0.5, "a": 0.5}),
        ("c", {"a": 1.0}),
        ("c", {"a": 0.6, "b": 0.4}),
    ]:
        top_k.update(y_true, row)
    top_k.update("a", {})
    assert (top_k.accuracy(k=1), top_k.accuracy(), top_k.abstained) == (0, 0.5, 1)
    assert_raises_unchanged(top_k, lambda: top_k.update("a", {1: 1.0}), "could never match")
    assert_raises_unchanged(top_k, lambda: top_k.update("a", "a"), "must be a vector")


@pytest.mark.parametrize("row_count", [500, 60_000])
@pytest.mark.parametrize("average", ["macro", "weighted", None])
def test_class_curves_equal_sklearn(row_count, average):
    y_true, logits = generate_batch(row_count)
    scores = softmax(logits, axis=1)
    one_hot = np.eye(4)[y_true]
    weights = np.arange(row_count) % 3 + 0.5
    multi_hot = np.maximum(one_hot, np.roll(one_hot, 1, axis=0))
    for targets, indicators in ((y_true, one_hot), (multi_hot, multi_hot)):
        curves = feed_batch(ClassCurves(), targets, scores, weights)
        for name in ("roc_auc", "average_precision"):
            actual = curves.score(name, average)
            expected = getattr(metrics, f"{name}_score")(
                indicators, scores, average=average, sample_weight=weights
            )
            tolerance = 1e-12 if row_count < 4096 else 4e-4
            if average is None:
                actual = list(actual.values())
            assert actual == pytest.approx(expected, abs=tolerance)


def test_macro_average_excludes_a_class_without_true_rows():
    y_true, logits = generate_batch()
    curves = feed_batch(ClassCurves(logits=True), y_true % 3, logits)
    areas = curves.roc_auc("none")
    assert math.isnan(areas.pop(3))
    assert curves.roc_auc() == pytest.approx(np.mean(list(areas.values())))
    expected = feed_batch(Curve(positive=2), y_true % 3, softmax(logits, axis=1)[:, 2])
    for name in ("roc_auc", "average_precision", "log_loss", "brier"):
        assert curves[2].score(name) == pytest.approx(expected.score(name))


def test_label_missing_from_a_score_dict_scores_0_even_if_first_seen_later():
    rows = [
        ("a", {}),
        ("a", {"a": 1.0}),
        ("b", {"a": 0.75, "c": 0.25}),
        ("c", {"b": 0.5, "c": 0.5}),
    ]
    frame = pd.DataFrame([scores for _, scores in rows]).fillna(0.0)
    expected = feed_batch(ClassCurves(), list("aabc"), frame)
    shards = [feed_batch(ClassCurves(), [y_true], [scores]) for y_true, scores in rows]
    assert sum(shards) == feed_batch(ClassCurves(), *zip(*rows)) == expected
    window = feed_batch(
        Window(4, template=ClassCurves()), [{label} for label in "aabc"], frame.to_dict("records")
    )
    assert from_json(window.to_json()) == expected
    assert_raises_unchanged(
        expected, lambda: expected.revert("a", {"a": 1.0, "b": 0.4}), "Cannot revert"
    )


@pytest.mark.parametrize(
    "names", [{0: "cat", 2: "<dog>"}, {"0": "cat", "2": "<dog>"}, ["cat", 1, "<dog>"]]
)
def test_report_displays_class_names_when_names_is_passed(names):
    report = count_pairs("01", "02").report(names=names)
    assert [line.split()[0] for line in str(report).splitlines()[2:5]] == ["cat", "1", "<dog>"]
    assert report.to_dict()["classes"][2]["name"] == "<dog>"
    assert "<dog>" not in report._repr_html_()
    with pytest.raises(ValueError, match="none of the labels"):
        count_pairs("a", "a").report(names=names)


@pytest.mark.parametrize("create_summary", [Accumulator, partial(TopK, 2)])
@pytest.mark.parametrize("row_count", [1, 300, 5000])
def test_logit_fast_path_equals_general_path(create_summary, row_count):
    rng = np.random.default_rng(0)
    y_true, logits = rng.integers(6, size=row_count), rng.normal(size=(row_count, 6)).round(1)
    acc = feed_batch(create_summary(), y_true, logits)
    assert acc == feed_batch(create_summary(), y_true, logits, axis=1)
    assert_raises_unchanged(acc, lambda: acc.update_many(y_true + 6, logits), "no column")
    logits[-1, 3] = np.nan
    assert_raises_unchanged(acc, lambda: acc.update_many(y_true, logits), "NaN")
