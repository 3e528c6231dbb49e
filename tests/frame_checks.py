"""Tests of `accumulate` for every engine. The fixture `create_frame` converts an Arrow table."""

import math
from datetime import UTC, date, datetime, timedelta

import narwhals as nw
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from streamprec import (
    Accumulator,
    ClassCurves,
    Comparison,
    Confusion,
    Curve,
    Fading,
    Grouped,
    History,
    TimeWindow,
    TopK,
    accumulate,
    from_json,
)
from tests import reference
from tests.calendar_reference import count_with_pandas, generate_boundary_times, get_period_totals
from tests.kinds import assert_same_counts
from tests.support import NOW, count_batch

FLOAT_PRECISION_LIMIT = 2**53
HOUR = timedelta(hours=1)


def generate_log(row_count):
    rng = np.random.default_rng(0)
    truth = rng.integers(2, size=row_count)
    scores = rng.integers(17, size=row_count) / 16
    # The timestamps span the end of daylight saving time in New York.
    seconds = 1_919_880_000 + np.arange(row_count) * 900
    return pa.table(
        {
            "y": truth,
            "pred": pa.array((scores > 0.5) * 1, mask=scores == 0.5),
            "score": scores,
            "complement": 1 - scores,
            "probabilities": np.stack([1 - scores, scores], axis=1).tolist(),
            "w": rng.integers(3, size=row_count),
            "shop": pa.array(rng.choice(["a", "b"], row_count), mask=np.arange(row_count) % 7 == 0),
            "seconds": seconds + 0.5,
            "aware": pa.array(seconds * 10**6, pa.timestamp("us", "UTC")),
            "naive": pa.array(seconds * 10**6, pa.timestamp("us")),
        }
    )


LOG = generate_log(150)
TEMPLATES = {
    "confusion": (Confusion(), "pred", None, "shop"),
    "curve": (Curve(), "score", None, "shop"),
    "comparison": (Comparison(), ["pred", "y"], None, None),
    "argmax": (Accumulator(), "probabilities", None, None),
    "top k": (TopK(1, classes=[0, 1]), ["complement", "score"], None, None),
    "class curves": (ClassCurves(), "probabilities", None, "shop"),
    "history": (History(24 * HOUR), "pred", "aware", "shop"),
    "naive history": (History(HOUR, 30 * HOUR), "pred", "naive", None),
    "time window": (TimeWindow(10 * HOUR, template=Confusion()), "pred", "seconds", None),
    "history of curves": (History(6 * HOUR, template=Curve()), "score", "aware", None),
    "calendar days": (History("day", 2, tz="America/New_York"), "pred", "seconds", "shop"),
    "naive calendar weeks": (History("week"), "pred", "naive", None),
    "calendar curves": (
        History("day", tz="Asia/Kolkata", template=Curve()),
        "score",
        "aware",
        None,
    ),
    "fading": (Fading(9 * HOUR), "pred", "naive", "shop"),
}
EXPIRING_SCOPES = {
    "grouped by the engine": lambda: History(24 * HOUR, keep=30 * 24 * HOUR),
    "counted in chunks": lambda: Fading(HOUR),
}


def create_table(rows, **types):
    columns = dict(zip(("t", "p", "w"), zip(*rows)))
    return pa.table({name: pa.array(values, types.get(name)) for name, values in columns.items()})


def to_pandas(data):
    """Convert to NumPy dtypes where that is lossless, and otherwise to nullable dtypes."""
    nullable = {pa.int64(): pd.Int64Dtype(), pa.bool_(): pd.BooleanDtype()}
    return pd.DataFrame(
        {
            name: column.to_pandas(types_mapper=nullable.get if column.null_count else None)
            for name, column in zip(data.column_names, data.columns)
        }
    )


