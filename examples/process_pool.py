"""Count shards in worker processes, then merge them. The shards have different label sets."""

from concurrent.futures import ProcessPoolExecutor

from streamprec import Accumulator

SHARDS = [
    (["cat", "cat", "dog"], ["cat", "dog", "dog"]),
    (["bird", "dog"], ["bird", "bird"]),
    (["fish"], [None]),
]


def count_shard(shard):
    accumulator = Accumulator()
    accumulator.update_many(*shard)
    return accumulator


if __name__ == "__main__":
    with ProcessPoolExecutor(2) as pool:
        merged = sum(pool.map(count_shard, SHARDS))
    print(merged.report())
