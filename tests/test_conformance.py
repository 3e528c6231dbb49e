"""Invariants of every summary in every scope, with and without keys."""

import copy
import pickle
import random
from collections.abc import Mapping
from functools import partial
from itertools import pairwise

import pytest

from streamprec import (
    Accumulator,
    Confusion,
    Curve,
    Entities,
    Grouped,
    History,
    Ledger,
    Multilabel,
    from_json,
)
from tests.kinds import KINDS, Row, assert_same_counts, flatten_counts, generate_rows
from tests.support import assert_raises_unchanged, count_pairs

FRACTIONAL_WEIGHTS = (0, 0.1, 0.7, 1, 3)


def parametrize_kinds(predicate=lambda kind: True):
    selected = {name: kind for name, kind in KINDS.items() if predicate(kind)}
    return pytest.mark.parametrize("kind", selected.values(), ids=selected)


parametrize_mergeable_kinds = parametrize_kinds(lambda kind: kind.scope.supports_merge)


def score_each_partition(target, score_arguments):
    if isinstance(target, Mapping):
        return {key: score_each_partition(value, score_arguments) for key, value in target.items()}
    return target.score(*score_arguments)


def run_queries(kind, acc):
    return repr(acc), flatten_counts([acc.total, acc.score(*kind.summary.score_arguments)])


@parametrize_kinds()
@pytest.mark.parametrize("weights", [(1,), FRACTIONAL_WEIGHTS], ids=["unweighted", "weighted"])
def test_interleaved_rows_and_batches_equal_recount(kind, weights):
    rng = random.Random(len(weights))
    rows = generate_rows(1, weights=weights)
    acc = kind.create()
    score_arguments = kind.summary.score_arguments
    split_indices = sorted(rng.sample(range(9, len(rows)), 9))
    for start, stop in pairwise([0, *split_indices, len(rows)]):
        feed = rng.choice([kind.feed_rows, kind.feed_batch])
        feed(acc, rows[start:stop])
        assert_same_counts(acc, kind.recount(rows[:stop]))
        source = acc if isinstance(acc, Mapping) else acc.copy()
        expected = flatten_counts(score_each_partition(source, score_arguments))
        assert flatten_counts(acc.score(*score_arguments)) == pytest.approx(expected, nan_ok=True)


@parametrize_kinds()
def test_one_batch_equals_single_row_updates(kind):
    rows = generate_rows(0)
    row_by_row = kind.create_filled(rows)
    batched = kind.feed_batch(kind.create(), rows)
    assert_same_counts(batched, row_by_row)
    assert getattr(batched, "late", 0) == getattr(row_by_row, "late", 0)


@parametrize_kinds()
def test_query_after_every_row_is_correct_and_leaves_counts_unchanged(kind):
    rows = [Row("a", "a", 1, 0, "eu"), *generate_rows(0, 70, (1, 2))]
    acc = kind.create()
    for index, row in enumerate(rows):
        kind.feed_rows(acc, [row])
        actual_repr, actual_scores = run_queries(kind, acc)
        if index % 23 == 0:
            unqueried = kind.create_filled(rows[: index + 1])
            expected_repr, expected_scores = run_queries(kind, unqueried)
            assert actual_repr == expected_repr
            assert actual_scores == pytest.approx(expected_scores, nan_ok=True)
    assert_same_counts(acc, kind.create_filled(rows))


@parametrize_mergeable_kinds
def test_merge_is_commutative_and_associative(kind):
    rng = random.Random(0)
    rows = generate_rows(0)
    expected = kind.recount(rows)
    shards = [kind.create_filled(rows[offset::5]) for offset in range(5)]
    assert_same_counts(sum(shards), expected)
    assert_same_counts(kind.create().merge(*shards), expected)
    while len(shards) > 1:
        rng.shuffle(shards)
        shards.append(shards.pop() + shards.pop())
    assert_same_counts(shards[0], expected)


@parametrize_mergeable_kinds
def test_merge_result_shares_no_state_with_operands(kind):
    left = kind.create_filled(generate_rows(0))
    right = kind.feed_batch(kind.create(), generate_rows(1))
    extra_rows = generate_rows(2)[-9:]
    left_json, right_json = left.to_json(), right.to_json()
    assert (left + kind.create()).to_json() == (kind.create() + left).to_json() == left_json

    for result in (left + right, sum([left]), kind.create().merge(right), copy.copy(right)):
        kind.feed_rows(result, extra_rows)
    assert left.to_json() == left_json
    assert right.to_json() == right_json

    merged = left + right
    expected = flatten_counts(left + right)
    for operand in (left, right):
        kind.feed_rows(operand, extra_rows)
    assert flatten_counts(merged) == expected


