"""`ClassCurves(logits=True)` applies a softmax to each row that has a single true class."""

import math
import pickle

import numpy as np
import pytest
from scipy.special import logsumexp, softmax
from sklearn.metrics import average_precision_score, roc_auc_score

from streamprec import ClassCurves, Grouped, Window, from_json, load
from streamprec.inputs.softmax import compute_softmax_log_odds
from tests.frozen import FIXTURES
from tests.kinds import SCOPES, Kind, SummaryKind, assert_same_counts, generate_rows, get_ordinal
from tests.support import assert_raises_unchanged, feed_batch

VERSION_2_DIRECTORY = FIXTURES / "v2" / "frozen"


def generate_batch(row_count=300, class_count=4):
    """Return labels and logits. Each row has an offset, which only a softmax removes."""
    rng = np.random.default_rng(class_count)
    labels = rng.integers(class_count, size=row_count)
    logits = rng.normal(size=(row_count, class_count)) + np.eye(class_count)[labels]
    return labels, logits + 5 * rng.normal(size=(row_count, 1))


def test_per_row_logit_offset_does_not_affect_roc_auc():
    assert feed_batch(ClassCurves(logits=True), [0, 1], [[5, 4], [0, 1]]).roc_auc() == 1


@pytest.mark.parametrize(("row_count", "class_count"), [(9, 2), (50_000, 3), (20, 300)])
def test_softmax_log_odds_equal_scipy(row_count, class_count):
    logits = 100 * generate_batch(row_count, class_count)[1].T
    expected = [row - logsumexp(np.delete(logits, i, 0), 0) for i, row in enumerate(logits)]
    np.testing.assert_allclose(compute_softmax_log_odds(logits), expected, atol=1e-9)


@pytest.mark.parametrize(
    ("logits", "expected"),
    [
        ([3, -math.inf], [math.inf, -math.inf]),
        ([-math.inf, -math.inf], [-math.inf, -math.inf]),
        ([math.inf, 0, math.inf], [0, -math.inf, 0]),
        ([1e308, -1e308], [math.inf, -math.inf]),
        ([2, 2, -math.inf], [0, 0, -math.inf]),
        ([-7], [math.inf]),
    ],
)
def test_softmax_log_odds_are_not_nan_when_logits_are_extreme(logits, expected):
    assert compute_softmax_log_odds(np.array(logits, float)[:, None])[:, 0].tolist() == expected


@pytest.mark.parametrize("average", ["macro", "weighted"])
def test_areas_equal_sklearn_on_softmax_probabilities(average):
    labels, logits = generate_batch()
    weights = np.arange(300) % 3
    indicators = np.eye(4)[labels]
    curves = feed_batch(ClassCurves(logits=True), labels, logits, weights)
    for name, sklearn_metric in (
        ("roc_auc", roc_auc_score),
        ("average_precision", average_precision_score),
    ):
        expected = sklearn_metric(
            indicators, softmax(logits, 1), average=average, sample_weight=weights
        )
        assert curves.score(name, average) == pytest.approx(expected)


def test_softmax_is_skipped_when_y_true_is_multilabel():
    labels, logits = generate_batch()
    indicators = np.eye(4)[labels]
    row_by_row = ClassCurves(logits=True)
    for row in zip(indicators, logits):
        row_by_row.update(*row)
    assert row_by_row.roc_auc() == pytest.approx(roc_auc_score(indicators, logits))
    for y_true in (indicators, [{label} for label in labels]):
        assert feed_batch(ClassCurves(logits=True), y_true, logits) == row_by_row


def test_softmax_includes_the_column_of_an_ignored_class():
    labels, logits = generate_batch()
    is_counted = labels != 0
    row_by_row = ClassCurves(logits=True, ignore=[0])
    logits[~is_counted] = math.nan
    curves = feed_batch(row_by_row.copy(), labels, logits)
    for row in zip(labels, logits):
        row_by_row.update(*row)
    probabilities = softmax(logits[is_counted], 1)[:, 1:]
    expected = roc_auc_score(np.eye(4)[labels[is_counted], 1:], probabilities)
    assert curves.roc_auc() == pytest.approx(expected)
    assert curves == row_by_row
    assert_raises_unchanged(curves, lambda: curves.update_many([1], [[math.nan, 0, 0, 0]]), "NaN")
    assert_raises_unchanged(curves, lambda: curves.update(1, [math.nan, 0, 0, 0]), "NaN")


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
@pytest.mark.parametrize("class_count", [2, 5, 40])
def test_batch_rows_revert_in_any_column_order(dtype, class_count):
    labels, logits = generate_batch(60, class_count)
    logits = logits.astype(dtype)
    curves = feed_batch(ClassCurves(logits=True), labels, logits)
    for label, row in zip(labels[:15], logits):
        curves.revert(label, row)
    for label, row in zip(labels[15:30].tolist(), logits[15:].tolist()):
        curves.revert(label, dict(reversed(list(enumerate(row)))))
    assert curves == feed_batch(ClassCurves(logits=True), labels[30:], logits[30:])


