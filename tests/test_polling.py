"""Scopes that are queried between updates, compared with a recount."""

import random
from datetime import timedelta

import numpy as np
import pytest

from streamprec import Confusion, Entities, Fading, Grouped, History, TimeWindow, Window
from tests import reference
from tests.support import assert_counts

MINUTE = timedelta(minutes=1)


@pytest.mark.parametrize("weights", [(1,), (1,) * 200 + (0.3,)], ids=["unit", "rarely fractional"])
@pytest.mark.parametrize("class_count", [2, 12, 90])
def test_a_window_that_replaces_rows_in_bulk_equals_a_recount(class_count, weights):
    rng, window, index = random.Random(0), Window(200), 0
    rows = reference.generate_labels(0, 3000, range(class_count), (), weights, abstain=0.05)
    while index < len(rows):
        for row in rows[index : (index := index + rng.choice([1, 9, 30, 66, 70]))]:
            window.update(*row)
        assert_counts(window, reference.compute_counts(rows[:index][-200:]))


def test_a_window_of_entities_that_replaces_rows_in_bulk_equals_a_recount():
    ids = np.random.default_rng(0).integers(3, size=(2, 300, 4))
    ids[:, 100:] = ids[:, 100:].clip(0, 1)  # The type LOC leaves the window.
    settings = {"names": ["O", "B-PER", "B-LOC"]}
    window = Window(60, template=Entities(**settings))
    for stop in range(10, 301, 10):
        window.update_many(*ids[:, stop - 10 : stop])
        expected = Entities.from_predictions(*ids[:, max(stop - 60, 0) : stop], **settings)
        assert (window.counts(), window.scores()) == (expected.counts(), expected.scores())


@pytest.mark.parametrize(
    "template",
    [
        None,
        Confusion(),
        Window(5),
        TimeWindow(MINUTE),
        TimeWindow(MINUTE, MINUTE / 4, template=Confusion()),
        History(MINUTE, 3 * MINUTE),
        Fading(MINUTE),
    ],
    ids=repr,
)
def test_polled_properties_equal_those_of_the_overall_summary(template):
    rng, grouped = random.Random(0), Grouped(template=template)
    is_timed = not isinstance(template, Confusion | Window | None)
    for step in range(300):
        times = {"t": 2 * step - rng.choice([0, 0, 30])} if is_timed else {}
        rows = [(rng.randrange(4), step // 50, rng.choice([step // 50, None])) for _ in range(3)]
        if step % 100 < 50 and rng.random() < 0.3:
            grouped.update_many(*zip(*rows), **times)
        else:
            grouped.update(*rows[0], **times)
        expected = grouped.copy().overall()
        assert grouped.classes == expected.classes
        assert (grouped.total, grouped.abstained) == pytest.approx(
            (expected.total, expected.abstained)
        )
