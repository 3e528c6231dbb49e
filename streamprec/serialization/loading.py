"""Loading a saved state of any kind and any format version."""

import os
from collections.abc import Iterable
from contextlib import nullcontext
from typing import IO, Any

from streamprec.inputs.labels import format_value
from streamprec.serialization import version1, version2
from streamprec.serialization.files import Path, check_no_duplicates, list_files
from streamprec.serialization.json_format import (
    VERSION,
    StateDict,
    check_version,
    parse_json,
    verify_state,
)

KINDS: dict[str, type[Any]] = {}
"""The public class of each kind, which registers itself here."""

_CORRUPTION_ERRORS = (
    ValueError,
    TypeError,
    LookupError,
    ArithmeticError,
    AttributeError,
    RecursionError,
)


def load(path: Path | IO[Any]) -> Any:
    """Read a file written by `save`, and return the accumulator or alarm that was saved.

    >>> Window(100).save("window.json")
    >>> load("window.json").size
    100
    """
    with nullcontext(path) if hasattr(path, "read") else open(os.fspath(path), "rb") as file:
        try:
            return from_json(file.read())
        except ValueError as error:
            raise ValueError(f"Cannot load {_format_source(path)}. {error}") from None


def load_all(shards: Path | Iterable[Path | IO[Any]]) -> Any:
    """Add up the saved states in a directory, or in a list of paths or open files.

    >>> Accumulator.from_counts({"cat": (3, 0, 4)}).save("monday.json")
    >>> Accumulator.from_counts({"cat": (1, 0, 1)}).save("tuesday.json")
    >>> load_all(["monday.json", "tuesday.json"]).total
    5.0
    """
    sources: Any = (
        [shards] if isinstance(shards, str | os.PathLike) or hasattr(shards, "read") else shards
    )
    files = [
        file for item in sources for file in ([item] if hasattr(item, "read") else list_files(item))
    ]
    if not files:
        raise ValueError(
            f"There is no saved state in {format_value(shards)}, so there is nothing to add up."
        )
    check_no_duplicates(file for file in files if not hasattr(file, "read"))
    total = _load_shard(files[0])
    for file in files[1:]:
        shard = _load_shard(file)
        try:
            total.merge(shard)
        except (ValueError, TypeError) as error:
            raise ValueError(
                f"{_format_source(file)} does not fit the files before it. {error}"
            ) from None
    return total


def _load_shard(file: Path | IO[Any]) -> Any:
    shard = load(file)
    if not hasattr(shard, "merge"):
        raise ValueError(
            f"{_format_source(file)} has the kind {shard.kind!r}, which has no counts to add up. "
            "Save it outside the directory of the shards, and read it with load()."
        )
    return shard


def _format_source(file: Any) -> str:
    return repr(getattr(file, "name", file) if hasattr(file, "read") else os.fspath(file))


def from_json(text: str | bytes) -> Any:
    """Rebuild an accumulator from the result of its `to_json`. No code in the text is run.

    >>> from_json(Accumulator(classes=["b", "a"]).to_json()).classes
    ['b', 'a']
    """
    saved = parse_json(text)
    try:
        return unpack_state({"kind": saved["kind"], "state": verify_state(saved)}, saved["version"])
    except _CORRUPTION_ERRORS as error:
        cause = f"It lacks {error}." if isinstance(error, KeyError) else error
        raise ValueError(f"The state is damaged or was altered. {cause}") from None


def unpack_state(packed: StateDict, version: int = VERSION) -> Any:
    """Return the accumulator whose "kind" and "state" are in `packed`."""
    if packed["kind"] not in KINDS:
        raise ValueError(f"There is no kind of accumulator called {format_value(packed['kind'])}.")
    accumulator = object.__new__(KINDS[packed["kind"]])
    accumulator.__setstate__((version, packed["state"]))
    return accumulator


def upgrade_state(kind: str, version: int, state: StateDict) -> StateDict:
    check_version(version)
    if version == 1:
        return version1.upgrade_state(kind, state)
    return version2.upgrade_state(kind, state) if version == 2 else state
