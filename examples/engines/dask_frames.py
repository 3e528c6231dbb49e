"""Score a Dask dataframe in one call, and Dask arrays block by block. Needs the extra `dask`."""

import dask
import dask.array as da
import dask.dataframe as dd

from streamprec import Accumulator, accumulate

rng = da.random.default_rng(0)
y_true = rng.integers(5, size=1_000_000, chunks=250_000)
y_pred = da.where(rng.random(y_true.size, chunks=100_000) < 0.8, y_true, 0)

# The arrays may be chunked differently, and paired blocks must contain the same rows.
y_pred = y_pred.rechunk(y_true.chunks)

frame = dd.from_dask_array(da.stack([y_true, y_pred], axis=1), columns=["label", "prediction"])
from_frame = accumulate(frame, "label", "prediction")


@dask.delayed
def count_block(true_block, predicted_block):
    accumulator = Accumulator()
    accumulator.update_many(true_block, predicted_block)
    return accumulator


# `sum` creates a new accumulator. Merging in place would corrupt the shards that Dask caches.
shards = map(count_block, y_true.to_delayed(), y_pred.to_delayed())
from_arrays = dask.delayed(sum)(list(shards)).compute()

assert from_frame == from_arrays
print(from_frame.report())
