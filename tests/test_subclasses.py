"""Subclasses of `Accumulator` as templates."""

import pickle
from datetime import timedelta

import pytest

from streamprec import Accumulator, Grouped, History, TimeWindow, from_json, load
from tests.support import ROOT, feed_batch

KEYS, Y_TRUE, Y_PRED = ["a", "b", "b", "b"], [1, 0, 1, 9], [1, 1, None, 1]


class PercentAccumulator(Accumulator):
    def accuracy(self):
        return 100 * super().accuracy()


def count_segments(template, **keywords):
    return feed_batch(Grouped(template=template), KEYS, Y_TRUE, Y_PRED, **keywords)


@pytest.mark.parametrize("scope", [None, History, TimeWindow])
def test_scope_with_subclass_template_saves_and_merges_as_a_plain_one(scope):
    templates, keywords = [PercentAccumulator(ignore=[9]), Accumulator(ignore=[9])], {}
    if scope:
        templates = [scope(timedelta(hours=1), template=template) for template in templates]
        keywords = {"t": 0}
    custom, plain = (count_segments(template, **keywords) for template in templates)
    assert from_json(custom.to_json()) == plain
    assert pickle.loads(pickle.dumps(custom)) == plain
    assert plain + custom == plain + plain


def test_scope_calls_the_overridden_measure():
    assert count_segments(PercentAccumulator(ignore=[9])).accuracy() == {"a": 100, "b": 0}


def test_version_2_state_with_subclass_template_loads():
    loaded = load(ROOT / "tests" / "fixtures" / "v2" / "subclass_template.json")
    assert loaded == count_segments(Accumulator(ignore=[9]))
    assert (loaded.total, loaded.abstained, loaded.skipped) == (3, 1, 1)
