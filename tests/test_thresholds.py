"""`threshold=`, `ignore_values=` and `from_predictions`, compared with scikit-learn."""

import pickle
from datetime import timedelta

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import metrics

from streamprec import (
    Accumulator,
    ClassCurves,
    Comparison,
    Confusion,
    Curve,
    Fading,
    Grouped,
    History,
    Multilabel,
    TimeWindow,
    TopK,
    Window,
    accumulate,
    from_json,
)
from tests.support import assert_raises_unchanged, feed_batch

rng = np.random.default_rng(0)
SCORES = rng.integers(0, 21, (3000, 4)) / 20  # Many equal a threshold.
FLAGS = (rng.random(SCORES.shape) < SCORES).astype(int)
PADDED = np.where(rng.random(SCORES.shape) < 0.2, -100, FLAGS)
WEIGHTS = rng.integers(0, 4, len(SCORES))
TRUTH, PROBABILITIES = FLAGS[:, 0], SCORES[:, 0]


@pytest.mark.parametrize("row_count", [1, 40, 300, 3000])
@pytest.mark.parametrize("convert", [np.asarray, np.ndarray.tolist, pd.Series])
@pytest.mark.parametrize("threshold", [0, 0.35, 1])
def test_thresholded_matrix_equals_scikit_learn(threshold, convert, row_count):
    truth, scores, w = TRUTH[:row_count], PROBABILITIES[:row_count], WEIGHTS[:row_count] + 1
    confusion = Confusion.from_predictions(convert(truth), convert(scores), w, threshold=threshold)
    expected = metrics.confusion_matrix(truth, scores >= threshold, labels=[0, 1], sample_weight=w)
    assert confusion.matrix([0, 1]).tolist() == expected.tolist()
    assert {type(label) for label in confusion.classes} == {int}


@pytest.mark.parametrize("threshold", [0.3, 0.7])
def test_float32_scores_are_compared_as_in_a_curve(threshold):
    scores = PROBABILITIES.astype(np.float32)
    expected, _ = Curve.from_predictions(TRUTH, scores).at(threshold)
    assert Accumulator.from_predictions(TRUTH, scores, threshold=threshold) == expected


def test_a_threshold_on_logits_is_a_logit():
    acc = Accumulator.from_predictions([1, 1, 0], [-1, -2.5, np.inf], threshold=-1, logits=True)
    assert acc.counts()[1] == (1, 1, 2)


@pytest.mark.parametrize(
    ("labels", "settings"),
    [
        ([False, True], {}),
        ([-1, 1], {"classes": [-1, 1]}),
        (["ham", "spam"], {"classes": ["spam", "ham"], "positive": "spam"}),
        ([1, 0], {"positive": 0}),
    ],
)
def test_scores_are_those_of_the_positive_class(labels, settings):
    truth, pred = (np.array(labels)[y.astype(int)] for y in (TRUTH, PROBABILITIES >= 0.5))
    actual = Confusion.from_predictions(truth, PROBABILITIES, threshold=0.5, **settings)
    assert actual.to_json() == Confusion.from_predictions(truth, pred, **settings).to_json()


def test_ignored_and_weightless_rows_may_have_any_score():
    acc = Accumulator(ignore=[-100])
    acc.update_many([1, -100, 7], [0.9, np.nan, 3.0], w=[1, 1, 0], threshold=0.5)
    assert (acc.total, acc.skipped, acc.accuracy()) == (1, 1, 1)
    tags = Multilabel(ignore_values=[-100])
    truth, scores = np.array([[1, -100], [1, 1]]), [[0.9, np.nan], [5.0, 5.0]]
    tags.update_many(truth, scores, w=[1, 0], threshold=0.5)
    assert tags.counts() == {0: (1, 0, 1)}


def test_a_comparison_thresholds_every_model():
    scores = {"old": SCORES[:, 0], "new": SCORES[:, 1]}
    expected = Comparison.from_predictions(TRUTH, {name: x >= 0.3 for name, x in scores.items()})
    assert Comparison.from_predictions(TRUTH, scores, threshold=0.3) == expected


SCOPES = {
    "window": (lambda template: Window(500, template=template), (), {}),
    "fading": (lambda template: Fading(100, template=template), (), {}),
    "time window": (lambda x: TimeWindow(timedelta(hours=1), template=x), (), {"t": 0}),
    "grouped history": (
        lambda template: Grouped(template=History(200, template=template)),
        (FLAGS[:, 3],),
        {},
    ),
}


