"""`Multilabel` against scikit-learn, for every input format."""

import math
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse
from sklearn import metrics

from streamprec import Multilabel
from tests.support import assert_raises_unchanged, feed_batch

rng = np.random.default_rng(0)
Y_TRUE = rng.random((300, 6)) < 0.25
Y_PRED = Y_TRUE ^ (rng.random((300, 6)) < 0.15)
Y_TRUE[:200, 5] = Y_PRED[:250, 5] = False  # Label 5 first appears late in the stream.
WEIGHTS = rng.choice([0, 0.5, 1, 3], 300)


def convert_to_sets(matrix):
    return [set(row.nonzero()[0].tolist()) for row in matrix]


def count_multilabel(y_true, y_pred, weights=None, **settings):
    return feed_batch(Multilabel(**settings), y_true, y_pred, weights)


INPUT_FORMATS = {
    "bools": np.array,
    "integers": lambda matrix: matrix.astype(int),
    "floats": lambda matrix: np.asfortranarray(matrix, np.float32),
    "sets": convert_to_sets,
    "lists": lambda matrix: [list(row) for row in convert_to_sets(matrix)],
    "dicts": lambda matrix: [dict(enumerate(row)) for row in matrix],
    "list column": lambda matrix: pl.Series([sorted(row) for row in convert_to_sets(matrix)]),
    "csr": sparse.csr_array,
    "coo": lambda matrix: sparse.coo_matrix(matrix.astype(float)),
    "frame": pd.DataFrame,
}


@pytest.mark.parametrize("weights", [None, WEIGHTS])
@pytest.mark.parametrize("average", ["macro", "micro", "weighted", "samples", None])
@pytest.mark.parametrize("zero_division", [0, 1, math.nan])
def test_scores_equal_sklearn(weights, average, zero_division):
    multilabel = count_multilabel(Y_TRUE, Y_PRED, weights)
    measures = ["precision", "recall", "f1"]
    if not math.isnan(zero_division):  # jaccard_score does not accept zero_division=nan.
        measures.append("jaccard")
    for measure in measures:
        actual = multilabel.score(measure, average, zero_division=zero_division)
        expected = getattr(metrics, f"{measure}_score")(
            Y_TRUE, Y_PRED, average=average, sample_weight=weights, zero_division=zero_division
        )
        assert (actual if average else list(actual.values())) == pytest.approx(expected)
    assert multilabel.accuracy() == pytest.approx(
        metrics.accuracy_score(Y_TRUE, Y_PRED, sample_weight=weights)
    )
    assert multilabel.f1() == multilabel.f1("macro")


def test_specificity_equals_recall_of_the_negated_indicators():
    for average in ("macro", "micro"):
        expected = metrics.recall_score(~Y_TRUE, ~Y_PRED, average=average)
        assert count_multilabel(Y_TRUE, Y_PRED).specificity(average) == pytest.approx(expected)


@pytest.mark.parametrize("convert", INPUT_FORMATS.values(), ids=INPUT_FORMATS)
@pytest.mark.parametrize("ignore", [(), (2,)])
def test_batch_equals_row_updates_for_every_input_format(convert, ignore):
    expected = Multilabel(ignore=ignore)
    for y_true, y_pred, weight in zip(
        convert_to_sets(Y_TRUE), INPUT_FORMATS["dicts"](Y_PRED), WEIGHTS
    ):
        expected.update(y_true, y_pred, weight)
    assert count_multilabel(convert(Y_TRUE), convert(Y_PRED), WEIGHTS, ignore=ignore) == expected
    assert count_multilabel(Y_TRUE, convert(Y_PRED), WEIGHTS, ignore=ignore) == expected
    assert (2 in expected.classes) == (not ignore)


def test_column_labels_come_from_classes_or_frame_columns():
    names = list("fedcba")
    true_sets = [{names[i] for i in row} for row in convert_to_sets(Y_TRUE)]
    predicted_sets = [{names[i] for i in row} for row in convert_to_sets(Y_PRED)]
    expected = count_multilabel(true_sets, predicted_sets)
    y_true, y_pred = (pd.DataFrame(matrix, columns=names) for matrix in (Y_TRUE, Y_PRED))
    assert count_multilabel(Y_TRUE, sparse.csr_array(Y_PRED), classes=names) == expected
    assert (
        count_multilabel(y_true, y_pred[sorted(names)])
        == count_multilabel(pl.from_pandas(y_true), Y_PRED)
        == expected
    )


