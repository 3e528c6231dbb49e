"""The package as a whole: what it loads, how it is layered and typed, and how it installs."""

import ast
import inspect
import shutil
import subprocess
from graphlib import TopologicalSorter
from itertools import chain

import pytest

import streamprec
from streamprec.scopes.base import Scope
from streamprec.summaries.summary import Summary
from tests.support import ROOT, run_python

LAYERS = [
    ["inputs"],
    ["counts"],
    ["metrics"],
    ["serialization"],
    ["reporting"],
    ["summaries"],
    ["scopes"],
    ["ledger", "alarm"],
    ["frames", "evaluation", "river", "plot", "prometheus", "torch"],
    ["spark", "cli"],
]

SOURCES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): ast.parse(
        path.read_text("utf-8")
    )
    for path in (ROOT / "streamprec").rglob("*.py")
}


def test_import_loads_no_library_but_numpy():
    program = (
        "import sys, numpy; before = set(sys.modules); import streamprec\n"
        "print(*{m.split('.')[0] for m in set(sys.modules) - before} - sys.stdlib_module_names)"
    )
    assert set(run_python("-c", program).stdout.split()) - {"numpy"} == {"streamprec"}


def find_imports(tree):
    """Return the modules of streamprec that a file imports at run time."""
    found = set()
    statements = [
        node for node in tree.body if not ast.unparse(node).startswith("if TYPE_CHECKING")
    ]
    for node in chain.from_iterable(map(ast.walk, statements)):
        if isinstance(node, ast.ImportFrom):
            names = {f"{node.module}.{alias.name}" for alias in node.names}
            found |= {name if name in SOURCES else node.module for name in names}
        elif isinstance(node, ast.Import):
            found |= {alias.name for alias in node.names}
    return found & SOURCES.keys()


def get_layer(module):
    return module.split(".")[1]


def test_imports_point_one_way():
    depth = {name: i for i, names in enumerate(LAYERS) for name in names}
    for module in SOURCES.keys() - {"streamprec", "streamprec.__main__"}:
        for layer in set(map(get_layer, find_imports(SOURCES[module]))) - {get_layer(module)}:
            assert depth[layer] < depth[get_layer(module)], (module, layer)


def test_no_modules_import_each_other():
    # A worker imports the module of the function that was sent to it, which is no cycle.
    graph = {module: find_imports(tree) - {module} for module, tree in SOURCES.items()}
    assert set(TopologicalSorter(graph).static_order()) == SOURCES.keys()


def test_integrations_read_no_private_attribute_of_the_core():
    def find_private_attributes(tree):
        found = (node for node in ast.walk(tree) if isinstance(node, ast.Attribute))
        return [node for node in found if node.attr[0] == "_" and node.attr[:2] != "__"]

    def find_definitions(tree):
        methods = {node.name for node in ast.walk(tree) if isinstance(node, ast.FunctionDef)}
        return methods | {
            node.attr for node in find_private_attributes(tree) if isinstance(node.ctx, ast.Store)
        }

    integrations = [m for m in SOURCES if "." in m and get_layer(m) in (*LAYERS[-2], *LAYERS[-1])]
    core_names = set().union(
        *(find_definitions(SOURCES[module]) for module in SOURCES.keys() - set(integrations))
    )
    for module in integrations:
        others = (
            node
            for node in find_private_attributes(SOURCES[module])
            if ast.unparse(node.value) != "self"
        )
        assert [ast.unparse(node) for node in others if node.attr in core_names] == [], module


def list_public_classes(base):
    members = (getattr(streamprec, name) for name in streamprec.__all__)
    return [member for member in members if isinstance(member, type) and issubclass(member, base)]


@pytest.mark.parametrize("public_class", list_public_classes(Summary | Scope))
def test_public_class_is_shallow_and_shows_its_source(public_class):
    own_bases = [base for base in public_class.__mro__ if base.__module__.startswith("streamprec")]
    assert len(own_bases) <= 5
    assert inspect.getsource(public_class).startswith(f"class {public_class.__name__}")


@pytest.mark.parametrize("summary_class", list_public_classes(Summary))
def test_scopes_declare_every_query_of_a_summary(summary_class):
    names = {name for name in dir(summary_class) if not name.startswith("_")}
    not_queries = {
        "from_counts",
        "from_predictions",
        "revert",
        "get_metadata_routing",
        "get",
        "items",
        "keys",
        "values",
    }
    assert names - set(dir(streamprec.Window)) - not_queries == set()


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_quickstart_runs_outside_the_checkout(source, tmp_path):
    project, target = tmp_path / "project", tmp_path / "installed"
    shutil.copytree(ROOT / "streamprec", project / "streamprec")
    for name in ("pyproject.toml", "README.md", ".gitignore"):
        shutil.copy(ROOT / name, project)
    if source == "wheel":
        run_python("-m", "pip", "wheel", "--no-deps", "--wheel-dir", tmp_path, project)
        (requirement,) = tmp_path.glob("*.whl")
    else:
        git = [
            "git",
            "-C",
            project,
            "-c",
            "user.name=test",
            "-c",
            "user.email=test@example.invalid",
        ]
        for command in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "Test"]):
            subprocess.run([*git, *command], check=True, capture_output=True)
        requirement = f"git+{project.as_uri()}"
    run_python("-m", "pip", "install", "--no-deps", "--target", target, requirement)
    shutil.copy(ROOT / "examples" / "quickstart.py", target)
    # The working directory comes first on the path, so this copy is the one imported.
    program = "import streamprec, quickstart; print(streamprec.__file__)"
    output = run_python("-c", program, cwd=target).stdout
    assert "four merged shards agree" in output
    assert str(target) in output
    assert (target / "streamprec" / "py.typed").exists()


def test_nothing_imports_what_windows_lacks():
    sources = {path: path.read_text("utf-8") for path in (ROOT / "streamprec").rglob("*.py")}
    assert [path for path, source in sources.items() if "fcntl" in source] == []