@pytest.mark.parametrize(("create_scope", "keys", "times"), SCOPES.values(), ids=SCOPES)
@pytest.mark.parametrize(
    ("template", "columns"), [(Accumulator(), 0), (Confusion(), 0), (Multilabel(), slice(None))]
)
def test_every_scope_takes_a_threshold(create_scope, keys, times, template, columns):
    truth, scores = FLAGS[:, columns], SCORES[:, columns]
    actual = feed_batch(create_scope(template), *keys, truth, scores, threshold=0.3, **times)
    expected = feed_batch(create_scope(template), *keys, truth, (scores >= 0.3) * 1, **times)
    assert actual.to_json() == expected.to_json()


@pytest.mark.parametrize(
    ("truth", "scores"),
    [
        (FLAGS, SCORES),
        (FLAGS, SCORES.tolist()),
        (sparse.csr_array(FLAGS), SCORES),
        (pd.DataFrame(FLAGS), pd.DataFrame(SCORES)[[3, 2, 1, 0]]),
        ([set(row.nonzero()[0]) for row in FLAGS], [dict(enumerate(row)) for row in SCORES]),
    ],
    ids=["arrays", "lists", "sparse truth", "frames", "dicts"],
)
@pytest.mark.parametrize("average", ["macro", "micro", "samples"])
def test_thresholded_multilabel_f1_equals_scikit_learn(average, truth, scores):
    expected = metrics.f1_score(
        FLAGS, SCORES >= 0.3, average=average, sample_weight=WEIGHTS, zero_division=0
    )
    actual = Multilabel.from_predictions(truth, scores, WEIGHTS, threshold=0.3).f1(average)
    assert actual == pytest.approx(expected)


def test_multilabel_axis_makes_each_pixel_a_row():
    truth, scores = (x.reshape(30, 10, 10, 4).transpose(0, 3, 1, 2) for x in (FLAGS, SCORES))
    actual = Multilabel.from_predictions(truth, scores, WEIGHTS[:30], axis=1, threshold=0.5)
    assert actual == Multilabel.from_predictions(FLAGS, SCORES >= 0.5, WEIGHTS[:30].repeat(100))


def count_by_row(summary, truth, pred):
    for true_row, pred_row in zip(truth.tolist(), pred.tolist()):
        summary.update(dict(enumerate(true_row)), dict(enumerate(pred_row)))
    return summary


def count_dicts(summary, truth, pred):
    return feed_batch(summary, *([dict(enumerate(row)) for row in x] for x in (truth, pred)))


def count_in_reloaded_window(summary, truth, pred):
    window = feed_batch(Window(len(truth), template=summary), truth[::-1], pred[::-1])
    window = pickle.loads(pickle.dumps(from_json(window.to_json())))
    for row in range(len(truth)):  # Each query subtracts the oldest row.
        window.update_many(truth[[row]], pred[[row]])
        assert window.total == len(truth)
    return window.snapshot()


def count_in_shards(summary, truth, pred):
    shards = [feed_batch(summary.copy(), truth[[i]], pred[[i]]) for i in range(len(truth))]
    return sum(from_json(shard.to_json()) for shard in shards)


@pytest.mark.parametrize(
    "count", [feed_batch, count_by_row, count_dicts, count_in_reloaded_window, count_in_shards]
)
@pytest.mark.parametrize(("padding", "ignore_values"), [(-100, [-100]), (np.nan, [None])])
def test_ignored_cells_are_left_out_of_their_label_only(count, padding, ignore_values):
    truth, scores = np.where(PADDED == -100, padding, PADDED)[:80], SCORES[:80]
    tags = count(Multilabel(ignore_values=ignore_values), truth, scores >= 0.5)
    curves = count(ClassCurves(ignore_values=ignore_values), truth, scores)
    for label in range(4):
        is_known = PADDED[:80, label] != -100
        flags, known_scores = FLAGS[:80][is_known, label], scores[is_known, label]
        assert tags.f1("none")[label] == pytest.approx(metrics.f1_score(flags, known_scores >= 0.5))
        assert curves[label].total == is_known.sum()
        assert curves[label].roc_auc() == pytest.approx(metrics.roc_auc_score(flags, known_scores))


def test_ignored_cells_are_matched_by_column_name():
    truth, scores = pd.DataFrame(PADDED), pd.DataFrame(SCORES)[[2, 0, 3, 1]]
    keywords = {"ignore_values": [-100], "threshold": 0.5}
    expected = Multilabel.from_predictions(PADDED, SCORES, **keywords)
    assert Multilabel.from_predictions(truth, scores, **keywords) == expected


def test_ignored_cells_are_never_true_negatives():
    tags = Multilabel.from_predictions(PADDED, FLAGS, ignore_values=[-100])
    with pytest.raises(ValueError, match="true negatives"):
        tags.specificity()
    assert_raises_unchanged(
        tags, lambda: tags.merge(Multilabel.from_predictions(FLAGS, FLAGS)), "ignore_values"
    )


