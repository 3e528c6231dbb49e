"""Expanding and validating the paths that a command reads and writes, before any work."""

import glob
import os
from fnmatch import fnmatch
from pathlib import Path

from streamprec.serialization.files import is_hidden_name, list_files
from streamprec.serialization.json_format import is_saved_state

# In these directories the metadata, not the listing, says which files are current.
_TABLE_MARKERS = {
    "_delta_log": "a Delta table",
    ".hoodie": "a Hudi table",
    "metadata/v[0-9]*.metadata.json*": "an Iceberg table",
    "metadata/[0-9][0-9][0-9][0-9][0-9]*-*.metadata.json*": "an Iceberg table",
    "_spark_metadata": "the output of a Spark streaming query",
}


def expand_pattern(pattern: str) -> list[str]:
    """Return the files of a path or glob. A wildcard skips the names that a directory skips."""
    paths = [] if os.path.lexists(pattern) else sorted(glob.glob(pattern, recursive=True))
    if not paths:
        return list_files(pattern)
    hidden_patterns = list(filter(is_hidden_name, Path(pattern).parts))

    def is_selected(name: str) -> bool:
        return not is_hidden_name(name) or any(fnmatch(name, p) for p in hidden_patterns)

    selected = (path for path in paths if all(map(is_selected, Path(path).parts)))
    # `**` matches both a directory and the files in it.
    return list(dict.fromkeys(file for path in selected for file in list_files(path)))


def check_no_table_files(files: list[str]) -> None:
    """Raise if one of `files` is anywhere below the root directory of a transactional table."""
    directories = {Path(name).resolve() for name in set(map(os.path.dirname, files))}
    for root in sorted(directories.union(*(directory.parents for directory in directories))):
        for marker, description in _TABLE_MARKERS.items():
            if glob.glob(marker, root_dir=root):
                raise ValueError(
                    f"{str(root)!r} is {description}, so its files can hold deleted or "
                    "uncommitted rows. In Python, load it as a table, such as with spark.read, and "
                    "pass it to streamprec.accumulate(); or export its rows to another directory."
                )


def check_no_temporary_paths(patterns: list[str]) -> None:
    """Raise if the shell has expanded a glob into both a job's output and its task attempts."""
    temporary = [pattern for pattern in patterns if "_temporary" in Path(pattern).parts]
    if 0 < len(temporary) < len(patterns):
        raise ValueError(
            f"{temporary[0]!r} is uncommitted output, whose rows can also be in the other files. "
            "Name the directory that contains _temporary, or quote the glob."
        )


def check_output_path(option: str, path: str) -> None:
    """Raise if `path` is invalid for `option`, or if writing it would overwrite a log."""
    if not os.path.isdir(os.path.dirname(os.path.realpath(path))):
        raise ValueError(f"{option} {path!r}: the parent directory does not exist.")
    if option == "--plot":
        if not path.lower().endswith((".png", ".svg", ".pdf")):
            raise ValueError(f"--plot {path!r}: the suffix must be .png, .svg or .pdf.")
    elif os.path.isfile(path) and os.path.getsize(path):
        with open(path, "rb") as file:
            if not is_saved_state(file.read(200)):
                raise ValueError(
                    f"--save would overwrite {path!r}, which is not a saved state. Choose another "
                    "name."
                )
