"""Accumulators merged across the ranks of a distributed job."""

import copy
from collections.abc import Mapping
from typing import Any

from torch import distributed

from streamprec.inputs.labels import format_value


def all_gather[T](acc: T, group: distributed.ProcessGroup | None = None) -> T:
    """Return a new accumulator with the counts of every rank; or a list or dict of them.

    Every rank must call it. `acc` is not modified, so repeated calls count no row twice. Outside a
    distributed job the result is a copy. Under NCCL, call `torch.cuda.set_device` on each rank
    first.

    >>> all_gather({"val": Accumulator.from_counts({1: (3, 0, 4)})})["val"].total
    4.0
    """
    if not is_distributed():
        return copy.deepcopy(acc)
    if distributed.get_rank(group) < 0:
        raise ValueError(
            f"Rank {distributed.get_rank()} is not in this group. Call all_gather only on the "
            "group's own ranks."
        )
    shards = [None] * distributed.get_world_size(group)
    distributed.all_gather_object(shards, acc, group)
    merged: T = _merge_shards(shards)
    return merged


def _merge_shards(shards: list[Any]) -> Any:
    first = shards[0]
    if hasattr(first, "merge"):
        return copy.deepcopy(first).merge(*shards[1:])  # A container may reference it twice.
    if isinstance(first, Mapping):
        keys = dict.fromkeys(key for shard in shards for key in shard)
        return {
            key: _merge_shards([shard[key] for shard in shards if key in shard]) for key in keys
        }
    if not isinstance(first, list | tuple) or len(set(map(len, shards))) > 1:
        raise TypeError(
            f"Cannot gather {format_value(shards)}. On every rank, acc must be an accumulator, a "
            "dict of them, or a list of the same length."
        )
    merged = [_merge_shards(list(items)) for items in zip(*shards)]
    return tuple(merged) if isinstance(first, tuple) else merged


def is_distributed() -> bool:
    return bool(distributed.is_available() and distributed.is_initialized())