@parametrize_mergeable_kinds
def test_in_place_merge_with_self_doubles_counts(kind):
    rows = generate_rows(0)
    acc = kind.create_filled(rows)
    alias = acc
    acc += acc
    assert acc is alias
    assert_same_counts(acc, kind.recount([row._replace(w=2 * row.w) for row in rows]))


@parametrize_mergeable_kinds
def test_ledger_equals_recount_when_shard_is_replayed(kind):
    rows = generate_rows(0)
    ledger = Ledger()
    for batch_id in (0, 1, 0):
        ledger.add("a", batch_id, kind.create_filled(rows[batch_id::2]))
    ledger.overall().reset()  # `overall` returns a copy, so this must not affect the ledger.
    assert_same_counts(from_json(ledger.to_json()).overall(), kind.recount(rows))


@parametrize_kinds(
    lambda kind: kind.scope.supports_merge and kind.summary.create in (Accumulator, Multilabel)
)
def test_merge_raises_atomically_when_shard_is_incompatible(kind):
    acc = kind.create_filled(generate_rows(0))
    valid_shard = kind.create_filled(generate_rows(1))
    numeric_shard = kind.create()
    numeric_labels = ({1}, {1}) if kind.summary.create is Multilabel else (1, 1)
    kind.call_with_row(numeric_shard.update, generate_rows(0)[-1]._replace(w=1), numeric_labels)
    ignoring_shard = kind.create(ignore=["q"])
    assert_raises_unchanged(acc, lambda: acc.merge(valid_shard, ignoring_shard), "ignore")
    assert_raises_unchanged(acc, lambda: acc.merge(numeric_shard), "could never match")
    assert_raises_unchanged(acc, lambda: acc.merge(valid_shard, "shard"), "Cannot merge str")


@parametrize_kinds(lambda kind: not kind.scope.supports_merge)
def test_merge_raises_when_scope_depends_on_row_order(kind):
    acc = kind.create_filled(generate_rows(0))
    assert_raises_unchanged(acc, lambda: acc + acc, "share no order")
    assert_raises_unchanged(acc, lambda: acc.merge(kind.create()), "share no order")


