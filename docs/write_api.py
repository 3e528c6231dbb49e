"""Write reference/api.md from the signatures and docstrings. Run it with `make api`."""

import inspect
from collections.abc import Mapping
from pathlib import Path

import streamprec
from streamprec import (
    Accumulator,
    Confusion,
    Curve,
    Multilabel,
    plot,
    prometheus,
    river,
    spark,
    torch,
)
from streamprec.scopes.base import Scope

PAGE = Path(__file__).parent / "reference" / "api.md"
START = """\
# Every public name

`help` on a name gives its whole docstring. `**settings` stands for those of `Accumulator`:
`classes`, `positive`, `ignore` and `over`. A scope also has the queries of its template; a
`Grouped` or a `History` evaluates them for each key or period. A name with no brackets is
a property.
"""
SHARED = ["merge", "copy", "reset", "save", "to_json", "score", "scores", "to_frame"]
INTERNAL = ["state_type", "with_totals", "list_rows", "build_document"]
HEADER = ["", "| name | what it does |", "|---|---|"]


def format_signature(member, is_method=False):
    parameters = list(inspect.signature(member).parameters.values())[is_method:]
    plain = [p.replace(annotation=p.empty) for p in parameters if p.name != "unknown"]
    return str(inspect.Signature(plain))


def get_first_line(member):
    return inspect.getdoc(member).splitlines()[0].replace("|", "\\|")


def format_row(name, member, is_method=False):
    arguments = "" if isinstance(member, property) else format_signature(member, is_method)
    return f"| `{name}{arguments}` | {get_first_line(member)} |"


def format_members(kind, names):
    for name in names:
        is_static = isinstance(inspect.getattr_static(kind, name), staticmethod)
        yield format_row(name, getattr(kind, name), is_method=not is_static)


def list_public_names(kind):
    """Return the public methods and properties that streamprec wrote for this class."""
    bases = [b for b in kind.__mro__ if b.__module__.startswith("streamprec")]
    names = dict.fromkeys(n for b in bases if b is not Scope for n in vars(b))
    found = {name: getattr(kind, name, None) for name in names if name[0] != "_"}
    found = {name: member for name, member in found.items() if name not in INTERNAL}
    return [n for n, member in found.items() if callable(member) or isinstance(member, property)]


def format_section(kind, prefix=""):
    names, notes = list_public_names(kind), ""
    if hasattr(kind, "scores"):
        shared = [n for n in SHARED if getattr(kind, n, None) is getattr(Curve, n)]
        names = [n for n in names if n not in shared]
    if kind in (Confusion, Multilabel):
        inherited = [n for n in names if getattr(kind, n) is getattr(Accumulator, n, None)]
        names = [n for n in names if n not in inherited]
        notes = f"It has these of `Accumulator` too: {', '.join(f'`{n}`' for n in inherited)}."
    if issubclass(kind, Mapping):
        notes = "It is a read-only mapping."
    is_built_by_users = not kind.__name__.endswith("Report")
    call = f"`{prefix}{kind.__name__}{format_signature(kind) if is_built_by_users else ''}`"
    yield from [
        "",
        f"### {prefix}{kind.__name__}",
        "",
        call,
        "",
        f"{get_first_line(kind)} {notes}".strip(),
    ]
    if names:
        yield from [
            *HEADER,
            *format_members(kind, sorted(names, key=lambda n: not n.startswith("update"))),
        ]


def format_module(module, names):
    members = {name: getattr(module, name) for name in names}
    prefix = module.__name__.removeprefix("streamprec").strip(".")
    yield from ["", f"## {module.__name__}"]
    functions = [format_row(name, x) for name, x in members.items() if not isinstance(x, type)]
    yield from HEADER + functions if functions else ()
    if module is streamprec:
        yield from ["", "### Every summary and scope", *HEADER, *format_members(Curve, SHARED)]
    for kind in (x for x in members.values() if isinstance(x, type)):
        yield from format_section(kind, f"{prefix}." if prefix else "")


def format_page():
    lines = [START.rstrip(), *format_module(streamprec, streamprec.__all__)]
    lines += format_module(river, ["Metric"])
    lines += ["", "### river's own names", "", "Each is a `Metric`.", *HEADER]
    lines += [format_row(name, getattr(river, name)) for name in river.OURS if name != "Metric"]
    for module in (torch, plot, prometheus, spark):
        lines += format_module(module, module.__all__)
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    PAGE.write_text(format_page(), "utf-8")
