import pickle
import random

import pytest

from streamprec import Accumulator, Confusion, from_json
from tests import reference
from tests.support import assert_counts, assert_raises_unchanged

pytestmark = pytest.mark.parametrize("cls", [Accumulator, Confusion])


@pytest.mark.parametrize("y_pred", ["a", "b", None])
@pytest.mark.parametrize("weights", [(0.1, 0.7), (0.1, 0.2), (1e-7, 1e6), (0.01, 1e15), (1, 1e18)])
def test_reverting_every_row_restores_empty_state(cls, weights, y_pred):
    acc = cls()
    for weight in weights:
        acc.update("a", y_pred, weight)
    for weight in reversed(weights):
        acc.revert("a", y_pred, weight)
    assert acc == cls()
    acc.update(1, 1)  # The label type has been reset too.
    assert acc.classes == [1]


@pytest.mark.parametrize("seed", range(5))
def test_reverts_in_random_order_equal_recount(cls, seed):
    rng = random.Random(seed)
    rows = reference.generate_labels(seed, 400, range(150), (), (0.1, 0.3, 1, 77.7), abstain=0.1)
    acc = cls()
    acc.update_many(*zip(*rows))
    rng.shuffle(rows)
    while rows:
        acc.revert(*rows.pop())
        if len(rows) % 97 == 0:
            assert_counts(acc, reference.compute_counts(rows), rel=1e-9)
            acc = rng.choice(
                [from_json(acc.to_json()), pickle.loads(pickle.dumps(acc)), cls() + acc]
            )
    assert acc == cls()


def test_revert_is_exact_for_large_integer_weights(cls):
    acc = cls()
    acc.update("a", "a", 2**52)
    acc.update("a", "a")
    acc.revert("a", "a", 2**52)
    assert acc.total == 1
    assert_raises_unchanged(acc, lambda: acc.revert("a", "a", 2), "Cannot revert")


def test_rounding_tolerance_resets_after_large_weight_is_reverted(cls):
    acc = cls()
    acc.update("a", "a", 1e13 + 0.5)
    acc.revert("a", "a", 1e13 + 0.5)
    acc.update("a", "a", 0.75)
    acc.revert("a", "a", 0.25)
    assert acc.total == 0.5


@pytest.mark.parametrize(
    "row", [("a", "a"), ("b", "a"), ("a", "c"), ("a", None), ("a", "b", 1.001)]
)
def test_revert_raises_when_row_was_not_counted(cls, row):
    acc = cls()
    acc.update("a", "b")
    assert_raises_unchanged(acc, lambda: acc.revert(*row), "Cannot revert")


def test_revert_of_ignored_row_decrements_skipped(cls):
    acc = cls(ignore=[0])
    acc.update(0, 1)
    acc.revert(0, 1)
    assert acc.skipped == 0


def test_reverted_labels_are_freed(cls):
    acc = cls()
    acc.update(0, -1)
    for label in range(1, 3000):
        acc.update(label, -label)
        acc.revert(label, -label)
    assert len(acc._state.counters.labels) < 200
    expected = cls()
    expected.update(0, -1)
    assert acc == expected