@parametrize_kinds(lambda kind: kind.scope.supports_revert)
@pytest.mark.parametrize("row_count", [15, 120])
def test_revert_equals_recount_of_remaining_rows(kind, row_count):
    last_row = Row("a", "a", 1, row_count, None)
    rows = [*generate_rows(0, row_count, FRACTIONAL_WEIGHTS), last_row]
    acc = kind.feed_batch(kind.create(), rows[: row_count // 2])
    kind.feed_rows(acc, rows[row_count // 2 :])
    original = acc.copy()

    for row in rows[:-1:2]:
        kind.call_with_row(acc.revert, row)
    remaining_rows = [*rows[1:-1:2], last_row]
    assert_same_counts(acc, kind.recount(remaining_rows))
    assert_same_counts(original, kind.recount(rows))
    assert_raises_unchanged(
        acc, lambda: kind.call_with_row(acc.revert, last_row._replace(w=999)), "Cannot revert"
    )

    for row in remaining_rows:
        kind.call_with_row(acc.revert, row)
    assert acc.total == 0
    if isinstance(acc, Mapping):
        assert list(acc) == []


@parametrize_kinds()
def test_update_raises_atomically_when_row_is_invalid(kind):
    acc = kind.create_filled(generate_rows(0))
    valid_row = Row("g", "a", 1, 400, "new")
    for weight, message in [(-1, "weight"), ("1", "number")]:
        invalid_row = valid_row._replace(w=weight)
        batch = [valid_row, invalid_row]
        assert_raises_unchanged(acc, partial(kind.feed_rows, acc, [invalid_row]), message)
        assert_raises_unchanged(acc, partial(kind.feed_batch, acc, batch), message)

    message = "not a label|not a probability|not a tag|integer"
    invalid_arguments = kind.summary.invalid_arguments
    assert_raises_unchanged(
        acc, lambda: kind.call_with_row(acc.update, valid_row, invalid_arguments), message
    )
    batch = [valid_row, valid_row._replace(key="other", t=500)]
    assert_raises_unchanged(acc, lambda: kind.feed_batch(acc, batch, invalid_arguments), message)


@parametrize_kinds()
def test_update_has_no_effect_when_weight_is_zero(kind):
    acc = kind.create_filled(generate_rows(0))
    before = acc.to_json()
    row = Row("e", "f", 0, 500, "new")
    kind.feed_rows(acc, [row])
    kind.feed_batch(acc, [row])
    assert acc.to_json() == before


@parametrize_kinds()
@pytest.mark.parametrize("split_index", [0, 9, 100])
def test_restored_state_equals_original_after_same_updates(kind, split_index):
    rows = generate_rows(0, weights=(0.5, 1, 3))
    acc = kind.create_filled(rows[:split_index])
    clones = [from_json(acc.to_json()), pickle.loads(pickle.dumps(acc)), acc.copy()]
    kind.feed_rows(acc, rows[split_index:])
    for clone in clones:
        assert type(clone) is type(acc)
        assert kind.feed_rows(clone, rows[split_index:]) == acc
        assert clone.to_json() == acc.to_json()


@parametrize_kinds()
def test_reset_restores_initial_state(kind):
    acc = kind.create_filled(generate_rows(0))
    assert acc != kind.create()
    acc.reset()
    assert acc.to_json() == kind.create().to_json()


@parametrize_kinds(lambda kind: kind.is_keyed)
def test_overall_and_report_match_recounted_segments(kind):
    rows = generate_rows(0)
    acc = kind.create_filled(rows)
    segments = [
        sum(segment.values()) if isinstance(segment, dict) else segment
        for segment in kind.recount(rows).values()
    ]
    assert_same_counts(acc.overall(), sum(segments))
    reported_totals = {round(row["total"], 6) for row in acc.report().segments.values()}
    assert reported_totals == {round(segment.total, 6) for segment in segments}
    assert "weakest" in str(acc.report())


@parametrize_kinds()
def test_to_frame_and_scores_cover_every_partition(kind):
    rows = generate_rows(0)
    acc = kind.create_filled(rows)
    index_columns = ["key"] if kind.is_keyed else []
    if getattr(kind.scope.create, "func", None) is History:
        index_columns.append("period")
    summaries = [kind.recount(rows)]
    for _ in index_columns:
        summaries = [value for partitions in summaries for value in partitions.values()]

    frame = acc.to_frame()
    assert list(frame.columns[: len(index_columns)]) == index_columns
    model_count = len(frame) // len(summaries)  # A `Comparison` has one row per model.
    expected_totals = [summary.total for summary in summaries] * model_count
    assert sorted(frame["total"]) == pytest.approx(sorted(expected_totals))

    scores = acc.scores("val/")
    assert all(name.startswith("val/") and type(value) is float for name, value in scores.items())
    assert len(scores) >= len(frame) * 2
    assert len(kind.create().to_frame()) <= 1


def test_merge_invalidates_cached_scores():
    acc = count_pairs("1", "1")
    assert acc.precision() == 1
    assert acc.merge(count_pairs("000", "111")).precision() == 1 / 4


@pytest.mark.parametrize("cls", [Accumulator, Confusion, Grouped, Multilabel, Curve, Entities])
def test_merge_copies_settings_when_one_operand_is_empty_with_defaults(cls):
    configured = cls(ignore=[0])
    assert (cls() + configured).to_json() == (configured + cls()).to_json() == configured.to_json()


def test_merge_keeps_query_defaults_of_left_operand():
    left = count_pairs("ab", "aa", positive="a")
    right = count_pairs("b", "b", positive="b", over="seen")
    assert (left + right).recall() == 1
    assert (right + left).recall() == 1 / 2


def test_merge_error_names_mismatched_classes_or_types():
    acc = count_pairs("0", "0", classes=[0, 1])
    assert_raises_unchanged(
        acc, lambda: acc.merge(Accumulator(classes=[0, 1, 7])), r"\[7\] in classes"
    )
    assert (acc + count_pairs("1", "1", classes=[1, 0])).classes == [0, 1]
    numeric = count_pairs("1", "1")
    assert_raises_unchanged(
        numeric, lambda: numeric.merge(numeric, count_pairs("a", "a")), "is text"
    )
    assert_raises_unchanged(numeric, lambda: numeric.merge(Confusion()), "Cannot merge Confusion")
