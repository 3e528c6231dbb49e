"""What a type checker resolves and rejects in users' code."""

import doctest
import re

from tests.support import ROOT, run_python

# With --warn-unused-ignores, each `type: ignore` asserts that its line is rejected.
USER_CODE = """
from datetime import timedelta
from typing import assert_type

from streamprec import (
    Accumulator, Comparison, Curve, Grouped, History, TimeWindow, Window, accumulate,
    evaluate_model, prequential,
)
from streamprec.inputs.keys import Key
from streamprec.inputs.labels import Label

acc = Accumulator()
assert_type(acc.precision(), float)
assert_type(acc.precision("macro", over=[1, 2]), float)
assert_type(acc.precision("none"), dict[Label, float])
assert_type(acc.score("recall", "micro"), float)
assert_type(acc.interval("recall", "macro"), tuple[float, float])
assert_type(acc + acc, Accumulator)

window = Window(5)
assert_type(window, Window[Accumulator])
assert_type(window.fbeta(None, beta=2), dict[Label, float])
assert_type(window.kappa(), float)
curve_window = TimeWindow(timedelta(hours=1), template=Curve())
assert_type(curve_window.roc_auc(), float)
assert_type(curve_window.snapshot(), Curve)
assert_type(Window(5, template=Comparison()).f1("macro"), dict[Key, float])

assert_type(History(5).f1("macro"), dict[Key, float])
assert_type(Grouped(template=window).f1("macro"), dict[Key, float])
nested = Grouped(template=History(5, template=Curve()))
assert_type(nested, Grouped[History[Curve]])
assert_type(nested.roc_auc(), dict[Key, dict[Key, float]])
assert_type(nested["eu"][0], Curve)
assert_type(nested.last(5), Grouped[Curve])
assert_type(nested.resample(10), Grouped[History[Curve]])
assert_type(Curve.from_predictions([1], [0.5]), Curve)

assert_type(accumulate(object(), "t", "p"), Accumulator)
assert_type(accumulate(object(), "t", "p", by="key"), Grouped[Accumulator])
assert_type(accumulate(object(), "t", "p", template=window), Window[Accumulator])
assert_type(evaluate_model(object(), [], []), Accumulator)
assert_type(evaluate_model(object(), [], [], template=Curve()), Curve)
assert_type(prequential([], {}), History[Comparison])
assert_type(prequential([], {}, template=Curve()), Grouped[History[Curve]])

assert_type(Curve().interval("roc_auc"), tuple[float, float])
assert_type(curve_window.calibration_error(bins=15), float)
assert_type(curve_window.minimize_cost(fp_cost=1, fn_cost=5), tuple[float, float])
curve_window.interval("roc_auc")
curve_window.score("calibration_error", bins=15)

Curve().interval("brier")  # type: ignore[arg-type]
window.precison()  # type: ignore[attr-defined]
window.precision("marco")  # type: ignore[call-overload]
window.roc_auc()  # type: ignore[arg-type]
window.score("precison")  # type: ignore
curve_window.f1()  # type: ignore[arg-type]
acc.score("precison")  # type: ignore[call-overload]
acc.precision("macro", beta=2)  # type: ignore[call-overload]
Window(5, postive=1)  # type: ignore[call-overload]
"""


def assert_mypy_passes(directory, *options):
    options = ("--config-file=", "--cache-dir", directory / "cache", *options)
    paths = sorted(directory.glob("*.py"))
    process = run_python("-m", "mypy", *options, *paths, cwd=ROOT, check=False)
    assert process.returncode == 0, process.stdout


def test_types_resolve_and_mistakes_are_rejected(tmp_path):
    (tmp_path / "user.py").write_text(USER_CODE)
    assert_mypy_passes(tmp_path, "--strict", "--follow-imports=silent")


def extract_code(transcript):
    examples = doctest.DocTestParser().get_examples(transcript)
    return "".join(example.source for example in examples if example.exc_msg is None)


def test_docs_examples_pass_mypy(tmp_path):
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        blocks = re.findall(r"```(pycon|python)\n(.*?)```", page.read_text("utf-8"), re.DOTALL)
        source = "".join(code if kind == "python" else extract_code(code) for kind, code in blocks)
        (tmp_path / f"page_{page.stem}.py").write_text(source, "utf-8")
    assert_mypy_passes(
        tmp_path,
        "--follow-imports=silent",
        "--ignore-missing-imports",
        "--allow-redefinition",
        "--disable-error-code=var-annotated",
    )
