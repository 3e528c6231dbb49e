"""Input containers, label rules and input validation."""

import array
import datetime
import enum
import math
from collections import Counter, deque
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from streamprec import Accumulator, Confusion
from streamprec.counts.aggregation import CHUNK_ROWS
from tests.support import (
    assert_counts,
    assert_raises_unchanged,
    count_batch,
    count_pairs,
    feed_batch,
)

CONTAINERS = {
    "list": list,
    "tuple": tuple,
    "generator": iter,
    "deque": deque,
    "objects": lambda y: np.array(y, object),
    "column": lambda y: np.array(y, object)[:, None],
    "pandas objects": lambda y: pd.Series(y, dtype=object, index=range(len(y), 0, -1)),
    "pandas nullable": lambda y: pd.Series(pd.array(y)),
    "pandas array": pd.array,
    "pandas frame": lambda y: pd.DataFrame({"y": pd.array(y)}),
    "pandas categorical": lambda y: pd.Series(pd.array(y)).astype("category"),
    "pandas arrow": lambda y: pd.Series(pd.arrays.ArrowExtensionArray(pa.array(y))),
    "polars": pl.Series,
    "polars frame": lambda y: pl.DataFrame({"y": y}),
    "arrow": pa.array,
    "arrow table": lambda y: pa.table({"y": y}),
    "arrow scalars": lambda y: list(pa.array(y)),
    "arrow chunks": lambda y: pa.chunked_array([pa.array(y)[:3], pa.array(y)[3:]]),
    "arrow dictionary": lambda y: pa.array(y).dictionary_encode(),
    "masked": lambda y: np.ma.array(
        [y[0] if label is None else label for label in y], mask=[label is None for label in y]
    ),
    "masked items": lambda y: [np.ma.masked if label is None else np.array(label) for label in y],
}
LABELS = {"text": ["b", "a", "é"], "integers": [-5, 3, 2**53 + 1], "bools": [True, False]}


def generate_batch(labels, row_count):
    rng = np.random.default_rng(row_count)
    y_true = [labels[i] for i in rng.integers(len(labels), size=row_count)]
    # None is an abstention. The first prediction is a label, so that containers can infer a dtype.
    choices = [*labels, None]
    y_pred = [labels[0], *(choices[i] for i in rng.integers(len(choices), size=row_count - 1))]
    return y_true, y_pred


@pytest.mark.parametrize("row_count", [20, 2100])
@pytest.mark.parametrize("labels", LABELS.values(), ids=LABELS)
@pytest.mark.parametrize("container", CONTAINERS.values(), ids=CONTAINERS)
def test_batch_equals_row_updates_for_every_container(container, labels, row_count):
    y_true, y_pred = generate_batch(labels, row_count)
    acc = count_batch(container(y_true), container(y_pred))
    assert acc == count_pairs(y_true, y_pred)
    assert set(map(type, acc.classes)) == {type(labels[0])}
    assert_raises_unchanged(
        acc, lambda: acc.update_many(container(y_pred), container(y_true)), "true label is missing"
    )


@pytest.mark.parametrize("row_count", [20, 2100])
@pytest.mark.parametrize(
    "container",
    [
        lambda y: pl.Series(y, dtype=pl.Categorical),
        lambda y: pl.Series(y, dtype=pl.Enum(["unused", "a", "b", "é"])),
        lambda y: pd.Series(y, dtype="str"),
        lambda y: pd.Categorical(y, categories=[0.5, "é", "b", "a"]),
        lambda y: pa.array(y, pa.large_string()),
        lambda y: pa.array(y, pa.string_view()),
        lambda y: pa.chunked_array(
            [pa.array(chunk).dictionary_encode() for chunk in (y[:9], y[9:])]
        ),
        lambda y: np.array(y, np.dtypes.StringDType(na_object=None)),
    ],
)
def test_batch_equals_row_updates_for_string_containers(container, row_count):
    y_true, y_pred = generate_batch(LABELS["text"], row_count)
    assert count_batch(np.array(y_true), container(y_pred)) == count_pairs(y_true, y_pred)


@pytest.mark.parametrize("row_count", [20, 2100])
@pytest.mark.parametrize("dtype", ["i1", "u1", ">i2", "u4", "i8", "u8", "f2", "f4", "f8", "g"])
def test_batch_equals_row_updates_for_every_numeric_dtype(dtype, row_count):
    y_true, y_pred = np.random.default_rng(0).choice([0, 3, 19, 127], (2, 2 * row_count))
    acc = count_batch(y_true.astype(dtype)[::2], y_pred.astype(dtype)[::2])
    assert acc == count_pairs(y_true[::2].tolist(), y_pred[::2].tolist())
    assert set(map(type, acc.classes)) == {int}


