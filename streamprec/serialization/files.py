"""List the files in a directory, and replace a file atomically."""

import os
import stat
from collections.abc import Iterable
from contextlib import suppress
from io import TextIOBase
from typing import IO, Any

type Path = str | os.PathLike[str]


def is_hidden_name(name: str) -> bool:
    """Return whether a file or directory name is that of a marker, a lock or temporary output."""
    return name.startswith((".", "_")) or name.endswith((".lock", "._COPYING_"))


def list_files(path: Path) -> list[str]:
    """Return `path` if it is a file, else the sorted files under it that are not hidden."""
    if not os.path.isdir(path):
        return [os.fspath(path)]
    names = [name for name in os.listdir(path) if not is_hidden_name(name)]
    return [file for name in sorted(names) for file in list_files(os.path.join(path, name))]


def check_no_duplicates(paths: Iterable[str]) -> None:
    seen: dict[tuple[int, int], str] = {}
    for path in paths:
        status = os.stat(path)
        identity = status.st_dev, status.st_ino
        if identity in seen:
            raise ValueError(
                f"{seen[identity]!r} and {path!r} are the same file, which would count twice. "
                "Pass it once."
            )
        seen[identity] = path


def write_text(path: Path | IO[Any], text: str) -> None:
    """Write `text` to an open file, or atomically to a path."""
    if hasattr(path, "write"):
        is_text = isinstance(path, TextIOBase) or hasattr(path, "encoding")
        path.write(text if is_text else text.encode())
    else:
        replace_file(os.fspath(path), text)


def replace_file(path: str, text: str) -> None:
    target = os.path.realpath(path)  # Follow a symbolic link rather than replace it.
    directory = os.path.dirname(target)
    mode = os.stat(target).st_mode if os.path.exists(target) else None
    if mode is not None and not stat.S_ISREG(mode):
        raise ValueError(f"Cannot save to {path!r}: it is a directory or a device, not a file.")
    temporary_path = os.path.join(directory, f".streamprec-{os.urandom(8).hex()}.tmp")
    try:
        with open(temporary_path, "xb") as file:
            if mode is not None:
                os.chmod(temporary_path, stat.S_IMODE(mode))  # Preserve the permissions.
            file.write(text.encode())
            file.flush()
            os.fsync(file.fileno())
        os.replace(temporary_path, target)
        _sync_directory(directory)
    except OSError as error:
        raise OSError(error.errno, error.strerror, path) from None
    finally:
        with suppress(FileNotFoundError):
            os.remove(temporary_path)


def _sync_directory(directory: str) -> None:
    """Make a rename in `directory` durable."""
    # Windows and some network file systems cannot sync a directory. The rename is done anyway.
    with suppress(OSError):
        descriptor = os.open(directory, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