class FrameChecks:
    @pytest.mark.parametrize(("by", "t"), [(None, None), ("shop", "aware")])
    def test_a_threshold_equals_thresholded_labels(self, create_frame, by, t):
        keywords = {"by": by, "t": t, "template": History(HOUR) if t else Confusion()}
        labelled = LOG.append_column("label", pa.array((LOG["score"].to_numpy() >= 0.25) * 1))
        actual = accumulate(create_frame(LOG), "y", "score", "w", threshold=0.25, **keywords)
        assert actual.to_json() == accumulate(labelled, "y", "label", "w", **keywords).to_json()

    def test_a_score_that_is_no_probability_raises(self, create_frame):
        frame = create_frame(pa.table({"y": [0, 1], "score": [0.5, 1.25]}))
        with pytest.raises(ValueError, match=r"Row \d has the score 1.25"):
            accumulate(frame, "y", "score", threshold=0.5)

    @pytest.mark.parametrize(
        "labels",
        ["abcd", [FLOAT_PRECISION_LIMIT, FLOAT_PRECISION_LIMIT + 1, -3], [False, True]],
        ids=str,
    )
    @pytest.mark.parametrize("w", [None, "w"])
    def test_equals_one_accumulator(self, create_frame, labels, w):
        rows = reference.generate_labels(0, 200, labels, (), (0, 0.5, 2), abstain=0.1)
        t, p, weights = zip(*rows)
        acc = accumulate(create_frame(create_table(rows)), "t", "p", w)
        assert acc.to_json() == count_batch(t, p, weights if w else None).to_json()

    @pytest.mark.parametrize(
        ("rows", "types"),
        [
            (
                [
                    (1, 1.0),
                    (2, math.nan),
                    (2, None),
                    (0, 2.0),
                    (FLOAT_PRECISION_LIMIT + 1, float(FLOAT_PRECISION_LIMIT)),
                ],
                {},
            ),
            ([(1, True), (0, True), (0, None), (2, False)], {"t": pa.int8()}),
            (
                [("a", "a"), ("b", "c"), ("c", None)],
                dict.fromkeys("tp", pa.dictionary(pa.int32(), pa.string())),
            ),
            ([("a", None), ("b", None)], {"p": pa.string()}),
        ],
        ids=["floats", "bools", "categories", "all null"],
    )
    def test_columns_of_different_types(self, create_frame, rows, types):
        assert accumulate(create_frame(create_table(rows, **types)), "t", "p") == count_batch(
            *zip(*rows)
        )

    @pytest.mark.parametrize(("a", "b", "c"), ["abc", (1, 2, 3), (1.0, 2.0, 3.0)])
    def test_ignored_and_missing_truths(self, create_frame, a, b, c):
        rows = [(a, a), (a, b), (b, c), (None, c), (b, b), (None, None), (a, None)]
        if isinstance(a, float):
            rows += [(math.nan, c), (math.nan, math.nan)]
        ignore = [None, b, "other", 10**30]
        expected = count_batch(*zip(*rows), ignore=ignore)
        assert accumulate(create_frame(create_table(rows)), "t", "p", ignore=ignore) == expected
        with pytest.raises(ValueError, match="true label is missing"):
            accumulate(create_frame(create_table(rows)), "t", "p")

    @pytest.mark.parametrize("by", ["region", ["region", "size"], ["t"]], ids=str)
    def test_segments(self, create_frame, by):
        rows = reference.generate_labels(1, 90, weights=(0, 1, 2), abstain=0.1)
        data = create_table(rows).append_column("region", pa.array(["eu", "us", None] * 30))
        data = data.append_column("size", pa.array([FLOAT_PRECISION_LIMIT + 1, None] * 45))
        keys = (
            data[by].to_pylist()
            if by == "region"
            else [tuple(row.values()) for row in data.select(by).to_pylist()]
        )
        expected = Grouped(ignore=["d"])
        expected.update_many(keys, *zip(*rows))
        assert accumulate(create_frame(data), "t", "p", "w", by=by, ignore=["d"]) == expected

    def test_a_repeated_daylight_saving_hour_is_two_segments(self, create_frame):
        instants = [datetime(2030, 10, 27, hour, tzinfo=UTC) for hour in (0, 1)]
        hours = pa.array(instants, pa.timestamp("us", "Europe/Paris"))
        data = create_table([(1, 1), (1, 0)]).append_column("hour", hours)
        grouped = accumulate(create_frame(data), "t", "p", by="hour")
        assert grouped.score("accuracy") == dict(zip(instants, [1, 0]))
        assert from_json(grouped.to_json()) == grouped

    @pytest.mark.parametrize(("template", "pred", "t", "by"), TEMPLATES.values(), ids=TEMPLATES)
    def test_any_template_equals_update_many(self, create_frame, template, pred, t, by):
        expected = Grouped(template=template, by=by) if by else template.copy()
        y_pred = LOG.select(pred) if isinstance(pred, list) else LOG[pred]
        if pred == "probabilities":
            y_pred = y_pred.to_pylist()
        keys = [LOG[by]] if by else []
        times = {"t": LOG[t]} if t else {}
        expected.update_many(*keys, LOG["y"], y_pred, LOG["w"], **times)
        actual = accumulate(create_frame(LOG), "y", pred, "w", by=by, t=t, template=template)
        assert_same_counts(actual, expected)
        assert (getattr(actual, "late", 0), getattr(actual, "by", None)) == (0, by)

    @pytest.mark.parametrize(
        ("pred", "options", "message"),
        [
            ("w", {"template": Curve()}, "not a probability"),
            ("pred", {"template": History(HOUR)}, "Name the time column"),
            ("pred", {"t": "aware"}, "time-based"),
            ("pred", {"t": "shop", "template": History(HOUR)}, "needs t="),
            ("pred", {"t": "pred", "template": History(HOUR)}, "needs t=|not a time"),
        ],
    )
    def test_a_column_incompatible_with_the_template_raises(
        self, create_frame, pred, options, message
    ):
        with pytest.raises((TypeError, ValueError), match=message):
            accumulate(create_frame(LOG), "y", pred, **options)

    @pytest.mark.parametrize("create_scope", EXPIRING_SCOPES.values(), ids=EXPIRING_SCOPES)
    def test_an_outlier_among_the_timestamps_raises(self, create_frame, create_scope):
        hours = [datetime.fromtimestamp(NOW, UTC) - i * HOUR for i in range(1000)]
        hours[500] = datetime(9999, 12, 31, tzinfo=UTC)
        data = create_frame(create_table([(1, 1)] * 1000).append_column("time", pa.array(hours)))
        with pytest.raises(ValueError, match=r"9999-12-31.*max_clock_skew.*2025-06-16 12:00"):
            accumulate(data, "t", "p", t="time", template=create_scope())

    @pytest.mark.parametrize("create_scope", EXPIRING_SCOPES.values(), ids=EXPIRING_SCOPES)
    def test_timestamps_are_checked_over_the_whole_table(self, create_frame, create_scope):
        # Each partition has gaps above max_gap. In the full table, only the gap after 1970 is.
        seconds = np.random.default_rng(0).permutation([0, *(NOW - np.arange(12) * 29 * 86_400)])
        data = create_table([(1, 1)] * 13).append_column("time", pa.array(seconds))
        expected = create_scope()
        expected.update_many([1] * 13, [1] * 13, t=seconds)
        assert_same_counts(
            accumulate(create_frame(data), "t", "p", t="time", template=create_scope()), expected
        )
        with_gap = data.filter(pa.array(seconds != NOW - 29 * 86_400))
        with pytest.raises(ValueError, match="max_gap"):
            accumulate(create_frame(with_gap), "t", "p", t="time", template=create_scope())

    @pytest.mark.parametrize(
        ("unit", "zone"),
        [
            ("day", "America/Sao_Paulo"),
            ("day", "Pacific/Apia"),
            ("week", "America/Havana"),
            ("month", "Australia/Lord_Howe"),
            ("quarter", "Asia/Kathmandu"),
        ],
    )
    def test_calendar_periods_equal_pandas(self, create_frame, unit, zone):
        times = generate_boundary_times(zone, "2011-09-20", "2012-04-10")
        data = create_table([(1, 1)] * len(times)).append_column("time", pa.array(times))
        history = accumulate(
            create_frame(data), "t", "p", t="time", template=History(unit, tz=zone)
        )
        assert get_period_totals(history) == count_with_pandas(times, unit, zone)

    def test_calendar_periods_of_distant_timestamps(self, create_frame):
        years = (1, 1969, 1970, 2099, 2100, 2400, 9999)
        dates = [(1, 1), (1, 2), (2, 28), (3, 1), (12, 31)]
        times = [datetime(y, *d, h, tzinfo=UTC) for y in years for d in dates for h in (0, 23)]
        data = create_table([(1, 1)] * len(times)).append_column("time", pa.array(times))
        expected = History("month", tz="Europe/Berlin")
        expected.update_many(data["t"], data["p"], t=times)
        actual = accumulate(create_frame(data), "t", "p", t="time", template=expected)
        assert actual.to_json() == expected.to_json()

    @pytest.mark.parametrize(("t", "tz"), [("naive", "UTC"), ("aware", None)])
    def test_calendar_periods_never_assume_a_zone(self, create_frame, t, tz):
        with pytest.raises(TypeError, match=f"t= has {t} datetimes"):
            accumulate(create_frame(LOG), "y", "pred", t=t, template=History("day", tz=tz))

    def test_a_date_key_is_equal_across_engines(self, create_frame):
        data = create_table([(1, 1)]).append_column("day", pa.array([date(2030, 1, 1)]))
        as_timestamps = data.to_pandas(date_as_object=False)
        total = sum(
            accumulate(source, "t", "p", by="day") for source in (create_frame(data), as_timestamps)
        )
        assert [segment.total for segment in total.values()] == [2]

    def test_an_empty_frame(self, create_frame):
        empty = create_frame(create_table([(1, 1, 1.0)])[:0])
        assert accumulate(empty, "t", "p", "w") == Accumulator()
        assert accumulate(empty, "t", "p", by=["w"]) == Grouped()

    @pytest.mark.parametrize(
        "names",
        [("a.b", 'x`y"z', "*"), ("^t.*$", "truth", "pred"), ("weight", "é t", "outcome")],
        ids=str,
    )
    def test_any_column_name(self, create_frame, names):
        rows = [(1, 1, 2), (1, 0, 3)]
        frame = create_frame(create_table(rows).rename_columns(names))
        assert accumulate(frame, *names) == count_batch(*zip(*rows))

    @pytest.mark.parametrize("weight", [-1.0, math.nan, math.inf, None])
    def test_an_invalid_weight_raises(self, create_frame, weight):
        with pytest.raises(ValueError, match=r"weight must be finite.*got (-1|nan|inf|None|<NA>)"):
            accumulate(create_frame(create_table([(1, 1, 5.0), (1, 1, weight)])), "t", "p", "w")

    @pytest.mark.parametrize(
        ("row", "columns", "message"),
        [
            ((1, 1), ("t", "pred"), "no column named 'pred'. It has: 't', 'p'"),
            ((1, "1"), ("t", "p"), "is text"),
            ((1, 0.5), ("t", "p"), "0.5 is not a label"),
            ((1, 1, "2"), ("t", "p", "w"), "a number"),
        ],
    )
    def test_an_invalid_column_raises(self, create_frame, row, columns, message):
        with pytest.raises((TypeError, ValueError), match=message):
            accumulate(create_frame(create_table([row])), *columns)