@pytest.mark.parametrize("row_count", [20, 2100])
@pytest.mark.parametrize("container", [np.array, pd.Series, pl.Series, pa.array, list])
def test_nan_prediction_counts_as_abstention(container, row_count):
    y_true, y_pred = generate_batch([1, 2, 3], row_count)
    float_predictions = [math.nan if label is None else float(label) for label in y_pred]
    assert count_batch(y_true, container(float_predictions)) == count_pairs(y_true, y_pred)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("ignore", [(), (-100, 1)])
@pytest.mark.parametrize("row_count", [300, 3000, 5 * CHUNK_ROWS])
@pytest.mark.parametrize(
    "labels",
    [
        np.arange(3),
        np.arange(-100, 0, 9),
        np.arange(-100, 900),
        np.arange(10**12, 10**12 + 40),
        np.arange(200) * 10**15 - 100,
        np.array([-(2**63), 1, 2**63 - 1]),
    ],
)
def test_integer_batch_equals_row_updates_for_any_label_range(labels, row_count, ignore, weighted):
    rng = np.random.default_rng(row_count)
    y_true, y_pred = np.sort(rng.choice(labels, row_count)), rng.choice(labels, row_count)
    # Later chunks contain labels that are absent from the first chunk.
    y_pred[: row_count // 2] = y_true[: row_count // 2]
    weights = rng.integers(3, size=row_count) if weighted else np.ones(row_count, int)
    pair_weights = Counter()
    for true_label, predicted_label, weight in zip(
        y_true.tolist(), y_pred.tolist(), weights.tolist()
    ):
        pair_weights[true_label, predicted_label] += weight
    expected = count_pairs(*zip(*pair_weights), list(pair_weights.values()), ignore=ignore)
    acc = count_batch(y_true, y_pred, weights if weighted else None, ignore=ignore)
    assert acc == expected
    acc.update_many(y_true, y_pred, weights if weighted else None)
    assert acc == expected + expected


def test_small_batches_equal_row_updates_when_new_labels_keep_appearing():
    rng = np.random.default_rng(0)
    y_true, y_pred = (rng.integers(-50, 50, (2, 6400)) * np.arange(6400) // 40).reshape(2, -1, 32)
    acc = Accumulator()
    for true_batch, predicted_batch in zip(y_true, y_pred):
        acc.update_many(true_batch, predicted_batch)
    assert acc == count_pairs(y_true.ravel().tolist(), y_pred.ravel().tolist())


def test_narrow_and_wide_integer_labels_do_not_overflow():
    narrow, wide = np.array([19, 3, 255], np.uint8), np.array([2**64 - 1, 1], np.uint64)
    assert count_batch(narrow, narrow).precision("none") == {3: 1, 19: 1, 255: 1}
    assert count_batch(wide, wide).classes == [1, 2**64 - 1]
    assert count_batch(array.array("b", [-1, 1]), range(2)).classes == [-1, 0, 1]


def test_counters_stay_exact_beyond_float32_precision():
    ones = np.ones(2**24, np.int8)
    acc = count_batch(ones, ones)
    for _ in range(1000):
        acc.update(1, 1, np.float32(1))
    assert acc.counts()[1].tp == 16_778_216
    assert count_batch([1, 1], [1, 1], np.array([2**24, 1], np.float32)).total == 2**24 + 1


def test_equal_numbers_of_different_types_are_one_class():
    acc = count_batch([4, 5, 5], [4.0, Decimal(5), np.float32(4)])
    assert (repr(acc.classes), acc.accuracy()) == ("[4, 5]", 2 / 3)


@pytest.mark.parametrize("count_rows", [count_pairs, count_batch])
@pytest.mark.parametrize("labels", [[True, 1], [1, True], [True, 1.0], [np.True_, np.int8(1)]])
def test_true_is_normalized_to_1_when_a_numeric_1_is_seen(count_rows, labels):
    assert repr(count_rows([*labels, False], [*labels, False]).classes) == "[False, 1]"
    assert repr(count_rows(labels[:1], labels[1:]).classes) == "[1]"
    first, second = (count_rows([label], [label]) for label in labels)
    assert repr((first + second).classes) == "[1]"
    first.update_many(np.array(labels[1:]), np.array(labels[1:]))
    assert repr(first.classes) == "[1]"


def test_any_hashable_is_a_valid_label():
    color_enum = enum.Enum("Color", "RED")
    for label in [color_enum.RED, ("a", 1), datetime.date(2030, 1, 1), frozenset()]:
        assert count_batch([label], [label]).recall("none") == {label: 1}
    days = np.array(["2030-01-01", "NaT"], "datetime64[ns]")
    assert count_batch(days[[0, 0]], days).classes == [datetime.datetime(2030, 1, 1)]


def test_declared_classes_allow_mixed_and_fractional_labels():
    acc = count_batch([1.0, "1", 0.5], ["1", "1", 0.5], classes=[True, "1", 0.5])
    assert repr(acc.recall("none")) == "{True: 0.0, '1': 1.0, 0.5: 1.0}"
    assert_raises_unchanged(acc, lambda: acc.update(1, 2), "2 is not one of the declared")
    assert_raises_unchanged(
        acc, lambda: acc.update_many(np.arange(9000), np.ones(9000)), "declared"
    )


@pytest.mark.parametrize("count_rows", [count_pairs, count_batch])
def test_ignored_and_zero_weight_rows_add_no_classes(count_rows):
    acc = count_rows(
        [None, pd.NA, "?", "a", 1], ["x", 0.5, "y", "b", "?"], [1, 1, 2, 0, 1], ignore=[None, "?"]
    )
    assert (acc.skipped, acc.abstained, acc.classes) == (4, 1, [1])


def test_integer_weights_equal_repeated_rows():
    assert count_batch(["a", "b"], ["a", "a"], [2, 3]) == count_pairs("aabbb", "aaaaa")
    for weights in (
        2,
        np.int8(2),
        [2.0, Decimal(2)],
        pl.Series([2, 2]),
        iter([2, 2]),
        pd.array([2, 2]),
    ):
        assert count_batch(["a", "b"], ["a", "a"], weights) == count_pairs("aabb", "aaaa")


@pytest.mark.parametrize(
    "empty", [[], np.array([]), pd.Series([]), pl.Series([]), pa.array([]), np.empty((0, 3))]
)
def test_empty_batch_leaves_accumulator_empty(empty):
    assert count_batch(empty, empty, empty) == Accumulator()


@pytest.mark.parametrize(
    ("y_true", "y_pred", "weight", "message"),
    [
        (7, "7", 1, "'7' is text.* is a number"),
        (b"7", 7, 1, "b'7' is bytes"),
        (None, 7, 1, r"missing.*ignore=\[None\]"),
        (math.nan, 7, 1, "missing"),
        (7, 0.83, 1, "0.83 is not a label"),
        (7, math.inf, 1, "inf is not a label"),
        (7, (0.2, 0.8), 1, "not a label"),
        (7, [0.2, 0.8], 1, "not a label"),
        (7, np.array([0.2, 0.8]), 1, "not a label"),
        (7, {0: 0.2, 1: 0.8}, 1, "not a label"),
        (7, 7, -1, "weight.*-1"),
        (7, 7, math.nan, "weight.*nan"),
        (7, 7, math.inf, "weight.*inf"),
        (7, 7, 10**400, "weight"),
        (7, 7, None, "weight"),
        (7, 7, "1", "must be a number"),
    ],
)
def test_invalid_row_raises_and_leaves_accumulator_unchanged(y_true, y_pred, weight, message):
    acc = count_pairs("45", "44")
    assert_raises_unchanged(acc, lambda: acc.update(y_true, y_pred, weight), message)
    for row_count in (1, 3000):
        batch = [8] * row_count + [y_true], [9] * row_count + [y_pred], [1] * row_count + [weight]
        assert_raises_unchanged(acc, lambda: acc.update_many(*batch), message)  # noqa: B023


@pytest.mark.parametrize(
    ("batch", "message"),
    [
        (([1, 2], [1]), "2 rows but y_pred has 1"),
        (([1], [1], [1, 1]), "1 rows but w has 2"),
        (("ab", "ab"), "y_true must be a list"),
        ((b"ab", b"ab"), "y_true must be a list"),
        (({1}, [1]), "y_true must be a list"),
        (([1], {1: 1}), "y_pred must be a list"),
        ((1, 1), r"call update\(\)"),
        ((np.array(1), np.array(1)), r"call update\(\)"),
        ((np.eye(2), [1, 0]), "flatten y_true"),
        ((np.ones(5000), np.linspace(0, 1, 5000)), "not a label"),
        (([1], [1], np.ma.array([1], mask=True)), "weight"),
    ],
)
def test_invalid_batch_raises_and_leaves_accumulator_unchanged(batch, message):
    acc = count_pairs("1", "1")
    assert_raises_unchanged(acc, lambda: acc.update_many(*batch), message)


def test_failed_batch_does_not_set_the_label_type():
    acc = Accumulator()
    assert_raises_unchanged(acc, lambda: acc.update_many([4, 5], ["4", "5"]), "is text")
    acc.update("a", "a")
    assert acc.classes == ["a"]


def test_update_raises_when_positive_or_ignore_has_a_different_label_type():
    with pytest.raises(TypeError, match="positive class '1'"):
        count_pairs("1", "1", positive="1")
    with pytest.raises(TypeError, match="ignore lists '0'"):
        count_batch([0], [0], ignore=["0"])


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"classes": "ab"}, "must be a list"),
        ({"classes": 3}, "must be a list"),
        ({"classes": []}, "empty"),
        ({"classes": [1, 1.0]}, "twice"),
        ({"classes": [1, None]}, "never a class"),
        ({"classes": [0, 1], "ignore": [0]}, "never a class"),
        ({"classes": [0, 1], "positive": 2}, "not one of the declared"),
        ({"classes": range(10**12)}, "over the limit"),
        ({"positive": 0, "ignore": [0]}, "never a class"),
        ({"ignore": "other"}, "must be a list"),
        ({"over": "all"}, "over must be"),
    ],
)
def test_constructor_raises_when_settings_are_invalid(settings, message):
    with pytest.raises((TypeError, ValueError), match=message):
        Accumulator(**settings)


