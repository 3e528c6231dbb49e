"""A sum stored as a few chunks, so that the cost of an addition does not depend on its size."""

from collections.abc import Callable, Sequence, Sized


def compact_chunks[Chunk: Sized](
    chunks: Sequence[Chunk], combine: Callable[[Sequence[Chunk]], Chunk]
) -> list[Chunk]:
    """Combine the last chunks, until each chunk is larger than all later ones together.

    That leaves O(log n) chunks, and each item is combined at most O(log n) times.
    """
    start, suffix_size = len(chunks) - 1, 0
    for i in reversed(range(len(chunks))):
        if len(chunks[i]) <= suffix_size:
            start = i
        suffix_size += len(chunks[i])
    return [*chunks[:start], combine(chunks[start:])] if start < len(chunks) - 1 else list(chunks)
