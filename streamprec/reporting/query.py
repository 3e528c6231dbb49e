"""A call of a summary's method as a value, which a scope evaluates on each of its partitions."""

from collections.abc import Iterator, Mapping
from itertools import pairwise
from types import MappingProxyType
from typing import Any, NamedTuple

from streamprec.inputs.arrays import Array
from streamprec.inputs.columns import Column, find_run_starts

type Values = list[Any] | Array
"""One query's result for each partition."""


class Query(NamedTuple):
    """The name of a method or a property, and its arguments."""

    name: str
    args: tuple[object, ...] = ()
    keywords: Mapping[str, object] = MappingProxyType({})
    is_internal: bool = False
    """Whether `name` belongs to the summary's state, rather than to its public class."""

    def evaluate(self, target: object) -> Any:
        member = getattr(target, self.name)
        return member(*self.args, **self.keywords) if callable(member) else member


class QueryResults(NamedTuple):
    """A row for each partition. `index` has those of the columns "key" and "period" that apply."""

    index_columns: dict[str, Column]
    columns: list[Values]

    def to_dict(self) -> dict[Any, Any]:
        """Return the results of a single query by key or period, or by key and then period."""
        index, values = list(self.index_columns.values()), to_list(self.columns[0])
        names = index[-1].tolist()
        if len(index) == 1:
            return dict(zip(names, values))
        starts = find_run_starts(index[0].codes)
        bounds = pairwise([*starts.tolist(), len(names)])
        return {
            key: dict(zip(names[start:stop], values[start:stop]))
            for key, (start, stop) in zip(index[0][starts].tolist(), bounds)
        }


def to_list(values: Values) -> list[Any]:
    return values if isinstance(values, list) else values.tolist()


def materialize_iterators[Value](keywords: Mapping[str, Value]) -> dict[str, Any]:
    """Convert iterators to lists, so that a query can be evaluated more than once."""
    return {
        name: list(value) if isinstance(value, Iterator) else value
        for name, value in keywords.items()
    }