def test_update_many_raises_when_class_count_exceeds_the_limit():
    acc, labels = Accumulator(), np.arange(10_000_001)
    assert_raises_unchanged(acc, lambda: acc.update_many(labels, labels), "over the limit")


def test_from_counts_inverts_counts():
    acc = count_pairs("aabcc", ["a", "b", None, "c", "z"], [1, 2, 3, 4, 5])
    assert Accumulator.from_counts(acc.counts()) == acc
    fractional = count_pairs("abcabc", "bcaabb", [0.1, 0.2, 0.3, 0.7, 1e-3, 0.9])
    rebuilt = Accumulator.from_counts(fractional.counts())
    assert_counts(rebuilt, fractional.counts())
    assert rebuilt.abstained == 0
    assert Accumulator.from_counts({}) == Accumulator.from_counts({"a": (0, 0, 0)}) == Accumulator()


@pytest.mark.parametrize(
    "counts",
    [
        {"a": (2, 0, 1)},
        {"a": (1, -1, 1)},
        {"a": (1, 1)},
        {"a": 1},
        {"a": (1, 1, 2)},
        {None: (1, 0, 1)},
        [1],
    ],
)
def test_from_counts_raises_when_counts_are_malformed_or_inconsistent(counts):
    with pytest.raises((TypeError, ValueError), match="counts"):
        Accumulator.from_counts(counts)