def test_multi_chunk_batches_and_empty_label_sets_are_counted():
    assert count_multilabel(np.tile(Y_TRUE, (50, 1)), np.tile(Y_PRED, (50, 1))) == count_multilabel(
        Y_TRUE, Y_PRED, 50
    )
    multilabel = count_multilabel([set(), {"a"}], [None, {}])
    assert multilabel.accuracy() == 0.5
    assert multilabel.total == 2
    assert multilabel.recall("samples", zero_division=1) == 0.5
    assert (
        count_multilabel([set()], [set()]).total
        == count_multilabel(np.zeros((1, 3)), np.zeros((1, 3))).total
        == 1
    )


def test_sparse_input_is_not_densified():
    matrix = sparse.eye_array(2000, 10**9, k=10**8, format="csr")
    tracemalloc.start()
    multilabel = count_multilabel(matrix, matrix)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (multilabel.f1(), len(multilabel.classes)) == (1, 2000)
    assert peak_bytes < 10**7


@pytest.mark.parametrize(
    ("y_true", "y_pred", "message"),
    [
        ([[0, 1], [1, 1]], [[0, 1], [1, 0]], "ambiguous"),
        (np.eye(2), np.eye(2) * 0.9, "0.9.*threshold"),
        (np.eye(2), np.full((2, 2), math.nan), "marked 0 or 1"),
        (np.eye(2, dtype=int) * 257, np.eye(2), "257"),
        (np.eye(2), sparse.csr_array(np.eye(2) * 0.9), "threshold"),
        (np.eye(2), np.ones((2, 3)), "3 columns"),
        (np.eye(2), np.ones((3, 2)), "2 rows but y_pred has 3"),
        (np.ones((2, 2, 2)), np.ones((2, 2, 2)), "shape"),
        (pd.DataFrame({"a": [1]}), pd.DataFrame({"b": [1]}), "no label could match"),
        ([{7}], [{7: 0.9}], "threshold"),
        ([{7}], [{"7"}], "is text"),
        ([{7}], [[0.1, 0.9]], "not a label"),
        ([None], [{7}], "missing"),
        ([{7, None}], [{7}], "missing"),
        (["ab"], ["ab"], "set of labels"),
    ],
)
def test_invalid_input_raises_and_leaves_state_unchanged(y_true, y_pred, message):
    multilabel = count_multilabel([{1}], [{2}])
    assert_raises_unchanged(multilabel, lambda: multilabel.update_many(y_true, y_pred), message)
    if isinstance(y_true, list):
        assert_raises_unchanged(
            multilabel, lambda: multilabel.update(y_true[0], y_pred[0]), message
        )


def test_unsupported_queries_raise():
    multilabel = count_multilabel(Y_TRUE, Y_PRED)
    for query in (
        lambda: multilabel.f1("binary"),
        lambda: multilabel.f1(positive=1),
        lambda: multilabel.f1("samples", over=[1]),
        lambda: multilabel.specificity("samples"),
        lambda: multilabel.interval("recall", "macro"),
        lambda: multilabel.score("kappa"),
    ):
        with pytest.raises(ValueError, match=r"Multilabel|samples|no measure"):
            query()
    assert "samples avg" in str(multilabel.report(intervals=True))


@pytest.mark.parametrize(
    ("y_true", "y_pred", "ignore"),
    [
        ([[1, 0, -1], [0, 1, 0]], [[0, 1, 0], [1, 0, 1]], [-1]),
        ([[1, -1, -1]], [[-1, 1, 1]], []),
        ([[2], [0, 0, 1]], [[2], [1]], []),
    ],
)
def test_update_many_raises_when_a_list_row_repeats_an_integer(y_true, y_pred, ignore):
    multilabel = Multilabel(ignore=ignore)
    assert_raises_unchanged(
        multilabel, lambda: multilabel.update_many(y_true, y_pred), "2-D NumPy array"
    )


def test_list_rows_are_parsed_independently_when_classes_are_declared():
    y_true, y_pred = [[0, 1], [1]], [[0], []]
    batch = count_multilabel(y_true, y_pred, classes=range(5))
    row_by_row = Multilabel(classes=range(5))
    for row in zip(y_true, y_pred):
        row_by_row.update(*row)
    assert (batch.recall("micro"), batch) == (1 / 3, row_by_row)
    assert count_multilabel([[1, 0, 1]], [[1, 0, 0]], classes=list("abc")).recall("micro") == 1 / 2


@pytest.mark.parametrize("container", [pl.Series, pa.array, pd.Series])
def test_list_column_is_parsed_as_label_sets(container):
    assert count_multilabel(container([[0, 1], [1]]), container([[0], [0]])) == count_multilabel(
        [{0, 1}, {1}], [{0}, {0}]
    )


def test_integer_frame_column_names_are_labels_not_indices():
    assert count_multilabel(pd.get_dummies([0, 1, 2]), pd.get_dummies([1, 2, 3])).accuracy() == 0
