"""Run the examples in the documentation and the docstrings, and check the links."""

import doctest
import importlib
import os
import pkgutil
import re
import subprocess
import sys

import pytest
from matplotlib import pyplot

import streamprec
from tests.support import ROOT, assert_doctests_pass

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
# tests/engines runs the doctests of the Spark and torch modules.
EXCLUDED_MODULES = ("streamprec.__main__", "streamprec.spark", "streamprec.torch")
MODULE_NAMES = [
    module.name
    for module in pkgutil.walk_packages(streamprec.__path__, "streamprec.")
    if module.name not in EXCLUDED_MODULES
]
parametrize_pages = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


@pytest.fixture(autouse=True)
def use_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", os.path.dirname(sys.executable), prepend=os.pathsep)
    yield
    pyplot.close("all")


@parametrize_pages
def test_page_examples_give_documented_output(page):
    namespace = {}
    for language, code in re.findall(r"^```(\w+)\n(.*?)^```", page.read_text("utf-8"), re.S | re.M):
        # `sh` blocks list make targets, and are not run.
        assert language in ("python", "pycon", "console", "sh")
        if language == "python":
            exec(code, namespace)
        elif language == "pycon":
            test = doctest.DocTestParser().get_doctest(code, namespace, page.name, str(page), 0)
            runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS)
            assert runner.run(test, clear_globs=False).failed == 0
            namespace = test.globs
        elif language == "console":
            for command, expected_output in re.findall(r"^\$ (.*\n)((?:(?!\$ ).*\n)*)", code, re.M):
                assert subprocess.check_output(command, shell=True, text=True) == expected_output


def find_anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.M)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


@parametrize_pages
def test_page_links_resolve(page):
    for path, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            assert anchor in find_anchors(target)


@pytest.mark.parametrize("name", ["streamprec", *MODULE_NAMES])
def test_docstring_examples_pass(name):
    assert_doctests_pass(importlib.import_module(name))
