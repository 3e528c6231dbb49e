"""The confusion matrix and the pair counts of `Confusion`."""

import numpy as np
import pytest
from sklearn.metrics import confusion_matrix

from streamprec import Confusion
from tests.support import assert_raises_unchanged, count_batch, feed_batch


def count_confusion(y_true, y_pred, weights=None, **settings):
    return feed_batch(Confusion(**settings), y_true, y_pred, weights)


@pytest.mark.parametrize("class_count", [3, 300])
@pytest.mark.parametrize("weighted", [False, True])
def test_matrix_equals_sklearn(class_count, weighted):
    y_true, y_pred = np.random.default_rng(0).integers(class_count, size=(2, 50_000))
    weights = np.arange(50_000) % 3 / 2 if weighted else None
    confusion = count_confusion(y_true, y_pred, weights)
    assert np.array_equal(
        confusion.matrix(), confusion_matrix(y_true, y_pred, sample_weight=weights)
    )
    assert confusion.report().to_dict() == count_batch(y_true, y_pred, weights).report().to_dict()


def test_matrix_uses_declared_class_order_and_excludes_abstentions():
    confusion = count_confusion(
        list("aaabx"), ["a", "b", None, "x", "a"], classes=list("cba"), ignore=["x"]
    )
    assert confusion.matrix().tolist() == [[0, 0, 0], [0, 0, 0], [0, 1, 1]]
    assert confusion.matrix(["a", "b"]).tolist() == [[1, 1], [0, 0]]
    assert confusion.most_confused() == [("a", "b", 1)]
    assert Confusion().matrix().shape == (0, 0)
    assert Confusion().most_confused() == []


def test_most_confused_breaks_ties_by_class():
    confusion = count_confusion(list("cbaab"), list("acbbb"))
    assert confusion.most_confused(2) == [("a", "b", 2), ("b", "c", 1)]
    assert confusion.most_confused(0) == []


def test_equality_and_revert_use_pairs_when_class_counts_are_equal():
    confusion = count_confusion(list("ac"), list("bd"))
    assert confusion != count_confusion(list("ac"), list("db"))
    assert_raises_unchanged(confusion, lambda: confusion.revert("a", "d"), "Cannot revert")


def test_matrix_raises_over_the_size_limit_but_most_confused_works():
    labels = np.arange(30_000)
    confusion = count_confusion(labels, labels + 1)
    assert confusion.most_confused(1) == [(0, 1, 1)]
    with pytest.raises(ValueError, match="over the limit"):
        confusion.matrix()