@pytest.mark.parametrize(
    ("summary", "truth", "scores", "options", "message"),
    [
        (Accumulator(), [0, 1, 1], [0.1, 0.2, 1.5], {}, "Row 2 has the score 1.5.*logits=True"),
        (Accumulator(), [0, 1], [None, 0.2], {}, "Row 0 has a NaN"),
        (Accumulator(), [0, 1], [0.0, np.nan], {"logits": True}, "Row 1 has a NaN"),
        (Accumulator(), [1, -1], [0.9, 0.1], {}, "Row 1 has the true label -1.*classes="),
        (Accumulator(), ["a"], [0.9], {}, "Row 0 has the true label 'a'"),
        (Accumulator(), [None], [0.9], {}, "missing"),
        (Accumulator(positive="a"), ["a"], [0.9], {}, "needs two classes"),
        (Accumulator(classes=[1, 2]), [2], [0.9], {}, "positive is None"),
        (Accumulator(classes=range(3)), [0], [0.9], {}, "needs two classes"),
        (Accumulator(), [0], [[0.1, 0.9]], {}, r"scores\[:, 1\]"),
        (Accumulator(), FLAGS, SCORES, {}, "use Multilabel"),
        (Accumulator(), [0], [0.9], {"threshold": 50}, "from 0 to 1, not 50"),
        (Accumulator(), [0], [0.9], {"threshold": None, "logits": True}, "threshold="),
        (Accumulator(), [0], [0.9], {"axis": 1}, "no axis"),
        (Multilabel(), FLAGS[:2, :2], [[0.1, 0.2], [-3.0, 0.2]], {}, "Row 1 has the score -3.0"),
        (Multilabel(), [{"a"}, {"a"}], [{"a": 0.1}, {"a": 2}], {}, "Row 1 has the score 2.0"),
        (Multilabel(), [{"a"}], [{"a"}], {}, "dense matrix of scores"),
        (Multilabel(), FLAGS, sparse.csr_array(SCORES), {}, "dense matrix of scores"),
        (Multilabel(), PADDED, SCORES, {}, r"ignore_values=\[-100\]"),
        (Multilabel(ignore_values=[-100]), [[1, -100]], [[0.1, 0.2]], {}, "marks cells"),
    ],
)
def test_invalid_scores_raise_and_change_nothing(summary, truth, scores, options, message):
    options = {"threshold": 0.5, **options}
    assert_raises_unchanged(summary, lambda: summary.update_many(truth, scores, **options), message)


@pytest.mark.parametrize("values", [[0], [True], ["?"], -100])
def test_invalid_ignore_values_raise(values):
    with pytest.raises((TypeError, ValueError), match="ignore_values must"):
        Multilabel(ignore_values=values)


def test_a_scope_names_the_keywords_of_its_template():
    with pytest.raises(TypeError, match=r"no keyword 'treshold'.*Did you mean 'threshold'"):
        Window(5).update_many([1], [0.5], treshold=0.5)
    with pytest.raises(TypeError, match="no keyword 'threshold'"):
        Grouped(template=Curve()).update_many(["a"], [1], [0.5], threshold=0.5)


def test_accumulate_pairs_two_lists_of_columns_in_order():
    frame = pd.DataFrame(np.hstack([PADDED, SCORES]), columns=list("abcdwxyz"))
    columns, settings = (list("abcd"), list("wxyz")), {"ignore_values": [-100]}
    tags = accumulate(frame, *columns, template=Multilabel(**settings), threshold=0.3)
    curves = accumulate(frame, *columns, template=ClassCurves(**settings))
    settings["classes"] = columns[0]
    assert tags == Multilabel.from_predictions(PADDED, SCORES, threshold=0.3, **settings)
    assert curves == ClassCurves.from_predictions(PADDED, SCORES, **settings)
    with pytest.raises(TypeError, match=r"Curve\(logits=True\)"):
        accumulate(frame, "a", "w", template=Curve(), logits=True)


def test_from_predictions_passes_each_keyword_to_its_owner():
    logits = np.array([[[0.0, 2.0, 1.0], [3.0, 1.0, 0.0]]])
    top = TopK.from_predictions([[2, -100]], logits, k=2, ignore=[-100], axis=-1)
    assert (top.total, top.accuracy(), top.accuracy(k=1)) == (1, 1, 0)
    assert Curve.from_predictions([0, 1], [-5, 5], logits=True).roc_auc() == 1
    with pytest.raises(TypeError, match="Did you mean 'positive'"):
        Accumulator.from_predictions([0], [0], pos_label=0)