@pytest.mark.parametrize("min_label", [0, -2500])
@pytest.mark.parametrize("summary_type", [Accumulator, Confusion])
def test_integer_labels_added_by_a_large_batch_are_visible_to_later_calls(summary_type, min_label):
    labels = np.arange(min_label, min_label + 5000)
    batches = [(labels, labels[::-1]), (labels + 2000, labels + 2000), ([7, 9999], [9999, 7])]
    for initial_labels in ([], [7]):
        acc, expected = (
            feed_batch(summary_type(), initial_labels, initial_labels),
            feed_batch(summary_type(), initial_labels, initial_labels),
        )
        for y_true, y_pred in batches:
            clone = feed_batch(acc, y_true, y_pred).copy()
            for pair in zip(np.array(y_true).tolist(), np.array(y_pred).tolist()):
                expected.update(*pair)
            assert clone == expected
        assert acc == expected
    for run_query in (
        lambda summary: summary.recall(positive=7),
        lambda summary: summary.mcc(positive=7),
        lambda summary: summary.classes,
    ):
        from_arrays = feed_batch(summary_type(), labels, labels)
        from_lists = feed_batch(summary_type(), labels.tolist(), labels.tolist())
        assert run_query(from_arrays) == run_query(from_lists)
    acc = feed_batch(summary_type(), labels, labels)
    acc.update(7, 7)
    acc.revert(8, 8)
    assert (len(acc.classes), acc.counts()[7].tp) == (4999, 2)
    assert_raises_unchanged(acc, lambda: acc.update("7", "7"), "could never match")
