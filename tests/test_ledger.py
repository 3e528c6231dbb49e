import copy
import pickle
import random

import pytest

from streamprec import Accumulator, Ledger, Window, from_json
from tests.support import assert_raises_unchanged, count_pairs

SHARD = count_pairs([1], [1], [100])


def create_ledger(batch_ids, source="a"):
    ledger = Ledger()
    for batch_id in batch_ids:
        ledger.add(source, batch_id, SHARD)
    return ledger


def test_replayed_batch_is_counted_once():
    assert create_ledger([0, 1, 1, 2]).overall().total == 300


@pytest.mark.parametrize("seed", range(5))
def test_add_deduplicates_batches_across_save_and_load(seed):
    rng = random.Random(seed)
    ledger = Ledger()
    added_batches = set()
    for _ in range(200):
        batch = rng.choice(["a", 1, ("q", 2)]), rng.randrange(-5, 40)
        assert ledger.add(*batch, SHARD) == (batch not in added_batches)
        added_batches.add(batch)
        ledger = rng.choice(
            [from_json(ledger.to_json()), pickle.loads(pickle.dumps(ledger)), copy.deepcopy(ledger)]
        )
    assert ledger.overall().total == 100 * len(added_batches)
    assert SHARD.total == 100


def test_saved_size_is_constant_when_batch_ids_are_contiguous():
    batch_ids = random.Random(0).sample(range(3000), 3000)
    assert len(create_ledger(batch_ids).to_json()) < len(create_ledger([0]).to_json()) + 20


def test_merge_succeeds_only_when_batches_are_disjoint():
    evens, odds = create_ledger([0, 2, 4]), create_ledger([1, 3])
    assert sum([evens, Ledger(), odds]) == create_ledger(range(5))
    assert (evens + create_ledger([0], "b")).overall().total == 400
    assert_raises_unchanged(
        evens,
        lambda: evens.merge(odds, create_ledger([3, 4, 5], "b"), create_ledger([4])),
        "batch 4 of 'a'",
    )
    assert_raises_unchanged(evens, lambda: evens.merge(create_ledger([1, 2, 3])), "batch 2 of 'a'")


def test_add_raises_without_recording_batch_when_arguments_are_invalid():
    ledger = create_ledger([0])
    assert_raises_unchanged(ledger, lambda: ledger.add("a", 1, count_pairs("x", "x")), "is text")
    assert_raises_unchanged(ledger, lambda: ledger.add("a", "1", SHARD), "must be an integer")
    assert_raises_unchanged(ledger, lambda: ledger.add("a", 1, {}), "must be an accumulator")
    assert ledger.add("a", 1, SHARD)
    empty = Ledger()
    assert_raises_unchanged(empty, lambda: empty.add("a", 0, Window(5)), "snapshot")
    assert empty.overall() == Accumulator()