class LazyFrameChecks(FrameChecks):
    @pytest.fixture
    def result_sizes(self, monkeypatch):
        """Record the row count of each result that is collected from the engine."""
        result_sizes, collect = [], nw.LazyFrame.collect

        def collect_and_record(*args, **kwargs):
            result = collect(*args, **kwargs)
            result_sizes.append(len(result))
            return result

        monkeypatch.setattr(nw.LazyFrame, "collect", collect_and_record)
        return result_sizes

    def test_scores_passed_as_labels_are_not_collected(self, create_frame, result_sizes):
        scores = np.random.default_rng(0).random(20_000)
        with pytest.raises(ValueError, match=r"^0\.\d+ is not a label"):
            accumulate(create_frame(pa.table({"t": scores > 0.5, "p": scores})), "t", "p")
        assert sum(result_sizes) < 10

    @pytest.mark.parametrize(("truth", "by"), [("id", None), ("t", "id")])
    def test_an_id_column_is_not_collected(
        self, create_frame, result_sizes, monkeypatch, truth, by
    ):
        monkeypatch.setattr("streamprec.frames.counting._GROUP_LIMIT", 2000)
        ids = create_frame(pa.table({"id": np.arange(15_000), "t": np.arange(15_000) % 2}))
        with pytest.raises(ValueError, match=r"'id' has .* looks like ids"):
            accumulate(ids, truth, "t", by=by)
        assert result_sizes == [2000]

    def test_the_result_size_is_linear_in_the_class_count(self, create_frame, result_sizes):
        t, p = np.random.default_rng(0).integers(300, size=(2, 20_000))
        assert accumulate(create_frame(pa.table({"t": t, "p": p})), "t", "p") == count_batch(t, p)
        assert len(result_sizes) == 1
        assert result_sizes[0] <= 3 * 300
