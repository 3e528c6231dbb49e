"""Groups small Arrow batches into chunks, to amortize the Python overhead per chunk."""

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pyarrow as pa

CHUNK_ROW_COUNT = 1 << 19
_CHUNK_BYTES = 1 << 25


def group_batches(batches: Iterable[pa.RecordBatch]) -> Iterator[list[pa.RecordBatch]]:
    """Yield the non-empty batches in order, in lists that reach the row or byte limit."""
    chunk, row_count, byte_count = [], 0, 0
    for batch in filter(len, batches):
        chunk.append(batch)
        row_count += len(batch)
        byte_count += batch.nbytes
        if row_count >= CHUNK_ROW_COUNT or byte_count >= _CHUNK_BYTES:
            yield chunk
            chunk, row_count, byte_count = [], 0, 0
    if chunk:
        yield chunk