@pytest.mark.parametrize("logits", [False, True])
@pytest.mark.parametrize("convert_row", [np.array, list, lambda row: dict(enumerate(row))])
def test_rows_of_known_classes_equal_a_batch(convert_row, logits):
    labels, scores = generate_batch(60)
    scores[::7, 1], scores[::9, 2:] = -math.inf, 50.0
    scores = scores if logits else softmax(scores, 1)
    curves = ClassCurves(logits=logits)
    for label, row in zip(labels.tolist(), scores.tolist()):
        curves.update(label, convert_row(row))
    assert curves == feed_batch(ClassCurves(logits=logits), labels, scores)
    assert_raises_unchanged(curves, lambda: curves.update(0, convert_row([0.5, math.nan])), "NaN")
    assert_raises_unchanged(curves, lambda: curves.update(3, [0.5, 0.5]), "no column")


def create_logit_row(y_true, y_pred):
    if y_pred is None:
        return y_true, {}
    logits = {"b": 0.3, "c": get_ordinal(y_true) / 3, y_pred: 1.7}
    return y_true, {label: logit + get_ordinal(y_pred) for label, logit in logits.items()}


@pytest.mark.parametrize("is_keyed", [False, True])
@pytest.mark.parametrize("scope", SCOPES.values(), ids=SCOPES)
def test_every_scope_applies_softmax_once(scope, is_keyed):
    summary = SummaryKind(lambda: ClassCurves(logits=True), ("roc_auc",), create_logit_row)
    kind = Kind(summary, scope, is_keyed)
    rows = generate_rows(0)
    row_by_row = kind.create_filled(rows)
    batch = kind.feed_batch(kind.create(), rows)
    expected = kind.recount(rows)
    for result in (row_by_row, batch, from_json(batch.to_json())):
        assert_same_counts(result, expected)
    if scope.supports_revert:
        row = rows[-1]._replace(w=1)
        kind.call_with_row(batch.update, row)
        kind.call_with_row(batch.revert, row)
        assert_same_counts(batch, expected)


def test_window_of_logits_equals_sklearn():
    labels, logits = generate_batch()
    window = feed_batch(Window(100, template=ClassCurves(logits=True)), labels[:295], logits[:295])
    for row in zip(labels[295:], logits[295:]):
        window.roc_auc()
        window.update(*row)
    expected = roc_auc_score(labels[200:], softmax(logits[200:], 1), multi_class="ovr")
    assert window.roc_auc() == from_json(window.to_json()).roc_auc() == pytest.approx(expected)


def round_trip_state(state):
    return pickle.loads(pickle.dumps(from_json(state.to_json())))


@pytest.mark.parametrize("name", ["class_curves-logits", "window-class_curves-logits"])
def test_version_2_state_ranks_raw_logits_after_round_trip(name):
    state = round_trip_state(load(VERSION_2_DIRECTORY / f"{name}.json"))
    state.reset()
    assert feed_batch(round_trip_state(state), [0, 1], [[5, 4], [0, 1]]).roc_auc() == 0.5
    grouped = round_trip_state(Grouped(template=state))
    assert feed_batch(grouped, ["a", "a"], [0, 1], [[5, 4], [0, 1]])["a"].roc_auc() == 0.5


def test_merge_raises_when_only_one_logit_state_is_version_2():
    old = load(VERSION_2_DIRECTORY / "class_curves-logits.json")
    new = ClassCurves(logits=True)
    assert (old + round_trip_state(old)).total == pytest.approx(2 * old.total)
    assert_raises_unchanged(old, lambda: old.merge(new), "version 2 ranks raw logits")
    assert_raises_unchanged(new, lambda: new.merge(old), "version 2 ranks raw logits")
    assert_raises_unchanged(
        old, lambda: old.merge(round_trip_state(new)), "version 2 ranks raw logits"
    )
    assert (load(VERSION_2_DIRECTORY / "class_curves.json") + ClassCurves()).total > 0
