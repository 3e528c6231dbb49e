"""States saved by earlier releases give their recorded results, before and after more updates."""

import json
import pickle
import re

import pytest

from streamprec import from_json, load
from tests.frozen import FIXTURES, JSON_RECIPES, RECIPES, WAITING_RECIPES, compute_answers

pytestmark = pytest.mark.filterwarnings("ignore:Trying to unpickle .* from River version")

FIXTURE_PATHS = sorted([*FIXTURES.glob("v*/frozen/*.json"), *FIXTURES.glob("v*/frozen/*.pickle")])
TOLERANCES = {"rel": 1e-9, "abs": 1e-30, "nan_ok": True}


@pytest.mark.parametrize("path", FIXTURE_PATHS, ids=lambda path: f"{path.parts[-3]}-{path.name}")
def test_loaded_fixture_gives_recorded_results_before_and_after_updates(path):
    name = path.stem
    expected_before, expected_after = json.loads(path.with_suffix(".answers").read_text())
    _, feed = RECIPES[name]
    loaded = load(path) if path.suffix == ".json" else pickle.loads(path.read_bytes())
    if name in JSON_RECIPES:
        round_tripped = from_json(loaded.to_json())
    else:
        round_tripped = pickle.loads(pickle.dumps(loaded))
    for state in (loaded, round_tripped):
        assert compute_answers(name, state) == pytest.approx(expected_before, **TOLERANCES)
        feed(state, 1)
        assert compute_answers(name, state) == pytest.approx(expected_after, **TOLERANCES)


def test_fixture_names_equal_recipe_names():
    assert {path.stem for path in FIXTURE_PATHS} == set(RECIPES)


@pytest.mark.parametrize("name", WAITING_RECIPES)
def test_waiting_fixture_contains_waiting_rows(name):
    text = (FIXTURES / "v2" / "frozen" / f"{name}.json").read_text()
    assert re.search(r'"waiting":\{"keys":\[[^\]]', text)
