import math
from datetime import date, datetime, timedelta

import numpy as np
import pytest

from streamprec import Curve, Grouped, TimeWindow, from_json
from tests import reference
from tests.support import assert_counts, assert_raises_unchanged, count_batch, feed_batch


def test_each_segment_equals_recount_of_its_rows():
    rows = reference.generate_labels(0, 600, range(90), (), (0.5, 1), abstain=0.1)
    grouped = Grouped()
    grouped.update_many(np.arange(600) % 3, *zip(*rows))
    assert list(grouped) == [0, 1, 2]
    for key, segment in grouped.items():
        assert_counts(segment, reference.compute_counts(rows[key::3]))
    assert grouped.overall() == sum(grouped.values()) == count_batch(*zip(*rows))
    assert grouped.score("f1", "macro") == pytest.approx(
        {key: reference.compute_score(rows[key::3], "f1", "macro", "seen") for key in range(3)}
    )


def test_grouped_is_read_only_mapping_of_copies():
    grouped = Grouped()
    grouped.update(math.nan, 1, 1)
    grouped.update_many([None, np.str_("eu")], [1, 1], [0, 0])
    grouped[None].update(1, 1)
    assert grouped[None].total == 2
    assert "eu" in grouped
    assert "us" not in grouped
    assert len(grouped) == 2
    with pytest.raises(KeyError):
        grouped["us"]
    with pytest.raises(TypeError):
        grouped["us"] = grouped["eu"]


def test_score_applies_same_arguments_to_every_segment():
    grouped = Grouped()
    with pytest.raises(ValueError, match="'auto' would change meaning"):
        grouped.score("recall")
    grouped.update_many([1, 1, 2], list("abc"), list("abc"))
    assert grouped.score("recall", positive="c") == {1: 0, 2: 1}
    assert grouped.score("recall", "macro", over=iter("ac")) == {1: 0.5, 2: 0.5}


def test_update_raises_when_keys_or_label_types_are_invalid():
    grouped = Grouped()
    grouped.update("eu", 1, 1)
    assert_raises_unchanged(grouped, lambda: grouped.update(["us"], 2, 2), "key must be hashable")
    assert_raises_unchanged(
        grouped, lambda: grouped.update_many([["us"]], [2], [2]), "hashable|not a label"
    )
    assert_raises_unchanged(
        grouped, lambda: grouped.update_many(["us"], [2, 2], [2, 2]), "keys has 1"
    )
    assert_raises_unchanged(grouped, lambda: grouped.update("us", "1", "1"), "is text")


def test_report_sorts_lowest_score_first_and_escapes_html():
    grouped = Grouped(ignore=[9])
    grouped.update_many(
        ["good", "<b>bad", "mixed", "mixed", "idle"], [1, 1, 1, 1, 9], [1, 0, 1, 0, 1]
    )
    report = grouped.report()
    assert list(report.to_dict()["segments"]) == ["<b>bad", "mixed", "good", "idle"]
    assert "<b>" not in report._repr_html_()


def create_grouped(key_names, *keys):
    """Return a `Grouped` with one row for each of `keys`."""
    labels = [1] * len(keys)
    return feed_batch(Grouped(by=key_names), list(keys), labels, labels)


def get_totals(grouped):
    return {key: segment.total for key, segment in grouped.items()}


def test_merge_aligns_key_columns_by_name():
    shops = create_grouped(["shop", "device"], ("a", "web"))
    reordered = create_grouped(["device", "shop"], ("web", "a"))
    merged = from_json((Grouped() + shops + reordered).to_json())
    assert merged.by == ("shop", "device")
    assert get_totals(merged) == {("a", "web"): 2}
    merged = (
        create_grouped("shop", "a") + create_grouped(["shop"], ("a",)) + create_grouped(None, "a")
    )
    assert get_totals(merged) == {"a": 3}
    assert_raises_unchanged(shops, lambda: shops.merge(create_grouped("shop", "a")), "rollup")
    assert_raises_unchanged(shops, lambda: shops.merge(create_grouped(["shop", "day"])), "rollup")
    assert_raises_unchanged(
        shops, lambda: shops.merge(create_grouped(None, "a")), "must be a tuple of 2"
    )
    assert_raises_unchanged(shops, lambda: shops.update("a", 1, 1), "must be a tuple of 2")
    unnamed = create_grouped(None, "a")
    assert_raises_unchanged(
        unnamed, lambda: unnamed.merge(create_grouped(None, ("a", "b"))), "numbers of parts"
    )


def test_rollup_sums_over_omitted_key_columns():
    grouped = Grouped(
        template=TimeWindow(timedelta(1), template=Curve()), by=["shop", "device", "v"]
    )
    grouped.update_many([("a", "web", 1), ("a", "app", 1), ("b", "app", 1)], [1] * 3, [1] * 3, t=0)
    assert get_totals(grouped.rollup("shop")) == {"a": 2, "b": 1}
    assert get_totals(grouped.rollup("v", "device")) == {(1, "app"): 2, (1, "web"): 1}
    assert_raises_unchanged(grouped, lambda: grouped.rollup("day"), "the keys are named")


@pytest.mark.parametrize(
    ("key", "equivalent_key"),
    [
        (101, "101"),
        ("2030-01-01", date(2030, 1, 1)),
        (date(2030, 1, 1), datetime(2030, 1, 1)),
        (datetime(2030, 1, 1, 9), "2030-01-01T09:00:00"),
        (("a", 7), ("a", "7")),
    ],
)
def test_keys_with_same_string_form_share_segment(key, equivalent_key):
    row_by_row = from_json(create_grouped(None, key).to_json())
    row_by_row.update(equivalent_key, 1, 1)
    batched = create_grouped(None, key, equivalent_key)
    merged = create_grouped(None, key) + create_grouped(None, equivalent_key)
    for grouped in (row_by_row, batched, merged):
        assert get_totals(grouped) == {key: 2}
        assert grouped[equivalent_key].total == 2
    assert len(create_grouped(None, 7, "007", "a")) == 3
